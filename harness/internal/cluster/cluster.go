// Package cluster simulates two to five real relays that follow each other, on
// virtual time, through faults drawn from a seed.
//
// The seed fixes the topology, settings, clocks, latencies, epochs and redial
// delays, and each publish and fault with its instant. Go's scheduler still
// orders goroutines that wake at one instant, which decides how records are
// grouped into commits and messages. That can shift later events by a few syncs,
// so a failure that hangs on such a race may need -count to come again.
package cluster

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"testing/cryptotest"
	"testing/synctest"
	"time"

	"github.com/signeddir/signeddir/harness/internal/rig"
	"github.com/signeddir/signeddir/wire"
)

var Seed = flag.Uint64("cluster.seed", 0, "run the cluster simulation with only this seed")

// A cluster is one run.
type cluster struct {
	t        *testing.T
	random   *rand.Rand // drawn from in an order that no outcome changes
	seeded   func(uint64)
	net      *Net
	settings wire.Settings
	members  []*member
	routes   [][2]int // follower, peer
	authors  int
	skew     int64 // the most that a clock is off
	jumpy    bool  // clocks jump; then they are otherwise equal, and no relay goes down
	jumpers  int   // how many relays' clocks may; one's jump can hide the harm of another's
	forgets  bool  // stores are wiped and restored

	began  time.Time
	at     time.Duration // of the current step, since began
	last   wire.Record   // the latest that was published
	lastBy int

	Script, Outcome []string
	Met             map[string]bool
	Covered         int

	mu   sync.Mutex
	owed []wire.Record // acknowledged, and on a store that has not lost it since
}

func Run(t *testing.T, seed uint64) *cluster {
	c := &cluster{random: rand.New(rand.NewPCG(seed, 0)), Met: map[string]bool{}}
	t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
		c.seeded = func(n uint64) { cryptotest.SetGlobalRandom(t, n) }
		defer func() {
			if t.Failed() || *Seed != 0 {
				t.Logf("the script:\n%s", strings.Join(c.Script, "\n"))
				for _, m := range c.members {
					t.Logf("the log of relay %d:\n%s", m.ID, m.Log.String())
				}
				t.Logf("replay with: go test ./harness -run 'TestCluster$' -cluster.seed=%d", seed)
			}
		}()
		synctest.Test(t, c.run)
	})
	return c
}

func (c *cluster) run(t *testing.T) {
	c.t, c.began = t, time.Now()
	c.draw()
	for _, m := range c.members {
		c.start(m)
	}
	for range 30 + c.random.IntN(70) {
		// Some steps fall inside the syncs and messages of the one before.
		c.wait(c.duration(pick(c, 5*time.Millisecond, 60*time.Millisecond, 2*time.Second, 20*time.Second)))
		c.step()
	}
	c.heal()

	// Links are found dead and dialled again, and the slowest clock catches up.
	settle := 90 + 2*c.skew + c.settings.ClockSkewToleranceSeconds
	if c.jumpy {
		settle += 400
	}
	c.wait(time.Duration(settle) * time.Second)
	c.Covered = c.converged()
	c.silent()
	synctest.Wait()
	for _, m := range c.members {
		c.read(m)
		c.tally(m)
		for _, r := range rig.ListAll(t, m.Directory) {
			c.Outcome = append(c.Outcome, fmt.Sprint(m.ID, nameOf(r)))
		}
	}
	if c.settings.MaxTotalEntries < 10 && c.skew == 0 {
		c.crowd()
	}
	c.net.locked(func() { c.meetIf(c.net.cutsMade > 0, "a cut in mid-message") })
}

func pick[T any](c *cluster, choices ...T) T { return choices[c.random.IntN(len(choices))] }

// duration is exact to the nanosecond, so that unrelated events do not coincide.
func (c *cluster) duration(below time.Duration) time.Duration {
	return 2 + time.Duration(c.random.Int64N(int64(below)))
}

func (c *cluster) between(low, high int64) int64 { return low + c.random.Int64N(high-low+1) }

// wait moves to the next instant of the script, and lets all else happen first.
func (c *cluster) wait(d time.Duration) {
	c.at += d
	time.Sleep(time.Until(c.began.Add(c.at)))
	synctest.Wait()
}

func (c *cluster) note(format string, args ...any) {
	c.Script = append(c.Script, fmt.Sprintf("%9.3f s  ", c.at.Seconds())+fmt.Sprintf(format, args...))
}

func (c *cluster) meet(event string) { c.Met[event] = true }

func (c *cluster) meetIf(happened bool, event string) {
	if happened {
		c.meet(event)
	}
}

// draw decides what the run is made of.
func (c *cluster) draw() {
	c.settings = rig.Unlimited()
	c.settings.TTLSeconds = pick[int64](c, 500, 86400, 86400)
	c.settings.MaxEntriesPerAuthor = pick[int64](c, 1, 1, 2, 3)
	c.settings.MaxTotalEntries = pick[int64](c, 3, 8, 900, 900)
	c.settings.ClockSkewToleranceSeconds = pick[int64](c, 2, 10, 60)
	c.authors = pick(c, 3, 12, 40)
	if c.jumpy = c.random.IntN(7) == 0; !c.jumpy {
		c.skew, c.forgets = pick[int64](c, 0, 5, 70), c.random.IntN(2) == 0
	}

	shape, size := pick(c, "pair", "line", "ring", "mesh"), 3+c.random.IntN(3)
	if shape == "pair" {
		size = 2
	}
	if c.jumpy {
		c.jumpers = pick(c, 1, 1, size)
	}
	c.meet(shape)
	c.meet(fmt.Sprint(size, " relays"))
	latencies := map[[2]int]time.Duration{}
	c.net = newNet(func(from, to int) time.Duration { return latencies[[2]int{from, to}] })
	c.note("%s of %d, %d authors, %+v", shape, size, c.authors, c.settings)
	for i := range size {
		var peers []int
		for j := range size {
			// A ring is one-way, so that each record has a single path.
			if i != j && (shape == "mesh" || j == (i+1)%size && shape == "ring" || shape != "ring" && max(i-j, j-i) == 1) {
				peers, c.routes = append(peers, j), append(c.routes, [2]int{i, j})
				latencies[[2]int{i, j}] = c.duration(40 * time.Millisecond)
			}
		}
		m := &member{
			Node:    NewNode(c.t, c.net, i, c.settings, peers...),
			highest: map[wire.PublicKey]int64{}, cursor: wire.Start, given: map[wire.Digest]bool{},
		}
		m.SyncTime = c.duration(30 * time.Millisecond)
		m.Offset.Store(c.between(-c.skew, c.skew))
		c.members = append(c.members, m)
		c.note("relay %d follows %v; its clock is %+d s off, and a sync takes %v", i, peers, m.Offset.Load(), m.SyncTime)
	}
}
