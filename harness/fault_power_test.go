package harness

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/signeddir/signeddir/harness/internal/faults"
	"github.com/signeddir/signeddir/harness/internal/linear"
	"github.com/signeddir/signeddir/harness/internal/rig"
	"github.com/signeddir/signeddir/impl"
	"github.com/signeddir/signeddir/internal/directory/store"
	"github.com/signeddir/signeddir/internal/directory/tuning"
	"github.com/signeddir/signeddir/internal/testkit/fatal"
	"github.com/signeddir/signeddir/internal/testkit/memstore"
	"github.com/signeddir/signeddir/wire"
)

func faultBusyBackground(o *tuning.Options) { o.SweepInterval = time.Millisecond }

// faultGate makes each commit wait, written but not synced, until open is called.
func faultGate(t *testing.T, st *faults.Store) (open func()) {
	gate := make(chan struct{})
	st.Syncing = func(store.Batch) { <-gate }
	open = sync.OnceFunc(func() { close(gate) })
	t.Cleanup(open)
	return open
}

// TestFaultNothingShowsBeforeTheSync is PUB-15 and REP-6. synctest.Wait returns
// when every goroutine is blocked, so what has not happened by then never would.
func TestFaultNothingShowsBeforeTheSync(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, st := t.Context(), faults.NewStore(memstore.New())
		d := rig.OpenStore(t, st, rig.Unlimited(), rig.NewClock())
		old, next := rig.Signed(0, rig.T0-1, "old"), rig.Signed(0, rig.T0, "new")
		_, err := d.Publish(ctx, "", old)
		fatal.If(t, err)
		s, _ := d.Subscribe(ctx, "")
		open := faultGate(t, st)

		answers := make(chan string, 5)
		for _, call := range []func() any{
			func() any { r, _ := d.Publish(ctx, "", next); return r.Status },
			func() any { r, _ := d.Submit(ctx, "", next).Wait(ctx); return r.Status },
			func() any { r, _ := d.Replicate(ctx, old); return r[0].Status },
			func() any { return d.Bookmark("peer").Save(ctx, "peer.1") },
			func() any { feed, _ := s.Next(ctx); return len(feed.Events) },
		} {
			go func() { answers <- fmt.Sprint(call()) }()
			synctest.Wait()
		}
		serves := func(when string, want wire.Record, bookmark string) {
			got, _ := d.Get(ctx, want.Author)
			oldest, _ := d.Oldest(ctx, 0, 10, 1000)
			for _, records := range [][]wire.Record{got, oldest, rig.ListAll(t, d)} {
				if len(records) != 1 || !rig.Same(records[0], want) {
					t.Errorf("PUB-15: %s, a reader gets %v", when, rig.NamesOf(records))
				}
			}
			if got := d.Bookmark("peer").Cursor; got != bookmark {
				t.Errorf("REP-6: %s, the bookmark is %s", when, got)
			}
		}
		serves("before the sync", old, wire.Start)
		if len(answers) > 0 {
			t.Fatalf("PUB-15: %s is answered before the sync", <-answers)
		}
		open()
		got := []string{<-answers, <-answers, <-answers, <-answers, <-answers}
		slices.Sort(got)
		if fmt.Sprint(got) != "[1 <nil> duplicate stale stored]" {
			t.Errorf("after the sync, the answers are %v", got)
		}
		serves("after the sync", next, "peer.1")
	})
}

// A get that returned the victim of an eviction in flight would be a use, and so
// would have made another record the victim (G-6, EVI-2).
func TestFaultGetWaitsForItsEviction(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, st, s := t.Context(), faults.NewStore(memstore.New()), rig.Unlimited()
		s.MaxTotalEntries = 2
		d := rig.OpenStore(t, st, s, rig.NewClock())
		_, err := d.Replicate(ctx, rig.Signed(0, rig.T0, ""), rig.Signed(1, rig.T0, ""))
		fatal.If(t, err)
		open := faultGate(t, st)
		d.Submit(ctx, "", rig.Signed(2, rig.T0, ""))
		synctest.Wait()
		answer := make(chan []wire.Record, 1)
		go func() {
			got, _ := d.Get(ctx, rig.Author(0))
			answer <- got
		}()
		synctest.Wait()
		open()
		synctest.Wait()
		if used, held := len(<-answer) == 1, rig.ListAll(t, d)[0].Author == rig.Author(0); used != held {
			t.Fatalf("the get returned the record: %v; the record outlived its tie: %v", used, held)
		}
	})
}

// faultNewest returns each author's newest timestamp in a store.
func faultNewest(st store.Store) map[wire.PublicKey]int64 {
	newest := map[wire.PublicKey]int64{}
	_, _ = st.Load(func(h store.Header) { newest[h.Author] = max(newest[h.Author], h.Timestamp) })
	return newest
}

// TestFaultPowerCutUnderLoad has a fifth of all commits fail, in every way. At
// each acknowledgement and each read, a power cut must leave that record or a
// newer one of its author (PUB-15, G-5), and no reader may go back (G-4). Each
// round starts on what a cut in the middle of the round before has left.
func TestFaultPowerCutUnderLoad(t *testing.T) {
	const authors, each = 6, 12
	settings := rig.Unlimited()
	settings.ClockSkewToleranceSeconds = 1 << 20
	left := memstore.New()
	for round := range rig.Scaled(15) {
		_, _ = left.Load(func(store.Header) {}) // It finds a commit that was in doubt.
		st, dice := faults.NewStore(left.Clone()), rand.New(rand.NewPCG(uint64(round), 0))
		st.Synced = left
		d := rig.OpenStore(t, st, settings, rig.NewClock())
		st.Mode = func(call string) faults.Mode {
			if call != "Commit" || dice.IntN(5) > 0 {
				return faults.None
			}
			return linear.Pick(dice, faults.Lost, faults.Persisted)
		}
		commits := 0
		st.Syncing = func(store.Batch) {
			if commits++; commits <= 10 {
				left = st.PowerCut()
			}
			runtime.Gosched()
		}
		before := faultNewest(st.PowerCut())
		synced := func(how string, records ...wire.Record) {
			newest := faultNewest(st.PowerCut())
			for _, r := range records {
				if newest[r.Author] < r.Timestamp {
					t.Errorf("PUB-15, G-5: %s was %s, but a power cut would lose it", rig.NameOf(r), how)
				}
			}
		}

		ctx, stop := context.WithCancel(t.Context())
		var writers, readers sync.WaitGroup
		for author := range authors {
			writers.Go(func() {
				for n := range int64(each) {
					record := rig.Signed(author, max(before[rig.Author(author)], rig.T0)+1+n, "")
					result := wire.Result{Status: wire.Unavailable}
					for result.Status == wire.Unavailable {
						result, _ = d.Publish(ctx, "", record)
					}
					synced(string(result.Status), record)
					if !result.Status.OK() {
						t.Errorf("PUB-16: sending %s again gives %+v", rig.NameOf(record), result)
					}
				}
			})
		}
		subscription, _ := d.Subscribe(ctx, wire.Start)
		for how, read := range map[string]func() []wire.Record{
			"listed": func() []wire.Record { page, _ := d.List(ctx, wire.Query{}); return page.Records },
			"got":    func() []wire.Record { got, _ := d.Get(ctx, rig.Author(0)); return got },
			"pushed": func() (got []wire.Record) {
				feed, _ := subscription.Next(ctx)
				for _, e := range feed.Events {
					got = append(got, e.Record)
				}
				return got
			},
		} {
			readers.Go(func() {
				for served := map[wire.PublicKey]int64{}; ctx.Err() == nil; runtime.Gosched() {
					records := read()
					synced(how, records...)
					for _, r := range records {
						if r.Timestamp < max(served[r.Author], before[r.Author]) {
							t.Errorf("G-4: %s was %s after a newer record", rig.NameOf(r), how)
						}
						served[r.Author] = r.Timestamp
					}
				}
			})
		}
		writers.Wait()
		stop()
		readers.Wait()
		if err := errors.Join(d.Close(), st.Misused()); err != nil || t.Failed() {
			t.Fatalf("round %d: %v", round, err)
		}
	}
}

// TestFaultRestoredCopyHidesNothing is FEED-4 on real folders: the copy gives
// out again, to other records, the positions that the reader has passed.
func TestFaultRestoredCopyHidesNothing(t *testing.T) {
	live, backup := t.TempDir(), filepath.Join(t.TempDir(), "backup")
	run := func(dir string, authors ...int) *impl.Directory {
		d := rig.OpenFolder(t, dir, rig.Unlimited(), rig.NewClock())
		for _, author := range authors {
			_, err := d.Publish(t.Context(), "", rig.Signed(author, rig.T0, ""))
			fatal.If(t, err)
		}
		return d
	}
	fatal.If(t, errors.Join(run(live, 0).Close(), os.CopyFS(backup, os.DirFS(live))))
	read, _ := run(live, 1, 2).List(t.Context(), wire.Query{})
	for _, authors := range [][]int{{3, 4, 5}, nil} { // the second time, after one more restart
		restored := run(backup, authors...)
		page, err := restored.List(t.Context(), wire.Query{Cursor: read.Cursor})
		if n := len(page.Records); err != nil || n < 3 || page.Records[n-3].Author != rig.Author(3) {
			t.Fatalf("FEED-4: after the restore the reader gets %v: %v", rig.NamesOf(page.Records), err)
		}
		_ = restored.Close()
	}
}

// TestFaultCloseRacesWithEveryCall requires each call to end with its answer or
// ErrClosed, the store to be left alone once closed, and whatever was
// acknowledged to be synced (G-5). TestMain then looks for goroutines.
func TestFaultCloseRacesWithEveryCall(t *testing.T) {
	records := rig.SignedMany(64, func(i int) wire.Record { return rig.Signed(i, rig.T0, "") })
	for round := range rig.Scaled(100) {
		var inner store.Store = memstore.New()
		if round%25 == 0 {
			inner = faults.OpenOnDisk(t, t.TempDir())
		}
		st := faults.NewStore(inner)
		st.Syncing = func(store.Batch) { runtime.Gosched() }
		d := rig.OpenStore(t, st, rig.Unlimited(), rig.NewClock(), faultBusyBackground)
		ctx := context.Background()
		var next atomic.Int64
		var acknowledged sync.Map
		write := func(send func(wire.Record) (wire.Result, error)) func() error {
			return func() error {
				record := records[next.Add(1)%int64(len(records))]
				result, err := send(record)
				if result.Status.OK() {
					acknowledged.Store(record.Author, true)
				}
				return err
			}
		}
		polled, _ := d.Subscribe(ctx, wire.Start)
		awaited, _ := d.Subscribe(ctx, "")
		calls := map[string]func() error{
			"Publish": write(func(r wire.Record) (wire.Result, error) { return d.Publish(ctx, "", r) }),
			"Submit":  write(func(r wire.Record) (wire.Result, error) { return d.Submit(ctx, "", r).Wait(ctx) }),
			"Replicate": write(func(r wire.Record) (wire.Result, error) {
				results, err := d.Replicate(ctx, r, records[0])
				return results[0], err
			}),
			"List":      func() error { _, err := d.List(ctx, wire.Query{}); return err },
			"Oldest":    func() error { _, err := d.Oldest(ctx, 0, 5, 1000); return err },
			"Get":       func() error { _, err := d.Get(ctx, rig.Author(1)); return err },
			"Subscribe": func() error { d.Stats(); _, err := d.Subscribe(ctx, ""); return err },
			"Poll":      func() error { polled.Mark(); _, err := polled.Poll(ctx); return err },
			"Next":      func() error { _, err := awaited.Next(ctx); return err },
			"Save":      func() error { return d.Bookmark("peer").Save(ctx, "peer.1") },
			"Sweep":     func() error { return d.Sweep(ctx) },
		}
		var callers sync.WaitGroup
		for name, call := range calls {
			callers.Go(func() {
				err := call()
				for ; err == nil; err = call() {
					runtime.Gosched()
				}
				if refusal, ok := errors.AsType[*wire.Refusal](err); !ok || refusal.Status != wire.Unavailable || !errors.Is(err, impl.ErrClosed) {
					t.Errorf("PUB-16: %s ends with %v", name, err)
				}
			})
		}
		for range 2 {
			callers.Go(func() {
				for next.Load() < int64(round%20) {
					runtime.Gosched()
				}
				if err := d.Close(); err != nil || !st.Closed.Load() {
					t.Errorf("Close returns %v, and the store is closed: %v", err, st.Closed.Load())
				}
			})
		}
		callers.Wait()
		kept := faultNewest(st.PowerCut())
		for author := range acknowledged.Range {
			if kept[author.(wire.PublicKey)] == 0 {
				t.Errorf("G-5: the record of %v was acknowledged, and lost", author)
			}
		}
		if err := st.Misused(); err != nil || t.Failed() {
			t.Fatalf("round %d: %v", round, err)
		}
	}
}
