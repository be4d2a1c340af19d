package client_test

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"testing"
	"time"

	"github.com/signeddir/signeddir/impl/client"
	"github.com/signeddir/signeddir/internal/testkit/fakerelay"
	"github.com/signeddir/signeddir/wire"
)

// watching starts a Watch. The function that it returns requires the next events
// to be these, in any order, written as the kind and then the payload or the
// relay's number.
func watching(t *testing.T, g *client.Group, fromStart bool) (expect func(...string)) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	next, stop := iter.Pull(g.Watch(ctx, fromStart))
	t.Cleanup(stop)
	t.Cleanup(cancel)
	kinds := map[client.EventKind]string{client.Dropped: "dropped", client.Lacked: "lacked", client.Lagged: "lagged", client.Up: "up", client.Down: "down", client.Withdrawn: "withdrawn"}
	return func(want ...string) {
		t.Helper()
		var got []string
		for range want {
			switch e, ok := next(); {
			case !ok:
			case e.Kind == client.Arrived:
				got = append(got, string(e.Record.Payload))
			default:
				got = append(got, fmt.Sprint(kinds[e.Kind], " ", slices.IndexFunc(g.Relays(), func(c *client.Client) bool { return c.URL() == e.Relay })))
			}
		}
		slices.Sort(got)
		slices.Sort(want)
		if !slices.Equal(got, want) {
			t.Fatalf("got %q, want %q", got, want)
		}
	}
}

func TestCLI4WatchShowsEachWinnerOnce(t *testing.T) {
	a, b := newHonest(t, nil, sign("h", now, "held before")), newHonest(t, nil)
	expect := watching(t, newGroup(t, client.Options{Grace: time.Hour}, a.url, b.url), false)
	expect("up 0", "up 1")
	winner, loser := tie("t")
	a.add(t, sign("a", now+2, "new"), sign("b", now, "both"), loser)
	expect("new", "both", string(loser.Payload))
	b.add(t, sign("a", now+1, "old"), sign("b", now, "both"), winner, sign("z", now, "last"))
	expect(string(winner.Payload))
	expect("last")
}

func TestWatchResumesWithNoGap(t *testing.T) {
	h := newHonest(t, nil, sign("h", now, "held before"))
	expect := watching(t, newGroup(t, client.Options{}, h.url), false)
	expect("up 0")
	for i := range int64(2) { // The first outage comes before any record.
		h.down()
		expect("down 0")
		h.add(t, sign(fmt.Sprint(i), now-1000*(i+1), "meanwhile"))
		h.up()
		expect("up 0")
		expect("meanwhile")
	}
}

func TestWatchHasNoGapBeforeItsFirstConnection(t *testing.T) {
	h := newHonest(t, nil, sign("h", now-60, "held before"))
	h.down()
	expect := watching(t, newGroup(t, client.Options{}, h.url), false)
	expect("down 0")
	h.add(t, sign("a", now-59, "meanwhile"))
	h.up()
	expect("up 0")
	expect("meanwhile")
}

func TestWatchNamesTheRelayThatLacksOrLags(t *testing.T) {
	a, b := newHonest(t, nil), newHonest(t, nil, sign("l", now-1, "older"), sign("s", now, "same"), sign("n", now+1, "newer"))
	expect := watching(t, newGroup(t, client.Options{Grace: time.Millisecond}, a.url, b.url), false)
	expect("up 0", "up 1")
	a.add(t, sign("s", now, "same"), sign("a", now, "only on a"))
	expect("same", "only on a", "lacked 1")
	a.add(t, sign("l", now, "update"))
	expect("update", "lagged 1")
	a.add(t, sign("n", now, "outdone"))
	expect("newer", "lagged 0")
}

func TestCLI4WatchIsNotFooledByAReplay(t *testing.T) {
	h := newHonest(t, nil, sign("a", now-100, "new price"))
	liar := fakerelay.Holding(sign("a", now-200, "old price"), forge(sign("b", now, "")), sign("c", now, "real"))
	expect := watching(t, newGroup(t, client.Options{Grace: time.Hour}, h.url, serve(t, liar)), false)
	expect("up 0", "up 1", "dropped 1", "lagged 1", "new price", "real")
}

func TestWatchFromTheStartGoesOnWithARelayDown(t *testing.T) {
	h := newHonest(t, nil, sign("h", now-1000, "held before"))
	watching(t, newGroup(t, client.Options{}, unreachable(t), h.url), true)("down 0", "up 1", "held before")
}

func TestWatchSurvivesGarbage(t *testing.T) {
	r := &fakerelay.Relay{Answer: func(req wire.Request) [][]byte {
		if req.Cursor == "" {
			return append(fakerelay.Say(req, fakerelay.Feed("0"), fakerelay.Feed("1", sign("a", now, "one"))), []byte("garbage"))
		}
		return fakerelay.Say(req, fakerelay.Feed(req.Cursor), fakerelay.Feed("2", sign("b", now, "after "+req.Cursor)))
	}}
	watching(t, newGroup(t, client.Options{}, serve(t, r)), false)("up 0", "one", "down 0", "up 0", "after 1")
}
