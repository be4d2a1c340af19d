package conform

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/signeddir/signeddir/wire"
)

// The checks of a running relay that publish, or read what was published.

// testPayload says what it is to whoever finds it. Its start makes the two
// alphabets of base64 differ.
const testPayload = "???>>> test record of signeddir-conform."

const nothingStored = skip("no test record could be stored")

// signNow returns a test record with the relay's time, if the relay can take n
// more attempts and a new author at no cost to others.
func (p *prober) signNow(ctx context.Context, n int64) (wire.Record, error) {
	if err := cmp.Or(p.room(n), p.readStatus(ctx)); err != nil {
		return wire.Record{}, err
	}
	switch s := p.status; {
	case s.Entries >= s.MaxTotalEntries:
		return wire.Record{}, skip("the directory is full, and a test record would evict another")
	case min(s.ClockSkewToleranceSeconds, s.TTLSeconds) < 30:
		return wire.Record{}, skip("with a tolerance or TTL under 30 s, a test record could go out of date during the checks")
	}
	return wire.Sign(p.key, p.status.Now, []byte(testPayload[:min(int64(len(testPayload)), p.status.MaxEntryBytes)])), nil
}

func (p *prober) room(n int64) error {
	if quota := p.status.PublishRatePerMinute; p.attempts+n > quota {
		return skip(fmt.Sprintf("the relay allows %d publishes a minute, and this would make %d", quota, p.attempts+n))
	}
	return nil
}

// attempt makes a publish that uses quota, and requires the status that rule gives.
func (p *prober) attempt(ctx context.Context, send route, r wire.Record, want wire.Status, rule string) (wire.Result, error) {
	if err := p.room(1); err != nil {
		return wire.Result{}, err
	}
	if p.attempts == 0 {
		p.began = time.Now()
	}
	result, err := send(ctx, r)
	switch result.Status {
	case wire.RateLimited:
		return result, skip(fmt.Sprintf("this address has used its quota; run again in %d s", result.RetryAfterSeconds))
	case wire.Full:
		err = skip("the directory has filled up")
	case wire.BadTimestamp:
		if max(result.Now-r.Timestamp, r.Timestamp-result.Now) >= p.status.ClockSkewToleranceSeconds {
			return result, skip("the test record has left the relay's window")
		}
	case wire.Stored:
		p.written++
	}
	p.attempts++
	return result, cmp.Or(err, expect("status", want, result.Status, rule))
}

func (p *prober) store(ctx context.Context) error {
	record, err := p.signNow(ctx, 1)
	if err != nil {
		return err
	}
	return p.withSocket(ctx, func(subscriber socket) error {
		first, err := subscriber.call(ctx, wire.Request{ID: 5, Type: wire.TypeSubscribe}, wire.TypeFeed)
		if err = cmp.Or(err, expect("number of events in the first feed", 0, len(first.Feed.Events), "WS-5")); err != nil {
			return err
		}
		if err := p.withSocket(ctx, func(s socket) error {
			if _, err := p.attempt(ctx, s.publish, record, wire.Stored, "PUB-14"); err != nil {
				return err
			}
			p.first, p.before = &record, first.Feed.Cursor
			reply, err := s.exchange(ctx, wire.Request{ID: 2, Type: wire.TypeGet}.Append(nil))
			return cmp.Or(err, expect("next message without a subscription", wire.TypeRecords, reply.Type, "SUB-3"))
		}); err != nil {
			return err
		}
		ctx, cancel := context.WithTimeout(ctx, p.timeout)
		defer cancel()
		for {
			reply, err := subscriber.read(ctx)
			if errors.Is(err, context.DeadlineExceeded) {
				return &Failure{Rules: []string{"SUB-2"}, Problem: fmt.Sprintf("the stored record was not pushed within %v", p.timeout)}
			}
			err = cmp.Or(err, expect("type and id of a push", "feed 5", fmt.Sprint(reply.Type, " ", reply.ID), "WS-5"))
			if err != nil || slices.ContainsFunc(reply.Feed.Events, func(e wire.Event) bool { return p.isFirst(e.Record) }) {
				return err
			}
		}
	})
}

func (p *prober) isFirst(r wire.Record) bool { return identity(r) == identity(*p.first) }

// holds requires that get returns exactly want.
func (p *prober) holds(ctx context.Context, rule string, want ...wire.Record) error {
	return p.withSocket(ctx, func(s socket) error {
		reply, err := s.call(ctx, wire.Request{Type: wire.TypeGet, Author: want[0].Author}, wire.TypeRecords)
		return cmp.Or(err, expect("records", compact(want), compact(reply.Records), rule))
	})
}

func (p *prober) get(ctx context.Context) error {
	if p.first == nil {
		return nothingStored
	}
	if err := p.holds(ctx, "GET-1", *p.first); err != nil {
		return err
	}
	r, err := p.fetch(ctx, "GET", "/v1/records/"+p.author().String(), nil)
	var body struct{ Records []map[string]any }
	if err = cmp.Or(err, expect("code", 200, r.code, "HTTP-1"), r.decode(&body), expect("number of records", 1, len(body.Records), "GET-1")); err != nil {
		return err
	}
	got := body.Records[0]
	return cmp.Or(
		expect("authorPubkey", p.author(), got["authorPubkey"], "ENC-6"),
		expect("timestamp", compact(p.first.Timestamp), compact(got["timestamp"]), "ENC-6"),
		expect("payload", base64.StdEncoding.EncodeToString(p.first.Payload), got["payload"], "ENC-6"),
		expect("signature", fmt.Sprintf("%x", p.first.Signature), got["signature"], "ENC-6"))
}

func (p *prober) list(ctx context.Context) error {
	if p.first == nil {
		return nothingStored
	}
	return p.withSocket(ctx, func(s socket) error {
		// count says how often the test record comes on the way to the end of the feed.
		count := func(cursor string, since int64) (n int, end string, err error) {
			for range 50 {
				reply, err := s.call(ctx, wire.Request{Type: wire.TypeList, Cursor: cursor, Since: since}, wire.TypePage)
				n += len(slices.DeleteFunc(reply.Page.Records, func(r wire.Record) bool { return !p.isFirst(r) }))
				if cursor = reply.Page.Cursor; err != nil || !reply.Page.More {
					return n, cursor, err
				}
			}
			return n, cursor, skip("records arrive faster than they can be listed")
		}
		n, end, err := count(p.before, p.first.Timestamp-1)
		if err = cmp.Or(err, expect("number of times that the record is listed", 1, n, "LIST-1")); err != nil {
			return err
		}
		n, _, err = count(p.before, p.first.Timestamp)
		if err = cmp.Or(err, expect("number of times that it is listed since its own timestamp", 0, n, "LIST-1")); err != nil {
			return err
		}
		n, _, err = count(end, 0)
		return cmp.Or(err, expect("number of times that it is listed after the last page", 0, n, "LIST-3"))
	})
}

func (p *prober) events(ctx context.Context) error {
	if p.first == nil {
		return nothingStored
	}
	ctx, cancel := context.WithTimeout(ctx, p.timeout)
	defer cancel()
	// The parameter is malformed, so only a header that overrides it can work.
	resp, err := p.open(ctx, "GET", "/v1/subscribe?cursor=!", nil, "Last-Event-ID", p.before, "Accept", "text/event-stream")
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode == 503 {
		return busy
	}
	kind, _, _ := strings.Cut(resp.Header.Get("Content-Type"), ";")
	if err := expect("code and Content-Type", "200 text/event-stream", fmt.Sprint(resp.StatusCode, " ", kind)); err != nil {
		return err
	}
	lines := bufio.NewScanner(resp.Body)
	lines.Buffer(nil, maxLine)
	opened, block := false, map[string]string{}
	for lines.Scan() {
		if name, value, _ := strings.Cut(lines.Text(), ":"); name == "id" || name == "data" || name == "event" {
			block[name] += strings.TrimPrefix(value, " ")
		}
		if lines.Text() != "" || len(block) == 0 {
			continue
		}
		var record wire.Record
		switch data, has := block["data"]; {
		case block["id"] == "" || wire.CheckCursor(block["id"]) != nil:
			return expect("block", "one with a cursor as its id", block)
		case !opened && has:
			return expect("first block", "one with no data", block)
		case has && (cmp.Or(block["event"], "message") != "message" || record.UnmarshalJSON([]byte(data)) != nil):
			return expect("event", "one of the default type, with a JSON record", block)
		case has && p.isFirst(record):
			return nil
		}
		opened, block = true, map[string]string{}
	}
	return fmt.Errorf("the record did not come: %s", cmp.Or(lines.Err(), io.EOF).Error())
}

func (p *prober) duplicate(ctx context.Context) error {
	if p.first == nil {
		return nothingStored
	}
	_, err := p.attempt(ctx, func(ctx context.Context, r wire.Record) (wire.Result, error) {
		result, err := p.post(ctx, "text/plain", fmt.Appendf(nil, `{"x":1,"authorPubkey":"%X","timestamp":%d,"payload":%q,"signature":"%X"}`,
			r.Author[:], r.Timestamp, base64.RawURLEncoding.EncodeToString(r.Payload), r.Signature))
		if result.Status == wire.Malformed {
			err = expect("status of upper-case hex and URL-safe base64", wire.Duplicate, result.Status, "ENC-7")
		}
		return result, err
	}, *p.first, wire.Duplicate, "PUB-7")
	return err
}

func (p *prober) forgery(ctx context.Context) error {
	record, err := p.signNow(ctx, 1)
	if record.Signature[40] ^= 1; err == nil {
		_, err = p.attempt(ctx, p.viaCBOR, record, wire.BadSignature, "PUB-6")
	}
	return err
}

func (p *prober) replace(ctx context.Context) error {
	if p.first == nil {
		return nothingStored
	}
	if n := p.status.MaxEntriesPerAuthor; n > 1 {
		return skip(fmt.Sprintf("this would take %d test records; use --exec", n+1))
	}
	if err := p.room(2); err != nil {
		return err
	}
	newer := wire.Sign(p.key, p.first.Timestamp+1, p.first.Payload)
	if _, err := p.attempt(ctx, p.viaJSON, newer, wire.Stored, "PUB-10"); err != nil {
		return err
	}
	result, err := p.attempt(ctx, p.viaJSON, *p.first, wire.Stale, "PUB-11")
	if err = cmp.Or(err, expect("heldTimestamp", newer.Timestamp, result.HeldTimestamp, "PUB-18")); err != nil {
		return err
	}
	return p.holds(ctx, "PUB-10", newer)
}

func (p *prober) rivals(ctx context.Context) error {
	now, err := p.signNow(ctx, 3)
	if err != nil {
		return err
	}
	timestamp := now.Timestamp + 2 // above the earlier test records
	low, high := wire.Sign(p.key, timestamp, now.Payload), wire.Sign(p.key, timestamp, now.Payload[1:])
	if a, b := low.Digest(), high.Digest(); bytes.Compare(a[:], b[:]) > 0 {
		low, high = high, low
	}
	if _, err = p.attempt(ctx, p.viaSocket, high, wire.Stored, "PUB-14"); err == nil {
		if _, err = p.attempt(ctx, p.viaSocket, low, wire.Stored, "PUB-8"); err == nil {
			_, err = p.attempt(ctx, p.viaSocket, high, wire.Stale, "PUB-9")
		}
	}
	return err
}

// quota spends what is left of a small quota on forgeries, which store nothing,
// and then asks once more.
func (p *prober) quota(ctx context.Context) error {
	if left := p.status.PublishRatePerMinute - p.attempts; left > 20 {
		return skip(fmt.Sprintf("this would take %d more publishes; use --exec", left))
	}
	record, err := p.signNow(ctx, 0)
	for record.Signature[40] ^= 1; err == nil && p.room(1) == nil; {
		_, err = p.attempt(ctx, p.viaSocket, record, wire.BadSignature, "PUB-6")
	}
	if err != nil {
		return err
	}
	result, err := p.viaJSON(ctx, record)
	if result.Status != wire.RateLimited && time.Since(p.began) > 55*time.Second {
		return skip("the checks took so long that the first attempt no longer counts")
	}
	return cmp.Or(err, expect("status once the quota is used", wire.RateLimited, result.Status),
		expect("retryAfterSeconds", min(max(result.RetryAfterSeconds, 1), 60), result.RetryAfterSeconds, "PUB-18"))
}

func (p *prober) heartbeat(ctx context.Context) error {
	return p.withSocket(ctx, func(s socket) error {
		if _, err := s.call(ctx, wire.Request{Type: wire.TypeSubscribe}, wire.TypeFeed); err != nil {
			return err
		}
		s.timeout = 15*time.Second + min(p.timeout, 5*time.Second)
		reply, err := s.read(ctx)
		return cmp.Or(err, expect("message", wire.TypeFeed, reply.Type))
	})
}
