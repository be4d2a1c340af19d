package client_test

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/signeddir/signeddir/impl/client"
	"github.com/signeddir/signeddir/internal/testkit/fakerelay"
	"github.com/signeddir/signeddir/internal/testkit/fatal"
	"github.com/signeddir/signeddir/wire"
)

// picky refuses "sold out".
var picky = client.Options{Grace: time.Hour, Verifier: client.Verifier{Validate: func(r wire.Record) error {
	if len(r.Payload) == 0 {
		panic("Validate was shown a withdrawal")
	}
	if string(r.Payload) == "sold out" {
		return errors.New("no offer")
	}
	return nil
}}}

// CLI-5, CLI-6.
func TestALaggingRelayBringsNoOfferBack(t *testing.T) {
	for _, last := range []string{"sold out", ""} {
		// The second pair was signed in quick succession, just before the read.
		for _, signed := range []int64{now - 100, now + 1} {
			t.Run(fmt.Sprintf("%q at %+d", last, signed-now), func(t *testing.T) {
				old, ended, other := sign("a", signed-1, "apples"), sign("a", signed, last), sign("z", now, "pears")
				lagging, current := newHonest(t, nil, old, other), newHonest(t, nil, ended, other)
				g := newGroup(t, picky, lagging.url, current.url)

				list, get := fatal.Must(g.List(t.Context(), 0)), fatal.Must(g.Get(t.Context(), old.Author))
				wantPayloads(t, "list", list.Records, "pears")
				wantPayloads(t, "get", get.Records)
				for _, m := range []client.Merged{list, get} {
					wantPayloads(t, "the first relay lags on", m.Reports[0].Lagged, last)
					wantPayloads(t, "the second relay is blamed for", slices.Concat(m.Reports[1].Lacked, m.Reports[1].Lagged))
					drops := m.Reports[1].Dropped
					if last == "" && (len(m.Withdrawn) != 1 || len(drops) != 0) || last != "" && (len(m.Withdrawn) != 0 || !errors.Is(drops[0].Err, client.ErrInvalid)) {
						t.Errorf("withdrawn %v, dropped %v", m.Withdrawn, drops)
					}
				}

				// A replay alone brings the old offer to a watch from now on.
				for fromStart, first := range map[bool]string{true: lagging.url, false: serve(t, fakerelay.Holding(old, other))} {
					var seen []string
					for e := range newGroup(t, picky, first, current.url).Watch(t.Context(), fromStart) {
						if e.Kind == client.Arrived || e.Kind == client.Withdrawn {
							seen = append(seen, fmt.Sprintf("%v %s", e.Kind == client.Arrived, e.Record.Payload))
						}
						if len(seen) == 2 {
							break
						}
					}
					if !slices.Equal(seen, []string{"false " + last, "true pears"}) {
						t.Errorf("a watch (from the start: %v) showed %q", fromStart, seen)
					}
				}
			})
		}
	}
}

func TestCLI5AWatchEndsAnOfferAndIgnoresItsReturn(t *testing.T) {
	a, b := newHonest(t, nil), newHonest(t, nil)
	expect := watching(t, newGroup(t, picky, a.url, b.url), false)
	expect("up 0", "up 1")
	a.add(t, sign("a", now, "apples"))
	expect("apples")
	a.add(t, sign("a", now+2, "sold out"))
	expect("dropped 0", "withdrawn 0")
	b.add(t, sign("a", now+1, "cheap apples"), sign("z", now, "pears"))
	expect("pears")
	b.add(t, sign("a", now+3, "more apples"))
	expect("more apples")
}

func TestCLI6EndsAllOlderOffers(t *testing.T) {
	for _, end := range []string{"sold out", ""} {
		h := newHonest(t, func(s *wire.Settings) { s.MaxEntriesPerAuthor = 3 },
			sign("a", now-3, "a1"), sign("a", now-2, "a2"), sign("a", now-1, end),
			sign("b", now-3, "b1"), sign("b", now-2, end), sign("b", now-1, "b3"))
		c := newClient(t, picky, h.url)
		s := fatal.Must(c.Subscribe(t.Context(), wire.Start))
		defer s.Close()
		for name, l := range map[string]client.Listing{"list": fatal.Must(c.List(t.Context(), 0)), "subscribe": fatal.Must(s.Next(t.Context()))} {
			wantPayloads(t, name, l.Records, "b3")
			if want := map[string]int{"": 1}[end]; len(l.Withdrawn) != want || len(l.Dropped) != 5-want {
				t.Errorf("%s, %q: withdrawn %v, dropped %v", name, end, l.Withdrawn, l.Dropped)
			}
		}
		wantPayloads(t, "get", fatal.Must(c.Get(t.Context(), sign("a", 1, "").Author)).Records)
	}
}

func TestCLI5OnlyTheAuthorEndsAnOffer(t *testing.T) {
	forged := sign("a", now, "x")
	forged.Payload = nil
	liar := fakerelay.Holding(forged, sign("a", now+60, ""))
	m := fatal.Must(newGroup(t, picky, serve(t, liar), newHonest(t, nil, sign("a", now-1, "apples")).url).List(t.Context(), 0))
	wantPayloads(t, "after a forged withdrawal, and one that is ahead", m.Records, "apples")
}

func TestCLI4ARelayThatHidesItsCapKeepsOne(t *testing.T) {
	lagging, current := fakerelay.Holding(sign("a", now-2, "old")), fakerelay.Holding(sign("a", now-1, "new"))
	lagging.Edit = func(s *wire.RelayStatus) { s.MaxEntriesPerAuthor = 9 }
	current.Edit = func(s *wire.RelayStatus) { s.MaxEntriesPerAuthor = 0 }
	wantPayloads(t, "list", fatal.Must(newGroup(t, client.Options{}, serve(t, lagging), serve(t, current)).List(t.Context(), 0)).Records, "new")
}

func TestWatchHoldsRecordsWhileTooFewRelaysAreUp(t *testing.T) {
	a, b := newHonest(t, nil), newHonest(t, nil)
	expect := watching(t, newGroup(t, client.Options{MinRelays: 2, Grace: time.Hour}, a.url, b.url), false)
	expect("up 0", "up 1")
	b.down()
	expect("down 1")
	a.add(t, sign("a", now, "old"))
	b.add(t, sign("a", now+1, "new"))
	b.up()
	expect("up 1")
	expect("new")
}

func TestAuthorsOnARelayWithAndWithoutTheFeature(t *testing.T) {
	records := []wire.Record{sign("a", now, "a"), sign("b", now, "b"), sign("c", now, "c")}
	few, many := []wire.PublicKey{records[2].Author, records[0].Author}, make([]wire.PublicKey, wire.MaxAuthors)
	for i := range many {
		many[i] = wire.PublicKey{byte(i), byte(i >> 8)}
	}
	for _, url := range []string{newHonest(t, nil, records...).url, serve(t, fakerelay.Holding(records...))} {
		for _, authors := range [][]wire.PublicKey{few, append(many, few...)} {
			c := newClient(t, client.Options{Authors: authors}, url)
			s := fatal.Must(c.Subscribe(t.Context(), wire.Start))
			defer s.Close()
			for name, l := range map[string]client.Listing{"list": fatal.Must(c.List(t.Context(), 0)), "subscribe": fatal.Must(s.Next(t.Context()))} {
				wantPayloads(t, name, l.Records, "a", "c")
				if len(l.Dropped) > 0 {
					t.Errorf("%s dropped %v", name, l.Dropped)
				}
			}
		}
	}
}

func TestNothingWorksAfterClose(t *testing.T) {
	g := newGroup(t, client.Options{}, newHonest(t, nil).url)
	g.Close()
	c, ctx := g.Relays()[0], t.Context()
	_, list := c.List(ctx, 0)
	_, subscribe := c.Subscribe(ctx, "")
	_, status := c.Status(ctx)
	_, publish := c.Publish(ctx, sign("a", now, "x"))
	for i, err := range []error{list, subscribe, status, publish} {
		if err == nil || !strings.Contains(err.Error(), "the client is closed") {
			t.Errorf("call %d: got %v", i, err)
		}
	}
	for range g.Watch(ctx, true) { // These end.
	}
	for range g.KeepAlive(ctx, fakerelay.Key("a"), nil) {
	}
}

func TestAProxyThatDropsTheUpgradeIsNamed(t *testing.T) {
	proxy := httputil.NewSingleHostReverseProxy(fatal.Must(url.Parse(newHonest(t, nil).url)))
	proxy.Transport = &http.Transport{DisableKeepAlives: true}
	_, err := newClient(t, client.Options{}, serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r.Header.Del("Upgrade")
		proxy.ServeHTTP(w, r)
	}))).List(t.Context(), 0)
	if err == nil || !strings.Contains(err.Error(), "WebSocket upgrade") || strings.Contains(err.Error(), "base URL") {
		t.Errorf("got %v", err)
	}
}
