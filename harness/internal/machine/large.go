package machine

// The machine at sizes where batches fill, pages end at their bounds and files
// are replaced, and at the ends of the range of times. Each run has one seed.

import (
	"context"
	"fmt"
	"log/slog"
	"math"
	"math/rand/v2"
	"net/netip"
	"slices"
	"sync"
	"testing"

	"pgregory.net/rapid"

	"github.com/signeddir/signeddir/harness/internal/rig"
	"github.com/signeddir/signeddir/impl"
	"github.com/signeddir/signeddir/internal/directory/store"
	"github.com/signeddir/signeddir/internal/directory/tuning"
	"github.com/signeddir/signeddir/internal/testkit/convert"
	"github.com/signeddir/signeddir/internal/testkit/fatal"
	"github.com/signeddir/signeddir/model"
	"github.com/signeddir/signeddir/wire"
)

// A Scale describes a large run.
type Scale struct {
	Open     func(*rapid.T, *impl.Directory) FrontEnd
	Settings wire.Settings
	Start    int64 // the clock's first reading
	Authors  int
	Sizes    []int // of payloads, drawn evenly
	Floods   []int // how many records each round sends at once
	Policy   bool
	MustMeet []string
}

type large struct {
	Scale
	*rand.Rand
	t      *rapid.T
	met    map[string]bool
	dir    string
	clock  *rig.Clock
	policy wire.Policy
	sent   []wire.Record

	model *model.Directory
	d     *impl.Directory
	disk  *heldStore
	front FrontEnd

	cursors   []string
	positions map[string]int64
	counts    impl.Stats // what the directory should have counted since its start
	entered   int64      // records that it found at its start, or has stored since
}

// A heldStore commits nothing while it is locked, so that records queue up.
type heldStore struct {
	store.Store
	sync.Mutex
	largest int
}

func (s *heldStore) Commit(b store.Batch) error {
	s.Lock()
	defer s.Unlock()
	s.largest = max(s.largest, len(b.Puts))
	return s.Store.Commit(b)
}

// RunLarge makes one run on disk, or twenty in the long mode.
func RunLarge(t *testing.T, s Scale) {
	rig.SetChecks(t, 1)
	met := map[string]bool{}
	rapid.Check(t, func(rt *rapid.T) {
		seed := uint64(rig.EvenByte.Draw(rt, "seed"))
		m := &large{
			Scale: s, Rand: rand.New(rand.NewPCG(seed, 0)), t: rt, met: met, dir: t.TempDir(), clock: rig.NewClock(),
			model: model.New(convert.ModelSettings(s.Settings)), cursors: []string{""}, positions: map[string]int64{},
		}
		m.clock.Store(s.Start)
		m.start()
		defer func() { m.front.Close() }()
		for round, n := range s.Floods {
			if s.Policy {
				m.setPolicy()
			}
			m.flood(n, round%3 == 2)
			m.read()
			m.pass(round)
		}
		m.read()
	})
	for _, what := range s.MustMeet {
		if !met[what] && !t.Failed() {
			t.Errorf("the run never met: %s", what)
		}
	}
}

func (m *large) note(happened bool, what string) { m.met[what] = m.met[what] || happened }

func oneOf[T any](m *large, choices ...T) T { return choices[m.IntN(len(choices))] }

func (m *large) start() {
	m.d = rig.OpenFolder(m.t, m.dir, m.Settings, m.clock, impl.WithPolicy(m.policy), func(o *tuning.Options) {
		o.OpenStore = func(dir string, log *slog.Logger) (store.Store, error) {
			s, err := store.Open(dir, log)
			m.disk = &heldStore{Store: s}
			return m.disk, err
		}
	})
	m.front = m.Open(m.t, m.d)
	m.counts = m.d.Stats() // A start may remove records.
	m.counts.Published, m.counts.Replicated = map[wire.Status]int64{}, map[wire.Status]int64{}
	m.entered = m.counts.Records + m.counts.Superseded + m.counts.Evicted + m.counts.Expired + m.counts.Blocked
}

// pass lets time go by, and then does one of the things that change the files.
func (m *large) pass(round int) {
	m.clock.Add(1 + m.Int64N(min(m.Settings.TTLSeconds, 100)/2))
	if round%3 == 0 {
		return
	}
	now := m.clock.Load()
	m.model.Sweep(now)
	fatal.If(m.t, m.d.Sweep(context.Background()))
	m.checkCounts()
	for worked, err := true, error(nil); worked; m.note(worked, "files replaced") {
		worked, err = m.disk.Reclaim()
		fatal.If(m.t, err)
	}
	if round%3 == 2 {
		m.front.Close()
		fatal.If(m.t, m.d.Close())
		m.model.Restart(now, convert.ModelSettings(m.Settings))
		m.start()
	}
}

func (m *large) authors(n int) (keys []wire.PublicKey) {
	for _, i := range m.Perm(m.Authors)[:min(n, m.Authors)] {
		keys = append(keys, rig.Author(i))
	}
	return keys
}

// source is in one of 24 networks, of both families.
func (m *large) source() string {
	return fmt.Sprintf(oneOf(m, "198.18.%d.%d", "::ffff:198.18.%d.%d", "2001:db8:%d:%d::1"), 244+m.IntN(12), m.IntN(3)*127)
}

func (m *large) setPolicy() {
	total := m.Settings.MaxTotalEntries
	m.policy = wire.Policy{
		ReservedEntries: oneOf(m, total/5, total/2), NetworkShare: oneOf[int64](m, 4, 9),
		PinnedAuthors: m.authors(m.Authors / 10), BlockedAuthors: m.authors(m.Authors / 20), AllowedAuthors: m.authors(m.Authors * 19 / 20),
	}
	for range 20 {
		a := netip.MustParseAddr(m.source()).Unmap()
		m.policy.BlockedSources = append(m.policy.BlockedSources, netip.PrefixFrom(a, a.BitLen()-oneOf(m, 0, 0, 0, 1, 7)).Masked())
	}
	before := len(m.model.Held())
	m.model.SetPolicy(m.clock.Load(), convert.ModelPolicy(m.policy))
	m.note(len(m.model.Held()) < before, "a policy that removes")
	evicted := m.d.Stats().Evicted
	fatal.If(m.t, m.d.SetPolicy(context.Background(), m.policy))
	m.counts.Evicted += m.d.Stats().Evicted - evicted // checkCounts still holds the sum of all causes.
}

// record is mostly a new one, by the next author in turn or by the one before.
// Those of the first flood are all new and in turn, and have one timestamp if each
// has an author of its own.
func (m *large) record() wire.Record {
	spread, author := min(m.Settings.ClockSkewToleranceSeconds, 30), len(m.sent)
	if n := len(m.sent); n < m.Floods[0] && m.Floods[0] < m.Authors {
		spread = 1
	} else if n >= m.Floods[0] && m.IntN(12) == 0 {
		r := m.sent[n-1-m.IntN(min(n, 300))]
		return oneOf(m, r, r, rig.Forged(r))
	} else if n >= m.Floods[0] {
		author &^= m.IntN(2)
	}
	payload := make([]byte, oneOf(m, m.Sizes...))
	_, _ = rand.NewChaCha8([32]byte{byte(m.Uint32()), byte(m.Uint32())}).Read(payload)
	r := wire.Sign(rig.Key(author%m.Authors), m.clock.Load()-m.Int64N(spread), payload)
	m.sent = append(m.sent, r)
	return r
}

// flood has the directory decide n records in as few batches as it can. Each
// payload is overwritten once it is answered.
func (m *large) flood(n int, fromPeer bool) {
	ctx, now := context.Background(), m.clock.Load()
	var records []wire.Record
	var sources []string
	var want, got []wire.Result
	for range n {
		r, source := m.record(), m.source()
		answer, counts := model.Answer{}, m.counts.Published
		if fromPeer {
			answer, counts = m.model.Replicate(now, convert.ModelRecord(r)), m.counts.Replicated
		} else {
			answer = m.model.Publish(now, source, convert.ModelRecord(r))
		}
		m.note(true, answer.Rule)
		counts[wire.Status(answer.Status)]++
		switch answer.Rule {
		case "PUB-8", "PUB-10":
			m.counts.Superseded++
		case "PUB-13":
			m.counts.Evicted++
		}
		if answer.Status == "stored" {
			m.entered++
		}
		r.Payload = slices.Clone(r.Payload)
		records, sources, want = append(records, r), append(sources, source), append(want, convert.WireResult(answer))
	}

	if fromPeer {
		got, _ = m.d.Replicate(ctx, records...)
	} else {
		var pending []*impl.Pending
		m.disk.Lock()
		for i, r := range records {
			pending = append(pending, m.d.Submit(ctx, sources[i], r))
		}
		// Verifiers take records in order, and refuse this one with no commit.
		last, _ := m.d.Replicate(ctx, rig.Forged(rig.Signed(0, now, "")))
		m.counts.Replicated[last[0].Status]++
		m.disk.Unlock()
		for _, p := range pending {
			result, _ := p.Wait(ctx)
			got = append(got, result)
		}
	}
	for i := range got {
		got[i].Message = ""
	}
	if !slices.Equal(want, got) {
		Same(m.t, "PUB-19, REP-1: the answers to a flood", want, got)
	}
	m.note(m.disk.largest == store.MaxPuts, "a full batch")
	overwrite(records)
}

// overwrite does what the owner of records may: it changes them, and appends to them.
func overwrite(records []wire.Record) {
	for _, r := range records {
		clear(r.Payload[:cap(r.Payload)])
	}
}

// same overwrites each record once it is compared, so no two may share memory.
func (m *large) same(rule string, want []model.Entry, got []wire.Record) {
	m.t.Helper()
	for i := range min(len(want), len(got)) {
		if r := convert.WireRecord(want[i].Record); !rig.Same(r, got[i]) {
			m.t.Fatalf("%s: record %d of %d is %.80s, and the model's is %.80s", rule, i, len(got), rig.NameOf(got[i]), rig.NameOf(r))
		}
		overwrite(got[i : i+1])
	}
	Same(m.t, rule+": the number of records", len(want), len(got))
}

func (m *large) learn(cursor string, position int64) {
	if known, ok := m.positions[cursor]; ok {
		Same(m.t, "FEED-1, LIST-3: the position of cursor "+cursor, position, known)
	}
	m.positions[cursor], m.cursors = position, append(m.cursors, cursor)
}

// walk follows a list to its end, and returns the model's entries.
func (m *large) walk(q wire.Query) (all []model.Entry) {
	for more := true; more; {
		want, _ := m.model.List(m.clock.Load(), q.Since, m.positions[q.Cursor], q.Limit, convert.ModelPolicy(wire.Policy{PinnedAuthors: q.Authors}).PinnedAuthors...)
		bytes := 0
		for i, e := range want.Entries {
			if bytes >= 1<<20 { // The model has no bound on a page's bytes.
				want = model.Page{Entries: want.Entries[:i], Cursor: want.Entries[i-1].Position, More: true}
				m.note(true, "a page that ends at its bytes")
				break
			}
			bytes += len(e.Payload)
		}
		got, err := m.front.list(q)
		fatal.If(m.t, err)
		m.same("LIST-1, LIST-2, FIL-3", want.Entries, got.Records)
		Same(m.t, "LIST-3: more", want.More, got.More)
		m.note(want.More, fmt.Sprint("a page of ", len(want.Entries)))
		m.learn(got.Cursor, want.Cursor)
		all, q.Cursor, more = append(all, want.Entries...), got.Cursor, got.More
	}
	return all
}

func (m *large) read() {
	now, from := m.clock.Load(), oneOf(m, m.cursors...)
	all, some := m.walk(wire.Query{}), m.authors(oneOf(m, 3, 17, 100))
	m.walk(wire.Query{Limit: wire.MaxInteger})
	m.walk(wire.Query{Since: max(now-m.Int64N(40), 0), Cursor: oneOf(m, m.cursors...), Limit: oneOf[int64](m, 16, 24, 64, 65, 256)})
	m.walk(wire.Query{Authors: m.authors(oneOf(m, 1, 30, 150)), Limit: 40})

	for _, authors := range [][]wire.PublicKey{nil, nil, some} { // The second finds what the first left in the cache.
		want, cursor := m.walk(wire.Query{Cursor: from, Authors: authors}), from
		if cursor == "" {
			cursor = wire.Start
		}
		s, _, err := m.front.Subscribe(cursor, authors...)
		fatal.If(m.t, err)
		for len(want) > 0 {
			var got []wire.Record
			for i, e := range s.Take(1) {
				got = append(got, e.Record)
				m.positions[e.Cursor] = want[min(i, len(want)-1)].Position
				if m.IntN(50) == 0 {
					m.cursors = append(m.cursors, e.Cursor)
				}
			}
			m.same("SUB-2, G-7", want[:min(max(len(got), 1), len(want))], got)
			want = want[len(got):]
		}
		s.Close()
	}

	slices.SortStableFunc(all, func(a, b model.Entry) int { return int(a.Timestamp - b.Timestamp) })
	for _, limit := range []int{1 + m.IntN(600), math.MaxInt} {
		got, err := m.d.Oldest(context.Background(), math.MinInt64, limit, math.MaxInt)
		fatal.If(m.t, err)
		m.same("the oldest records", all[:min(limit, len(all))], got)
	}

	for _, author := range m.authors(min(m.Authors/3, 20)) {
		var want []model.Entry
		records, _ := m.model.Get(now, author[:])
		for _, r := range records {
			want = append(want, model.Entry{Record: r})
		}
		got, err := m.front.get(author)
		fatal.If(m.t, err)
		m.same("GET-1", want, got)
		m.note(len(want) > 32, "a long get")
	}
}

// checkCounts follows a sweep.
func (m *large) checkCounts() {
	got, want, held := m.d.Stats(), m.counts, m.model.Held()
	var bytes int64
	for _, e := range held {
		bytes += int64(len(e.Payload))
	}
	Same(m.t, "HTTP-5: the answers", []any{want.Published, want.Replicated}, []any{got.Published, got.Replicated})
	Same(m.t, "HTTP-5: records, bytes, superseded, evicted, and all that left",
		[]int64{int64(len(held)), bytes, want.Superseded, want.Evicted, m.entered - int64(len(held))},
		[]int64{got.Records, got.Bytes, got.Superseded, got.Evicted, got.Superseded + got.Evicted + got.Expired + got.Blocked})
	m.note(got.Expired > 0, "expiry")

	places, charged := m.model.Places(m.clock.Load()), map[netip.Prefix]int64{}
	for _, p := range places {
		charged[p.Charge]++
	}
	var heaviest []int64
	for network, n := range charged {
		if network.IsValid() && n >= m.policy.NetworkShare {
			heaviest = append(heaviest, n)
		}
	}
	slices.Sort(heaviest)
	slices.Reverse(heaviest)
	m.note(len(heaviest) > 10, "more networks than are named")
	reserve := m.d.Reserve()
	Same(m.t, "POL-6, POL-9: places, and named networks", []int{len(places), min(len(heaviest), 10)}, []int{int(reserve.Places), len(reserve.Heaviest)})
	for i, n := range reserve.Heaviest {
		Same(m.t, "POL-9: the places of "+n.Network.String(), []int64{heaviest[i], charged[n.Network]}, []int64{n.Places, n.Places})
	}
}
