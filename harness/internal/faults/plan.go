package faults

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"testing"

	"github.com/signeddir/signeddir/harness/internal/rig"
	"github.com/signeddir/signeddir/impl"
	"github.com/signeddir/signeddir/internal/directory/store"
	"github.com/signeddir/signeddir/internal/directory/tuning"
	"github.com/signeddir/signeddir/internal/testkit/convert"
	"github.com/signeddir/signeddir/model"
	"github.com/signeddir/signeddir/wire"
)

// A Plan says which calls of the store fail, and what the caller does then.
type Plan struct {
	First, Count int // of the calls, from 1
	Mode         Mode
	Crash        bool // restart at the first error, rather than just try again
}

// A run takes a directory and the model through the workload together.
type run struct {
	t        *testing.T
	plan     Plan
	settings wire.Settings
	clock    *rig.Clock
	store    *Store
	d        *impl.Directory
	model    *model.Directory
	bookmark string

	calls    []string
	checking bool // The test's own reads neither count nor fail.
}

// RunPlan returns the names of the calls that the store got.
func RunPlan(t *testing.T, plan Plan) []string {
	r := &run{t: t, plan: plan, settings: rig.Unlimited(), clock: rig.NewClock(), bookmark: wire.Start}
	r.settings.MaxEntriesPerAuthor, r.settings.MaxTotalEntries, r.settings.TTLSeconds = 2, 4, 50
	r.model = model.New(convert.ModelSettings(r.settings))
	r.store = NewStore(nil)
	r.start()
	defer func() { r.stop() }()

	long := string(make([]byte, 2000))
	r.write(rig.Signed(0, rig.T0-9, "first"), false)
	r.write(rig.Signed(0, rig.T0-9, "first"), false) // PUB-7
	r.write(rig.Signed(0, rig.T0-5, long), false)
	r.write(rig.Signed(0, rig.T0, "third"), false) // PUB-10
	r.write(rig.Signed(0, rig.T0-8, ""), false)    // PUB-11
	r.save("peer.1")
	r.write(rig.Signed(1, rig.T0-5, "a"), true)
	r.write(rig.Signed(1, rig.T0-5, "b"), true) // PUB-8 or PUB-9
	r.write(rig.Signed(1, rig.T0-5, "c"), true)
	r.write(rig.Signed(2, rig.T0-1, long), false)
	r.write(rig.Signed(3, rig.T0+5, ""), false) // PUB-13
	r.write(rig.Signed(4, rig.T0-20, ""), true) // PUB-12
	r.save("peer.2")
	r.read(0)
	r.restart(r.settings)
	r.clock.Add(50)
	r.until("sweep", nil, func() error { return r.d.Sweep(context.Background()) })
	r.write(rig.Signed(5, rig.T0+50, long), false)
	r.write(rig.Signed(6, rig.T0+49, ""), true)
	lower := r.settings
	lower.MaxTotalEntries = 2
	r.restart(lower)
	r.write(rig.Signed(0, rig.T0+51, "last"), false)
	r.read(5)

	if len(r.calls) < plan.First {
		r.fail("the fault was never reached")
	}
	return r.calls
}

func (r *run) fail(format string, args ...any) {
	r.t.Helper()
	r.t.Fatalf("%s\nwith %+v, after the store calls %v", fmt.Sprintf(format, args...), r.plan, r.calls)
}

func (r *run) mode(call string) Mode {
	if r.checking {
		return None
	}
	if r.calls = append(r.calls, call); len(r.calls) >= r.plan.First && len(r.calls) < r.plan.First+r.plan.Count {
		return r.plan.Mode
	}
	return None
}

// start opens the directory on what has been synced, until that works.
func (r *run) start() {
	open := func(o *tuning.Options) {
		o.OpenStore = func(string, *slog.Logger) (store.Store, error) {
			synced := r.store.PowerCut()
			_, _ = synced.Load(func(store.Header) {}) // It finds a commit that was in doubt.
			r.store = NewStore(synced.Clone())
			r.store.Synced, r.store.Mode = synced, r.mode
			return r.store, nil
		}
	}
	for tries := 0; ; tries++ {
		var err error
		if r.d, err = impl.Open("", r.settings, open, impl.WithClock(r.clock.Now), impl.WithLogger(rig.Quiet), tuning.ManualSweep); err == nil {
			break
		} else if !errors.Is(err, errInjected) || tries > r.plan.Count || !r.store.Closed.Load() || r.store.Misused() != nil {
			r.fail("open: %v; the store is closed: %v, and misused: %v", err, r.store.Closed.Load(), r.store.Misused())
		}
	}
}

func (r *run) stop() {
	if err := r.d.Close(); err != nil && !errors.Is(err, errInjected) || r.store.Misused() != nil {
		r.fail("close: %v; the store is misused: %v", err, r.store.Misused())
	}
}

func (r *run) restart(s wire.Settings) {
	r.stop()
	if s != r.settings {
		r.settings, r.bookmark = s, wire.Start // REP-8
	}
	r.start()
	r.model.Restart(r.clock.Load(), convert.ModelSettings(s))
	r.check("restart", nil)
}

// A change is what a call would make of the model and the bookmark.
type change struct {
	model    *model.Directory
	bookmark string
}

func (r *run) matches(d *impl.Directory, want *change) bool {
	page, _ := want.model.List(r.clock.Load(), 0, 0, 0)
	return d.Bookmark("peer").Cursor == want.bookmark &&
		slices.EqualFunc(page.Entries, rig.ListAll(r.t, d), func(a model.Entry, b wire.Record) bool { return rig.Same(convert.WireRecord(a.Record), b) })
}

// check compares the model with what is served, and with what a power cut would
// leave. A change that is in doubt may be there as a whole, or not at all; it
// reports whether the power cut would leave it.
func (r *run) check(what string, doubt *change) (kept bool) {
	r.checking = true
	defer func() { r.checking = false }()
	after, err := impl.Open("", r.settings, tuning.Store(r.store.PowerCut()), impl.WithClock(r.clock.Now), impl.WithLogger(rig.Quiet), tuning.ManualSweep)
	if err != nil {
		r.fail("%s: no start after a power cut: %v", what, err)
	}
	defer after.Close()

	sure := &change{r.model, r.bookmark}
	kept = doubt != nil && r.matches(after, doubt)
	if !kept && !r.matches(after, sure) {
		r.fail("G-5, REP-6: %s: a power cut would leave %v and the bookmark %s, want %v and %s",
			what, rig.NamesOf(rig.ListAll(r.t, after)), after.Bookmark("peer").Cursor, rig.DescribeHeld(r.model), r.bookmark)
	}
	if !r.matches(r.d, sure) && (!kept || !r.matches(r.d, doubt)) {
		r.fail("PUB-15: %s: the directory serves %v and the bookmark %s, want %v and %s",
			what, rig.NamesOf(rig.ListAll(r.t, r.d)), r.d.Bookmark("peer").Cursor, rig.DescribeHeld(r.model), r.bookmark)
	}
	if r.matches(r.d, sure) && !kept {
		end, _ := r.d.List(context.Background(), wire.Query{})
		if page, err := after.List(context.Background(), wire.Query{Cursor: end.Cursor}); err != nil || len(page.Records) > 0 {
			r.fail("FEED-3: %s: after a power cut, the end of the feed is followed by %v: %v", what, rig.NamesOf(page.Records), err)
		}
	}
	return kept
}

// until repeats a call while it fails, and then checks that it made the change,
// if there is one. It reports whether the call had to be repeated.
func (r *run) until(what string, change *change, call func() error) (repeated bool) {
	for tries := 0; ; tries++ {
		err := call()
		if err == nil {
			if change != nil {
				r.model, r.bookmark = change.model, change.bookmark
			}
			r.check(what, nil)
			return tries > 0
		}
		if wire.ResultOf(err).Status != wire.Unavailable || !errors.Is(err, errInjected) || tries >= r.plan.Count {
			r.fail("PUB-16: %s, at try %d: %v", what, tries+1, err)
		}
		kept := r.check(what+", which failed", change)
		if r.plan.Crash {
			if kept {
				r.model, r.bookmark = change.model, change.bookmark
			}
			r.restart(r.settings)
		}
	}
}

func (r *run) write(record wire.Record, replicated bool) {
	next, now := r.model.Clone(), r.clock.Load()
	var want model.Answer
	if replicated {
		want = next.Replicate(now, convert.ModelRecord(record))
	} else {
		want = next.Publish(now, "", convert.ModelRecord(record))
	}
	var got wire.Result
	repeated := r.until(rig.NameOf(record), &change{next, r.bookmark}, func() (err error) {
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
		r.fail("%s: %s is answered %s, want %s", want.Rule, rig.NameOf(record), got.Status, want.Status)
	}
}

func (r *run) save(cursor string) {
	r.until("save "+cursor, &change{r.model, cursor}, func() error { return r.d.Bookmark("peer").Save(context.Background(), cursor) })
}

// read requires that a failing read is an error, and never a shorter answer.
func (r *run) read(author int) {
	ctx, key := context.Background(), rig.Author(author)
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
