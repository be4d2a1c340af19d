package cluster

// What can happen in a run of the cluster simulation.

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing/synctest"
	"time"

	"github.com/signeddir/signeddir/harness/internal/rig"
	"github.com/signeddir/signeddir/internal/testkit/memstore"
	"github.com/signeddir/signeddir/wire"
)

// step is one thing that a client, an operator or bad luck does.
func (c *cluster) step() {
	m, route := pick(c, c.members...), pick(c, c.routes...)
	switch n := c.random.IntN(100); {
	case m.Directory == nil && n < 60:
		c.start(m)
	case m.Directory == nil:
	case n < 8:
		c.ambush(c.members[route[0]], c.members[route[1]])
	case n < 45:
		for range pick(c, 1, 1, 1, 3, 12) {
			c.publish(m, false)
		}
	case n < 53:
		c.note("a reader reads relay %d", m.ID)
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
		c.note("relay %d's disk fails", m.ID)
		m.Disk.Mode.Store(pick(c, DiskFailsAndLoses, DiskFailsAndKeeps))
	case c.jumpy:
		c.jump(m)
	case n < 85 && c.forgets:
		c.note("relay %d is backed up", m.ID)
		m.backup = m.data.Clone()
	default:
		c.takeDown(m)
	}
}

func (c *cluster) start(m *member) {
	c.note("relay %d starts", m.ID)
	c.seeded(c.random.Uint64()) // for its epoch
	m.Start()
	up, d := m.Up, m.Directory
	m.clients.Go(func() { c.watch(up, m, d) })
	c.wait(100*time.Millisecond + c.duration(time.Millisecond))
}

// publish sends a record. One that is lasting has an author of its own, so that
// no later record can make up for its loss.
func (c *cluster) publish(m *member, lasting bool) {
	now, window := c.began.Add(c.at).Unix()+m.Offset.Load(), c.settings.ClockSkewToleranceSeconds-1
	author, timestamp := c.random.IntN(c.authors), now+pick(c, 0, c.between(-window, window))
	if lasting {
		author = c.authors + len(c.Script)
	} else if max(c.last.Timestamp-now, now-c.last.Timestamp) <= window && c.random.IntN(2) == 0 {
		timestamp = c.last.Timestamp // Ties are where relays could disagree.
		author = pick(c, author, author, c.lastBy)
		c.meetIf(author == c.lastBy, "a tie of digests")
	}
	payload := fmt.Sprintf("record %d of author %d", len(c.Script), author) + strings.Repeat(".", pick(c, 0, 0, 0, 0, 0, 8000))
	r := rig.Signed(author, timestamp, payload)
	c.last, c.lastBy = r, author
	c.note("relay %d is sent %s", m.ID, nameOf(r))

	up := m.Up
	answer := m.Directory.Submit(up, "client", r)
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
func (c *cluster) ambush(follower, peer *member) {
	if follower.Directory == nil || peer.Directory == nil {
		return
	}
	c.publish(peer, true)
	arrival := peer.SyncTime + c.net.latency(follower.ID, peer.ID)
	if c.jumpy {
		c.jump(pick(c, follower, peer))
	} else if c.random.IntN(3) == 0 {
		c.note("relay %d's disk fails for a moment", follower.ID)
		follower.Disk.Mode.Store(DiskFailsAndLoses)
		c.wait(arrival + c.duration(time.Second))
		follower.Disk.Mode.Store(DiskWorks)
	} else {
		c.wait(arrival + c.duration(2*follower.SyncTime))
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
			c.net.Separate(r[0], r[1])
		}
	}
}

func (c *cluster) mend(resume bool) {
	c.net.Heal(resume)
	for _, m := range c.members {
		m.Disk.Mode.Store(DiskWorks)
	}
}

// jump sets a clock wrong for a while, and then right. Nothing is published
// while it is ahead, since G-9 lets a reader miss such a record.
func (c *cluster) jump(m *member) {
	m = c.members[m.ID%c.jumpers]
	by := pick[int64](c, -200, -200, -100_000, 200, 100_000)
	c.note("relay %d's clock jumps by %+d s", m.ID, by)
	m.jumped.Store(true)
	m.Offset.Store(by)
	if other := pick(c, c.members...); other != m {
		c.publish(other, true)
	}
	for range 3 {
		c.wait(c.duration(4 * time.Second))
		if by < 0 {
			c.publish(m, c.random.IntN(2) == 0)
		}
	}
	c.wait(time.Second)
	c.note("relay %d's clock is put right", m.ID)
	m.Offset.Store(0)
	c.forgive()
}

func (c *cluster) takeDown(m *member) {
	c.tally(m)
	if how := c.random.IntN(3); how == 0 {
		c.note("relay %d stops", m.ID)
		c.meet("a restart")
		m.Stop()
	} else {
		c.note("relay %d crashes; its links are reset: %v", m.ID, how == 1)
		c.meet("a crash")
		c.meetIf(m.Disk.syncing.Load(), "a crash during a sync")
		m.Crash(how == 1)
	}
	c.wait(4 * time.Second) // longer than stopping takes

	switch n := c.random.IntN(4); {
	case !c.forgets || n == 0:
		return
	case n == 1 || m.backup == nil:
		c.note("relay %d's store is wiped", m.ID)
		c.meet("a wiped store")
		m.data = memstore.New()
	default:
		c.note("relay %d's store is restored", m.ID)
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
		if m.Directory == nil {
			c.start(m)
		}
		held := rig.ListAll(c.t, m.Directory)
		c.mu.Lock()
		c.owed = append(c.owed, held...)
		c.mu.Unlock()
	}
}

// tally notes what a relay met in its current run.
func (c *cluster) tally(m *member) {
	stats, log := m.Directory.Stats(), m.Log.String()
	happened := map[string]bool{
		"an eviction":                         stats.Evicted > 0,
		"an expired record":                   stats.Expired > 0,
		"a replicated record refused as full": stats.Replicated[wire.Full] > 0,
		"a failed commit":                     m.Disk.refused.Load() > 0,
		"a link given up as silent":           strings.Contains(log, "was silent"),
		"a clock gone back":                   strings.Contains(log, "the clock went back"),
		"a peer's clock seen to jump":         strings.Contains(log, "clock jumped"),
		"a deferred record":                   slices.ContainsFunc(m.Replica.Status(), func(p wire.PeerStatus) bool { return p.Deferred > 0 }),
	}
	maps.DeleteFunc(happened, func(_ string, did bool) bool { return !did })
	maps.Copy(c.Met, happened)
}
