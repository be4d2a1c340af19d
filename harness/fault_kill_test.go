package harness

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/signeddir/signeddir/harness/internal/rig"
	"github.com/signeddir/signeddir/impl/client"
	"github.com/signeddir/signeddir/internal/testkit/fatal"
	"github.com/signeddir/signeddir/wire"
)

const faultKillAuthors = 16

// A faultVictim is a data folder whose relays are killed one after another. Its
// authors replace their records again and again, so what must survive is each
// author's last acknowledged record, or a newer one.
type faultVictim struct {
	t       *testing.T
	data    string
	payload int
	base    int64 // below every timestamp

	sent, promised [faultKillAuthors]atomic.Int64 // above base
	acknowledged   atomic.Int64
}

var faultKillConfig = map[string]any{"publishRatePerMinute": 1 << 40, "clockSkewToleranceSeconds": 1 << 30, "ttlSeconds": 1 << 30}

func newFaultVictim(t *testing.T, payload int) *faultVictim {
	return &faultVictim{t: t, data: filepath.Join(t.TempDir(), "data"), payload: payload, base: time.Now().Unix() - 1<<24}
}

func (v *faultVictim) connect(p *rig.Process) *client.Client {
	c, err := client.New(p.URL, client.Options{Verifier: client.Verifier{TTL: 1 << 30 * time.Second}, Timeout: 90 * time.Second})
	fatal.If(v.t, err)
	return c
}

func (v *faultVictim) record(author int, n int64) wire.Record {
	return rig.Signed(author, v.base+n, strings.Repeat(fmt.Sprintf("%07d ", n), v.payload/8))
}

// start starts a relay, and checks that it has kept every promise (G-5, G-4, RUN-1).
func (v *faultVictim) start() *rig.Process {
	p := rig.StartProcess(v.t, v.data, faultKillConfig)
	c := v.connect(p)
	defer c.Close()
	for author := range faultKillAuthors {
		got, err := c.Get(v.t.Context(), rig.Author(author))
		var held int64
		if len(got.Records) > 0 {
			held = got.Records[0].Timestamp - v.base
		}
		if want := v.promised[author].Load(); err != nil || len(got.Records) > 1 || len(got.Dropped) > 0 || held < want || held > v.sent[author].Load() {
			v.t.Fatalf("G-5: author %d was promised record %d, and has %d; %d are dropped: %v\n%s", author, want, held, len(got.Dropped), err, p.Log.String())
		}
		v.promised[author].Store(held)
	}
	if status, err := c.Status(v.t.Context()); err != nil || status.TotalDamaged > 0 {
		v.t.Fatalf("a kill damaged %d records: %v\n%s", status.TotalDamaged, err, p.Log.String())
	}
	return p
}

// killUnderLoad kills p once it has acknowledged n more records.
func (v *faultVictim) killUnderLoad(p *rig.Process, n int64) {
	c := v.connect(p)
	defer c.Close()
	ctx, cancel := context.WithCancel(v.t.Context())
	defer cancel()
	goal := v.acknowledged.Load() + n
	var authors sync.WaitGroup
	for author := range faultKillAuthors {
		authors.Go(func() {
			for {
				next := v.sent[author].Add(1)
				if _, err := c.Publish(ctx, v.record(author, next)); err != nil {
					if ctx.Err() == nil && v.acknowledged.Load() < goal {
						v.t.Errorf("before the kill: %v\n%s", err, p.Log.String())
					}
					return
				}
				v.promised[author].Store(next)
				if v.acknowledged.Add(1) == goal {
					_ = p.Cmd.Process.Kill()
					cancel() // The port is now free for anyone, so do not dial it again.
				}
			}
		})
	}
	authors.Wait()
	p.Kill()
}

// TestFaultKillUnderLoad is G-5 on the real program and the real disk. SIGKILL
// spares the kernel's cache, so this shows recovery, and not syncing.
func TestFaultKillUnderLoad(t *testing.T) {
	t.Parallel()
	for _, payload := range []int{64, 8192} {
		t.Run(fmt.Sprint(payload, " bytes"), func(t *testing.T) {
			v, dice := newFaultVictim(t, payload), rand.New(rand.NewPCG(1, 0))
			for range rig.Scaled(3) {
				v.killUnderLoad(v.start(), 1+dice.Int64N(1600))
			}
			v.start()
			t.Logf("%d records were acknowledged", v.acknowledged.Load())
		})
	}
}

// TestFaultKillDuringStart kills a relay that is making its folder, and one that
// is recovering from a kill. The next start must need no help (G-5, RUN-1).
func TestFaultKillDuringStart(t *testing.T) {
	t.Parallel()
	dice, early, kills := rand.New(rand.NewPCG(2, 0)), 0, 0
	for round := 0; round < rig.Scaled(3) || early == 0; round++ {
		if round == 100 {
			t.Fatal("no kill came before the relay listened")
		}
		v := newFaultVictim(t, 1024)
		for range 2 {
			for range 3 {
				// The moment is the nth change in the folder, which suits any machine's speed.
				last, changes := faultListing(v.data), 1+dice.IntN(5)
				p := rig.LaunchProcess(t, v.data, faultKillConfig)
				for changes > 0 && !rig.Listening.MatchString(p.Log.String()) {
					select {
					case <-p.Exited:
						t.Fatalf("the relay does not start after a kill:\n%s\n%s", p.Log.String(), last)
					default:
					}
					if now := faultListing(v.data); now != last {
						last, changes = now, changes-1
					}
				}
				p.Kill()
				kills++
				if !rig.Listening.MatchString(p.Log.String()) {
					early++
				}
			}
			v.killUnderLoad(v.start(), 50)
		}
		v.start().Kill()
	}
	t.Logf("%d of %d kills came before the relay listened", early, kills)
}

// faultListing names the files under dir, with their sizes.
func faultListing(dir string) string {
	var listing strings.Builder
	_ = filepath.Walk(dir, func(path string, info os.FileInfo, err error) error {
		if err == nil {
			fmt.Fprintln(&listing, path, info.Size())
		}
		return nil
	})
	return listing.String()
}
