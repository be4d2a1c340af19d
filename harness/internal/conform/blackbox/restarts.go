package blackbox

import (
	"fmt"
	"slices"
	"time"

	"github.com/signeddir/signeddir/wire"
)

// The checks of what a start reads, and of cursors that are held across one.

var restartChecks = []check{
	{name: "a setting outside its range stops the start", rules: "SET-1", run: badSettings},
	{name: "a setting that is left out has its default", rules: "HTTP-5", run: defaults},
	{name: "a disabled relay says so, and follows nobody", rules: "PUB-1 READ-1 HTTP-1 HTTP-4 HTTP-5", run: disabledRelay},
	{name: "cursors keep their meaning across kills and stops", rules: "FEED-3 RUN-1 WS-3 G-7", run: heldCursors},
	{name: "positions are not used again once their records are gone", rules: "FEED-1 FEED-3 G-7", run: unusedPositions},
	{name: "a cursor from before a wipe misses nothing", rules: "FEED-4 G-7", run: wipedStore},
	{name: "a cursor from after a copy misses nothing once that is restored", rules: "FEED-4 G-7", run: restoredStore},
	{name: "a restore that brings back a replaced record does not hide it", rules: "FEED-4 G-7", run: restoredReplacement},
}

func badSettings(t *trial) {
	for _, bad := range []struct {
		key   string
		value any
	}{
		{maxBytes, 65537}, {ttl, 0}, {perAuthor, -1}, {rate, 1.5}, {total, 0}, {tolerance, int64(1) << 53}, {total, true},
		{"evictionPolicy", "lru"}, {"enabled", "false"},
	} {
		t.expectRefusedStart("SET-1", bad.key, bad.value)
	}
}

func defaults(t *trial) {
	r := t.newRelay()
	r.config = config{}
	t.note("the config is empty")
	r.start()
	t.expect("HTTP-5", "signedDirectory, which is null unless enabled is given", (*status)(nil), r.status())
	r.restart(config{"enabled": true})
	r.expectSettings()
}

func disabledRelay(t *trial) {
	p := t.newPeer(t.record("a", 0))
	r := t.start(config{"enabled": false, peers: []string{p.url}})
	t.expect("HTTP-5", "signedDirectory", (*status)(nil), r.status())
	disabled(r.client)
	origins(r.client)
	r.want("PUB-1", wire.Disabled, t.record("b", 0))
	r.pause(time.Second)
	r.restart(config{"enabled": true, peers: nil})
	r.holds("PUB-1")
}

// cursors returns one from each kind of reader that has read the n records held.
func (r *relay) cursors(records ...wire.Record) []string {
	all := []string{r.end()}
	for _, route := range feedRoutes {
		s := r.over(route).quietly().subscribe(wire.Start)
		all = append(all, s.expect("SUB-2", records...)[len(records)-1].Cursor)
		s.close()
	}
	return all
}

func heldCursors(t *trial) {
	r, records := t.start(), t.several("a", 7, 5)
	r.store(t.record("a0", -1), records[0]) // The first leaves a gap in the positions.
	held := [][]string{r.cursors(records[0])}
	for n := 1; n < len(records); n++ {
		if n%3 == 0 {
			r.stop()
			r.start()
		} else {
			r.restart()
		}
		r.store(records[n])
		for i, cursors := range held {
			for k, cursor := range cursors {
				t.alone(func() {
					t.expectRecords("FEED-3", "records after the cursor", records[i+1:n+1], r.over(routes[k]).after(cursor))
				})
			}
		}
		held = append(held, r.cursors(records[:n+1]...))
	}
	r.subscribe(held[0][1]).expect("FEED-3", records[1:]...)
	r.over(overJSON).subscribe("", "Last-Event-ID", held[0][2]).expect("FEED-3", records[1:]...)
}

func unusedPositions(t *trial) {
	r, kept, later := t.start(), t.record("kept", 0), t.record("later", 0)
	r.store(kept, t.record("a", -1000), t.record("b", -1000))
	cursor := r.end()
	r.restart(brief)
	r.holds("TIME-1", kept)
	r.restart()
	r.restart() // Whatever a start rewrites has now been read back.
	r.store(later)
	t.expectRecords("FEED-1 FEED-3", "records after the cursor", []wire.Record{later}, r.after(cursor))
}

// missesNothing requires that a reader who holds the cursor is given the
// records, by every route. It may be given others again.
func (r *relay) missesNothing(cursor string, unseen ...wire.Record) {
	t := r.t
	require := func(got []wire.Record) {
		for _, record := range unseen {
			if !has(got, record) {
				t.fail("FEED-4", "the holder of the cursor has not seen %s, and is not given it", t.label(record))
			}
		}
	}
	for _, route := range routes {
		t.alone(func() { require(r.over(route).after(cursor)) })
	}
	streams := []*stream{r.subscribe(cursor), r.over(overJSON).subscribe("", "Last-Event-ID", cursor)}
	last := t.record(fmt.Sprint("last", len(r.quietly().after(""))), 0)
	r.store(last)
	for _, s := range streams {
		require(s.until("FEED-4", last))
		s.close()
	}
}

func wipedStore(t *trial) {
	r, old, fresh := t.start(), t.several("old", 2, 5), t.several("new", 4, 5)
	r.store(old...)
	cursors := r.cursors(old...)
	r.kill()
	r.wipe()
	r.start()
	r.holds("FEED-4") // Nothing may be kept outside the folder.
	r.missesNothing(cursors[0])
	r.store(fresh...)
	for _, cursor := range cursors {
		t.alone(func() { r.missesNothing(cursor, r.quietly().after("")...) })
	}
}

// restoredStore has cursors from the run in which the copy was taken, and from the next.
func restoredStore(t *trial) {
	r, kept, lost, fresh := t.start(), t.record("kept", 0), t.several("lost", 3, 5), t.several("new", 5, 5)
	r.store(kept)
	copied := r.backup()
	r.store(lost[:2]...)
	cursors := r.cursors(kept, lost[0], lost[1])
	r.restart()
	r.store(lost[2])
	cursors = append(cursors, r.end())
	r.kill()
	r.restore(copied)
	r.start()
	r.holds("RUN-1", kept)
	r.store(fresh...)
	for range 2 {
		for _, cursor := range cursors {
			t.alone(func() { r.missesNothing(cursor, fresh...) })
		}
		r.restart()
	}

	// A second restore must not make the cursors of the first mean something else.
	cursor := r.end()
	r.kill()
	r.restore(copied)
	r.start()
	r.restart()
	r.restart()
	again := t.several("again", 20, 5)
	r.store(again...)
	r.missesNothing(cursor, again...)
}

func restoredReplacement(t *trial) {
	r, replaced, other := t.start(), t.record("a", 0), t.record("b", 0)
	r.store(replaced, other)
	copied := r.backup()
	r.store(t.record("a", 1))
	cursors := []string{r.list(wire.Request{Limit: 1}).Cursor}
	for _, route := range feedRoutes {
		cursors = append(cursors, r.over(route).subscribe(wire.Start).expect("SUB-2", other)[0].Cursor)
	}
	r.kill()
	r.restore(copied)
	r.start()
	for _, cursor := range slices.Compact(cursors) {
		t.alone(func() { r.missesNothing(cursor, replaced) })
	}
}
