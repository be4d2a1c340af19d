package impl

import (
	"encoding/binary"
	"errors"
	"log/slog"
	"net/netip"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/signeddir/signeddir/internal/directory/store"
	"github.com/signeddir/signeddir/internal/directory/tuning"
	"github.com/signeddir/signeddir/internal/testkit/fatal"
	"github.com/signeddir/signeddir/internal/testkit/memstore"
	"github.com/signeddir/signeddir/wire"
)

// What the comparison with the model cannot reach: sizes, faults and races.

// A policyRig is a directory that takes any signature, on a store that can fail.
type policyRig struct {
	*Directory
	disk     *memstore.Store
	t        *testing.T
	settings wire.Settings
	now      atomic.Int64
	failing  atomic.Bool
	scrubbed map[wire.PublicKey]bool
}

func newPolicyRig(t *testing.T, total int64) *policyRig {
	r := &policyRig{disk: memstore.New(), t: t, settings: wire.DefaultSettings(), scrubbed: map[wire.PublicKey]bool{}}
	r.settings.Enabled, r.settings.MaxTotalEntries, r.settings.PublishRatePerMinute = true, total, wire.MaxInteger
	r.now.Store(1_000_000)
	return r
}

type policyStore struct {
	*memstore.Store
	rig *policyRig
}

func (s policyStore) Commit(b store.Batch) error {
	if s.rig.failing.Load() {
		return errors.New("the disk fails")
	}
	for _, h := range b.Deletes {
		delete(s.rig.scrubbed, h.Author)
	}
	for _, author := range b.Scrub {
		s.rig.scrubbed[author] = true
	}
	return s.Store.Commit(b)
}

func (r *policyRig) open(opts ...Option) {
	r.t.Helper()
	if r.Directory != nil {
		r.must(r.Close())
	}
	d, err := Open("", r.settings, append([]Option{
		tuning.Store(policyStore{r.disk, r}), tuning.ManualSweep, WithLogger(slog.New(slog.DiscardHandler)),
		WithClock(func() time.Time { return time.Unix(r.now.Load(), 0) }),
		func(o *tuning.Options) { o.Verify = func(wire.PublicKey, wire.Digest, [64]byte) bool { return true } },
	}, opts...)...)
	r.must(err)
	r.Directory = d
	r.t.Cleanup(func() { _ = d.Close() })
}

func (r *policyRig) must(err error) {
	r.t.Helper()
	fatal.If(r.t, err)
}

// fill stores a record of each of n new authors, and returns them.
func (r *policyRig) fill(n int) (authors []wire.PublicKey) {
	records := make([]wire.Record, n)
	for i := range records {
		records[i].Timestamp = r.now.Load()
		binary.BigEndian.PutUint64(records[i].Author[:], uint64(r.now.Load())<<24|uint64(i))
		authors = append(authors, records[i].Author)
	}
	_, err := r.Replicate(r.t.Context(), records...)
	r.must(err)
	return authors
}

// onDisk counts the store's records, and its places in grace.
func (r *policyRig) onDisk() (records, graces int) {
	contents, err := r.disk.Load(func(store.Header) { records++ })
	r.must(err)
	for name := range contents.Meta {
		if strings.HasPrefix(name, metaGrace) {
			graces++
		}
	}
	return records, graces
}

func TestPOL10ChangesLargerThanABatch(t *testing.T) {
	const n = 2*store.MaxDeletes + 1
	r := newPolicyRig(t, n)
	r.open()
	first := r.fill(n)
	r.must(r.SetPolicy(t.Context(), wire.Policy{PinnedAuthors: first}))
	r.now.Add(1)
	second := r.fill(n)
	r.must(r.SetPolicy(t.Context(), wire.Policy{}))
	if records, _ := r.onDisk(); records != n || r.Stats().Evicted != n {
		t.Errorf("after unpinning, %d are on disk and %d were evicted", records, r.Stats().Evicted)
	}
	r.must(r.SetPolicy(t.Context(), wire.Policy{BlockedAuthors: second}))
	if records, _ := r.onDisk(); records != 0 || r.Stats().Blocked != n || len(r.scrubbed) != n {
		t.Errorf("POL-3: %d are on disk, %d were taken down, and %d scrubbed after their deletion", records, r.Stats().Blocked, len(r.scrubbed))
	}
	if len(r.index.authors) > 0 {
		t.Errorf("the index still has %d authors", len(r.index.authors))
	}
	// A kill may have cut the scrub short.
	clear(r.scrubbed)
	r.open(WithPolicy(wire.Policy{BlockedAuthors: second}))
	if len(r.scrubbed) != n {
		t.Errorf("POL-3: a start had %d authors scrubbed", len(r.scrubbed))
	}
}

// RUN-3, TIME-2. Half of the records go, whichever the cause.
func TestRemovalsLargerThanABatch(t *testing.T) {
	const n = 2*store.MaxDeletes + 1
	for cause, remove := range map[string]func(*policyRig){
		"maxTotalEntries":     func(r *policyRig) { r.settings.MaxTotalEntries = n; r.open(WithAllowDeletion()) },
		"maxEntriesPerAuthor": func(r *policyRig) { r.settings.MaxEntriesPerAuthor = 1; r.open(WithAllowDeletion()) },
		"ttlSeconds":          func(r *policyRig) { r.settings.TTLSeconds = 1; r.open(WithAllowDeletion()) },
		"expiry":              func(r *policyRig) { r.now.Add(r.settings.TTLSeconds); r.must(r.Sweep(r.t.Context())) },
	} {
		t.Run(cause, func(t *testing.T) {
			r := newPolicyRig(t, 2*n)
			r.settings.MaxEntriesPerAuthor = 2
			r.open()
			var newer []wire.Record
			for _, author := range r.fill(n) {
				newer = append(newer, wire.Record{Author: author, Timestamp: r.now.Load() + 9})
			}
			r.now.Add(9)
			_, err := r.Replicate(t.Context(), newer...)
			r.must(err)
			remove(r)
			oldest, err := r.Oldest(t.Context(), 0, 1, 1)
			r.must(err)
			if records, _ := r.onDisk(); records != n || r.Stats().Records != n || oldest[0].Timestamp != newer[0].Timestamp {
				t.Errorf("%d are on disk and %d are held, the oldest from %d", records, r.Stats().Records, oldest[0].Timestamp)
			}
		})
	}
}

func TestPOL3TakedownOnAFailingDisk(t *testing.T) {
	r := newPolicyRig(t, 10)
	r.open()
	authors := r.fill(2)
	r.failing.Store(true)
	err := r.SetPolicy(t.Context(), wire.Policy{BlockedAuthors: authors[:1]})
	held, _ := r.Get(t.Context(), authors[0])
	if err == nil || len(held) > 0 || len(r.Policy().BlockedAuthors) != 1 {
		t.Fatalf("the change gave %v, and %d records are served", err, len(held))
	}
	r.failing.Store(false)
	r.must(r.Sweep(t.Context()))
	if records, _ := r.onDisk(); records != 1 || !r.scrubbed[authors[0]] {
		t.Errorf("after the fault, %d are on disk, and the scrubs are %v", records, r.scrubbed)
	}
}

func TestPOL2BetweenTheStepsOfAPublish(t *testing.T) {
	r := newPolicyRig(t, 10)
	r.open(WithFilter(func(_ string, record wire.Record) error {
		// Publish runs the filter in its caller, before the record is queued.
		return r.SetPolicy(t.Context(), wire.Policy{BlockedAuthors: []wire.PublicKey{record.Author}})
	}))
	if result, _ := r.Publish(t.Context(), "", wire.Record{Timestamp: r.now.Load()}); result.Status != wire.Blocked || r.Stats().Records != 0 {
		t.Errorf("a record that was blocked on its way is %+v", result)
	}
}

func TestPOL2NestedPrefixes(t *testing.T) {
	address := rapid.Custom(func(t *rapid.T) netip.Addr {
		b := rapid.ByteRange(0, 15).Draw(t, "last byte")
		return rapid.SampledFrom([]netip.Addr{netip.AddrFrom4([4]byte{3: b}), netip.AddrFrom16([16]byte{15: b})}).Draw(t, "family")
	})
	prefix := rapid.Custom(func(t *rapid.T) netip.Prefix {
		a := address.Draw(t, "address")
		return netip.PrefixFrom(a, a.BitLen()-rapid.IntRange(0, 4).Draw(t, "free bits"))
	})
	rapid.Check(t, func(t *rapid.T) {
		list := rapid.SliceOfN(prefix, 0, 6).Draw(t, "list")
		p := newPolicy(wire.Policy{BlockedSources: list})
		for _, a := range append(rapid.SliceOfN(address, 8, 8).Draw(t, "clients"), netip.Addr{}) {
			if want := slices.ContainsFunc(list, func(p netip.Prefix) bool { return p.Contains(a) }); p.blocksSource(a) != want {
				t.Fatalf("%v in %v is %t", a, list, want)
			}
		}
	})
}

func TestPOL7FailedCommitChargesNobody(t *testing.T) {
	r := newPolicyRig(t, 10)
	r.open(WithPolicy(wire.Policy{ReservedEntries: 10, NetworkShare: 1}))
	for i, want := range []wire.Status{wire.Unavailable, wire.Stored, wire.OverShare} {
		r.failing.Store(i == 0)
		if result, _ := r.Publish(t.Context(), "192.0.2.1", wire.Record{Author: wire.PublicKey{byte(i)}, Timestamp: r.now.Load()}); result.Status != want {
			t.Errorf("publish %d is %s, not %s", i, result.Status, want)
		}
	}
}

func TestPOL8WithinOneBatch(t *testing.T) {
	r := newPolicyRig(t, 10)
	r.open(WithPolicy(wire.Policy{ReservedEntries: 7, NetworkShare: 2}))
	var tasks []*task
	for i, source := range []string{"192.0.2.1", "192.0.2.2", "192.0.2.3", "192.0.2.4", "::2", "::3", "::4"} {
		tasks = append(tasks, &task{record: wire.Record{Author: wire.PublicKey{byte(i)}, Timestamp: r.now.Load()}, address: addressOf(source)})
	}
	r.must(r.do(t.Context(), func(b *batch) {
		for _, job := range tasks {
			r.judge(b, job)
		}
	}))
	for i, job := range tasks {
		if refused := job.result.Status == wire.OverShare; refused != (i == 3 || i == 6) {
			t.Errorf("record %d is %s", i, job.result.Status)
		}
	}
}

func TestPOL6GracesAreBoundedAndEnd(t *testing.T) {
	r := newPolicyRig(t, 600)
	r.settings.TTLSeconds = 1
	r.open()
	for range 3 {
		r.fill(600)
		r.now.Add(2)
	}
	r.must(r.Sweep(t.Context()))
	if _, graces := r.onDisk(); graces != leastGraces || r.Reserve().Places != leastGraces {
		t.Errorf("%d places in grace are on disk, and %d are counted", graces, r.Reserve().Places)
	}
	r.now.Add(60)
	r.must(r.Sweep(t.Context()))
	if _, graces := r.onDisk(); graces != 0 || len(r.graces.authors) != 0 {
		t.Errorf("%d places that have ended are on disk, and %d in memory", graces, len(r.graces.authors))
	}
}

func TestPOL10WhichChangesReadThePeersAgain(t *testing.T) {
	a, b := wire.PublicKey{1}, wire.PublicKey{2}
	before := wire.Policy{BlockedAuthors: []wire.PublicKey{a, b}}
	for name, c := range map[string]struct {
		after wire.Policy
		again bool
	}{
		"another order, and a reserve": {wire.Policy{BlockedAuthors: []wire.PublicKey{b, a, b}, ReservedEntries: 1, NetworkShare: 1}, false},
		"unblocking":                   {wire.Policy{BlockedAuthors: []wire.PublicKey{a}}, true},
		"pinning in place of blocking": {wire.Policy{PinnedAuthors: before.BlockedAuthors}, true},
		"allowing nobody":              {wire.Policy{BlockedAuthors: before.BlockedAuthors, AllowedAuthors: []wire.PublicKey{}}, true},
	} {
		for _, running := range []bool{true, false} {
			r := newPolicyRig(t, 10)
			r.open(WithPolicy(before))
			r.must(r.Bookmark("peer").Save(t.Context(), "far"))
			if running {
				r.must(r.SetPolicy(t.Context(), c.after))
			}
			r.open(WithPolicy(c.after))
			if cursor := r.Bookmark("peer").Cursor; (cursor == wire.Start) != c.again {
				t.Errorf("%s, while running %t: the cursor is %s", name, running, cursor)
			}
		}
	}
}

func TestRUN4LostPins(t *testing.T) {
	r := newPolicyRig(t, 2)
	r.open()
	pinned := r.fill(2)
	r.must(r.SetPolicy(t.Context(), wire.Policy{PinnedAuthors: pinned}))
	r.now.Add(1)
	r.fill(1)
	careful := func(o *tuning.Options) { o.AllowDeletion = false }
	r.open(careful, WithPolicy(wire.Policy{PinnedAuthors: pinned[:1]})) // The other still fits.
	r.must(r.Close())
	_, err := Open("", r.settings, tuning.Store(r.disk), WithClock(func() time.Time { return time.Unix(r.now.Load(), 0) }), WithPolicy(wire.Policy{}))
	if records, _ := r.onDisk(); !errors.Is(err, ErrWouldDelete) || !strings.Contains(err.Error(), "pinnedAuthors") || records != 3 {
		t.Errorf("a start without the pins gave %v, and left %d records", err, records)
	}
}

func TestPOL1PolicyOutOfRange(t *testing.T) {
	r := newPolicyRig(t, 10)
	bad := wire.Policy{ReservedEntries: 2} // with no share
	if _, err := Open(t.TempDir(), r.settings, WithPolicy(bad)); err == nil || !strings.Contains(err.Error(), "networkShare") {
		t.Errorf("the start gave %v", err)
	}
	r.open()
	err := r.SetPolicy(t.Context(), bad)
	if wire.ResultOf(err).Status != wire.Malformed || r.Policy().NetworkShare != 4 {
		t.Errorf("the change gave %v, and left %+v", err, r.Policy())
	}
}
