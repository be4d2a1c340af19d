package harness

// What can happen in a run of the cluster simulation.

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing/synctest"
	"time"

	"github.com/signeddir/signeddir/internal/testkit/memstore"
	"github.com/signeddir/signeddir/wire"
)

// step is one thing that a client, an operator or bad luck does.
func (c *cluster) step() {
	m, route := clusterPick(c, c.members...), clusterPick(c, c.routes...)
	switch n := c.random.IntN(100); {
	case m.d == nil && n < 60:
		c.start(m)
	case m.d == nil:
	case n < 8:
		c.ambush(c.members[route[0]], c.members[route[1]])
	case n < 45:
		for range clusterPick(c, 1, 1, 1, 3, 12) {
			c.publish(m, false)
		}
	case n < 53:
		c.note("a reader reads relay %d", m.id)
		c.read(m)
	case n < 59:
		c.partition()
	case n < 66:
		resume := c.random.IntN(2) == 0
		c.note("the network and disks heal; stalled links resume: %v", resume)
		c.mend(resume)
	case n < 73:
		part := c.random.Float64()
		c.note("relay %d's next message with records to %d is cut at %.0f%%", route[1], route[0], 100*part)
		c.net.locked(func() { c.net.cuts[route] = part })
	case n < 78:
		c.note("relay %d's disk fails", m.id)
		m.disk.mode.Store(clusterPick(c, diskFailsAndLoses, diskFailsAndKeeps))
	case c.jumpy:
		c.jump(m)
	case n < 85 && c.forgets:
		c.note("relay %d is backed up", m.id)
		m.backup = m.data.Clone()
	default:
		c.takeDown(m)
	}
}

func (c *cluster) start(m *clusterMember) {
	c.note("relay %d starts", m.id)
	c.seeded(c.random.Uint64()) // for its epoch
	m.start()
	up, d := m.up, m.d
	m.clients.Go(func() { c.watch(up, m, d) })
	c.wait(100*time.Millisecond + c.duration(time.Millisecond))
}

// publish sends a record. One that is lasting has an author of its own, so that
// no later record can make up for its loss.
func (c *cluster) publish(m *clusterMember, lasting bool) {
	now, window := c.began.Add(c.at).Unix()+m.offset.Load(), c.settings.ClockSkewToleranceSeconds-1
	author, timestamp := c.random.IntN(c.authors), now+clusterPick(c, 0, c.between(-window, window))
	if lasting {
		author = c.authors + len(c.script)
	} else if max(c.last.Timestamp-now, now-c.last.Timestamp) <= window && c.random.IntN(2) == 0 {
		timestamp = c.last.Timestamp // Ties are where relays could disagree.
		author = clusterPick(c, author, author, c.lastBy)
		c.meetIf(author == c.lastBy, "a tie of digests")
	}
	payload := fmt.Sprintf("record %d of author %d", len(c.script), author) + strings.Repeat(".", clusterPick(c, 0, 0, 0, 0, 0, 8000))
	r := signed(author, timestamp, payload)
	c.last, c.lastBy = r, author
	c.note("relay %d is sent %s", m.id, clusterName(r))

	up := m.up
	answer := m.d.Submit(up, "client", r)
	m.clients.Go(func() {
		if _, err := answer.Wait(up); err == nil {
			c.mu.Lock()
			defer c.mu.Unlock()
			c.owed = append(c.owed, r)
		}
	})
	synctest.Wait()
}

// ambush has a follower fail just as a record reaches it, which chance alone
// would seldom arrange.
func (c *cluster) ambush(follower, peer *clusterMember) {
	if follower.d == nil || peer.d == nil {
		return
	}
	c.publish(peer, true)
	arrival := peer.syncTime + c.net.latency(follower.id, peer.id)
	if c.jumpy {
		c.jump(clusterPick(c, follower, peer))
	} else if c.random.IntN(3) == 0 {
		c.note("relay %d's disk fails for a moment", follower.id)
		follower.disk.mode.Store(diskFailsAndLoses)
		c.wait(arrival + c.duration(time.Second))
		follower.disk.mode.Store(diskWorks)
	} else {
		c.wait(arrival + c.duration(2*follower.syncTime))
		c.takeDown(follower)
	}
}

// partition splits the relays in two, or stalls only the links of one direction.
func (c *cluster) partition() {
	side, oneWay := c.random.IntN(1<<len(c.members)), c.random.IntN(4) == 0
	for _, r := range c.routes {
		if a, b := side>>r[0]&1, side>>r[1]&1; a > b || a < b && !oneWay {
			c.note("relay %d is cut off from its peer %d", r[0], r[1])
			c.meet("a partition")
			c.net.separate(r[0], r[1])
		}
	}
}

func (c *cluster) mend(resume bool) {
	c.net.heal(resume)
	for _, m := range c.members {
		m.disk.mode.Store(diskWorks)
	}
}

// jump sets a clock wrong for a while, and then right. Nothing is published
// while it is ahead, since G-9 lets a reader miss such a record.
func (c *cluster) jump(m *clusterMember) {
	m = c.members[m.id%c.jumpers]
	by := clusterPick[int64](c, -200, -200, -100_000, 200, 100_000)
	c.note("relay %d's clock jumps by %+d s", m.id, by)
	m.jumped.Store(true)
	m.offset.Store(by)
	if other := clusterPick(c, c.members...); other != m {
		c.publish(other, true)
	}
	for range 3 {
		if c.wait(c.duration(4 * time.Second)); by < 0 {
			c.publish(m, c.random.IntN(2) == 0)
		}
	}
	c.wait(time.Second)
	c.note("relay %d's clock is put right", m.id)
	m.offset.Store(0)
	c.forgive()
}

func (c *cluster) takeDown(m *clusterMember) {
	c.tally(m)
	if how := c.random.IntN(3); how == 0 {
		c.note("relay %d stops", m.id)
		c.meet("a restart")
		m.stop()
	} else {
		c.note("relay %d crashes; its links are reset: %v", m.id, how == 1)
		c.meet("a crash")
		c.meetIf(m.disk.syncing.Load(), "a crash during a sync")
		m.crash(how == 1)
	}
	c.wait(4 * time.Second) // longer than stopping takes

	switch n := c.random.IntN(4); {
	case !c.forgets || n == 0:
		return
	case n == 1 || m.backup == nil:
		c.note("relay %d's store is wiped", m.id)
		c.meet("a wiped store")
		m.data = memstore.New()
	default:
		c.note("relay %d's store is restored", m.id)
		c.meet("a restored store")
		m.data = m.backup.Clone()
	}
	clear(m.highest)
	m.position = 0
	c.forgive()
}

// forgive follows a fault that may have destroyed the only copy of a record.
func (c *cluster) forgive() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.owed = nil
}

// heal ends all faults. What any relay holds then, none may lose.
func (c *cluster) heal() {
	c.wait(time.Second)
	c.note("all heals")
	c.mend(c.random.IntN(2) == 0)
	for _, m := range c.members {
		if m.d == nil {
			c.start(m)
		}
		held := listAll(c.t, m.d)
		c.mu.Lock()
		c.owed = append(c.owed, held...)
		c.mu.Unlock()
	}
}

// tally notes what a relay met in its current run.
func (c *cluster) tally(m *clusterMember) {
	stats, log := m.d.Stats(), m.log.String()
	happened := map[string]bool{
		"an eviction":                         stats.Evicted > 0,
		"an expired record":                   stats.Expired > 0,
		"a replicated record refused as full": stats.Replicated[wire.Full] > 0,
		"a failed commit":                     m.disk.refused.Load() > 0,
		"a link given up as silent":           strings.Contains(log, "was silent"),
		"a clock gone back":                   strings.Contains(log, "the clock went back"),
		"a peer's clock seen to jump":         strings.Contains(log, "clock jumped"),
		"a deferred record":                   slices.ContainsFunc(m.replica.Status(), func(p wire.PeerStatus) bool { return p.Deferred > 0 }),
	}
	maps.DeleteFunc(happened, func(_ string, did bool) bool { return !did })
	maps.Copy(c.met, happened)
}
