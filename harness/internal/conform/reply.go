package conform

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/signeddir/signeddir/wire"
)

// meaning returns a reply in the terms of a vector, and its cursor.
func (p *player) meaning(r wire.Reply) (m Expect, cursor string) {
	m = Expect{ID: &r.ID, Type: string(r.Type), Records: []string{}}
	records := r.Records
	switch r.Type {
	case wire.TypeResult:
		m.Status, m.Records = string(r.Result.Status), nil
		m.ToleranceSeconds, m.HeldTimestamp, m.RetryAfterSeconds = r.Result.ToleranceSeconds, r.Result.HeldTimestamp, r.Result.RetryAfterSeconds
		if r.Result.Now != 0 || m.ToleranceSeconds != 0 {
			m.Now = &r.Result.Now
		}
	case wire.TypePage:
		records, m.More, cursor = r.Page.Records, &r.Page.More, r.Page.Cursor
	case wire.TypeFeed:
		m.Now, m.BehindAtLeast, cursor = &r.Feed.Now, r.Feed.Behind, r.Feed.Cursor
		for _, e := range r.Feed.Events {
			records = append(records, e.Record)
		}
	}
	for _, record := range records {
		m.Records = append(m.Records, p.label(record))
	}
	return m, cursor
}

func agrees[T comparable](want, got *T) bool { return want == nil || got != nil && *want == *got }

func (p *player) judgeReply(s Step, data []byte) *Failure {
	reply, f := ReadReply(data)
	if f != nil {
		return f
	}
	got, cursor := p.meaning(reply)
	p.cursors[s.SaveCursor] = cursor

	want := s.Expect
	detail := func(want, got int64) bool { return want == 0 || want == got }
	idRule, clockRule := "WS-1", "PUB-18"
	if want.Status == string(wire.Malformed) {
		idRule = "WS-6"
	}
	if reply.Type == wire.TypeFeed {
		clockRule = "WS-3"
	}
	f = cmp.Or(
		unless(got.Type == want.Type && got.Status == want.Status, "wrong answer"),
		unless(agrees(want.ID, got.ID) || want.OrID != nil && *want.OrID == reply.ID, "wrong id", idRule),
		unless(agrees(want.Now, got.Now), "wrong now", clockRule),
		unless(detail(want.ToleranceSeconds, got.ToleranceSeconds), "wrong toleranceSeconds", "PUB-18"),
		unless(detail(want.HeldTimestamp, got.HeldTimestamp), "wrong heldTimestamp", "PUB-18"),
		unless(detail(want.RetryAfterSeconds, got.RetryAfterSeconds), "wrong retryAfterSeconds", "PUB-18", "RATE-1"),
		unless(reply.Type != wire.TypeFeed || len(got.Records) == 0, "the first feed has events", "WS-5"),
		sameRecords(want.Records, got.Records),
		unless(agrees(want.More, got.More), "wrong more", append([]string{"LIST-3"}, s.Rules...)...),
		unless(got.BehindAtLeast >= want.BehindAtLeast, "behind is below the number of records still to come", "WS-3"),
	)
	if f != nil {
		f.Actual = compact(got)
		if reply.Type == wire.TypeResult {
			f.Actual += fmt.Sprintf(" (%q)", reply.Result.Message)
		}
	}
	return f
}

func sameRecords(want, got []string) *Failure {
	if want == nil || slices.Equal(want, got) {
		return nil
	}
	i := 0
	for i < min(len(want), len(got)) && want[i] == got[i] {
		i++
	}
	return &Failure{Problem: fmt.Sprintf("wrong records: %d expected and %d given, which differ from number %d on", len(want), len(got), i+1)}
}

// judgePoll takes the events split in any way.
func (p *player) judgePoll(s Step, messages []Hex) *Failure {
	all := Expect{Records: []string{}}
	var feeds []wire.Feed
	for _, data := range messages {
		reply, f := ReadReply(data)
		if f != nil {
			return f
		}
		got, cursor := p.meaning(reply)
		for i, e := range reply.Feed.Events {
			p.cursors[fmt.Sprint(s.SaveCursor, ".", len(all.Records)+i)] = e.Cursor
		}
		p.cursors[s.SaveCursor], all.Records = cursor, append(all.Records, got.Records...)
		all.ID, all.Now, feeds = got.ID, got.Now, append(feeds, reply.Feed)
		if f := cmp.Or(
			unless(reply.Type == wire.TypeFeed, "the message is not a feed"),
			unless(agrees(s.Expect.ID, got.ID), "the feed lacks its subscription's id", "WS-1", "WS-5"),
			unless(agrees(s.Expect.Now, got.Now), "wrong now", "WS-3"),
		); f != nil {
			f.Actual = compact(got)
			return f
		}
	}
	if f := sameRecords(s.Expect.Records, all.Records); f != nil {
		f.Actual = compact(all)
		return f
	}
	toCome := len(all.Records)
	for _, feed := range feeds {
		if toCome -= len(feed.Events); feed.Behind < int64(toCome) {
			return &Failure{
				Rules: []string{"WS-3"}, Problem: "behind is below the number of records still to come",
				Expected: fmt.Sprint("at least ", toCome), Actual: fmt.Sprint(feed.Behind),
			}
		}
	}
	return nil
}
