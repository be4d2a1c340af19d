package machine

import (
	"context"
	"net/netip"
	"slices"

	"pgregory.net/rapid"

	"github.com/signeddir/signeddir/harness/internal/rig"
	"github.com/signeddir/signeddir/internal/testkit/convert"
	"github.com/signeddir/signeddir/internal/testkit/fatal"
	"github.com/signeddir/signeddir/model"
	"github.com/signeddir/signeddir/wire"
)

// mustMeetWithPolicy takes the place of mustMeet.
var mustMeetWithPolicy = []string{
	"POL-2", "POL-8", "PUB-13", "blocking removes", "unpinning evicts", "pinned beyond the cap",
	"a charge in grace", "a charge in grace is taken over",
}

// drawPolicy keeps the lists short, so that most records reach the reserve rule.
func (m *Machine) drawPolicy(t *rapid.T) wire.Policy {
	if !m.Policy {
		return wire.Policy{}
	}
	keys := func(label string, choices ...[]int) (keys []wire.PublicKey) {
		chosen := rig.Pick(t, label, choices...)
		if chosen != nil {
			keys = []wire.PublicKey{}
		}
		for _, n := range chosen {
			keys = append(keys, rig.Author(n))
		}
		return keys
	}
	total := m.Settings.MaxTotalEntries
	return wire.Policy{
		ReservedEntries: rig.Pick(t, "reserved", 0, 1, total-1, total, total),
		NetworkShare:    rig.Pick[int64](t, "share", 1, 1, 2, 3),
		PinnedAuthors:   keys("pinned", nil, nil, []int{0}, []int{1, 2}),
		BlockedAuthors:  keys("blocked", nil, nil, nil, nil, []int{0}, []int{2, 3}),
		AllowedAuthors:  keys("allowed", nil, nil, nil, nil, nil, nil, []int{0, 1, 3}, []int{}),
		BlockedSources:  rig.Pick(t, "sources", nil, nil, nil, []netip.Prefix{netip.MustParsePrefix(rig.Source(1) + "/32")}),
	}
}

// setPolicy is POL-10. Subscribers stay.
func (m *Machine) setPolicy(t *rapid.T) {
	m.policy = m.drawPolicy(t)
	m.Model.Sweep(m.Now())
	before := m.Model.Held()
	m.Model.SetPolicy(m.Now(), convert.ModelPolicy(m.policy))
	blocked := 0
	for _, e := range before {
		if slices.Contains(m.policy.BlockedAuthors, wire.PublicKey(e.Author)) {
			blocked++
		}
	}
	m.note(blocked > 0, "blocking removes")
	m.note(len(m.Model.Held()) < len(before)-blocked, "unpinning evicts")
	fatal.If(t, m.d.SetPolicy(context.Background(), m.policy))
	m.checkPlaces(t)
}

// checkPlaces compares the counts behind POL-8. The directory's are as of its
// last batch, so one must just have run.
func (m *Machine) checkPlaces(t *rapid.T) {
	places, want := m.Model.Places(m.Now()), map[netip.Prefix]int64{}
	for _, p := range places {
		if p.Charge.IsValid() {
			want[p.Charge]++
		}
	}
	reserve, got := m.d.Reserve(), map[netip.Prefix]int64{}
	for _, n := range reserve.Heaviest {
		got[n.Network] = n.Places
	}
	for network, n := range want {
		if n < m.policy.NetworkShare {
			delete(want, network)
		}
	}
	Same(t, "POL-6, POL-9: the places", int64(len(places)), reserve.Places)
	Same(t, "POL-7, POL-9: the charges", want, got)
}

// noteClaim is called before the model is given r.
func (m *Machine) noteClaim(r model.Record) {
	for _, p := range m.Model.Places(m.Now()) {
		if p.Charge.IsValid() && m.Now() > p.Timestamp+m.Settings.TTLSeconds {
			m.note(true, "a charge in grace")
			m.note(slices.Equal(p.Author, r.Author) && m.Model.Clone().Replicate(m.Now(), r).Rule == "PUB-14", "a charge in grace is taken over")
		}
	}
}
