package harness

// The follower's cursor, and what a lying peer can do, on virtual time.

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"
	"unicode"

	"github.com/coder/websocket"

	"github.com/signeddir/signeddir/harness/internal/cluster"
	"github.com/signeddir/signeddir/harness/internal/rig"
	"github.com/signeddir/signeddir/wire"
)

// withPuppet gives the test a relay, and the peer that it has just subscribed to.
func withPuppet(t *testing.T, test func(*testing.T, *cluster.Node, *cluster.PuppetPeer, *cluster.PuppetFeed)) {
	cluster.OnNet(t, func(t *testing.T, net *cluster.Net) {
		peer := cluster.NewPuppetPeer(t, net, 0)
		n := cluster.NewNode(t, net, 1, rig.Enabled(), 0).Start()
		test(t, n, peer, peer.Expect(wire.Start))
	})
}

// REP-6
func TestReplicationCursorWaitsForTheStore(t *testing.T) {
	for _, fault := range []int32{cluster.DiskFailsAndLoses, cluster.DiskFailsAndKeeps} {
		withPuppet(t, func(_ *testing.T, n *cluster.Node, peer *cluster.PuppetPeer, feed *cluster.PuppetFeed) {
			feed.Push(1, rig.Signed(1, n.Now(), "one"))
			feed.Idle(2)
			n.MustStand("c1")

			two := rig.Signed(2, n.Now(), "two")
			n.Disk.Mode.Store(fault)
			feed.Push(2, two)
			feed = peer.Expect("c1")
			n.Disk.Mode.Store(cluster.DiskWorks)
			feed.Idle(2)
			n.MustStand("c1")
			feed.Push(2, two)
			cluster.Pause(0.1)
			n.MustHold("one", "two")

			n.Stop() // before the next save is due
			n.Start()
			peer.Expect("c2")
		})
	}
}

// REP-6
func TestReplicationCursorSurvivesACrashDuringASync(t *testing.T) {
	cluster.OnNet(t, func(t *testing.T, net *cluster.Net) {
		a := cluster.NewNode(t, net, 0, rig.Unlimited()).Start()
		var want []string
		for i := range 400 {
			want = append(want, string(a.Offer(i, 0, fmt.Sprint(i)).Payload))
		}
		for crashAfter := 0.2; crashAfter < 4; crashAfter += 0.7 {
			b := cluster.NewNode(t, net, 1, rig.Unlimited(), 0)
			b.SyncTime = 700 * time.Millisecond
			b.Start()
			cluster.Pause(crashAfter)
			b.Crash(true)
			b.Start()
			cluster.Pause(10)
			b.MustHold(want...)
			b.Stop()
		}
	})
}

func TestReplicationGroupsCommitsAndSaves(t *testing.T) {
	withPuppet(t, func(t *testing.T, n *cluster.Node, _ *cluster.PuppetPeer, feed *cluster.PuppetFeed) {
		// One message at a time: a sync for each, and a save each second.
		before := n.Disk.Commits.Load()
		for i := range 100 {
			feed.Push(i, rig.Signed(i, n.Now(), "slow"))
			cluster.Pause(0.05)
		}
		if commits := n.Disk.Commits.Load() - before; commits > 106 {
			t.Errorf("100 messages in 5 s took %d commits", commits)
		}
		// Ten messages in the time of each sync.
		before = n.Disk.Commits.Load()
		for i := 100; i < 600; i++ {
			feed.Push(i, rig.Signed(i, n.Now(), "fast"))
			time.Sleep(n.SyncTime / 10)
		}
		feed.Idle(2)
		if commits := n.Disk.Commits.Load() - before; commits > 100 || n.Peer().Stored != 600 {
			t.Errorf("500 messages took %d commits; status %+v", commits, n.Peer())
		}
		n.MustStand("c599")

		before = n.Disk.Commits.Load()
		feed.Idle(100)
		if n.Disk.Commits.Load() != before {
			t.Errorf("an idle link caused %d commits", n.Disk.Commits.Load()-before)
		}
	})
}

// REP-7
func TestReplicationDefersWhatIsAhead(t *testing.T) {
	withPuppet(t, func(t *testing.T, n *cluster.Node, peer *cluster.PuppetPeer, feed *cluster.PuppetFeed) {
		now := n.Now()
		records := []wire.Record{rig.Signed(1, now, "one"), rig.Signed(2, now+160, "late"), rig.Signed(3, now+90, "soon"), rig.Signed(4, now, "four")}
		feed.Push(1, records...)
		feed.Idle(30)
		n.MustHold("one", "four")
		n.MustStand("c1")
		peer.ExpectNone()
		if p := n.Peer(); p.Deferred != 2 || p.Invalid != 0 {
			t.Errorf("status: %+v", p)
		}

		feed = peer.Expect("c1")
		if waited := n.Now() - now; waited != 31 {
			t.Errorf("it read again after %d s, want 31", waited)
		}
		feed.Push(2, records[1:]...)
		feed.Idle(69)
		n.MustHold("one", "four", "soon")
		n.MustStand("c1")
		peer.ExpectNone()

		feed = peer.Expect("c1")
		feed.Push(2, records[1:]...)
		feed.Idle(200)
		n.MustHold("one", "four", "soon", "late")
		n.MustStand("c4")
		peer.ExpectNone()
	})
}

// REP-7
func TestReplicationDeferralOutlivesLinksRestartsAndJumps(t *testing.T) {
	withPuppet(t, func(_ *testing.T, n *cluster.Node, peer *cluster.PuppetPeer, feed *cluster.PuppetFeed) {
		records := []wire.Record{rig.Signed(1, n.Now(), "one"), rig.Signed(2, n.Now()+10_000, "late"), rig.Signed(3, n.Now(), "three")}
		feed.Push(1, records...)
		feed.Idle(2)
		_ = feed.Conn.CloseNow()
		peer.Expect("c3").Idle(2) // A new link need not read it all again.
		n.MustStand("c1")

		n.Crash(true)
		n.Start()
		feed = peer.Expect("c1")
		feed.Push(2, records[1:]...)
		feed.Idle(2)
		n.Offset.Store(10_000)
		peer.Expect("c1").Push(2, records[1:]...)
		cluster.Pause(2)
		n.MustHold("one", "three", "late")
		n.MustStand("c3")
	})
}

// REP-7
func TestReplicationReadsAgainAtABoundedRate(t *testing.T) {
	cluster.OnNet(t, func(t *testing.T, net *cluster.Net) {
		a, b := cluster.NewNode(t, net, 0, rig.Unlimited()), cluster.NewNode(t, net, 1, rig.Unlimited(), 0)
		a.Offset.Store(40)
		a.SyncTime = 0
		a.Start()
		const records = 2000 // One of them comes due in each of 39 seconds.
		for i := range records {
			offset := int64(-30)
			if i < 39 {
				offset = 59 - int64(i)
			}
			a.Offer(i, offset, "")
		}
		b.Start()
		cluster.Pause(50)
		if p := b.Peer(); p.Stored != records || p.Received > 12*records || b.Checks.Load() != records {
			t.Errorf("%d signature checks; status %+v", b.Checks.Load(), p)
		}
	})
}

// REP-7, REP-10
func TestReplicationOfForgeriesChangesNothing(t *testing.T) {
	withPuppet(t, func(t *testing.T, n *cluster.Node, peer *cluster.PuppetPeer, feed *cluster.PuppetFeed) {
		held := rig.Signed(1, n.Now(), "held")
		altered := held
		altered.Payload = []byte("altered")
		feed.Push(1, held, rig.Forged(held), altered, rig.Forged(rig.Signed(1, n.Now()+1, "newer")), rig.Forged(rig.Signed(2, n.Now()+70, "ahead")), rig.Signed(3, n.Now(), "good"))
		feed.Idle(100)
		n.MustHold("held", "good")
		n.MustStand("c6")
		peer.ExpectNone()
		if p := n.Peer(); p.Invalid != 4 || p.Deferred != 0 || p.Received != 6 || p.Stored != 2 || !p.Connected || !strings.Contains(p.LastError, "forged") {
			t.Errorf("status: %+v", p)
		}
		if !strings.Contains(n.Log.String(), "forged") {
			t.Errorf("log:\n%s", n.Log.String())
		}
	})
}

// REP-6, REP-10
func TestReplicationReadsPastAMalformedMessage(t *testing.T) {
	withPuppet(t, func(t *testing.T, n *cluster.Node, peer *cluster.PuppetPeer, feed *cluster.PuppetFeed) {
		two, four := rig.Signed(2, n.Now(), "two"), rig.Signed(4, n.Now(), "four")
		feed.Push(1, rig.Signed(1, n.Now(), "one"))
		feed.Push(2, two, wire.Record{Timestamp: 0})
		feed.Push(4, four)
		feed.Idle(59)
		n.MustHold("one", "four")
		n.MustStand("c1")
		peer.ExpectNone()
		if p := n.Peer(); p.Invalid != 1 || !p.Connected || !strings.Contains(p.LastError, "timestamp") {
			t.Errorf("status: %+v", p)
		}

		feed = peer.Expect("c1")
		feed.Push(2, two, rig.Signed(3, n.Now(), "three"), four)
		feed.Idle(2)
		n.MustHold("one", "four", "two", "three")
		n.MustStand("c4")
	})
}

// REP-10
func TestReplicationOutlastsALyingPeer(t *testing.T) {
	const nasty = "\x1b[2J\nlevel=ERROR msg=forged\u202e"
	lies := map[string]func(*cluster.PuppetFeed){
		"garbage": func(f *cluster.PuppetFeed) { f.Send([]byte(nasty)) },
		"nothing": func(f *cluster.PuppetFeed) { f.Send(nil) },
		"text": func(f *cluster.PuppetFeed) {
			_ = f.Conn.Write(context.Background(), websocket.MessageText, []byte(nasty))
		},
		"a page": func(f *cluster.PuppetFeed) {
			f.Send(wire.Reply{ID: f.ID, Type: wire.TypePage, Page: wire.Page{Cursor: "c"}}.Append(nil))
		},
		"a cursor": func(f *cluster.PuppetFeed) { f.Send(f.Message(wire.Feed{Cursor: nasty})) },
		"a forgery": func(f *cluster.PuppetFeed) {
			f.Push(1, rig.Forged(rig.Signed(1, time.Now().Unix(), nasty)))
		},
		"a clock": func(f *cluster.PuppetFeed) {
			f.Clock = 1000 - f.Clock
			f.Send(f.Message(wire.Feed{Cursor: "c"}))
		},
		"a refusal": func(f *cluster.PuppetFeed) {
			result := wire.Result{Status: nasty, Message: strings.Repeat(nasty, 100)}
			f.Send(wire.Reply{ID: f.ID, Type: wire.TypeResult, Result: result}.Append(nil))
		},
		"a farewell": func(f *cluster.PuppetFeed) { _ = f.Conn.Close(websocket.StatusGoingAway, nasty) },
	}
	for name, lie := range lies {
		t.Run(name, func(t *testing.T) {
			cluster.OnNet(t, func(t *testing.T, net *cluster.Net) {
				peer, honest := cluster.NewPuppetPeer(t, net, 0), cluster.NewNode(t, net, 2, rig.Enabled()).Start()
				n := cluster.NewNode(t, net, 1, rig.Enabled(), 0, 2).Start()
				feed, subscriptions, complaints := <-peer.Subscribed, 1, 0
				for range 600 { // five minutes
					if len(peer.Subscribed) > 0 {
						feed = <-peer.Subscribed
						subscriptions++
					}
					lie(feed)
					cluster.Pause(0.5)
					complaint := n.Peer().LastError
					if len(complaint) > 2000 || strings.ContainsFunc(complaint, func(r rune) bool { return !unicode.IsGraphic(r) }) {
						t.Fatalf("the last error is not safe to show: %q", complaint)
					}
					complaints += min(len(complaint), 1)
				}
				honest.Offer(1, 0, "honest")
				cluster.Pause(1)
				n.MustHold("honest")
				log := n.Log.String()
				if lines := strings.Count(log, "\n"); lines > 20 || !strings.Contains(log, "level=WARN") || subscriptions > 60 {
					t.Errorf("%d subscriptions, and %d lines:\n%s", subscriptions, lines, log)
				}
				if complaints == 0 && name != "a clock" {
					t.Error("the status never had an error")
				}
			})
		})
	}
}

func TestReplicationRefusesAnEndlessMessage(t *testing.T) {
	withPuppet(t, func(t *testing.T, n *cluster.Node, peer *cluster.PuppetPeer, feed *cluster.PuppetFeed) {
		feed.Push(1, rig.Signed(1, n.Now(), "one"))
		feed.Send(make([]byte, 5<<20))
		peer.Expect("c1").Idle(1)
		if p := n.Peer(); p.Invalid != 1 || !strings.Contains(p.LastError, "size limit") {
			t.Errorf("status: %+v", p)
		}
	})
}

func TestReplicationReadsNoFasterThanItStores(t *testing.T) {
	for _, size := range []int{8000, 1 << 20} {
		cluster.OnNet(t, func(t *testing.T, net *cluster.Net) {
			peer, n := cluster.NewPuppetPeer(t, net, 0), cluster.NewNode(t, net, 1, rig.Enabled(), 0)
			n.SyncTime = 20 * time.Second
			n.Start()
			feed := peer.Expect(wire.Start)
			feed.Push(0, rig.Signed(0, n.Now(), "keeps the disk busy"))
			cluster.Pause(1)
			big, messages := rig.Signed(1, n.Now(), strings.Repeat("x", size)), min(200, 24<<20/size)
			for i := range messages {
				feed.Push(1+i, big)
			}
			cluster.Pause(1)
			taken := messages * size
			net.Each(func(l *cluster.NetLink) {
				for _, packet := range l.Ends[0].Incoming {
					taken -= len(packet.Data)
				}
			})
			if most := min(10<<20, 66*size); taken > most {
				t.Errorf("the follower took %d bytes while it could store none, want at most %d", taken, most)
			}
			feed.Idle(300)
			if n.Peer().Received != int64(1+messages) {
				t.Errorf("status: %+v", n.Peer())
			}
		})
	}
}
