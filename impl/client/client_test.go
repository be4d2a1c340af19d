package client_test

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/signeddir/signeddir/impl/client"
	"github.com/signeddir/signeddir/internal/testkit/fakerelay"
	"github.com/signeddir/signeddir/internal/testkit/fatal"
	"github.com/signeddir/signeddir/wire"
)

func TestCLI1DropsWhatALiarSends(t *testing.T) {
	liar := fakerelay.Holding(
		sign("a", now-86400, "oldest"), sign("b", now+59, "newest"),
		forge(sign("c", now, "")), sign("d", now-86401, "expired"), sign("e", now+60, "ahead"),
		sign("f", wire.MaxInteger, "far ahead"), sign("g", now, "spam"))
	// What it advertises must change nothing.
	liar.Edit = func(s *wire.RelayStatus) {
		s.TTLSeconds, s.ClockSkewToleranceSeconds = wire.MaxInteger, wire.MaxInteger
	}
	c := newClient(t, client.Options{Verifier: client.Verifier{Validate: func(r wire.Record) error {
		if string(r.Payload) == "spam" {
			return errors.New("no offer")
		}
		return nil
	}}}, serve(t, liar))

	s := fatal.Must(c.Subscribe(t.Context(), ""))
	defer s.Close()
	for name, l := range map[string]client.Listing{"list": fatal.Must(c.List(t.Context(), 0)), "subscribe": fatal.Must(s.Next(t.Context()))} {
		wantPayloads(t, name, l.Records, "oldest", "newest")
		want := []error{client.ErrForged, client.ErrExpired, client.ErrAhead, client.ErrAhead, client.ErrInvalid}
		if !slices.EqualFunc(l.Dropped, want, func(d client.Drop, why error) bool { return errors.Is(d.Err, why) }) {
			t.Errorf("%s dropped %v, want %v", name, l.Dropped, want)
		}
	}
}

func TestCLI1DropsWhatWasNotAskedFor(t *testing.T) {
	a, b := sign("a", now-10, "a"), sign("b", now-9, "b")
	c := newClient(t, client.Options{}, serve(t, fakerelay.Holding(a, b)))
	for name, l := range map[string]client.Listing{"list": fatal.Must(c.List(t.Context(), now-10)), "get": fatal.Must(c.Get(t.Context(), b.Author))} {
		wantPayloads(t, name, l.Records, "b")
		if len(l.Dropped) != 1 || !errors.Is(l.Dropped[0].Err, client.ErrUnasked) {
			t.Errorf("%s dropped %v", name, l.Dropped)
		}
	}
}

func TestCLI1TimesAreTheBuyersOwn(t *testing.T) {
	v := client.Verifier{TTL: 48 * time.Hour, Tolerance: time.Hour, Now: clockAt(now)}
	for offset, want := range map[int64]error{-172801: client.ErrExpired, -172800: nil, 3599: nil, 3600: client.ErrAhead} {
		if err := v.Check(sign("a", now+offset, "")); !errors.Is(err, want) {
			t.Errorf("at %+d s: got %v, want %v", offset, err, want)
		}
	}
}

func TestCLI2ListsEveryPage(t *testing.T) {
	var records []wire.Record
	var want []string
	for i := range 1100 {
		records, want = append(records, sign(fmt.Sprint(i), now, fmt.Sprint(i))), append(want, fmt.Sprint(i))
	}
	c := newClient(t, client.Options{}, newHonest(t, nil, records...).url)
	wantPayloads(t, "list", fatal.Must(c.List(t.Context(), 0)).Records, want...)
}

func TestCLI2EndsEachKindOfEndlessList(t *testing.T) {
	one := []wire.Record{sign("a", now, "0123456789")}
	fresh := func(n int64) wire.Page { return wire.Page{Records: one, Cursor: fmt.Sprint(n), More: true} }
	for _, test := range []struct {
		says    string
		options client.Options
		page    func(n int64) wire.Page
		pages   int64 // that are asked for, if known
	}{
		{"an empty page", client.Options{}, func(n int64) wire.Page { return wire.Page{Cursor: fmt.Sprint(n), More: true} }, 1},
		{"circle", client.Options{}, func(int64) wire.Page { return fresh(0) }, 2},
		{"circle", client.Options{}, func(n int64) wire.Page { return fresh(n % 3) }, 4},
		{"500 records", client.Options{MaxListRecords: 500}, fresh, 5}, // A short page counts as 100.
		{"30 bytes", client.Options{MaxListBytes: 30}, fresh, 3},
		{"more than 50ms", client.Options{MaxListTime: 50 * time.Millisecond}, fresh, 0},
	} {
		t.Run(test.says, func(t *testing.T) {
			var asked atomic.Int64
			c := newClient(t, test.options, serve(t, &fakerelay.Relay{Answer: func(req wire.Request) [][]byte {
				return fakerelay.Say(req, wire.Reply{Type: wire.TypePage, Page: test.page(asked.Add(1))})
			}}))
			l, err := c.List(t.Context(), 0)
			if !errors.Is(err, client.ErrEndless) || !strings.Contains(err.Error(), test.says) {
				t.Errorf("got %v", err)
			}
			if test.pages != 0 && (asked.Load() != test.pages || len(l.Records) != min(int(test.pages)-1, 1)) {
				t.Errorf("asked for %d pages and kept %d records", asked.Load(), len(l.Records))
			}
		})
	}
}

func TestEveryCallFailsOnABrokenRelay(t *testing.T) {
	answering := func(answer func(wire.Request) [][]byte) string { return serve(t, &fakerelay.Relay{Answer: answer}) }
	sending := func(message []byte) string {
		return answering(func(wire.Request) [][]byte { return [][]byte{message} })
	}
	elsewhere := serve(t, http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("a redirect was followed") }))
	stored := fakerelay.Result(wire.Result{Status: wire.Stored})
	for says, url := range map[string]string{
		"cannot connect":        unreachable(t),
		"HTTP 404":              serve(t, http.NotFoundHandler()),
		"redirects":             serve(t, http.RedirectHandler(elsewhere, http.StatusFound)),
		"malformed reply":       sending([]byte("\xffgarbage")),
		"connection was lost":   sending(nil),
		"a reply to no request": sending(stored.Append(nil)),
		`\x1b[2J: \nowned`: answering(func(req wire.Request) [][]byte {
			return fakerelay.Say(req, fakerelay.Result(wire.Result{Status: "\x1b[2J", Message: "\nowned"}))
		}),
		"instead of": answering(func(req wire.Request) [][]byte {
			if req.Type == wire.TypePublish {
				return fakerelay.Say(req, fakerelay.Feed("c"))
			}
			return fakerelay.Say(req, stored)
		}),
		"": answering(func(wire.Request) [][]byte { return nil }), // silent
	} {
		t.Run(says, func(t *testing.T) {
			var o client.Options
			if says == "" {
				o.Timeout = 50 * time.Millisecond
			}
			c, ctx := newClient(t, o, url), t.Context()
			_, list := c.List(ctx, 0)
			_, get := c.Get(ctx, wire.PublicKey{})
			_, subscribe := c.Subscribe(ctx, "")
			published, publish := c.Publish(ctx, sign("a", now, ""))
			_, updated, update := c.Update(ctx, fakerelay.Key("a"), nil)
			for i, err := range []error{list, get, subscribe, publish, update} {
				if err == nil || !strings.Contains(err.Error(), says) || !strings.Contains(err.Error(), url) {
					t.Errorf("call %d: got %v", i, err)
				}
			}
			if published.Status.OK() || updated.Status.OK() {
				t.Errorf("failures have the statuses %s and %s", published.Status, updated.Status)
			}
		})
	}
}

func TestCLI2RefusesAnOverlongPage(t *testing.T) {
	c := newClient(t, client.Options{}, serve(t, fakerelay.Holding(slices.Repeat([]wire.Record{sign("a", now, "")}, 1001)...)))
	if _, err := c.List(t.Context(), 0); err == nil || !strings.Contains(err.Error(), "1001 records") {
		t.Errorf("got %v", err)
	}
}

func TestCLI3SignsAboveTheHeldRecord(t *testing.T) {
	for name, clock := range map[string]int64{"twice in a second": now, "30 s behind its own record": now - 30} {
		t.Run(name, func(t *testing.T) {
			h := newHonest(t, nil, sign("a", now, "first"))
			c := newClient(t, client.Options{Verifier: client.Verifier{Now: clockAt(clock)}}, h.url)
			for want := int64(now + 1); want <= now+5; want++ { // The quota is 5, so none may be wasted.
				record, result, err := c.Update(t.Context(), fakerelay.Key("a"), []byte("next"))
				if err != nil || result.Status != wire.Stored || record.Timestamp != want {
					t.Fatalf("signed at %d, want %d: %s, %v", record.Timestamp, want, result.Status, err)
				}
			}
		})
	}
}

func TestCLI3WaitsAtTheEdgeOfTheWindow(t *testing.T) {
	t.Parallel()
	var asked, published atomic.Int64
	r := fakerelay.Holding(sign("a", now+59, "at the edge"))
	r.Edit = func(s *wire.RelayStatus) { s.Now = now; asked.Store(time.Now().UnixNano()) }
	answer := r.Answer
	r.Answer = func(req wire.Request) [][]byte {
		published.Store(time.Now().UnixNano())
		return answer(req)
	}
	record, _, err := newClient(t, client.Options{}, serve(t, r)).Update(t.Context(), fakerelay.Key("a"), nil)
	if waited := time.Duration(published.Load() - asked.Load()); err != nil || record.Timestamp != now+60 || asked.Load() == 0 || waited < 900*time.Millisecond {
		t.Errorf("signed at %d after %v: %v", record.Timestamp, waited, err)
	}
}

func TestCLI3IsNotLuredIntoTheFuture(t *testing.T) {
	liar := fakerelay.Holding(forge(sign("a", now+30, "")), sign("b", now+30, ""), sign("a", now+86400, "signed on a bad clock"))
	record, _, err := newClient(t, client.Options{}, serve(t, liar)).Update(t.Context(), fakerelay.Key("a"), nil)
	if err != nil || record.Timestamp != now {
		t.Errorf("signed %d s ahead: %v", record.Timestamp-now, err)
	}
}

func TestCLI3SignsAgainOnlyForAProvenRace(t *testing.T) {
	for _, proven := range []bool{true, false} {
		var publishes atomic.Int64
		c := newClient(t, client.Options{}, serve(t, &fakerelay.Relay{Answer: func(req wire.Request) [][]byte {
			switch {
			case req.Type == wire.TypePublish && publishes.Add(1) == 1:
				return fakerelay.Say(req, fakerelay.Result(wire.Result{Status: wire.Stale, HeldTimestamp: now + 5}))
			case proven && publishes.Load() > 0:
				return fakerelay.Holding(sign("a", now+5, "from elsewhere")).Answer(req)
			}
			return fakerelay.Holding().Answer(req)
		}}))
		record, result, _ := c.Update(t.Context(), fakerelay.Key("a"), nil)
		got := fmt.Sprint(result.Status, " ", record.Timestamp-now, publishes.Load())
		if want := map[bool]string{true: "stored 6 2", false: "stale 0 1"}[proven]; got != want {
			t.Errorf("status, offset and publishes are %s, want %s", got, want)
		}
	}
}
