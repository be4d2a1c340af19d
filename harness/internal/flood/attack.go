package flood

import (
	"fmt"
	"math/rand/v2"

	"pgregory.net/rapid"

	"github.com/signeddir/signeddir/harness/internal/rig"
	"github.com/signeddir/signeddir/internal/testkit/fatal"
)

// A Tactic is how the attacker tries to get more than the bound allows. In any
// case it asks for a new place whenever there may be one, and keeps the keys
// that have had one alive.
type Tactic struct {
	// Late is when it renews, in seconds after the record's last live one: 0 is
	// at the last moment, and the tolerance is the end of the grace.
	Late int64
	// Away renews on the relay after the one that gave the place.
	Away bool
	// Restarts has every relay restart in every second.
	Restarts bool
	// Turns asks only one relay for places, and another after each TTL.
	Turns bool
	// Patient asks for no place while that would hurry a record on its way.
	Patient bool
	// Whims is the percentage of choices that are made at random in place of
	// the above. They also vary timestamps, sweeps and the order of arrivals.
	Whims int
	Seed  uint64
}

// Draw returns a shape and a tactic within the assumptions of POL-12.
func Draw(t *rapid.T) (Shape, Tactic) {
	s := Shape{
		Relays: rig.Pick(t, "relays", 2, 2, 1, 3), Networks: rig.Pick(t, "networks", 1, 1, 2), Sellers: rig.Pick(t, "sellers", 1, 2),
		Open: rig.Pick[int64](t, "open", 1, 2, 6), Share: rig.Pick[int64](t, "share", 1, 1, 2), PerAuthor: 1,
		Tolerance: rig.Pick[int64](t, "tolerance", 1, 2, 3),
	}
	s.TTL = 2*s.Tolerance + rig.Pick[int64](t, "spare TTL", 8, 0, 3)
	if s.Relays > 1 {
		s.Travelling = rig.Pick(t, "travelling", 1, 1, 2, 3)
	} else {
		s.PerAuthor = rig.Pick[int64](t, "perAuthor", 1, 2, 3)
	}
	return s, Tactic{
		Late: rig.Pick(t, "late", 0, 0, s.Tolerance, 1, -1), Away: rig.Pick(t, "away", true, false),
		Restarts: rig.Pick(t, "restarts", false, false, true), Turns: rig.Pick(t, "turns", false, true),
		Patient: rig.Pick(t, "patient", true, true, false), Whims: rig.Pick(t, "whims", 0, 5, 20, 60), Seed: rapid.Uint64().Draw(t, "seed"),
	}
}

type attack struct {
	*fleet
	Tactic
	random *rand.Rand
	keys   []*key // those that have had a place
	visits int    // by sellers
}

type key struct {
	author, home int
	timestamp    int64
}

// Run plays an attack for eight TTLs, and fails t if the bound is broken. It
// returns the most places that the attacker held on one relay.
func Run(t fatal.T, s Shape, tactic Tactic, open Opener) (most int64) {
	a := &attack{fleet: newFleet(t, s, open), Tactic: tactic, random: rand.New(rand.NewPCG(tactic.Seed, 0))}
	for second := range 8 * s.TTL {
		a.disturb()
		for relay := range s.Relays {
			if !a.Turns || relay == int(second/(s.TTL+1))%s.Relays {
				a.grab(relay)
			}
		}
		a.renew()
		if second%s.TTL == s.TTL-1 || a.whim() {
			a.sell()
		}
		most = max(most, a.taken(0))
		a.tick()
	}
	return most
}

func (a *attack) whim() bool { return a.random.IntN(100) < a.Whims }

// timestamp is the present, or on a whim any that PUB-4 lets through.
func (a *attack) timestamp() int64 {
	if a.whim() {
		return a.now() + 1 - a.Tolerance + a.random.Int64N(2*a.Tolerance-1)
	}
	return a.now()
}

func attackerAt(network int) string { return fmt.Sprintf("198.18.%d.1", network) }

func (a *attack) disturb() {
	for relay := range a.Relays {
		if a.Restarts != a.whim() {
			a.restart(relay)
		}
		if a.whim() {
			a.relays[relay].Sweep()
		}
		if len(a.onWay) > 0 && a.whim() {
			a.hop(a.onWay[a.random.IntN(len(a.onWay))])
		}
	}
}

// grab publishes fresh keys from each network until one is refused.
func (a *attack) grab(relay int) {
	for network := range a.Networks {
		for !a.whim() && (!a.Patient || len(a.onWay) < max(a.Travelling, 1)) {
			k := &key{author: a.Sellers + len(a.keys), home: relay, timestamp: a.timestamp()}
			if !a.publish(relay, attackerAt(network), k.author, k.timestamp) {
				break
			}
			a.keys = append(a.keys, k)
		}
	}
}

func (a *attack) renew() {
	for _, k := range a.keys {
		late, relay := a.now()-k.timestamp-a.TTL, k.home
		if late > a.Tolerance || (late == a.Late) == a.whim() {
			continue
		}
		if a.Away != a.whim() {
			relay = (relay + 1) % a.Relays
		}
		if timestamp := a.timestamp(); a.publish(relay, attackerAt(a.random.IntN(a.Networks)), k.author, timestamp) {
			k.timestamp = max(k.timestamp, timestamp)
		}
	}
}

// sell has the honest authors publish, each time from a network that has no place yet.
func (a *attack) sell() {
	for seller := range a.Sellers {
		a.visits++
		a.publish(a.random.IntN(a.Relays), fmt.Sprintf("2001:db8:%x::1", a.visits), seller, a.timestamp())
	}
}
