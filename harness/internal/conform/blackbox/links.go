package blackbox

import (
	"slices"
	"time"
)

// The checks of how a follower keeps its links (REP-9).

var linkChecks = []check{
	{name: "a follower resumes after its link breaks, or its subscription is ended", rules: "REP-6 REP-9 HTTP-5", run: brokenLinks, waits: true},
	{name: "a follower retries after a random delay of at most 10 seconds", rules: "REP-9", run: retries, waits: true},
	{name: "a follower gives up a silent link, and follows others meanwhile", rules: "REP-9", run: silentPeers, waits: true},
}

func brokenLinks(t *trial) {
	p := t.newPeer(t.record("a", 0))
	r := t.start(following(p))
	r.arrives("REP-1", t.record("a", 0))

	p.behave(refusing)
	p.drop()
	r.counts(reconnection, "not connected", p.state)
	p.add(t.record("b", 0))
	p.behave(honest)
	r.arrives("REP-9 REP-6", t.record("b", 0))

	t.note("the peer ends the subscription with a result, and keeps the connection")
	p.change(func() {
		for _, l := range p.links {
			l.ending = true
		}
	})
	p.add(t.record("c", 0))
	// The follower may take that for silence.
	if !r.within(silence, func() bool { return has(r.quietly().after(""), t.record("c", 0)) }) {
		t.fail("REP-9 WS-5", "after %v, the relay has not subscribed again", silence)
	}

	p.drop()
	t.note("the peer is wiped, and so reads its old cursors as start")
	p.change(func() { p.epoch, p.feed = "wiped", nil })
	p.add(t.record("d", -5))
	r.arrives("REP-9", t.record("d", -5))
}

// retries goes on for long enough that a doubling delay without a cap would pass 10 seconds.
func retries(t *trial) {
	const watch, slack = 60 * time.Second, 3 * time.Second
	all := []*peer{t.newPeer(), t.newPeer(), t.newPeer()}
	t.note("three peers refuse every connection")
	for i, p := range all {
		p.behave([]conduct{refusing, hangsUp}[i%2])
	}
	r := t.start(following(all...))
	end := time.Now().Add(watch)
	t.together(len(all), func(i int) {
		for time.Now().Before(end) {
			before := len(all[i].dialed())
			if !r.within(reconnection+slack, func() bool { return len(all[i].dialed()) > before }) {
				t.fail("REP-9", "after %d attempts, the relay has not tried again for %v", before, reconnection+slack)
			}
			t.sleep(50 * time.Millisecond)
		}
	})

	var delays []time.Duration
	for _, p := range all {
		dials := p.dialed()
		for i := len(dials) / 3; i+1 < len(dials); i++ { // The first may still be growing.
			delays = append(delays, dials[i+1].Sub(dials[i]))
		}
	}
	slices.Sort(delays)
	if n := len(delays); n >= 12 { // A busy machine lengthens delays at random, so the shorter half tells.
		if low, median := delays[n/20], delays[n/2]; median-low < max(median/100, 8*time.Millisecond) {
			t.fail("REP-9", "the delay is not random: about half of %d were %v", n, low.Round(10*time.Millisecond))
		}
	}
	all[0].add(t.record("a", 0))
	all[0].behave(honest)
	r.arrives("REP-9", t.record("a", 0))
}

// silence is how long Annex C lets a follower bear a silent link.
const silence = 2 * time.Minute

func silentPeers(t *trial) {
	unanswering, fading, other := t.newPeer(), t.newPeer(), t.newPeer(t.record("a", 0))
	unanswering.behave(mute)
	fading.behave(fadesOut)
	t.note("one peer never answers the upgrade, and one sends nothing after its first feed")
	r := t.start(following(unanswering, fading, other))
	r.arrives("REP-9", t.record("a", 0))
	t.together(2, func(i int) {
		if p := []*peer{unanswering, fading}[i]; !r.within(silence+reconnection, func() bool { return len(p.dialed()) >= 2 }) {
			t.fail("REP-9", "after %v, the relay has not connected again to the peer that %s", silence+reconnection, []string{"never answers", "fell silent"}[i])
		}
	})
}
