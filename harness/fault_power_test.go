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

	"github.com/signeddir/signeddir/impl"
	"github.com/signeddir/signeddir/internal/directory/store"
	"github.com/signeddir/signeddir/internal/directory/tuning"
	"github.com/signeddir/signeddir/internal/testkit/memstore"
	"github.com/signeddir/signeddir/wire"
)

func faultBusyBackground(o *tuning.Options) { o.SweepInterval = time.Millisecond }

// faultGate makes each commit wait, written but not synced, until open is called.
func faultGate(t *testing.T, st *faultStore) (open func()) {
	gate := make(chan struct{})
	st.syncing = func(store.Batch) { <-gate }
	open = sync.OnceFunc(func() { close(gate) })
	t.Cleanup(open)
	return open
}

// TestFaultNothingShowsBeforeTheSync is PUB-15 and REP-6. synctest.Wait returns
// when every goroutine is blocked, so what has not happened by then never would.
func TestFaultNothingShowsBeforeTheSync(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, st := t.Context(), newFaultStore(memstore.New())
		d := openStore(t, st, unlimited(), newClock())
		old, next := signed(0, t0-1, "old"), signed(0, t0, "new")
		if _, err := d.Publish(ctx, "", old); err != nil {
			t.Fatal(err)
		}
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
			for _, records := range [][]wire.Record{got, oldest, listAll(t, d)} {
				if len(records) != 1 || !faultSame(records[0], want) {
					t.Errorf("PUB-15: %s, a reader gets %v", when, linearNames(records))
				}
			}
			if got := d.Bookmark("peer").Cursor; got != bookmark {
				t.Errorf("REP-6: %s, the bookmark is %s", when, got)
			}
		}
		if serves("before the sync", old, wire.Start); len(answers) > 0 {
			t.Fatalf("PUB-15: %s is answered before the sync", <-answers)
		}
		open()
		got := []string{<-answers, <-answers, <-answers, <-answers, <-answers}
		if slices.Sort(got); fmt.Sprint(got) != "[1 <nil> duplicate stale stored]" {
			t.Errorf("after the sync, the answers are %v", got)
		}
		serves("after the sync", next, "peer.1")
	})
}

// A get that returned the victim of an eviction in flight would be a use, and so
// would have made another record the victim (G-6, EVI-2).
func TestFaultGetWaitsForItsEviction(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, st, s := t.Context(), newFaultStore(memstore.New()), unlimited()
		s.MaxTotalEntries = 2
		d := openStore(t, st, s, newClock())
		if _, err := d.Replicate(ctx, signed(0, t0, ""), signed(1, t0, "")); err != nil {
			t.Fatal(err)
		}
		open := faultGate(t, st)
		d.Submit(ctx, "", signed(2, t0, ""))
		synctest.Wait()
		answer := make(chan []wire.Record, 1)
		go func() {
			got, _ := d.Get(ctx, testAuthor(0))
			answer <- got
		}()
		synctest.Wait()
		open()
		synctest.Wait()
		if used, held := len(<-answer) == 1, listAll(t, d)[0].Author == testAuthor(0); used != held {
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
	settings := unlimited()
	settings.ClockSkewToleranceSeconds = 1 << 20
	left := memstore.New()
	for round := range scaled(15) {
		st, dice := newFaultStore(left.Clone()), rand.New(rand.NewPCG(uint64(round), 0))
		st.synced = left
		d := openStore(t, st, settings, newClock())
		st.mode = func(call string) faultMode {
			if call != "Commit" || dice.IntN(5) > 0 {
				return faultNone
			}
			return linearPick(dice, faultLost, faultUnsynced, faultPersisted)
		}
		commits := 0
		st.syncing = func(store.Batch) {
			if commits++; commits <= 10 {
				left = st.powerCut()
			}
			runtime.Gosched()
		}
		before := faultNewest(st.powerCut())
		synced := func(how string, records ...wire.Record) {
			newest := faultNewest(st.powerCut())
			for _, r := range records {
				if newest[r.Author] < r.Timestamp {
					t.Errorf("PUB-15, G-5: %s was %s, but a power cut would lose it", linearName(r), how)
				}
			}
		}

		ctx, stop := context.WithCancel(t.Context())
		var writers, readers sync.WaitGroup
		for author := range authors {
			writers.Go(func() {
				for n := range int64(each) {
					record := signed(author, max(before[testAuthor(author)], t0)+1+n, "")
					result := wire.Result{Status: wire.Unavailable}
					for result.Status == wire.Unavailable {
						result, _ = d.Publish(ctx, "", record)
					}
					if synced(string(result.Status), record); !result.Status.OK() {
						t.Errorf("PUB-16: sending %s again gives %+v", linearName(record), result)
					}
				}
			})
		}
		subscription, _ := d.Subscribe(ctx, wire.Start)
		for how, read := range map[string]func() []wire.Record{
			"listed": func() []wire.Record { page, _ := d.List(ctx, wire.Query{}); return page.Records },
			"got":    func() []wire.Record { got, _ := d.Get(ctx, testAuthor(0)); return got },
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
							t.Errorf("G-4: %s was %s after a newer record", linearName(r), how)
						}
						served[r.Author] = r.Timestamp
					}
				}
			})
		}
		writers.Wait()
		stop()
		readers.Wait()
		if err := errors.Join(d.Close(), st.misused()); err != nil || t.Failed() {
			t.Fatalf("round %d: %v", round, err)
		}
	}
}

// TestFaultRestoredCopyHidesNothing is FEED-4 on real folders: the copy gives
// out again, to other records, the positions that the reader has passed.
func TestFaultRestoredCopyHidesNothing(t *testing.T) {
	live, backup := t.TempDir(), filepath.Join(t.TempDir(), "backup")
	run := func(dir string, authors ...int) *impl.Directory {
		d := openFolder(t, dir, unlimited(), newClock())
		for _, author := range authors {
			if _, err := d.Publish(t.Context(), "", signed(author, t0, "")); err != nil {
				t.Fatal(err)
			}
		}
		return d
	}
	if err := errors.Join(run(live, 0).Close(), os.CopyFS(backup, os.DirFS(live))); err != nil {
		t.Fatal(err)
	}
	read, _ := run(live, 1, 2).List(t.Context(), wire.Query{})
	for _, authors := range [][]int{{3, 4, 5}, nil} { // the second time, after one more restart
		restored := run(backup, authors...)
		page, err := restored.List(t.Context(), wire.Query{Cursor: read.Cursor})
		if n := len(page.Records); err != nil || n < 3 || page.Records[n-3].Author != testAuthor(3) {
			t.Fatalf("FEED-4: after the restore the reader gets %v: %v", linearNames(page.Records), err)
		}
		_ = restored.Close()
	}
}

// TestFaultCloseRacesWithEveryCall requires each call to end with its answer or
// ErrClosed, the store to be left alone once closed, and whatever was
// acknowledged to be synced (G-5). TestMain then looks for goroutines.
func TestFaultCloseRacesWithEveryCall(t *testing.T) {
	records := signedMany(64, func(i int) wire.Record { return signed(i, t0, "") })
	for round := range scaled(100) {
		var inner store.Store = memstore.New()
		if round%25 == 0 {
			inner = faultOpenBadger(t, t.TempDir())
		}
		st := newFaultStore(inner)
		st.syncing = func(store.Batch) { runtime.Gosched() }
		d := openStore(t, st, unlimited(), newClock(), faultBusyBackground)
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
			"Get":       func() error { _, err := d.Get(ctx, testAuthor(1)); return err },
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
				if err := d.Close(); err != nil || !st.closed.Load() {
					t.Errorf("Close returns %v, and the store is closed: %v", err, st.closed.Load())
				}
			})
		}
		callers.Wait()
		kept := faultNewest(st.powerCut())
		for author := range acknowledged.Range {
			if kept[author.(wire.PublicKey)] == 0 {
				t.Errorf("G-5: the record of %v was acknowledged, and lost", author)
			}
		}
		if err := st.misused(); err != nil || t.Failed() {
			t.Fatalf("round %d: %v", round, err)
		}
	}
}
