package faults

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/signeddir/signeddir/harness/internal/rig"
	"github.com/signeddir/signeddir/impl"
	"github.com/signeddir/signeddir/internal/directory/store"
	"github.com/signeddir/signeddir/internal/directory/tuning"
	"github.com/signeddir/signeddir/internal/testkit/convert"
	"github.com/signeddir/signeddir/internal/testkit/simdisk"
	"github.com/signeddir/signeddir/model"
	"github.com/signeddir/signeddir/wire"
)

// A DiskPlan says which file operations of the real store fail, and what happens
// to the relay once it has reported that.
type DiskPlan struct {
	First, Count int // of the operations, from 1
	Fault        simdisk.Fault
	Then         Sequel
}

// A Sequel follows a failed call, before it is made again.
type Sequel string

const (
	GoesOn    Sequel = "goes on"
	IsKilled  Sequel = "is killed"
	LosePower Sequel = "loses power"
)

// EveryFileOperation runs the disk workload with a power cut before each file
// operation, and then with each kind of fault at every nth of them.
func EveryFileOperation(t *testing.T, n int) {
	steps := diskWorkload()
	operations := runOnDisk(t, steps, DiskPlan{})
	for _, kind := range []string{"append", "sync", "create", "rename", "remove", "read", ".checkpoint", ".journal"} {
		if !slices.ContainsFunc(operations, func(o string) bool { return strings.Contains(o, kind) }) {
			t.Fatalf("the workload never reaches %q", kind)
		}
	}
	plans := []DiskPlan{
		{Count: 1, Fault: simdisk.Refused, Then: GoesOn}, {Count: 1, Fault: simdisk.Done, Then: GoesOn},
		{Count: 1, Fault: simdisk.Refused, Then: IsKilled}, {Count: 1, Fault: simdisk.Done, Then: LosePower},
		{Count: 7, Fault: simdisk.Refused, Then: GoesOn}, {Count: 3, Fault: simdisk.Done, Then: IsKilled},
	}
	runs := 0
	for i := range operations {
		for j, plan := range plans {
			plan.First = i + 1
			if (i+j)%n == 0 {
				runOnDisk(t, steps, plan)
				runs++
			}
		}
	}
	t.Logf("%d runs, over %d file operations", runs, len(operations))
}

// A state is all that can be seen of a directory.
type state struct {
	records  []wire.Record
	bookmark string
}

func (s state) same(other state) bool {
	return s.bookmark == other.bookmark && slices.EqualFunc(s.records, other.records, rig.Same)
}

func (s state) String() string { return fmt.Sprint(rig.NamesOf(s.records), " and ", s.bookmark) }

// A step is a call that may be made again after a failure. The model gives the
// states between which it moves, as they look under its clock and settings.
type step struct {
	name          string
	now           int64
	settings      wire.Settings
	call          func(*diskRun) error
	before, after state
}

func diskWorkload() (steps []step) {
	s, now, bookmark := rig.Unlimited(), int64(rig.T0), wire.Start
	s.MaxEntriesPerAuthor, s.MaxTotalEntries, s.TTLSeconds = 2, 6, 50
	m := model.New(convert.ModelSettings(s))
	current := func() state {
		page, _ := m.List(now, 0, 0, 0)
		held := state{bookmark: bookmark}
		for _, e := range page.Entries {
			held.records = append(held.records, convert.WireRecord(e.Record))
		}
		return held
	}
	add := func(name string, change func(), call func(*diskRun) error) {
		before := current()
		change()
		steps = append(steps, step{name, now, s, call, before, current()})
	}
	plain := func(name string, call func(*diskRun) error) { add(name, func() {}, call) }
	write := func(author int, age int64, size int) {
		record := rig.Signed(author, now-age, strings.Repeat("x", size))
		var want model.Answer
		add(rig.NameOf(record), func() { want = m.Publish(now, "", convert.ModelRecord(record)) }, func(r *diskRun) error {
			got, err := r.d.Publish(context.Background(), "", record)
			if got.Status == wire.Unavailable {
				return err
			} else if string(got.Status) != want.Status && (!r.repeated || want.Status != "stored" || got.Status != wire.Duplicate) {
				r.fail("%s: it is answered %s, want %s", want.Rule, got.Status, want.Status)
			}
			return nil
		})
	}
	save := func(cursor string) {
		add("save", func() { bookmark = cursor }, func(r *diskRun) error { return r.d.Bookmark("peer").Save(context.Background(), cursor) })
	}
	reclaim := func() { plain("reclaim", (*diskRun).reclaim) }
	restart := func(name string, stop func(*diskRun)) {
		plain(name, func(r *diskRun) error { stop(r); return r.start() })
	}

	plain("create", (*diskRun).start)
	write(0, 9, 700)
	write(0, 9, 700) // PUB-7
	write(1, 5, 1500)
	write(0, 5, 0)
	save("peer.1")
	write(2, 1, 900)
	reclaim()
	write(0, 0, 600) // PUB-10: it deletes from a checkpoint.
	write(0, 8, 0)   // PUB-11
	restart("kill", (*diskRun).kill)
	write(3, 7, 1200)
	write(3, 7, 1201) // PUB-8 or PUB-9
	write(4, 2, 100)
	write(5, 0, 1100) // PUB-13
	write(6, 30, 0)   // PUB-12
	reclaim()
	plain("list", (*diskRun).list)
	save("peer.2")
	restart("stop", (*diskRun).stop)
	now += 49
	plain("sweep", func(r *diskRun) error { return r.d.Sweep(context.Background()) })
	write(6, 0, 1300)
	reclaim()
	write(7, 1, 10)
	restart("power cut", (*diskRun).losePower)
	s.MaxTotalEntries, bookmark = 2, wire.Start // RUN-3, REP-8
	m.Restart(now, convert.ModelSettings(s))
	restart("lower the cap", (*diskRun).stop)
	write(0, 0, 800)
	reclaim()
	plain("list", (*diskRun).list)
	return steps
}

// A diskRun takes the real store, on a simulated disk, through the workload.
type diskRun struct {
	t     *testing.T
	plan  DiskPlan
	dice  *rand.Rand
	disk  *simdisk.Disk
	store store.Store
	d     *impl.Directory // nil while it is down
	step  *step

	operations []string
	cuts       []*simdisk.Disk // what power cuts during this call could have left
	repeated   bool            // this step has failed before
	checking   bool            // The test's own reads neither count nor fail.
}

// runOnDisk returns the file operations that it saw.
func runOnDisk(t *testing.T, steps []step, plan DiskPlan) []string {
	r := &diskRun{t: t, plan: plan, dice: rand.New(rand.NewPCG(uint64(plan.First), uint64(plan.Count))), disk: simdisk.New()}
	r.disk.Before = r.before
	defer r.stop()
	for i := range steps {
		r.step, r.repeated = &steps[i], false
		for tries := 0; !r.try(); tries++ {
			if tries > plan.Count {
				r.fail("PUB-16: it still fails when the disk works again")
			}
			r.repeated = true
		}
	}
	r.checkCuts(r.step.after, r.step.after, r.disk.PowerCut(nil))
	r.stop()
	if r.disk.OpenFiles() != 0 {
		r.fail("LIM-2: %d files were left open", r.disk.OpenFiles())
	}
	return r.operations
}

// try makes the step's call once, checks what it left, and reports whether it worked.
func (r *diskRun) try() bool {
	var err error
	if r.d == nil && r.repeated {
		err = r.start()
	}
	if err == nil && (r.step.name != "create" || !r.repeated) {
		err = r.step.call(r)
	}
	if err != nil && !errors.Is(err, simdisk.ErrInjected) {
		r.fail("PUB-16: %v", err)
	}
	r.checkCuts(r.step.before, r.step.after, r.cuts...)
	r.cuts = nil

	if r.d != nil && r.watching() {
		// What is served must be synced. Only a call that failed may turn out to have worked.
		r.checking = true
		served := r.look(r.d)
		r.checking = false
		if !served.same(r.step.after) && (err == nil || !served.same(r.step.before)) {
			r.fail("PUB-15: it serves %v, want %v", served, r.step.after)
		}
		r.checkCuts(served, r.step.after, r.disk.PowerCut(nil), r.disk.PowerCut(r.dice))
	}
	if err != nil && r.plan.Then == IsKilled {
		r.kill()
	} else if err != nil && r.plan.Then == LosePower {
		r.losePower()
	}
	return err == nil
}

// watching reports whether the run is near enough to its fault to differ from a
// run with none, in which every moment is watched.
func (r *diskRun) watching() bool {
	const aftermath = 40
	return r.plan.First == 0 || len(r.operations) >= r.plan.First && len(r.operations) < r.plan.First+aftermath
}

func (r *diskRun) before(operation, name string) simdisk.Fault {
	if r.checking {
		return simdisk.None
	}
	if changes := operation != "read" && operation != "open"; changes && r.plan.First == 0 {
		r.cuts = append(r.cuts, r.disk.PowerCut(nil))
		for range 6 {
			r.cuts = append(r.cuts, r.disk.PowerCut(r.dice))
		}
	} else if changes && r.watching() && r.dice.IntN(6) == 0 {
		r.cuts = append(r.cuts, r.disk.PowerCut(r.dice))
	}
	r.operations = append(r.operations, operation+" "+name)
	if n := len(r.operations); n >= r.plan.First && n < r.plan.First+r.plan.Count {
		return r.plan.Fault
	}
	return simdisk.None
}

func (r *diskRun) fail(format string, args ...any) {
	r.t.Helper()
	from := max(min(r.plan.First-1, len(r.operations)-12), 0)
	r.t.Fatalf("%s\nin the step %s, with %+v, after the operations from %d on: %q",
		fmt.Sprintf(format, args...), r.step.name, r.plan, from+1, r.operations[from:])
}

func (r *diskRun) open(on *simdisk.Disk) (d *impl.Directory, opened store.Store, err error) {
	clock := func() time.Time { return time.Unix(r.step.now, 0) }
	d, err = impl.Open("", r.step.settings, impl.WithClock(clock), impl.WithLogger(rig.Quiet), tuning.ManualSweep, func(o *tuning.Options) {
		o.OpenStore = func(string, *slog.Logger) (_ store.Store, err error) {
			opened, err = store.OpenFolder(on.Folder(), "", store.Options{Log: rig.Quiet, SegmentBytes: 2500})
			return opened, err
		}
	})
	if err == nil && d.Stats().Damaged > 0 {
		r.fail("G-5: a start finds damage, though none was done")
	}
	return d, opened, err
}

func (r *diskRun) look(d *impl.Directory) state {
	return state{rig.ListAll(r.t, d), d.Bookmark("peer").Cursor}
}

// checkCuts requires that each disk starts with no help, in one of two states.
func (r *diskRun) checkCuts(one, other state, disks ...*simdisk.Disk) {
	for _, left := range disks {
		d, _, err := r.open(left)
		if err != nil {
			r.fail("RUN-1: no start after a power cut: %v", err)
		}
		got := r.look(d)
		_ = d.Close()
		if !got.same(one) && !got.same(other) {
			r.fail("G-4, G-5, REP-6: a power cut leaves %v, want %v or %v", got, one, other)
		}
	}
}

func (r *diskRun) start() (err error) {
	r.d, r.store, err = r.open(r.disk)
	return err
}

func (r *diskRun) stop() {
	if r.d != nil {
		_ = r.d.Close()
		r.d = nil
	}
}

func (r *diskRun) kill() {
	r.disk.Kill()
	r.stop()
}

func (r *diskRun) losePower() {
	r.kill()
	r.disk = r.disk.PowerCut(r.dice)
	r.disk.Before = r.before
}

func (r *diskRun) reclaim() (err error) {
	for worked := true; worked && err == nil; {
		worked, err = r.store.Reclaim()
	}
	return err
}

// list requires that a failing read is an error, and never a shorter answer.
func (r *diskRun) list() error {
	page, err := r.d.List(context.Background(), wire.Query{})
	if err == nil && !slices.EqualFunc(page.Records, r.step.after.records, rig.Same) {
		r.fail("LIST-1: the list is %v", rig.NamesOf(page.Records))
	}
	return err
}
