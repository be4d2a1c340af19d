package disk

import (
	"fmt"
	"math/rand/v2"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/signeddir/signeddir/harness/internal/rig"
	"github.com/signeddir/signeddir/impl/client"
	"github.com/signeddir/signeddir/internal/testkit/fatal"
	"github.com/signeddir/signeddir/wire"
)

const (
	authors     = 400
	payloadSize = 32 << 10 // 128 fill a journal
	forever     = 1 << 30
)

// A relay is the real program, on one data folder after another. Its authors
// replace their records at random, so that it is always making checkpoints. What
// must survive is each author's last acknowledged record, or a newer one.
type relay struct {
	*rig.Process
	t      *testing.T
	data   string
	client *client.Client
	base   int64 // below every timestamp

	sent, promised [authors]atomic.Int64 // above base
	rounds         atomic.Uint64
}

func startRelay(t *testing.T, data string) *relay {
	r := &relay{t: t, data: data, base: time.Now().Unix() - 1<<24}
	r.start()
	return r
}

// start also checks that every promise so far was kept.
func (r *relay) start() {
	r.t.Helper()
	r.Process = rig.StartProcess(r.t, r.data, map[string]any{
		"publishRatePerMinute": 1 << 40, "clockSkewToleranceSeconds": forever, "ttlSeconds": forever, "maxEntryBytes": payloadSize,
	})
	var err error
	r.client, err = client.New(r.URL, client.Options{Verifier: client.Verifier{TTL: forever * time.Second}, Timeout: 90 * time.Second})
	fatal.If(r.t, err)
	r.t.Cleanup(r.client.Close)
	r.serves()
	if status, err := r.client.Status(r.t.Context()); err != nil || status.TotalDamaged > 0 {
		r.t.Fatalf("G-5: %d records are damaged: %v\n%s", status.TotalDamaged, err, r.Log.String())
	}
}

// serves requires that reads work, and have every acknowledged record.
func (r *relay) serves() {
	r.t.Helper()
	l, err := r.client.List(r.t.Context(), 0)
	if err != nil {
		r.t.Fatalf("PUB-16: reads do not go on: %v\n%s", err, r.Log.String())
	}
	held := map[wire.PublicKey]int64{}
	for _, record := range l.Records {
		held[record.Author] = record.Timestamp - r.base
	}
	for author := range authors {
		got := held[rig.Author(author)]
		if want := r.promised[author].Load(); got < want || got > r.sent[author].Load() {
			r.t.Fatalf("G-4, G-5: author %d was promised record %d, and has %d\n%s", author, want, got, r.Log.String())
		}
		r.promised[author].Store(got)
	}
}

// publish sends n records, 8 at a time, and returns how many were unavailable.
func (r *relay) publish(n int) (unavailable int) {
	const lanes = 8
	var refused atomic.Int64
	var senders sync.WaitGroup
	round := r.rounds.Add(1)
	for lane := range lanes {
		senders.Go(func() {
			dice := rand.New(rand.NewPCG(round, uint64(lane)))
			for i := lane; i < n; i += lanes {
				author := lane + lanes*dice.IntN(authors/lanes)
				next := r.sent[author].Add(1)
				record := rig.Signed(author, r.base+next, strings.Repeat(fmt.Sprintf("%07d ", next), payloadSize/8))
				switch result, err := r.client.Publish(r.t.Context(), record); {
				case err == nil:
					r.promised[author].Store(next)
				case result.Status == wire.Unavailable && !r.exited():
					refused.Add(1)
				default:
					r.t.Errorf("PUB-16: %v\n%s", err, r.Log.String())
					return
				}
			}
		})
	}
	senders.Wait()
	if r.t.Failed() {
		r.t.FailNow()
	}
	return int(refused.Load())
}

func (r *relay) exited() bool {
	select {
	case <-r.Exited:
		return true
	default:
		return false
	}
}

// stores requires that n publishes all succeed.
func (r *relay) stores(n int) {
	r.t.Helper()
	if refused := r.publish(n); refused > 0 {
		r.t.Fatalf("PUB-16: %d of %d publishes are unavailable\n%s", refused, n, r.Log.String())
	}
}

// refuses publishes until the relay cannot store, and requires that it says so.
func (r *relay) refuses(why string) {
	r.t.Helper()
	rig.Eventually(r.t, "a publish is unavailable", func() bool { return r.publish(32) > 0 })
	// The log comes through a pipe, so it can arrive after the reply.
	rig.Eventually(r.t, "the relay logs "+why, func() bool { return strings.Contains(r.Log.String(), why) })
	r.serves()
}

// resumes requires that the fault ends with no publish to prompt it, and that
// records are then taken.
func (r *relay) resumes() {
	r.t.Helper()
	rig.Eventually(r.t, "/status has no storage error", func() bool {
		status, err := r.client.Status(r.t.Context())
		return err == nil && status.StorageError == ""
	})
	r.stores(200)
}

// stop sends SIGTERM, and requires exit status 0.
func (r *relay) stop() {
	r.t.Helper()
	fatal.If(r.t, r.Cmd.Process.Signal(syscall.SIGTERM))
	rig.Eventually(r.t, "the relay exits", r.exited)
	if code := r.Cmd.ProcessState.ExitCode(); code != 0 {
		r.t.Fatalf("exit status %d\n%s", code, r.Log.String())
	}
}

// check requires that `signeddir check` finds the stopped folder sound.
func (r *relay) check() {
	r.t.Helper()
	if out, err := exec.Command(rig.Program(r.t, "signeddir"), "check", "--data", r.data).CombinedOutput(); err != nil {
		r.t.Fatalf("check: %v\n%s", err, out)
	}
}
