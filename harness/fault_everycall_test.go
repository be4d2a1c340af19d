package harness

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"testing"

	"github.com/signeddir/signeddir/impl"
	"github.com/signeddir/signeddir/internal/directory/store"
	"github.com/signeddir/signeddir/internal/directory/tuning"
	"github.com/signeddir/signeddir/internal/testkit/memstore"
	"github.com/signeddir/signeddir/internal/testkit/need"
	"github.com/signeddir/signeddir/model"
	"github.com/signeddir/signeddir/wire"
)

// A faultPlan says which calls of the store fail, and what the caller does then.
type faultPlan struct {
	first, count int // of the calls, from 1
	mode         faultMode
	crash        bool // restart at the first error, rather than just try again
}

// TestFaultAtEveryStoreCall runs one workload again and again, with a fault at
// each call of the store in turn (PUB-15, PUB-16, G-5, RUN-1, RUN-3, REP-6).
func TestFaultAtEveryStoreCall(t *testing.T) {
	t.Parallel()
	for i, call := range faultRunPlan(t, false, faultPlan{}) {
		for _, mode := range faultModesOf(call) {
			for _, plan := range []faultPlan{{i + 1, 1, mode, false}, {i + 1, 1, mode, true}, {i + 1, 4, mode, false}} {
				faultRunPlan(t, false, plan)
			}
		}
	}
}

// On badger a crash is a close and an open, which are slow: outside the long
// mode, only every third commit fails.
func TestFaultAtEveryStoreCallOnBadger(t *testing.T) {
	t.Parallel()
	commits := 0
	for i, call := range faultRunPlan(t, true, faultPlan{}) {
		if call == "Commit" {
			commits++
		}
		for _, mode := range faultModesOf(call) {
			for _, crash := range []bool{false, true} {
				if mode != faultUnsynced && (need.Long() || call == "Commit" && commits%3 == 0 && crash == (commits%2 == 0)) {
					faultRunPlan(t, true, faultPlan{i + 1, 1, mode, crash})
				}
			}
		}
	}
}

func faultModesOf(call string) []faultMode {
	if call == "Commit" {
		return []faultMode{faultLost, faultUnsynced, faultPersisted}
	}
	return []faultMode{faultLost, faultPersisted}
}

// A faultRun takes a directory and the model through the workload together.
type faultRun struct {
	t        *testing.T
	plan     faultPlan
	folder   string // empty in memory
	settings wire.Settings
	clock    *testClock
	store    *faultStore
	d        *impl.Directory
	model    *model.Directory
	bookmark string

	calls    []string
	checking bool // The test's own reads neither count nor fail.
}

// faultRunPlan returns the names of the calls that the store got.
func faultRunPlan(t *testing.T, badger bool, plan faultPlan) []string {
	r := &faultRun{t: t, plan: plan, settings: unlimited(), clock: newClock(), bookmark: wire.Start}
	r.settings.MaxEntriesPerAuthor, r.settings.MaxTotalEntries, r.settings.TTLSeconds = 2, 4, 50
	r.model = model.New(modelSettings(r.settings))
	if badger {
		r.folder = t.TempDir()
	}
	r.store = newFaultStore(nil)
	r.start()
	defer func() { r.stop() }()

	long := string(make([]byte, 2000)) // Badger keeps long values elsewhere.
	r.write(signed(0, t0-9, "first"), false)
	r.write(signed(0, t0-9, "first"), false) // PUB-7
	r.write(signed(0, t0-5, long), false)
	r.write(signed(0, t0, "third"), false) // PUB-10
	r.write(signed(0, t0-8, ""), false)    // PUB-11
	r.save("peer.1")
	r.write(signed(1, t0-5, "a"), true)
	r.write(signed(1, t0-5, "b"), true) // PUB-8 or PUB-9
	r.write(signed(1, t0-5, "c"), true)
	r.write(signed(2, t0-1, long), false)
	r.write(signed(3, t0+5, ""), false) // PUB-13
	r.write(signed(4, t0-20, ""), true) // PUB-12
	r.save("peer.2")
	r.read(0)
	r.restart(r.settings)
	r.clock.Add(50)
	r.until("sweep", nil, func() error { return r.d.Sweep(context.Background()) })
	r.write(signed(5, t0+50, long), false)
	r.write(signed(6, t0+49, ""), true)
	lower := r.settings
	lower.MaxTotalEntries = 2
	r.restart(lower)
	r.write(signed(0, t0+51, "last"), false)
	r.read(5)

	if len(r.calls) < plan.first {
		r.fail("the fault was never reached")
	}
	return r.calls
}

func (r *faultRun) fail(format string, args ...any) {
	r.t.Helper()
	r.t.Fatalf("%s\nwith %+v, after the store calls %v", fmt.Sprintf(format, args...), r.plan, r.calls)
}

func (r *faultRun) mode(call string) faultMode {
	if r.checking {
		return faultNone
	}
	if r.calls = append(r.calls, call); len(r.calls) >= r.plan.first && len(r.calls) < r.plan.first+r.plan.count {
		return r.plan.mode
	}
	return faultNone
}

// start opens the directory on what has been synced, until that works.
func (r *faultRun) start() {
	open := func(o *tuning.Options) {
		o.OpenStore = func(string, *slog.Logger) (store.Store, error) {
			synced := r.store.powerCut()
			if r.store = newFaultStore(synced.Clone()); r.folder != "" {
				r.store.Store = faultOpenBadger(r.t, r.folder)
			}
			r.store.synced, r.store.mode = synced, r.mode
			return r.store, nil
		}
	}
	for tries := 0; ; tries++ {
		var err error
		if r.d, err = impl.Open("", r.settings, open, impl.WithClock(r.clock.Now), impl.WithLogger(quiet), tuning.ManualSweep); err == nil {
			break
		} else if !errors.Is(err, errFaultInjected) || tries > r.plan.count || !r.store.closed.Load() || r.store.misused() != nil {
			r.fail("open: %v; the store is closed: %v, and misused: %v", err, r.store.closed.Load(), r.store.misused())
		}
	}
}

func (r *faultRun) stop() {
	if err := r.d.Close(); err != nil && !errors.Is(err, errFaultInjected) || r.store.misused() != nil {
		r.fail("close: %v; the store is misused: %v", err, r.store.misused())
	}
}

func (r *faultRun) restart(s wire.Settings) {
	if r.stop(); s != r.settings {
		r.settings, r.bookmark = s, wire.Start // REP-8
	}
	r.start()
	r.model.Restart(r.clock.Load(), modelSettings(s))
	r.check("restart", nil)
}

// A faultChange is what a call would make of the model and the bookmark.
type faultChange struct {
	model    *model.Directory
	bookmark string
}

func (r *faultRun) matches(d *impl.Directory, want *faultChange) bool {
	page, _ := want.model.List(r.clock.Load(), 0, 0, 0)
	return d.Bookmark("peer").Cursor == want.bookmark &&
		slices.EqualFunc(page.Entries, listAll(r.t, d), func(a model.Entry, b wire.Record) bool { return faultSame(wireRecord(a.Record), b) })
}

// check compares the model with what is served, and with what a power cut would
// leave. A change that is in doubt may be there as a whole, or not at all; it
// reports whether the power cut would leave it.
func (r *faultRun) check(what string, doubt *faultChange) (kept bool) {
	r.checking = true
	defer func() { r.checking = false }()
	after, err := impl.Open("", r.settings, tuning.Store(r.store.powerCut()), impl.WithClock(r.clock.Now), impl.WithLogger(quiet), tuning.ManualSweep)
	if err != nil {
		r.fail("%s: no start after a power cut: %v", what, err)
	}
	defer after.Close()

	sure := &faultChange{r.model, r.bookmark}
	kept = doubt != nil && r.matches(after, doubt)
	if !kept && !r.matches(after, sure) {
		r.fail("G-5, REP-6: %s: a power cut would leave %v and the bookmark %s, want %v and %s",
			what, linearNames(listAll(r.t, after)), after.Bookmark("peer").Cursor, linearDescribeHeld(r.model), r.bookmark)
	}
	if !r.matches(r.d, sure) && (!kept || !r.matches(r.d, doubt)) {
		r.fail("PUB-15: %s: the directory serves %v and the bookmark %s, want %v and %s",
			what, linearNames(listAll(r.t, r.d)), r.d.Bookmark("peer").Cursor, linearDescribeHeld(r.model), r.bookmark)
	}
	if r.matches(r.d, sure) && !kept {
		end, _ := r.d.List(context.Background(), wire.Query{})
		if page, err := after.List(context.Background(), wire.Query{Cursor: end.Cursor}); err != nil || len(page.Records) > 0 {
			r.fail("FEED-3: %s: after a power cut, the end of the feed is followed by %v: %v", what, linearNames(page.Records), err)
		}
	}
	return kept
}

// until repeats a call while it fails, and then checks that it made the change,
// if there is one. It reports whether the call had to be repeated.
func (r *faultRun) until(what string, change *faultChange, call func() error) (repeated bool) {
	for tries := 0; ; tries++ {
		err := call()
		if err == nil {
			if change != nil {
				r.model, r.bookmark = change.model, change.bookmark
			}
			r.check(what, nil)
			return tries > 0
		}
		if wire.ResultOf(err).Status != wire.Unavailable || !errors.Is(err, errFaultInjected) || tries >= r.plan.count {
			r.fail("PUB-16: %s, at try %d: %v", what, tries+1, err)
		}
		if kept := r.check(what+", which failed", change); r.plan.crash {
			if kept {
				r.model, r.bookmark = change.model, change.bookmark
			}
			r.restart(r.settings)
		}
	}
}

func (r *faultRun) write(record wire.Record, replicated bool) {
	next, now := r.model.Clone(), r.clock.Load()
	var want model.Answer
	if replicated {
		want = next.Replicate(now, modelRecord(record))
	} else {
		want = next.Publish(now, "", modelRecord(record))
	}
	var got wire.Result
	repeated := r.until(linearName(record), &faultChange{next, r.bookmark}, func() (err error) {
		if replicated {
			results, err := r.d.Replicate(context.Background(), record)
			got = results[0]
			return err
		}
		if got, err = r.d.Publish(context.Background(), "", record); got.Status != wire.Unavailable {
			return nil
		}
		return err
	})
	if string(got.Status) != want.Status && (!repeated || want.Status != "stored" || got.Status != wire.Duplicate) {
		r.fail("%s: %s is answered %s, want %s", want.Rule, linearName(record), got.Status, want.Status)
	}
}

func (r *faultRun) save(cursor string) {
	r.until("save "+cursor, &faultChange{r.model, cursor}, func() error { return r.d.Bookmark("peer").Save(context.Background(), cursor) })
}

// read requires that a failing read is an error, and never a shorter answer.
func (r *faultRun) read(author int) {
	ctx, key := context.Background(), testAuthor(author)
	want, _ := r.model.Clone().Get(r.clock.Load(), key[:])
	page, _ := r.model.List(r.clock.Load(), 0, 0, 0)
	count := func(what string, got, want int, err error) error {
		if err == nil && got != want {
			r.fail("%s gives %d records, want %d", what, got, want)
		}
		return err
	}
	r.until("get", nil, func() error {
		got, err := r.d.Get(ctx, key)
		return count("GET-1: get", len(got), len(want), err)
	})
	r.until("list", nil, func() error {
		got, err := r.d.List(ctx, wire.Query{})
		return count("LIST-1: list", len(got.Records), len(page.Entries), err)
	})
	var s *impl.Subscription
	var of *impl.Directory
	r.until("poll", nil, func() (err error) {
		if of != r.d {
			s, _ = r.d.Subscribe(ctx, wire.Start)
			of = r.d
		}
		got, err := s.Poll(ctx)
		return count("SUB-2: poll", len(got.Events), len(page.Entries), err)
	})
}

// The background round has to finish a failed commit with no call to prompt it,
// and to outlast a store that cannot reclaim space (PUB-16).
func TestFaultHealsInTheBackground(t *testing.T) {
	st := newFaultStore(memstore.New())
	failing := make(chan struct{}, 6)
	st.mode = func(call string) faultMode {
		if call == "Reclaim" {
			return faultLost
		} else if call == "Commit" && len(failing) > 0 {
			<-failing
			return faultUnsynced
		}
		return faultNone
	}
	d := openStore(t, st, unlimited(), newClock(), faultBusyBackground)
	for range cap(failing) {
		failing <- struct{}{}
	}
	record := signed(0, t0, "")
	if result, _ := d.Publish(t.Context(), "", record); result.Status != wire.Unavailable {
		t.Fatalf("PUB-16: got %+v", result)
	}
	eventually(t, "the record is served and the fault is over", func() bool { return len(listAll(t, d)) == 1 && d.Stats().Fault == nil })
	if got := listAll(t, openStore(t, st.powerCut(), unlimited(), newClock())); len(got) != 1 {
		t.Fatal("PUB-15: the record is served, but was never synced")
	}
}
