package harness

// Replication between honest relays, on virtual time.

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/signeddir/signeddir/impl/client"
	"github.com/signeddir/signeddir/impl/replica"
	"github.com/signeddir/signeddir/wire"
)

// simPair starts two relays that follow each other.
func simPair(t *testing.T, net *simNet, s wire.Settings) (a, b *simNode) {
	a, b = newSimNode(t, net, 0, s, 1).start(), newSimNode(t, net, 1, s, 0).start()
	simPause(1)
	return a, b
}

func mustBeSilent(t *testing.T, net *simNet) {
	t.Helper()
	before := net.recordsSent()
	if simPause(300); net.recordsSent() != before {
		t.Fatalf("G-8: %d records crossed links after convergence", net.recordsSent()-before)
	}
}

// PUB-8, PUB-9, REP-5
func TestReplicationOfATieHasOneWinner(t *testing.T) {
	onSimNet(t, func(t *testing.T, net *simNet) {
		a, b := simPair(t, net, unlimited())
		net.separate(0, 1)
		net.separate(1, 0)
		x, y := signed(1, a.now(), "x"), signed(1, a.now(), "y")
		for n, order := range map[*simNode][]wire.Record{a: {x, y}, b: {y, x}} {
			for _, r := range order {
				_, _ = n.d.Publish(n.up, "client", r)
			}
		}
		// And a tie of which each relay has seen only one side.
		p, q := signed(2, a.now(), "p"), signed(2, a.now(), "q")
		_, _ = a.d.Publish(a.up, "client", p)
		_, _ = b.d.Publish(b.up, "client", q)
		net.heal(true)
		simPause(1)

		lower := func(r, s wire.Record) string {
			if dr, ds := r.Digest(), s.Digest(); bytes.Compare(dr[:], ds[:]) > 0 {
				r = s
			}
			return string(r.Payload)
		}
		a.mustHold(lower(x, y), lower(p, q))
		b.mustHold(lower(x, y), lower(p, q))
		mustBeSilent(t, net)
	})
}

// G-7: a cursor is a position, not a time.
func TestReplicationResumesWithAnOlderTimestamp(t *testing.T) {
	onSimNet(t, func(t *testing.T, net *simNet) {
		a, b := simPair(t, net, unlimited())
		a.offer(1, 0, "at 100")
		simPause(1)
		b.mustHold("at 100")
		b.stop()
		a.offer(2, -20, "at 90")
		b.start()
		simPause(1)
		b.mustHold("at 100", "at 90")
		if got := b.peer().Received; got != 1 {
			t.Errorf("REP-6: %d records came after a restart, want only the new one", got)
		}
	})
}

// REP-2, REP-3
func TestReplicationCatchesUpAfterTenMinutes(t *testing.T) {
	onSimNet(t, func(t *testing.T, net *simNet) {
		a := newSimNode(t, net, 0, unlimited(), 1).start()
		b := newSimNode(t, net, 1, enabled(), 0).start()
		a.offer(0, 0, "old price")
		simPause(1)
		b.mustHold("old price")
		b.crash(false)
		want := []string{"new price"}
		a.offer(0, 0, want[0])
		for author := 1; author <= 20; author++ { // more than a source's quota
			want = append(want, string(a.offer(author, 0, fmt.Sprint(author)).Payload))
		}
		simPause(600)
		b.start()
		simPause(1)
		b.mustHold(want...)
	})
}

// REP-5
func TestReplicationAlongALineReachesSubscribers(t *testing.T) {
	onSimNet(t, func(t *testing.T, net *simNet) {
		a := newSimNode(t, net, 0, enabled(), 1).start()
		newSimNode(t, net, 1, enabled(), 0, 2).start()
		c := newSimNode(t, net, 2, enabled(), 1).start()
		simPause(1)
		var subscriptions []*client.Subscription
		for host := 1; host <= 2; host++ {
			buyer, err := client.New(simURL(host), client.Options{Transport: net.transport(9)})
			if err != nil {
				t.Fatal(err)
			}
			s, err := buyer.Subscribe(t.Context(), "")
			if err != nil {
				t.Fatal(err)
			}
			defer s.Close()
			subscriptions = append(subscriptions, s)
		}
		a.offer(1, 0, "apples")
		soon, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond) // of virtual time: no room to poll
		defer cancel()
		for _, s := range subscriptions {
			if got, err := s.Next(soon); err != nil || len(got.Records) != 1 || string(got.Records[0].Payload) != "apples" {
				t.Fatalf("a subscriber got %+v, %v", got, err)
			}
		}
		c.mustHold("apples")
		simPause(1)
		mustBeSilent(t, net)
	})
}

// REP-4
func TestReplicationBetweenFullRelaysEnds(t *testing.T) {
	onSimNet(t, func(t *testing.T, net *simNet) {
		s := unlimited()
		s.MaxTotalEntries = 1
		a, b := simPair(t, net, s)
		a.offer(1, 0, "a's")
		b.offer(2, 0, "b's")
		simPause(1)
		mustBeSilent(t, net)
		a.mustHold("a's")
		b.mustHold("b's")
	})
}

func TestReplicationChecksEachSignatureOnce(t *testing.T) {
	onSimNet(t, func(t *testing.T, net *simNet) {
		var mesh []*simNode
		for id, peers := range [][]int{{1, 2}, {0, 2}, {0, 1}} {
			mesh = append(mesh, newSimNode(t, net, id, unlimited(), peers...).start())
		}
		simPause(1)
		const records = 30
		for i := range records {
			mesh[i%3].offer(i, 0, "offer")
		}
		simPause(1)
		for _, n := range mesh {
			status := n.replica.Status()
			if received := status[0].Received + status[1].Received; received != 2*records || n.checks.Load() != records {
				t.Errorf("relay %d received %d records and checked %d signatures, want %d and %d", n.id, received, n.checks.Load(), 2*records, records)
			}
		}
		mustBeSilent(t, net)
	})
}

// REP-8
func TestReplicationStartsOverWhenSettingsChange(t *testing.T) {
	onSimNet(t, func(t *testing.T, net *simNet) {
		a, b := newSimNode(t, net, 0, unlimited()).start(), newSimNode(t, net, 1, unlimited(), 0)
		b.settings.MaxEntryBytes = 5
		a.offer(1, 0, "a long one")
		a.offer(2, 0, "short")
		b.start()
		simPause(2)
		b.mustHold("short")
		if !strings.Contains(b.log.String(), "maxEntryBytes") {
			t.Errorf("the log does not say why a record is missing:\n%s", b.log.String())
		}
		b.stop()
		b.settings.MaxEntryBytes = 100
		b.start()
		simPause(1)
		b.mustHold("short", "a long one")
	})
}

// REP-8
func TestReplicationStartsOverWhenTheClockGoesBack(t *testing.T) {
	for _, restart := range []bool{false, true} {
		onSimNet(t, func(t *testing.T, net *simNet) {
			a, b := newSimNode(t, net, 0, unlimited()).start(), newSimNode(t, net, 1, unlimited(), 0)
			a.offer(1, 0, "apples")
			b.offset.Store(1_000_000)
			b.start()
			simPause(5)
			b.mustHold()
			if got := b.peer().ClockOffsetSeconds; got != -1_000_000 {
				t.Errorf("the peer's clock offset is %d", got)
			}
			if restart {
				b.crash(true)
			}
			if b.offset.Store(0); restart {
				b.start()
			}
			simPause(2)
			b.mustHold("apples")
		})
	}
}

// G-9 lets a reader miss a hidden record. A follower makes up for it.
func TestReplicationFindsWhatAPeersClockHid(t *testing.T) {
	for _, putRight := range []bool{true, false} {
		onSimNet(t, func(t *testing.T, net *simNet) {
			a, b := newSimNode(t, net, 0, unlimited()).start(), newSimNode(t, net, 1, unlimited(), 0).start()
			simPause(1)
			net.separate(1, 0)
			net.heal(false)
			a.offer(1, 0, "hidden")
			a.offset.Store(-500)
			a.offer(2, 0, "visible")
			simPause(120)
			b.mustHold("visible")
			if putRight {
				a.offset.Store(0)
				simPause(75)
			} else {
				simPause(500)
			}
			b.mustHold("visible", "hidden")
		})
	}
}

// REP-9
func TestReplicationRedialsWithJitter(t *testing.T) {
	onSimNet(t, func(t *testing.T, net *simNet) {
		calls := make(chan time.Time, 1000)
		serveOnSimNet(t, net, 0, func(w http.ResponseWriter, _ *http.Request) {
			calls <- time.Now()
			w.WriteHeader(http.StatusBadGateway)
		})
		b := newSimNode(t, net, 1, enabled(), 0).start()
		simPause(600)
		if p := b.peer(); p.Connected || !strings.Contains(p.LastError, "502") {
			t.Errorf("status: %+v", p)
		}
		var gaps []time.Duration
		for last := <-calls; len(calls) > 0; {
			next := <-calls
			gaps, last = append(gaps, next.Sub(last)-10*time.Millisecond), next // less the round trip
		}
		late := gaps[10:]
		if gaps[0] > 100*time.Millisecond || slices.Max(gaps) > 10*time.Second || slices.Min(late) < 5*time.Second || slices.Max(late)-slices.Min(late) < 2*time.Second {
			t.Errorf("the delays must start short, and grow to a random 5 to 10 s: %v", gaps)
		}
		if lines := strings.Count(b.log.String(), "\n"); lines > 11 {
			t.Errorf("%d lines were logged in ten minutes", lines)
		}
	})
}

// REP-9, SUB-4
func TestReplicationNoticesADeadLink(t *testing.T) {
	onSimNet(t, func(t *testing.T, net *simNet) {
		a, b := simPair(t, net, enabled())
		simPause(600)
		if log := b.log.String(); strings.Contains(log, "silent") || !b.peer().Connected {
			t.Fatalf("a link that was only idle was dropped:\n%s", log)
		}
		net.separate(1, 0)
		a.offer(1, 0, "apples")
		simPause(46)
		if p := b.peer(); p.Connected || p.LastError == "" || !strings.Contains(b.log.String(), "silent") {
			t.Fatalf("status: %+v\n%s", p, b.log.String())
		}
		net.heal(false)
		simPause(21) // a dial that hangs, and a delay
		b.mustHold("apples")
		if p := b.peer(); !p.Connected || p.LastError != "" || p.Behind != 0 || p.Stored != 1 {
			t.Errorf("status: %+v", p)
		}
	})
}

// REP-11
func TestReplicationOfItselfStops(t *testing.T) {
	onSimNet(t, func(t *testing.T, net *simNet) {
		a, b := newSimNode(t, net, 0, enabled()).start(), newSimNode(t, net, 1, enabled(), 1, 0).start()
		simPause(60)
		a.offer(1, 0, "apples")
		simPause(1)
		b.mustHold("apples")
		if p := b.peer(); p.Connected || !strings.Contains(p.LastError, "itself") || p.Received != 0 {
			t.Errorf("status: %+v", p)
		}
		if strings.Count(b.log.String(), "itself") != 1 {
			t.Errorf("the log must say so once:\n%s", b.log.String())
		}
	})
}

func TestReplicationPeerList(t *testing.T) {
	onSimNet(t, func(t *testing.T, net *simNet) {
		passwords := make(chan string, 100)
		serveOnSimNet(t, net, 0, func(w http.ResponseWriter, r *http.Request) {
			_, password, _ := r.BasicAuth()
			passwords <- password
			w.WriteHeader(http.StatusUnauthorized)
		})
		b, host := newSimNode(t, net, 1, enabled()), simAddress(0).String()
		b.peers = []string{"http://me:secret@" + host, "ws://" + host + "/", " http://" + host, "http://me:secret@" + simAddress(5).String()}
		b.start()
		if got := <-passwords; got != "secret" {
			t.Errorf("the proxy got the password %q", got)
		}
		simPause(1)
		status := b.replica.Status()
		if len(status) != 2 || status[0].URL != simURL(0) || strings.Contains(fmt.Sprint(status, b.log.String()), "secret") {
			t.Errorf("status: %+v\n%s", status, b.log.String())
		}

		options := replica.Options{Logger: quiet, Transport: net.transport(1)}
		for _, bad := range []string{"", host, "ftp://me:secret@" + host, "me:secret@" + host, "http://me:secret%zz@" + host, simURL(0) + "?key=secret"} {
			if _, err := replica.Start(b.d, []string{simURL(0), bad}, options); err == nil || strings.Contains(err.Error(), "secret") {
				t.Errorf("peer %q: %v", bad, err)
			}
		}
		closed := b.d
		b.stop()
		b.replica.Close() // again
		if _, err := replica.Start(closed, []string{simURL(0)}, options); err == nil {
			t.Error("a closed directory began to follow")
		}

		b.settings.Enabled = false
		calls := len(passwords)
		b.start()
		if simPause(30); len(passwords) != calls || len(b.replica.Status()) != 0 {
			t.Errorf("a disabled directory follows %+v", b.replica.Status())
		}
	})
}
