package harness

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/signeddir/signeddir/harness/internal/linear"
	"github.com/signeddir/signeddir/harness/internal/rig"
	"github.com/signeddir/signeddir/internal/testkit/convert"
	"github.com/signeddir/signeddir/wire"
)

// linearWritten builds a history by hand.
type linearWritten []*linear.Call

func (h linearWritten) add(began, ended int64, request wire.Request, reply wire.Reply) linearWritten {
	return append(h[:len(h):len(h)], &linear.Call{Request: request, Began: began, Ended: ended, Reply: reply})
}

func (h linearWritten) publish(began, ended int64, r wire.Record, status wire.Status) linearWritten {
	result := wire.Result{Status: status}
	if status == wire.RateLimited {
		result.RetryAfterSeconds = 60
	}
	return h.add(began, ended, wire.Request{Type: wire.TypePublish, Record: r}, wire.Reply{Result: result})
}

func (h linearWritten) list(began, ended int64, got ...wire.Record) linearWritten {
	return h.add(began, ended, wire.Request{Type: wire.TypeList}, wire.Reply{Page: wire.Page{Records: got}})
}

func (h linearWritten) get(began, ended int64, got wire.Record) linearWritten {
	return h.add(began, ended, wire.Request{Type: wire.TypeGet, Author: got.Author}, wire.Reply{Records: []wire.Record{got}})
}

func (h linearWritten) tick(began, ended, seconds int64) linearWritten {
	return append(h[:len(h):len(h)], &linear.Call{Request: wire.Request{Type: linear.Tick}, Seconds: seconds, Began: began, Ended: ended})
}

func (h linearWritten) pipelined() linearWritten {
	h[len(h)-1].Follows = h[len(h)-2]
	return h
}

// Each wrong history has a twin that differs in one point and is right.
func TestLinearCheckerRefutesWrongHistories(t *testing.T) {
	s := rig.Enabled()
	s.MaxTotalEntries, s.PublishRatePerMinute, s.TTLSeconds = 2, 3, 20
	a, b, c := rig.Signed(0, rig.T0, "a"), rig.Signed(1, rig.T0, "b"), rig.Signed(2, rig.T0, "c")
	var none linearWritten
	one := none.publish(1, 2, a, wire.Stored)
	two := one.publish(3, 4, b, wire.Stored)
	lost := none.publish(1, 2, a, wire.Unavailable)
	both := func() linearWritten { return none.publish(1, 4, a, wire.Stored).publish(2, 5, b, wire.Stored) }

	for name, twins := range map[string]struct{ wrong, right linearWritten }{
		"G-6 a stale read":           {one.list(3, 4), none.publish(1, 4, a, wire.Stored).list(2, 3)},
		"G-6 a read of the future":   {none.list(1, 2, a).publish(3, 4, a, wire.Stored), none.list(1, 4, a).publish(2, 3, a, wire.Stored)},
		"PUB-7 stored twice":         {none.publish(1, 3, a, wire.Stored).publish(2, 4, a, wire.Stored), none.publish(1, 3, a, wire.Duplicate).publish(2, 4, a, wire.Stored)},
		"TIME-1 expired but served":  {one.tick(3, 4, 21).list(5, 6, a), one.tick(3, 6, 21).list(4, 5, a)},
		"EVI-2 a get is no use":      {two.get(6, 7, a).publish(5, 8, c, wire.Stored).list(9, 10, b, c), two.get(6, 7, a).publish(5, 8, c, wire.Stored).list(9, 10, a, c)},
		"RATE-1 over the quota":      {two.publish(5, 7, a, wire.Duplicate).publish(6, 8, b, wire.Duplicate), two.publish(5, 7, a, wire.RateLimited).publish(6, 8, b, wire.Duplicate)},
		"RATE-1 refused with quota":  {two.publish(5, 6, a, wire.RateLimited), two.publish(5, 6, a, wire.Duplicate)},
		"PUB-16 seen and then gone":  {lost.list(3, 4, a).list(5, 6), lost.list(3, 4).list(5, 6, a)},
		"PUB-16 never sent":          {lost.list(3, 4, b), lost.list(3, 4)},
		"WS-4 a pipeline overtaken":  {both().pipelined().list(6, 7, b, a), both().list(6, 7, b, a)},
		"WS-4 a read before a write": {none.publish(1, 3, a, wire.Stored).list(2, 4).pipelined(), none.publish(1, 3, a, wire.Stored).list(2, 4)},
	} {
		t.Run(name, func(t *testing.T) {
			path := filepath.Join(t.TempDir(), "history.html")
			picture := func() string { return path }
			if err := linear.Check(convert.ModelSettings(s), twins.right, time.Minute, picture); err != nil {
				t.Errorf("the right history: %v", err)
			}
			if err := linear.Check(convert.ModelSettings(s), twins.wrong, time.Minute, picture); err == nil || !strings.Contains(err.Error(), path) {
				t.Errorf("the wrong history: %v", err)
			}
			if html, err := os.ReadFile(path); err != nil || !strings.Contains(string(html), "admit publish") {
				t.Errorf("no picture of it: %v", err)
			}
		})
	}
}

func TestLinearCheckerFailsWhenItTimesOut(t *testing.T) {
	var h linearWritten
	for n := range 40 { // No machine tries 40! orders.
		h = h.publish(1, 2, rig.Signed(n, rig.T0, ""), wire.Stored)
	}
	err := linear.Check(convert.ModelSettings(rig.Unlimited()), h.list(3, 4), time.Millisecond, linear.Picture)
	if err == nil || !strings.Contains(err.Error(), "timed out") {
		t.Fatalf("got %v", err)
	}
}

func TestLinearFeedCheckerRefutesWrongFeeds(t *testing.T) {
	feed := map[uint64]*linear.Position{
		1: {Record: rig.Signed(1, rig.T0, "")}, 2: {Record: rig.Signed(2, rig.T0, ""), Deleted: 10}, 3: {Record: rig.Signed(3, rig.T0+5, "")},
	}
	push := func(position uint64, at, now int64) linear.Push {
		return linear.Push{Event: wire.Event{Cursor: fmt.Sprint("epoch.", position), Record: feed[position].Record}, At: at, Now: rig.T0 + now}
	}
	one, two, three := push(1, 1, 0), push(2, 2, 0), push(3, 3, 0)
	for _, c := range []struct {
		want   string
		pushes []linear.Push
	}{
		{"<nil>", []linear.Push{one, two, three}},
		{"<nil>", []linear.Push{one, push(3, 11, 0)}},
		{"<nil>", []linear.Push{push(3, 1, 21)}},
		{"passed over", []linear.Push{push(3, 11, 20)}},
		{"passed over", []linear.Push{one, three}},
		{"pushed after", []linear.Push{one, two, two}},
		{"pushed after", []linear.Push{one, push(3, 11, 0), two}},
		{"does not stand at", []linear.Push{{Event: wire.Event{Cursor: one.Cursor, Record: two.Record}}}},
	} {
		if got := fmt.Sprint(linear.CheckFeed(feed, 20, c.pushes)); !strings.Contains(got, c.want) {
			t.Errorf("got %s, want %s", got, c.want)
		}
	}
}
