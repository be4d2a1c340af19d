// Package flood checks the flood bound, POL-12, on a simulated fleet whose
// relays are models or real directories. The attacker decides when each record
// arrives and when each relay restarts, within what the bound assumes.
package flood

import (
	"fmt"
	"slices"

	"github.com/signeddir/signeddir/harness/internal/rig"
	"github.com/signeddir/signeddir/internal/testkit/fatal"
	"github.com/signeddir/signeddir/wire"
)

// A Shape has the quantities of POL-12. The reserve is the least that the bound allows.
type Shape struct {
	Relays, Networks, Travelling int   // R, k and L
	Sellers                      int   // honest authors, each with up to PerAuthor places
	Open, Share, PerAuthor       int64 // Open is maxTotalEntries - reservedEntries
	TTL, Tolerance               int64
}

// mostTaken is how many places the bound lets the attacker hold.
func (s Shape) mostTaken() int64 {
	return s.Open + int64(s.Travelling) + int64(s.Relays*s.Networks)*s.Share
}

func (s Shape) settings() (wire.Settings, wire.Policy) {
	settings := rig.Unlimited()
	settings.TTLSeconds, settings.ClockSkewToleranceSeconds, settings.MaxEntriesPerAuthor = s.TTL, s.Tolerance, s.PerAuthor
	settings.MaxTotalEntries = s.mostTaken() + int64(s.Sellers)*s.PerAuthor
	return settings, wire.Policy{ReservedEntries: settings.MaxTotalEntries - s.Open, NetworkShare: s.Share}
}

// A fleet is relays that all follow each other. Authors are numbered, the
// sellers first.
type fleet struct {
	Shape
	t      fatal.T
	clock  *rig.Clock
	relays []Relay
	onWay  []*journey
	owed   []map[wire.PublicKey]wire.Record // for each relay, the newest that it stored of each seller
	story  []string
}

// A journey is a published record that some relay has not been given yet.
type journey struct {
	wire.Record
	author int
	to     []int
	due    int64
}

func newFleet(t fatal.T, s Shape, open Opener) *fleet {
	f := &fleet{Shape: s, t: t, clock: rig.NewClock()}
	settings, policy := s.settings()
	for range s.Relays {
		f.relays = append(f.relays, open(t, settings, policy, f.clock))
		f.owed = append(f.owed, map[wire.PublicKey]wire.Record{})
	}
	return f
}

func (f *fleet) now() int64 { return f.clock.Load() }

func (f *fleet) tell(format string, args ...any) {
	f.story = append(f.story, fmt.Sprintf("\n%3d: ", f.now()-rig.T0)+fmt.Sprintf(format, args...))
}

func (f *fleet) fail(format string, args ...any) {
	f.t.Helper()
	f.t.Fatalf("POL-12: %s, in %+v, after%s", fmt.Sprintf(format, args...), f.Shape, f.story[max(len(f.story)-60, 0):])
}

// publish reports whether the record was stored. If so, it is then on its way,
// and the record that has travelled longest arrives if there are too many.
func (f *fleet) publish(relay int, source string, author int, timestamp int64) bool {
	for len(f.onWay) > 0 && len(f.onWay) >= f.Travelling {
		f.arrive(f.onWay[0])
	}
	r := signed(author, timestamp)
	status := f.relays[relay].Publish(source, r)
	f.judged(relay, "from "+source, author, r, status)
	if status == wire.Stored && f.Relays > 1 {
		j := &journey{Record: r, author: author, due: f.now() + f.Tolerance}
		for to := range f.Relays {
			if to != relay {
				j.to = append(j.to, to)
			}
		}
		f.onWay = append(f.onWay, j)
	}
	return status == wire.Stored
}

// hop takes a record to one more relay.
func (f *fleet) hop(j *journey) {
	f.judged(j.to[0], "from a peer", j.author, j.Record, f.relays[j.to[0]].Replicate(j.Record))
	j.to = j.to[1:]
	f.onWay = slices.DeleteFunc(f.onWay, func(j *journey) bool { return len(j.to) == 0 })
}

func (f *fleet) arrive(j *journey) {
	for len(j.to) > 0 {
		f.hop(j)
	}
}

func (f *fleet) judged(relay int, route string, author int, r wire.Record, status wire.Status) {
	if status != wire.OverShare || author < f.Sellers {
		f.tell("relay %d: author %d at %d %s: %s", relay, author, r.Timestamp-rig.T0, route, status)
	}
	if author < f.Sellers && (status == wire.Full || status == wire.OverShare) {
		f.fail("an honest record was refused")
	}
	if status != wire.Stored {
		return
	}
	if author < f.Sellers && r.Timestamp > f.owed[relay][r.Author].Timestamp {
		f.owed[relay][r.Author] = r
	}
	f.check(relay)
}

func (f *fleet) check(relay int) {
	held := f.relays[relay].List()
	for _, r := range f.owed[relay] {
		if f.now() <= r.Timestamp+f.TTL && !slices.ContainsFunc(held, func(h wire.Record) bool { return rig.Same(h, r) }) {
			f.fail("relay %d evicted an honest record", relay)
		}
	}
	if n := f.taken(relay); n > f.mostTaken() {
		f.fail("the attacker holds %d places on relay %d", n, relay)
	}
}

// taken counts the attacker's live records on a relay.
func (f *fleet) taken(relay int) (n int64) {
	for _, r := range f.relays[relay].List() {
		if _, honest := f.owed[relay][r.Author]; !honest {
			n++
		}
	}
	return n
}

func (f *fleet) restart(relay int) {
	f.tell("relay %d restarts", relay)
	f.relays[relay].Restart()
	f.check(relay)
}

// tick ends a second, in which the records that are due arrive last of all.
func (f *fleet) tick() {
	for len(f.onWay) > 0 && f.onWay[0].due == f.now() {
		f.arrive(f.onWay[0])
	}
	f.clock.Add(1)
}
