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

	"github.com/signeddir/signeddir/wire"
)

// withPuppet gives the test a relay, and the peer that it has just subscribed to.
func withPuppet(t *testing.T, test func(*testing.T, *simNode, *puppetPeer, *puppetFeed)) {
	onSimNet(t, func(t *testing.T, net *simNet) {
		peer := newPuppetPeer(t, net, 0)
		n := newSimNode(t, net, 1, enabled(), 0).start()
		test(t, n, peer, peer.expect(wire.Start))
	})
}

// REP-6
func TestReplicationCursorWaitsForTheStore(t *testing.T) {
	for _, fault := range []int32{diskFailsAndLoses, diskFailsAndKeeps} {
		withPuppet(t, func(_ *testing.T, n *simNode, peer *puppetPeer, feed *puppetFeed) {
			feed.push(1, signed(1, n.now(), "one"))
			feed.idle(2)
			n.mustStand("c1")

			two := signed(2, n.now(), "two")
			n.disk.mode.Store(fault)
			feed.push(2, two)
			feed = peer.expect("c1")
			n.disk.mode.Store(diskWorks)
			feed.idle(2)
			n.mustStand("c1")
			feed.push(2, two)
			simPause(0.1)
			n.mustHold("one", "two")

			n.stop() // before the next save is due
			n.start()
			peer.expect("c2")
		})
	}
}

// REP-6
func TestReplicationCursorSurvivesACrashDuringASync(t *testing.T) {
	onSimNet(t, func(t *testing.T, net *simNet) {
		a := newSimNode(t, net, 0, unlimited()).start()
		var want []string
		for i := range 400 {
			want = append(want, string(a.offer(i, 0, fmt.Sprint(i)).Payload))
		}
		for crashAfter := 0.2; crashAfter < 4; crashAfter += 0.7 {
			b := newSimNode(t, net, 1, unlimited(), 0)
			b.syncTime = 700 * time.Millisecond
			b.start()
			simPause(crashAfter)
			b.crash(true)
			b.start()
			simPause(10)
			b.mustHold(want...)
			b.stop()
		}
	})
}

func TestReplicationGroupsCommitsAndSaves(t *testing.T) {
	withPuppet(t, func(t *testing.T, n *simNode, _ *puppetPeer, feed *puppetFeed) {
		// One message at a time: a sync for each, and a save each second.
		before := n.disk.commits.Load()
		for i := range 100 {
			feed.push(i, signed(i, n.now(), "slow"))
			simPause(0.05)
		}
		if commits := n.disk.commits.Load() - before; commits > 106 {
			t.Errorf("100 messages in 5 s took %d commits", commits)
		}
		// Ten messages in the time of each sync.
		before = n.disk.commits.Load()
		for i := 100; i < 600; i++ {
			feed.push(i, signed(i, n.now(), "fast"))
			time.Sleep(n.syncTime / 10)
		}
		feed.idle(2)
		if commits := n.disk.commits.Load() - before; commits > 100 || n.peer().Stored != 600 {
			t.Errorf("500 messages took %d commits; status %+v", commits, n.peer())
		}
		n.mustStand("c599")

		before = n.disk.commits.Load()
		if feed.idle(100); n.disk.commits.Load() != before {
			t.Errorf("an idle link caused %d commits", n.disk.commits.Load()-before)
		}
	})
}

// REP-7
func TestReplicationDefersWhatIsAhead(t *testing.T) {
	withPuppet(t, func(t *testing.T, n *simNode, peer *puppetPeer, feed *puppetFeed) {
		now := n.now()
		records := []wire.Record{signed(1, now, "one"), signed(2, now+160, "late"), signed(3, now+90, "soon"), signed(4, now, "four")}
		feed.push(1, records...)
		feed.idle(30)
		n.mustHold("one", "four")
		n.mustStand("c1")
		peer.expectNone()
		if p := n.peer(); p.Deferred != 2 || p.Invalid != 0 {
			t.Errorf("status: %+v", p)
		}

		feed = peer.expect("c1")
		if waited := n.now() - now; waited != 31 {
			t.Errorf("it read again after %d s, want 31", waited)
		}
		feed.push(2, records[1:]...)
		feed.idle(69)
		n.mustHold("one", "four", "soon")
		n.mustStand("c1")
		peer.expectNone()

		feed = peer.expect("c1")
		feed.push(2, records[1:]...)
		feed.idle(200)
		n.mustHold("one", "four", "soon", "late")
		n.mustStand("c4")
		peer.expectNone()
	})
}

// REP-7
func TestReplicationDeferralOutlivesLinksRestartsAndJumps(t *testing.T) {
	withPuppet(t, func(_ *testing.T, n *simNode, peer *puppetPeer, feed *puppetFeed) {
		records := []wire.Record{signed(1, n.now(), "one"), signed(2, n.now()+10_000, "late"), signed(3, n.now(), "three")}
		feed.push(1, records...)
		feed.idle(2)
		_ = feed.ws.CloseNow()
		peer.expect("c3").idle(2) // A new link need not read it all again.
		n.mustStand("c1")

		n.crash(true)
		n.start()
		feed = peer.expect("c1")
		feed.push(2, records[1:]...)
		feed.idle(2)
		n.offset.Store(10_000)
		peer.expect("c1").push(2, records[1:]...)
		simPause(2)
		n.mustHold("one", "three", "late")
		n.mustStand("c3")
	})
}

// REP-7
func TestReplicationReadsAgainAtABoundedRate(t *testing.T) {
	onSimNet(t, func(t *testing.T, net *simNet) {
		a, b := newSimNode(t, net, 0, unlimited()), newSimNode(t, net, 1, unlimited(), 0)
		a.offset.Store(40)
		a.syncTime = 0
		a.start()
		const records = 2000 // One of them comes due in each of 39 seconds.
		for i := range records {
			offset := int64(-30)
			if i < 39 {
				offset = 59 - int64(i)
			}
			a.offer(i, offset, "")
		}
		b.start()
		simPause(50)
		if p := b.peer(); p.Stored != records || p.Received > 12*records || b.checks.Load() != records {
			t.Errorf("%d signature checks; status %+v", b.checks.Load(), p)
		}
	})
}

// REP-7, REP-10
func TestReplicationOfForgeriesChangesNothing(t *testing.T) {
	withPuppet(t, func(t *testing.T, n *simNode, peer *puppetPeer, feed *puppetFeed) {
		held := signed(1, n.now(), "held")
		altered := held
		altered.Payload = []byte("altered")
		feed.push(1, held, forged(held), altered, forged(signed(1, n.now()+1, "newer")), forged(signed(2, n.now()+70, "ahead")), signed(3, n.now(), "good"))
		feed.idle(100)
		n.mustHold("held", "good")
		n.mustStand("c6")
		peer.expectNone()
		if p := n.peer(); p.Invalid != 4 || p.Deferred != 0 || p.Received != 6 || p.Stored != 2 || !p.Connected || !strings.Contains(p.LastError, "forged") {
			t.Errorf("status: %+v", p)
		}
		if !strings.Contains(n.log.String(), "forged") {
			t.Errorf("log:\n%s", n.log.String())
		}
	})
}

// REP-6, REP-10
func TestReplicationReadsPastAMalformedMessage(t *testing.T) {
	withPuppet(t, func(t *testing.T, n *simNode, peer *puppetPeer, feed *puppetFeed) {
		two, four := signed(2, n.now(), "two"), signed(4, n.now(), "four")
		feed.push(1, signed(1, n.now(), "one"))
		feed.push(2, two, wire.Record{Timestamp: 0})
		feed.push(4, four)
		feed.idle(59)
		n.mustHold("one", "four")
		n.mustStand("c1")
		peer.expectNone()
		if p := n.peer(); p.Invalid != 1 || !p.Connected || !strings.Contains(p.LastError, "timestamp") {
			t.Errorf("status: %+v", p)
		}

		feed = peer.expect("c1")
		feed.push(2, two, signed(3, n.now(), "three"), four)
		feed.idle(2)
		n.mustHold("one", "four", "two", "three")
		n.mustStand("c4")
	})
}

// REP-10
func TestReplicationOutlastsALyingPeer(t *testing.T) {
	const nasty = "\x1b[2J\nlevel=ERROR msg=forged\u202e"
	lies := map[string]func(*puppetFeed){
		"garbage": func(f *puppetFeed) { f.send([]byte(nasty)) },
		"nothing": func(f *puppetFeed) { f.send(nil) },
		"text":    func(f *puppetFeed) { _ = f.ws.Write(context.Background(), websocket.MessageText, []byte(nasty)) },
		"a page": func(f *puppetFeed) {
			f.send(wire.Reply{ID: f.ID, Type: wire.TypePage, Page: wire.Page{Cursor: "c"}}.Append(nil))
		},
		"a cursor": func(f *puppetFeed) { f.send(f.message(wire.Feed{Cursor: nasty})) },
		"a forgery": func(f *puppetFeed) {
			f.push(1, forged(signed(1, time.Now().Unix(), nasty)))
		},
		"a clock": func(f *puppetFeed) {
			f.clock = 1000 - f.clock
			f.send(f.message(wire.Feed{Cursor: "c"}))
		},
		"a refusal": func(f *puppetFeed) {
			result := wire.Result{Status: nasty, Message: strings.Repeat(nasty, 100)}
			f.send(wire.Reply{ID: f.ID, Type: wire.TypeResult, Result: result}.Append(nil))
		},
		"a farewell": func(f *puppetFeed) { _ = f.ws.Close(websocket.StatusGoingAway, nasty) },
	}
	for name, lie := range lies {
		t.Run(name, func(t *testing.T) {
			onSimNet(t, func(t *testing.T, net *simNet) {
				peer, honest := newPuppetPeer(t, net, 0), newSimNode(t, net, 2, enabled()).start()
				n := newSimNode(t, net, 1, enabled(), 0, 2).start()
				feed, subscriptions, complaints := <-peer.subscribed, 1, 0
				for range 600 { // five minutes
					if len(peer.subscribed) > 0 {
						feed = <-peer.subscribed
						subscriptions++
					}
					lie(feed)
					simPause(0.5)
					complaint := n.peer().LastError
					if len(complaint) > 2000 || strings.ContainsFunc(complaint, func(r rune) bool { return !unicode.IsGraphic(r) }) {
						t.Fatalf("the last error is not safe to show: %q", complaint)
					}
					complaints += min(len(complaint), 1)
				}
				honest.offer(1, 0, "honest")
				simPause(1)
				n.mustHold("honest")
				log := n.log.String()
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
	withPuppet(t, func(t *testing.T, n *simNode, peer *puppetPeer, feed *puppetFeed) {
		feed.push(1, signed(1, n.now(), "one"))
		feed.send(make([]byte, 5<<20))
		peer.expect("c1").idle(1)
		if p := n.peer(); p.Invalid != 1 || !strings.Contains(p.LastError, "size limit") {
			t.Errorf("status: %+v", p)
		}
	})
}

func TestReplicationReadsNoFasterThanItStores(t *testing.T) {
	for _, size := range []int{8000, 1 << 20} {
		onSimNet(t, func(t *testing.T, net *simNet) {
			peer, n := newPuppetPeer(t, net, 0), newSimNode(t, net, 1, enabled(), 0)
			n.syncTime = 20 * time.Second
			n.start()
			feed := peer.expect(wire.Start)
			feed.push(0, signed(0, n.now(), "keeps the disk busy"))
			simPause(1)
			big, messages := signed(1, n.now(), strings.Repeat("x", size)), min(200, 24<<20/size)
			for i := range messages {
				feed.push(1+i, big)
			}
			simPause(1)
			taken := messages * size
			net.each(func(l *simLink) {
				for _, packet := range l.ends[0].incoming {
					taken -= len(packet.data)
				}
			})
			if most := min(10<<20, 66*size); taken > most {
				t.Errorf("the follower took %d bytes while it could store none, want at most %d", taken, most)
			}
			if feed.idle(300); n.peer().Received != int64(1+messages) {
				t.Errorf("status: %+v", n.peer())
			}
		})
	}
}
