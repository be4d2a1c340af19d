package blackbox

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/signeddir/signeddir/internal/testkit/convert"
	"github.com/signeddir/signeddir/model"
	"github.com/signeddir/signeddir/wire"
)

// The checks with several requests under way at once.

var raceChecks = []check{
	{name: "concurrent clients see one order of operations", rules: "G-6 G-2", run: linearizable},
	{name: "concurrent publishes do not pass the quota", rules: "RATE-1 G-2", run: quotaRace},
	{name: "the requests of one connection take effect in order", rules: "WS-4", run: effectsInOrder},
	{name: "readers who join during publishing get each record once", rules: "G-7 SUB-2 FEED-1", run: joiningReaders},
}

// An observed is a request with its reply, and what that says in words that the model can match.
type observed struct {
	request wire.Request
	route   route
	says    string
}

// modelSays is the model's side of [trial.says].
func (t *trial) modelSays(d *model.Directory, r wire.Request) string {
	var records []wire.Record
	switch r.Type {
	case wire.TypePublish:
		a := d.Publish(t.base, "runner", convert.ModelRecord(r.Record))
		return t.says(wire.Reply{Result: wire.Result{Status: wire.Status(a.Status), HeldTimestamp: a.HeldTimestamp}})
	case wire.TypeGet:
		held, _ := d.Get(t.base, r.Author[:])
		for _, record := range held {
			records = append(records, convert.WireRecord(record))
		}
	default:
		page, _ := d.List(t.base, 0, 0, 0)
		for _, e := range page.Entries {
			records = append(records, convert.WireRecord(e.Record))
		}
	}
	return t.says(wire.Reply{Records: records})
}

func (t *trial) says(r wire.Reply) string {
	switch r.Result.Status {
	case "":
		return fmt.Sprint(t.names(append(r.Records, r.Page.Records...)))
	case wire.Stale:
		return fmt.Sprintf("stale, holding @%+d", r.Result.HeldTimestamp-t.base)
	}
	return string(r.Result.Status)
}

// explains reports whether some order of the operations, from start, gives their answers.
func (t *trial) explains(start *model.Directory, history []porcupine.Operation) porcupine.CheckResult {
	type state struct {
		d    *model.Directory
		held string
	}
	wrap := func(d *model.Directory) state {
		var held strings.Builder
		for _, e := range d.Held() {
			fmt.Fprint(&held, e.Position, string(e.Signature[:8]))
		}
		return state{d, held.String()}
	}
	return porcupine.CheckOperationsTimeout(porcupine.Model{
		Init: func() any { return wrap(start) },
		Step: func(before, input, _ any) (bool, any) {
			d, o := before.(state).d.Clone(), input.(observed)
			ok := t.modelSays(d, o.request) == o.says
			return ok, wrap(d)
		},
		Equal: func(a, b any) bool { return a.(state).held == b.(state).held },
	}, history, 5*time.Second)
}

// race has each client make its requests while the others do.
func (t *trial) race(clients []client, requests [][]wire.Request) (history []porcupine.Operation) {
	var ticks atomic.Int64
	var mu sync.Mutex
	t.together(len(clients), func(i int) {
		for _, r := range requests[i] {
			call := ticks.Add(1)
			reply := clients[i].call(r)
			op := porcupine.Operation{ClientId: i, Call: call, Return: ticks.Add(1), Input: observed{r, clients[i].route, t.says(reply)}}
			mu.Lock()
			history = append(history, op)
			mu.Unlock()
		}
	})
	return history
}

// linearizable plays short rounds. Each begins by evicting all of the last, so
// it can be judged alone, and is short enough to read if it fails.
func linearizable(t *trial) {
	const capacity, rounds = 3, 30
	r, g := t.start(config{total: capacity}), rand.New(rand.NewPCG(t.session.Seed, 0))
	var clients []client
	for _, route := range []route{overSocket, overSocket, overSocket, overJSON, overCBOR} {
		clients = append(clients, r.over(route).quietly().connected())
	}
	for round := range int64(rounds) {
		start, floor := model.New(convert.ModelSettings(r.config.settings())), round*10
		author := func(i int) string { return fmt.Sprint(string(rune('a'+i)), round) }
		var held []wire.Record
		for i := range capacity {
			held = append(held, t.record(author(i), floor))
			clients[0].want("PUB-13", wire.Stored, held[i])
			start.Publish(t.base, "runner", convert.ModelRecord(held[i]))
		}
		requests, shared := make([][]wire.Request, len(clients)), t.rivals(author(g.IntN(5)), floor+1)
		for i := range requests {
			// All begin on one author and timestamp, where a check and its write are most easily parted.
			requests[i] = []wire.Request{{Type: wire.TypePublish, Record: shared[g.IntN(1+int(round)%3)]}}
			if round%4 == 3 {
				requests[i][0].Record = t.record(author(capacity+i), floor+1)
			}
			for range 2 {
				who := author(g.IntN(5))
				requests[i] = append(requests[i], []wire.Request{
					{Type: wire.TypePublish, Record: t.record(who, floor+g.Int64N(4))},
					{Type: wire.TypeGet, Author: authorOf(who)},
					{Type: wire.TypeList},
				}[g.IntN(3)])
			}
		}
		history := t.race(clients, requests)
		last := int64(2 * len(history))
		history = append(history, porcupine.Operation{Call: last + 1, Return: last + 2,
			Input: observed{wire.Request{Type: wire.TypeList}, overSocket, t.says(clients[0].call(wire.Request{Type: wire.TypeList}))}})
		switch t.explains(start, history) {
		case porcupine.Ok:
		case porcupine.Unknown:
			t.postpone("the search for an order of the operations took too long")
		case porcupine.Illegal:
			t.note("the relay holds %s", t.brief(held))
			t.showHistory(start, history)
			t.fail("G-6", "no order of these operations, each between its call and its answer, gives those answers")
		}
	}
}

// showHistory notes the operations, less those that changed nothing and are not needed for the fault.
func (t *trial) showHistory(start *model.Directory, history []porcupine.Operation) {
	for i := len(history) - 1; i >= 0; i-- {
		o := history[i].Input.(observed)
		if o.says == string(wire.Stored) || o.request.Type == wire.TypeGet && o.says != "[]" {
			continue
		}
		if shorter := slices.Delete(slices.Clone(history), i, i+1); t.explains(start, shorter) == porcupine.Illegal {
			history = shorter
		}
	}
	slices.SortFunc(history, func(a, b porcupine.Operation) int { return int(a.Call - b.Call) })
	for _, op := range history {
		o := op.Input.(observed)
		t.note("from instant %d to %d, %s: %s → %s", op.Call, op.Return, o.route, t.describe(o.request), o.says)
	}
}

func quotaRace(t *trial) {
	const quota, publishers = 3, 9
	r := t.start(config{rate: quota, proxies: []string{"127.0.0.1"}})
	for round := range 5 {
		t.alone(func() {
			clients, records, began := make([]client, publishers), t.several(fmt.Sprint("a", round, "-"), publishers, 5), clock()
			for i := range clients {
				clients[i] = r.over(routes[i%len(routes)]).forwarding(fmt.Sprint("192.0.2.", round+1)).connected()
			}
			var stored atomic.Int64
			t.together(publishers, func(i int) {
				if clients[i].eagerly().publish(records[i]).Status == wire.Stored {
					stored.Add(1)
				}
			})
			if clock() >= began+60 {
				t.postpone("the relay is so slow that the first attempt no longer counts")
			}
			t.between("RATE-1 G-2", "number of records stored", 0, quota, stored.Load())
		})
	}
}

func effectsInOrder(t *trial) {
	r := t.start(config{maxBytes: 65536})
	s := r.dial()
	for round := range int64(4) {
		// A long payload takes longest to verify and to sync, so what follows would overtake it.
		older, newer := t.sized("a", 10*round, 60_000), t.record("a", 10*round+1)
		get, list := wire.Request{Type: wire.TypeGet, Author: older.Author}, wire.Request{Type: wire.TypeList}
		publish := func(r wire.Record) wire.Request { return wire.Request{Type: wire.TypePublish, Record: r} }
		requests := []wire.Request{publish(older), get, publish(older), list, publish(newer), publish(older), list, get}
		want := []string{"stored", "older", "duplicate", "older", "stored", "stale", "newer", "newer"}
		t.alone(func() {
			for i := range requests {
				requests[i].ID = int64(i + 1)
				t.note("WebSocket, without waiting: %s", t.describe(requests[i]))
			}
			for i, reply := range s.pipeline(requests) {
				got := kind(reply)
				if record, reads := map[string]wire.Record{"older": older, "newer": newer}[want[i]]; reads {
					want[i], got = t.brief([]wire.Record{record}), t.brief(append(reply.Records, reply.Page.Records...))
				}
				t.expect("WS-4", fmt.Sprint("answer to request ", i+1), want[i], got)
			}
		})
	}
}

func joiningReaders(t *trial) {
	const writers, each, joiners = 3, 50, 8
	r, last := t.start(), t.record("last", 0)
	c := r.quietly()
	var streams []*stream
	var paged []wire.Record
	var cursor string
	var stored, finished atomic.Int64
	t.note("%d clients publish %d records each, while %d subscribe from the start and one pages along", writers, each, joiners)
	t.together(writers+2, func(i int) {
		switch i {
		case writers:
			for n := range int64(joiners) {
				for stored.Load() < n*writers*each/joiners && finished.Load() < writers {
					t.sleep(time.Millisecond)
				}
				streams = append(streams, c.over(feedRoutes[n%2]).subscribe(wire.Start))
			}
		case writers + 1:
			for pager := c.connected(); finished.Load() < writers; t.sleep(time.Millisecond) {
				page := pager.list(wire.Request{Cursor: cursor})
				paged, cursor = append(paged, page.Records...), page.Cursor
			}
		default:
			defer finished.Add(1)
			writer := c.over(routes[i]).connected()
			for _, record := range t.several(fmt.Sprint("w", i, "-"), each, 5) {
				writer.store(record)
				stored.Add(1)
			}
		}
	})
	feed := c.after("")
	t.expect("G-7", "number of records listed", writers*each, len(feed))
	t.expectRecords("G-7 LIST-3", "records that the pager was given", feed, append(paged, c.after(cursor)...))
	r.store(last)
	for _, s := range streams {
		t.expectRecords("G-7 SUB-2", "records pushed on a "+string(s.c.route)+" subscription", feed, s.until("SUB-2", last))
	}
}
