package harness

// What SPEC.md, section 15, says that a policy does to G-4 and G-8, on the model.
// TestMachine ties impl to it.

import (
	"math"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/signeddir/signeddir/harness/internal/machine"
	"github.com/signeddir/signeddir/harness/internal/rig"
	"github.com/signeddir/signeddir/internal/testkit/convert"
	"github.com/signeddir/signeddir/model"
	"github.com/signeddir/signeddir/wire"
)

func visibleIn(d *model.Directory, now int64) []wire.Record {
	page, _ := d.List(now, 0, 0, 0)
	return machine.RecordsOf(page.Entries)
}

// Two relays have equal lists of authors, and the rest of their policies change
// at will. Neither rolls back, and in the end they agree.
func TestG4AndG8UnderAPolicy(t *testing.T) {
	rig.SetChecks(t, 60)
	rapid.Check(t, func(t *rapid.T) {
		s := convert.ModelSettings(rig.Unlimited())
		s.MaxTotalEntries, s.TTLSeconds, s.ClockSkewToleranceSeconds = rig.Pick[int64](t, "total", 2, 3), 6, 3
		p := wire.Policy{PinnedAuthors: []wire.PublicKey{rig.Author(0)}, BlockedAuthors: []wire.PublicKey{rig.Author(1)}}
		relays, now := [2]*model.Directory{model.New(s), model.New(s)}, int64(rig.T0)
		served := [2]map[wire.PublicKey]int64{{}, {}}
		look := func(i int) {
			for _, r := range visibleIn(relays[i], now) {
				if r.Timestamp < served[i][r.Author] {
					t.Fatalf("G-4: relay %d serves %s after a newer record", i, rig.NameOf(r))
				}
				served[i][r.Author] = r.Timestamp
			}
		}
		pull := func(to int) (stored bool) {
			for _, r := range visibleIn(relays[1-to], now) {
				stored = relays[to].Replicate(now, convert.ModelRecord(r)).Status == "stored" || stored
				look(to)
			}
			return stored
		}
		for step := range 32 {
			i := step % 2
			p.ReservedEntries, p.NetworkShare = rig.Pick(t, "reserved", 0, 1, s.MaxTotalEntries), rig.Pick[int64](t, "share", 1, 2)
			relays[i].SetPolicy(now, convert.ModelPolicy(p))
			r := rig.Signed(rig.Pick(t, "author", 0, 1, 2, 3, 4, 5), now+rig.Pick[int64](t, "offset", -2, -1, 0, 1, 2), "")
			relays[i].Publish(now, rig.Source(rig.Pick(t, "source", 0, 256, 512)), convert.ModelRecord(r))
			look(i)
			if rig.Pick(t, "pull", false, false, true) {
				pull(i)
			}
			now += rig.Pick[int64](t, "seconds", 0, 0, 0, 1)
		}
		for rounds := 0; pull(0) || pull(1); rounds++ {
			if rounds > 20 {
				t.Fatalf("G-8: the relays go on sending")
			}
		}

		var floor int64
		for _, d := range relays {
			counted, lowest := int64(0), int64(math.MaxInt64)
			for _, r := range visibleIn(d, now) {
				if r.Author != rig.Author(0) {
					counted, lowest = counted+1, min(lowest, r.Timestamp)
				}
			}
			if counted == s.MaxTotalEntries {
				floor = max(floor, lowest)
			}
		}
		var agreed [2][]string
		for i, d := range relays {
			agreed[i] = rig.NamesOf(slices.DeleteFunc(visibleIn(d, now), func(r wire.Record) bool { return r.Timestamp <= floor && r.Author != rig.Author(0) }))
			slices.Sort(agreed[i])
		}
		if !slices.Equal(agreed[0], agreed[1]) {
			t.Fatalf("G-8: the relays hold %v and %v", agreed[0], agreed[1])
		}
	})
}

// G-4 is promised only while those lists stay the same, because blocking or
// pinning one author makes room for another's older record.
func TestChangingAListCanRollBack(t *testing.T) {
	other := []wire.PublicKey{rig.Author(1)}
	for name, p := range map[string]wire.Policy{"blocking": {BlockedAuthors: other}, "pinning": {PinnedAuthors: other}} {
		s := convert.ModelSettings(rig.Unlimited())
		s.MaxTotalEntries = 1
		d := model.New(s)
		give := func(author int, offset int64) string {
			return d.Replicate(rig.T0, convert.ModelRecord(rig.Signed(author, rig.T0+offset, ""))).Status
		}
		give(0, -1)
		give(1, 0)
		before := give(0, -2)
		d.SetPolicy(rig.T0, convert.ModelPolicy(p))
		if after := give(0, -2); before != "full" || after != "stored" {
			t.Errorf("%s: the older record is %s, and then %s", name, before, after)
		}
	}
}
