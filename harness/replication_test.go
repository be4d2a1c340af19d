package harness

// Replication between honest relays, on virtual time.

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/signeddir/signeddir/harness/internal/cluster"
	"github.com/signeddir/signeddir/harness/internal/rig"
	"github.com/signeddir/signeddir/impl/client"
	"github.com/signeddir/signeddir/impl/replica"
	"github.com/signeddir/signeddir/internal/testkit/fatal"
)

// G-7: a cursor is a position, not a time.
func TestReplicationResumesWithAnOlderTimestamp(t *testing.T) {
	cluster.OnNet(t, func(t *testing.T, net *cluster.Net) {
		a, b := cluster.Pair(t, net, rig.Unlimited())
		a.Offer(1, 0, "at 100")
		cluster.Pause(1)
		b.MustHold("at 100")
		b.Stop()
		a.Offer(2, -20, "at 90")
		b.Start()
		cluster.Pause(1)
		b.MustHold("at 100", "at 90")
		if got := b.Peer().Received; got != 1 {
			t.Errorf("REP-6: %d records came after a restart, want only the new one", got)
		}
	})
}

// REP-2, REP-3
func TestReplicationCatchesUpAfterTenMinutes(t *testing.T) {
	cluster.OnNet(t, func(t *testing.T, net *cluster.Net) {
		a := cluster.NewNode(t, net, 0, rig.Unlimited(), 1).Start()
		b := cluster.NewNode(t, net, 1, rig.Enabled(), 0).Start()
		a.Offer(0, 0, "old price")
		cluster.Pause(1)
		b.MustHold("old price")
		b.Crash(false)
		want := []string{"new price"}
		a.Offer(0, 0, want[0])
		for author := 1; author <= 20; author++ { // more than a source's quota
			want = append(want, string(a.Offer(author, 0, fmt.Sprint(author)).Payload))
		}
		cluster.Pause(600)
		b.Start()
		cluster.Pause(1)
		b.MustHold(want...)
	})
}

// REP-5
func TestReplicationAlongALineReachesSubscribers(t *testing.T) {
	cluster.OnNet(t, func(t *testing.T, net *cluster.Net) {
		a := cluster.NewNode(t, net, 0, rig.Enabled(), 1).Start()
		cluster.NewNode(t, net, 1, rig.Enabled(), 0, 2).Start()
		c := cluster.NewNode(t, net, 2, rig.Enabled(), 1).Start()
		cluster.Pause(1)
		var subscriptions []*client.Subscription
		for host := 1; host <= 2; host++ {
			buyer, err := client.New(cluster.URL(host), client.Options{Transport: net.Transport(9)})
			fatal.If(t, err)
			s, err := buyer.Subscribe(t.Context(), "")
			fatal.If(t, err)
			defer s.Close()
			subscriptions = append(subscriptions, s)
		}
		a.Offer(1, 0, "apples")
		soon, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond) // of virtual time: no room to poll
		defer cancel()
		for _, s := range subscriptions {
			if got, err := s.Next(soon); err != nil || len(got.Records) != 1 || string(got.Records[0].Payload) != "apples" {
				t.Fatalf("a subscriber got %+v, %v", got, err)
			}
		}
		c.MustHold("apples")
		cluster.Pause(1)
		cluster.MustBeSilent(t, net)
	})
}

func TestReplicationChecksEachSignatureOnce(t *testing.T) {
	cluster.OnNet(t, func(t *testing.T, net *cluster.Net) {
		var mesh []*cluster.Node
		for id, peers := range [][]int{{1, 2}, {0, 2}, {0, 1}} {
			mesh = append(mesh, cluster.NewNode(t, net, id, rig.Unlimited(), peers...).Start())
		}
		cluster.Pause(1)
		const records = 30
		for i := range records {
			mesh[i%3].Offer(i, 0, "offer")
		}
		cluster.Pause(1)
		for _, n := range mesh {
			status := n.Replica.Status()
			if received := status[0].Received + status[1].Received; received != 2*records || n.Checks.Load() != records {
				t.Errorf("relay %d received %d records and checked %d signatures, want %d and %d", n.ID, received, n.Checks.Load(), 2*records, records)
			}
		}
		cluster.MustBeSilent(t, net)
	})
}

// REP-8
func TestReplicationStartsOverWhenSettingsChange(t *testing.T) {
	cluster.OnNet(t, func(t *testing.T, net *cluster.Net) {
		a, b := cluster.NewNode(t, net, 0, rig.Unlimited()).Start(), cluster.NewNode(t, net, 1, rig.Unlimited(), 0)
		b.Settings.MaxEntryBytes = 5
		a.Offer(1, 0, "a long one")
		a.Offer(2, 0, "short")
		b.Start()
		cluster.Pause(2)
		b.MustHold("short")
		if !strings.Contains(b.Log.String(), "maxEntryBytes") {
			t.Errorf("the log does not say why a record is missing:\n%s", b.Log.String())
		}
		b.Stop()
		b.Settings.MaxEntryBytes = 100
		b.Start()
		cluster.Pause(1)
		b.MustHold("short", "a long one")
	})
}

// REP-8
func TestReplicationStartsOverWhenTheClockGoesBack(t *testing.T) {
	for _, restart := range []bool{false, true} {
		cluster.OnNet(t, func(t *testing.T, net *cluster.Net) {
			a, b := cluster.NewNode(t, net, 0, rig.Unlimited()).Start(), cluster.NewNode(t, net, 1, rig.Unlimited(), 0)
			a.Offer(1, 0, "apples")
			b.Offset.Store(1_000_000)
			b.Start()
			cluster.Pause(5)
			b.MustHold()
			if got := b.Peer().ClockOffsetSeconds; got != -1_000_000 {
				t.Errorf("the peer's clock offset is %d", got)
			}
			if restart {
				b.Crash(true)
			}
			b.Offset.Store(0)
			if restart {
				b.Start()
			}
			cluster.Pause(2)
			b.MustHold("apples")
		})
	}
}

// G-9 lets a reader miss a hidden record. A follower makes up for it.
func TestReplicationFindsWhatAPeersClockHid(t *testing.T) {
	for _, putRight := range []bool{true, false} {
		cluster.OnNet(t, func(t *testing.T, net *cluster.Net) {
			a, b := cluster.NewNode(t, net, 0, rig.Unlimited()).Start(), cluster.NewNode(t, net, 1, rig.Unlimited(), 0).Start()
			cluster.Pause(1)
			net.Separate(1, 0)
			net.Heal(false)
			a.Offer(1, 0, "hidden")
			a.Offset.Store(-500)
			a.Offer(2, 0, "visible")
			cluster.Pause(120)
			b.MustHold("visible")
			if putRight {
				a.Offset.Store(0)
				cluster.Pause(75)
			} else {
				cluster.Pause(500)
			}
			b.MustHold("visible", "hidden")
		})
	}
}

// REP-9
func TestReplicationRedialsWithJitter(t *testing.T) {
	cluster.OnNet(t, func(t *testing.T, net *cluster.Net) {
		calls := make(chan time.Time, 1000)
		cluster.Serve(t, net, 0, func(w http.ResponseWriter, _ *http.Request) {
			calls <- time.Now()
			w.WriteHeader(http.StatusBadGateway)
		})
		b := cluster.NewNode(t, net, 1, rig.Enabled(), 0).Start()
		cluster.Pause(600)
		if p := b.Peer(); p.Connected || !strings.Contains(p.LastError, "502") {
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
		if lines := strings.Count(b.Log.String(), "\n"); lines > 11 {
			t.Errorf("%d lines were logged in ten minutes", lines)
		}
	})
}

// REP-9, SUB-4
func TestReplicationNoticesADeadLink(t *testing.T) {
	cluster.OnNet(t, func(t *testing.T, net *cluster.Net) {
		a, b := cluster.Pair(t, net, rig.Enabled())
		cluster.Pause(600)
		if log := b.Log.String(); strings.Contains(log, "silent") || !b.Peer().Connected {
			t.Fatalf("a link that was only idle was dropped:\n%s", log)
		}
		net.Separate(1, 0)
		a.Offer(1, 0, "apples")
		cluster.Pause(46)
		if p := b.Peer(); p.Connected || p.LastError == "" || !strings.Contains(b.Log.String(), "silent") {
			t.Fatalf("status: %+v\n%s", p, b.Log.String())
		}
		net.Heal(false)
		cluster.Pause(21) // a dial that hangs, and a delay
		b.MustHold("apples")
		if p := b.Peer(); !p.Connected || p.LastError != "" || p.Behind != 0 || p.Stored != 1 {
			t.Errorf("status: %+v", p)
		}
	})
}

// REP-11
func TestReplicationOfItselfStops(t *testing.T) {
	cluster.OnNet(t, func(t *testing.T, net *cluster.Net) {
		a, b := cluster.NewNode(t, net, 0, rig.Enabled()).Start(), cluster.NewNode(t, net, 1, rig.Enabled(), 1, 0).Start()
		cluster.Pause(60)
		a.Offer(1, 0, "apples")
		cluster.Pause(1)
		b.MustHold("apples")
		if p := b.Peer(); p.Connected || !strings.Contains(p.LastError, "itself") || p.Received != 0 {
			t.Errorf("status: %+v", p)
		}
		if strings.Count(b.Log.String(), "itself") != 1 {
			t.Errorf("the log must say so once:\n%s", b.Log.String())
		}
	})
}

func TestReplicationPeerList(t *testing.T) {
	cluster.OnNet(t, func(t *testing.T, net *cluster.Net) {
		passwords := make(chan string, 100)
		cluster.Serve(t, net, 0, func(w http.ResponseWriter, r *http.Request) {
			_, password, _ := r.BasicAuth()
			passwords <- password
			w.WriteHeader(http.StatusUnauthorized)
		})
		b, host := cluster.NewNode(t, net, 1, rig.Enabled()), cluster.AddressOf(0).String()
		b.Peers = []string{"http://me:secret@" + host, "ws://" + host + "/", " http://" + host, "http://me:secret@" + cluster.AddressOf(5).String()}
		b.Start()
		if got := <-passwords; got != "secret" {
			t.Errorf("the proxy got the password %q", got)
		}
		cluster.Pause(1)
		status := b.Replica.Status()
		if len(status) != 2 || status[0].URL != cluster.URL(0) || strings.Contains(fmt.Sprint(status, b.Log.String()), "secret") {
			t.Errorf("status: %+v\n%s", status, b.Log.String())
		}

		options := replica.Options{Logger: rig.Quiet, Transport: net.Transport(1)}
		for _, bad := range []string{"", host, "ftp://me:secret@" + host, "me:secret@" + host, "http://me:secret%zz@" + host, cluster.URL(0) + "?key=secret"} {
			if _, err := replica.Start(b.Directory, []string{cluster.URL(0), bad}, options); err == nil || strings.Contains(err.Error(), "secret") {
				t.Errorf("peer %q: %v", bad, err)
			}
		}
		closed := b.Directory
		b.Stop()
		b.Replica.Close() // again
		if _, err := replica.Start(closed, []string{cluster.URL(0)}, options); err == nil {
			t.Error("a closed directory began to follow")
		}

		b.Settings.Enabled = false
		calls := len(passwords)
		b.Start()
		cluster.Pause(30)
		if len(passwords) != calls || len(b.Replica.Status()) != 0 {
			t.Errorf("a disabled directory follows %+v", b.Replica.Status())
		}
	})
}
