package blackbox

import (
	"fmt"
	"time"

	"github.com/signeddir/signeddir/harness/internal/conform"
	"github.com/signeddir/signeddir/wire"
)

// The checks that go by the real clock. The runner reads it before and after a
// request, and demands only what holds at every instant between the two.

var timeChecks = []check{
	{name: "the window ends at the second", rules: "PUB-4 TIME-1 G-3", run: windowEdges, waits: true},
	{name: "a record is served to the last second of its life", rules: "TIME-1 G-2", run: expiry, waits: true},
	{name: "a hidden record is served once its time has come", rules: "TIME-2 SUB-2 LIST-3", run: unhiding, waits: true},
}

// sleepUntil returns no earlier than that second and fraction.
func (t *trial) sleepUntil(second int64, fraction time.Duration) {
	t.sleep(time.Until(time.Unix(second, int64(fraction))))
}

// inOneSecond calls f at that fraction of a second until it returns within the
// same second, in which case its judgement counts.
func (t *trial) inOneSecond(fraction time.Duration, f func(now int64) (judge func())) {
	for range 10 {
		second := clock()
		if time.Now().Nanosecond() > int(fraction+100*time.Millisecond) {
			second++
		}
		t.sleepUntil(second, fraction)
		now := clock()
		judge := f(now)
		if clock() == now {
			judge()
			return
		}
	}
	t.postpone("the relay does not answer within a second, so its clock cannot be known")
}

func windowEdges(t *trial) {
	r := t.start(config{tolerance: 60})
	// Late in the second shows a clock that is rounded, or not rounded at all.
	for _, fraction := range []time.Duration{50 * time.Millisecond, 550 * time.Millisecond} {
		for i, edge := range []int64{60, 59, -59, -60} {
			t.alone(func() {
				t.inOneSecond(fraction, func(now int64) func() {
					record := wire.Sign(conform.KeyOf(fmt.Sprint(now, edge, fraction)), now+edge, nil)
					result := r.over(routes[i%len(routes)]).publish(t.named(fmt.Sprintf("a record at now%+d, %v into the second", edge, fraction), record))
					return func() {
						t.expect("PUB-4", "status", map[bool]wire.Status{true: wire.BadTimestamp, false: wire.Stored}[edge%60 == 0], result.Status)
						if result.Status == wire.BadTimestamp {
							t.expect("TIME-1 PUB-18", "now", now, result.Now)
						}
					}
				})
			})
		}
	}
}

func expiry(t *trial) {
	const life = 3600
	r := t.start(config{ttl: life, total: 2})
	kept := t.record("kept", 0)
	r.store(kept)
	var dying wire.Record
	for ahead := int64(3); ; ahead *= 2 {
		dying = t.record("dying", clock()-t.base-life+ahead)
		if status := r.publish(dying).Status; status == wire.Stored {
			break
		} else if clock() <= dying.Timestamp+life {
			t.expect("PUB-4 PUB-14", "status", wire.Stored, status)
		}
	}
	last := dying.Timestamp + life
	for i := 0; ; i++ {
		c, before := r.over(routes[i%len(routes)]), clock()
		var listed, got bool
		t.alone(func() { listed, got = has(c.after(""), dying), has(c.get(dying.Author), dying) })
		if clock() <= last && (!listed || !got) || before > last && (listed || got) {
			t.fail("TIME-1", "%+d s from the last second of its life, the record is listed: %v, and returned by get: %v", before-last, listed, got)
		}
		if before > last {
			break
		}
		t.sleep(200 * time.Millisecond)
	}
	for _, route := range feedRoutes {
		r.over(route).subscribe(wire.Start).expect("TIME-1", kept)
	}
	r.want("TIME-1 PUB-4", wire.BadTimestamp, dying)
	newcomer, s := t.record("new", -5), r.subscribe(wire.Start)
	r.want("TIME-1", wire.Stored, newcomer)
	s.expect("TIME-1", kept, newcomer)
	r.holds("TIME-1", kept, newcomer)
}

func unhiding(t *trial) {
	const window = 600
	r := t.start()
	visible, hidden := t.record("a", 0), t.record("b", clock()-t.base+window+20)
	r.store(visible, hidden)
	r.restart(config{tolerance: window})
	due := hidden.Timestamp - window + 1
	streams := []*stream{r.subscribe(wire.Start), r.over(overJSON).subscribe(wire.Start)}
	records, cursor := r.rest(wire.Request{})
	if clock() >= due {
		t.postpone("the restart took so long that the record was no longer ahead")
	}
	t.expectRecords("TIME-2", "records listed", []wire.Record{visible}, records)
	for _, s := range streams {
		s.expect("SUB-2", visible)
	}
	t.sleepUntil(due-1, 0)
	if served := has(r.get(hidden.Author), hidden); served && clock() < due {
		t.fail("TIME-2", "the record is served a second before it stops being ahead")
	}
	t.sleepUntil(due, 0)
	t.note("wait until %s is no longer ahead", t.label(hidden))
	t.expectRecords("TIME-2 LIST-3", "records after the cursor", []wire.Record{hidden}, r.after(cursor))
	later := t.record("c", 0)
	r.store(later)
	for _, s := range streams {
		s.expect("SUB-2 TIME-2", hidden, later)
	}
}
