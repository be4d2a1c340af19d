// Package machine gives the model and a real directory the same operations,
// and compares every answer.
package machine

import (
	"context"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"pgregory.net/rapid"

	"github.com/signeddir/signeddir/harness/internal/rig"
	"github.com/signeddir/signeddir/impl"
	"github.com/signeddir/signeddir/internal/testkit/convert"
	"github.com/signeddir/signeddir/internal/testkit/memstore"
	"github.com/signeddir/signeddir/model"
	"github.com/signeddir/signeddir/wire"
)

// A FrontEnd is a way to reach a directory. A refusal is an error, except in
// publish; a broken connection ends the test.
type FrontEnd interface {
	// Publish charges source, a small number, for a record that may be malformed.
	Publish(source int, r model.Record) wire.Result
	list(wire.Query) (wire.Page, error)
	get(wire.PublicKey) ([]wire.Record, error)
	Subscribe(cursor string, authors ...wire.PublicKey) (s Subscriber, start string, err error)
	Close()
}

// A Subscriber hands over pushed events.
type Subscriber interface {
	// Take waits for n events, and returns those and any more that it sees.
	Take(n int) []wire.Event
	Close()
}

// A Kind says what to put under the machine.
type Kind struct {
	Open   func(*rapid.T, *impl.Directory) FrontEnd // called at each start
	Badger bool
	// Policy draws one at each start, and changes it while running.
	Policy bool
	// Narrow, if not nil, is what the front end keeps of a publish's answer.
	Narrow func(wire.Result) wire.Result
	// Actions are added to the machine's own.
	Actions map[string]func(*Machine, *rapid.T)
}

type Machine struct {
	Kind
	t        *rapid.T
	met      map[string]int // over all runs
	clock    *rig.Clock
	Settings wire.Settings
	policy   wire.Policy
	sources  int64 // the size of the limiter's table
	reopen   func() *impl.Directory

	Model *model.Directory
	d     *impl.Directory
	Front FrontEnd

	sent           []wire.Record    // to send again
	cursors        []string         // all that were issued, and some that were not
	positions      map[string]int64 // what each means to the model
	cursorsAtStart int              // how many were issued before the last start
	readers        []*reader
	attempts       map[int][]int64 // when each source used quota; only to note boundaries
}

// A reader is an open subscription, and where the model says it stands.
type reader struct {
	Subscriber
	position int64
	authors  [][]byte
}

func Run(t *testing.T, checks int, kind Kind) {
	rig.SetChecks(t, checks)
	met := map[string]int{}
	rapid.Check(t, func(rt *rapid.T) {
		m := &Machine{
			Kind: kind, t: rt, met: met, clock: rig.NewClock(),
			Settings:  drawSettings(rt),
			sources:   rig.Pick[int64](rt, "maxSources", 100, 100, 2, 1),
			cursors:   []string{"", wire.Start, "another.3", "0"},
			positions: map[string]int64{},
		}
		if kind.Badger {
			dir := t.TempDir()
			m.reopen = func() *impl.Directory {
				return rig.OpenFolder(rt, dir, m.Settings, m.clock, impl.WithMaxSources(m.sources), impl.WithPolicy(m.policy))
			}
		} else {
			st := memstore.New()
			m.reopen = func() *impl.Directory {
				return rig.OpenStore(rt, st, m.Settings, m.clock, impl.WithMaxSources(m.sources), impl.WithPolicy(m.policy))
			}
		}
		m.Model, m.policy = model.New(m.modelSettings()), m.drawPolicy(rt)
		m.Model.SetPolicy(m.Now(), convert.ModelPolicy(m.policy))
		m.start()
		defer m.stop()
		rt.Repeat(m.weightedActions())
	})
	wanted := mustMeet
	if kind.Policy {
		wanted = mustMeetWithPolicy
	}
	if missed := slices.DeleteFunc(slices.Clone(wanted), func(what string) bool { return met[what] > 0 }); len(missed) > 0 && !t.Failed() {
		t.Errorf("the runs never met: %s", strings.Join(missed, "; "))
	}
	t.Logf("met: %v", met)
}

// weightedActions makes each of rapid's steps a burst, since rapid takes about
// 30 and picks evenly, while the interesting states need a full directory.
func (m *Machine) weightedActions() map[string]func(*rapid.T) {
	actions := map[string]func(*Machine, *rapid.T){
		"publish": (*Machine).publish, "replicate": (*Machine).replicate,
		"list": (*Machine).List, "get": (*Machine).get, "subscribe": (*Machine).subscribe,
		"tick": (*Machine).tick, "jumpBack": (*Machine).jumpBack,
		"sweep": (*Machine).sweep, "restart": (*Machine).restart,
	}
	maps.Copy(actions, m.Actions)
	if m.Policy {
		actions["setPolicy"] = (*Machine).setPolicy
	}
	var names []string
	weights := map[string]int{"publish": 24, "replicate": 8, "list": 5, "get": 6, "tick": 6, "subscribe": 2, "setPolicy": 4}
	for _, name := range slices.Sorted(maps.Keys(actions)) {
		names = append(names, slices.Repeat([]string{name}, max(weights[name], 1))...)
	}
	return map[string]func(*rapid.T){
		"burst": func(t *rapid.T) {
			for range 3 {
				name := rig.Pick(t, "action", names...)
				t.Logf("at %d: %s", m.Now(), name)
				actions[name](m, t)
				m.checkState(t)
			}
		},
	}
}

func drawSettings(t *rapid.T) wire.Settings {
	s := rig.Enabled()
	s.MaxEntryBytes = 2
	s.ClockSkewToleranceSeconds = rig.Pick[int64](t, "tolerance", 2, 3)
	s.TTLSeconds = rig.Pick[int64](t, "ttl", 1, 4, 4, 65, 200)
	s.MaxEntriesPerAuthor = rig.Pick[int64](t, "perAuthor", 1, 1, 2, 3)
	s.MaxTotalEntries = rig.Pick[int64](t, "total", 2, 3, 4)
	s.PublishRatePerMinute = rig.Pick[int64](t, "rate", 2, 3, 1000, 1000)
	return s
}

func (m *Machine) modelSettings() model.Settings {
	s := convert.ModelSettings(m.Settings)
	s.MaxSources = m.sources
	return s
}

func (m *Machine) Now() int64 { return m.clock.Load() }

func (m *Machine) start() {
	m.d = m.reopen()
	m.Front = m.Open(m.t, m.d)
	m.cursorsAtStart = len(m.cursors)
	m.attempts = map[int][]int64{}
}

func (m *Machine) stop() {
	m.dropReaders()
	m.Front.Close()
	if err := m.d.Close(); err != nil {
		m.t.Fatalf("close: %v", err)
	}
}

func (m *Machine) dropReaders() {
	for _, r := range m.readers {
		r.Close()
	}
	m.readers = nil
}

var sameAnswers = cmp.Options{
	cmpopts.EquateEmpty(),
	cmpopts.IgnoreFields(wire.Result{}, "Message"),
	// cmp would walk the keys and signatures byte by byte.
	cmp.Comparer(rig.Same),
}

// Same fails the run, citing rule, unless the two are equal.
func Same(t *rapid.T, rule string, fromModel, fromImpl any) {
	t.Helper()
	if diff := cmp.Diff(fromModel, fromImpl, sameAnswers); diff != "" {
		t.Fatalf("%s: the model and the directory differ (-model +directory):\n%s", rule, diff)
	}
}

const authors = 5

// DrawRecord draws a well-formed record, perhaps forged, at an offset from now.
func (m *Machine) DrawRecord(t *rapid.T, offsets ...int64) wire.Record {
	var r wire.Record
	if n := len(m.sent); n > 0 && rig.Pick(t, "resend", false, false, false, false, true) {
		r = m.sent[max(n-rig.Pick(t, "which", 1, 1, 2, 3, 5, 8), 0)]
	} else {
		tolerance := m.Settings.ClockSkewToleranceSeconds
		offsets = append(offsets, 0, 0, 0, 0, 0, -1, -1, 1, 1-tolerance, tolerance-1, -tolerance, tolerance)
		r = rig.Signed(rig.Pick(t, "author", 0, 0, 1, 2, 3, authors-1), m.Now()+rig.Pick(t, "offset", offsets...),
			rig.Pick(t, "payload", "", "", "a", "a", "b", "b", "c", "\xfb\xff", "\xfb\xff", "big"))
		m.sent = append(m.sent, r)
	}
	if rig.Pick(t, "forge", 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1) == 1 {
		r = rig.Forged(r)
	}
	return r
}

var malformations = []func(*model.Record){
	func(r *model.Record) { r.Timestamp = 0 },
	func(r *model.Record) { r.Timestamp = 1 << 53 },
	func(r *model.Record) { r.Author = r.Author[:31] },
	func(r *model.Record) { r.Author = append(r.Author[:32:32], 0) },
	func(r *model.Record) { r.Signature = r.Signature[:63] },
	func(r *model.Record) { r.Signature = append(r.Signature[:64:64], 0) },
	func(r *model.Record) { r.Payload = nil },
}

func (m *Machine) publish(t *rapid.T) {
	r := convert.ModelRecord(m.DrawRecord(t))
	if how := rig.Pick(t, "malform", 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1); how == 1 {
		rig.Pick(t, "malformation", malformations...)(&r)
	}
	source := rig.Pick(t, "source", 0, 0, 1, 2)
	if m.Policy && source == 2 {
		source = 256 // on another network
	}
	before := m.Model.Held()
	m.noteClaim(r)
	answer := m.Model.Publish(m.Now(), rig.Source(source), r)
	t.Logf("source %d sends %.3x %d %q: %s", source, r.Author, r.Timestamp, r.Payload, answer.Rule)
	m.NotePublish(before, source, r, answer)

	want := convert.WireResult(answer)
	if m.Narrow != nil {
		want = m.Narrow(want)
	}
	Same(t, answer.Rule, want, m.Front.Publish(source, r))
	if answer.Status == "stored" {
		m.checkPlaces(t)
	}
}

// replicate gives several records in one call, so that they share a commit.
func (m *Machine) replicate(t *rapid.T) {
	var records []wire.Record
	var want []wire.Result
	var rules []string
	for range rig.Pick(t, "count", 1, 1, 2, 3) {
		r := m.DrawRecord(t, -m.Settings.TTLSeconds, -m.Settings.TTLSeconds-1)
		answer := m.Model.Replicate(m.Now(), convert.ModelRecord(r))
		t.Logf("a peer sends %.3x %d %q: %s", r.Author[:], r.Timestamp, r.Payload, answer.Rule)
		m.NoteReplicate(r, answer)
		records, want, rules = append(records, r), append(want, convert.WireResult(answer)), append(rules, answer.Rule)
		// A subscriber may or may not be given a record that the same call replaces.
		if len(m.readers) > 0 && answer.Status == "stored" {
			break
		}
	}
	got, err := m.d.Replicate(context.Background(), records...)
	Same(t, "REP-1 "+strings.Join(rules, " "), want, got)
	Same(t, "PUB-1", !m.Settings.Enabled, err != nil)
}

// refusedIf checks READ-1, and reports whether the read was refused.
func refusedIf(t *rapid.T, disabled bool, err error) bool {
	t.Helper()
	if disabled != (err != nil) || disabled && wire.ResultOf(err).Status != wire.Disabled {
		t.Fatalf("READ-1: disabled is %v, and the read's error is %v", disabled, err)
	}
	return disabled
}

func (m *Machine) drawCursor(t *rapid.T) string {
	n := len(m.cursors)
	return m.cursors[min(max(rig.Pick(t, "cursor", 0, 0, 1, 2, 3, n-1, n-1, n-2, n-3, n/2), 0), n-1)]
}

// learn checks that a cursor always means one position.
func (m *Machine) learn(t *rapid.T, cursor string, position int64) {
	if cursor == "" || wire.CheckCursor(cursor) != nil {
		t.Fatalf("FEED-2: the cursor %q", cursor)
	}
	if known, ok := m.positions[cursor]; ok {
		Same(t, "FEED-1, LIST-3: the position of cursor "+cursor, position, known)
		return
	}
	m.positions[cursor], m.cursors = position, append(m.cursors, cursor)
}

func RecordsOf(entries []model.Entry) (records []wire.Record) {
	for _, e := range entries {
		records = append(records, convert.WireRecord(e.Record))
	}
	return records
}

func (m *Machine) List(t *rapid.T) {
	q := wire.Query{
		Since:  rig.Pick(t, "since", 0, 0, 0, m.Now()-1, m.Now()),
		Cursor: m.drawCursor(t),
		Limit:  rig.Pick[int64](t, "limit", 0, 1, 1, 2, 5000),
	}
	var keys [][]byte
	q.Authors, keys = drawAuthors(t)
	want, ok := m.Model.List(m.Now(), q.Since, m.positions[q.Cursor], q.Limit, keys...)
	got, err := m.Front.list(q)
	if refusedIf(t, !ok, err) {
		return
	}
	m.noteList(q, want)
	Same(t, "LIST-1, LIST-2, FEED-3, FEED-4, FIL-3", RecordsOf(want.Entries), got.Records)
	Same(t, "LIST-3: more", want.More, got.More)
	m.learn(t, got.Cursor, want.Cursor)
}

// drawAuthors returns a filter, which is mostly none, for the directory and for the model.
func drawAuthors(t *rapid.T) (filter []wire.PublicKey, keys [][]byte) {
	for range rig.Pick(t, "authors", 0, 0, 0, 1, 1, 2) {
		author := rig.Author(rig.Pick(t, "author", 0, 1, 2, 3, authors-1))
		filter, keys = append(filter, author), append(keys, author[:])
	}
	return filter, keys
}

func (m *Machine) get(t *rapid.T) {
	author := rig.Author(rig.Pick(t, "author", 0, 1, 2, 3, authors-1))
	records, ok := m.Model.Get(m.Now(), author[:])
	got, err := m.Front.get(author)
	if refusedIf(t, !ok, err) {
		return
	}
	var want []wire.Record
	for _, r := range records {
		want = append(want, convert.WireRecord(r))
	}
	m.note(len(want) > 1, "get of several")
	Same(t, "GET-1", want, got)
}

func (m *Machine) subscribe(t *rapid.T) {
	if len(m.readers) == 2 {
		m.dropReaders()
		return
	}
	cursor := m.drawCursor(t)
	filter, keys := drawAuthors(t)
	s, start, err := m.Front.Subscribe(cursor, filter...)
	if refusedIf(t, !m.Settings.Enabled, err) {
		return
	}
	r := &reader{s, m.positions[cursor], keys}
	if cursor == "" {
		r.position = m.Model.Head()
	}
	m.readers = append(m.readers, r)
	m.learn(t, start, r.position) // SUB-1
}

func (m *Machine) tick(t *rapid.T) {
	if slices.ContainsFunc(m.Model.Held(), m.hidden) {
		m.dropReaders() // With no background work, nothing tells them of a record that shows again.
	}
	steps := []int64{1, 1, 1, 1, 1, 2, m.Settings.TTLSeconds}
	if times := m.attempts[0]; len(times) > 0 && m.Settings.PublishRatePerMinute < 10 {
		if wait := times[max(len(times)-int(m.Settings.PublishRatePerMinute), 0)] + 60 - m.Now(); wait > 1 {
			steps = append(steps, slices.Repeat([]int64{wait - 1, wait}, 4)...)
		}
	}
	m.clock.Add(rig.Pick(t, "seconds", steps...))
}

// jumpBack is G-9.
func (m *Machine) jumpBack(t *rapid.T) {
	if !m.Settings.Enabled {
		return
	}
	m.sweep(t) // TIME-3 leaves open whether an expired record comes back.
	m.clock.Add(-rig.Pick[int64](t, "seconds", 1, 2, 3, 4, 70))
	m.attempts = map[int][]int64{}
}

func (m *Machine) sweep(t *rapid.T) {
	m.Model.Sweep(m.Now())
	if !refusedIf(t, !m.Settings.Enabled, m.d.Sweep(context.Background())) {
		Same(t, "TIME-1, TIME-2: records after a sweep", int64(len(m.Model.Held())), m.d.Stats().Records)
		var size int64
		for _, e := range m.Model.Held() {
			size += int64(len(e.Payload))
		}
		Same(t, "the bytes of their payloads", size, m.d.Stats().Bytes)
		m.checkPlaces(t)
	}
}

func (m *Machine) restart(t *rapid.T) {
	change := rig.Pick(t, "change", "none", "none", "settings", "settings", "disable")
	if change != "none" {
		m.sweep(t) // TIME-3
	}
	m.stop()
	if change == "settings" {
		m.Settings = drawSettings(t)
		m.policy = m.drawPolicy(t)
	}
	m.Settings.Enabled = change != "disable"
	live, _ := m.Model.List(m.Now(), 0, 0, 0)
	m.Model.RestartWith(m.Now(), m.modelSettings(), convert.ModelPolicy(m.policy))
	m.note(len(m.Model.Held()) < len(live.Entries), "restart that drops records")
	m.start()

	if change == "disable" { // Look around, and come back.
		for _, action := range []func(*rapid.T){m.publish, m.replicate, m.List, m.get, m.subscribe, m.sweep} {
			action(t)
		}
		m.stop()
		m.Settings.Enabled = true
		m.Model.Restart(m.Now(), m.modelSettings())
		m.start()
	}
}

// checkState compares all that is visible, without using any of it, and what
// each subscriber was pushed.
func (m *Machine) checkState(t *rapid.T) {
	all, _ := m.Model.List(m.Now(), 0, 0, 0)
	want := RecordsOf(all.Entries)
	Same(t, "EVI-1, EVI-2, EVI-3, PUB-17, RUN-1, RUN-2, RUN-3: the visible records", want, rig.ListAll(t, m.d))
	held := m.d.Stats().Records
	m.note(held > m.Settings.MaxTotalEntries, "pinned beyond the cap")
	if held > m.Settings.MaxTotalEntries+int64(len(m.policy.PinnedAuthors))*m.Settings.MaxEntriesPerAuthor {
		t.Fatalf("G-2: %d records are held", held)
	}
	m.checkOldest(t, want)
	m.noteState()

	for _, r := range m.readers {
		due, _ := m.Model.List(m.Now(), 0, r.position, 0, r.authors...)
		var got []wire.Record
		events := r.Take(len(due.Entries))
		for _, e := range events {
			got = append(got, e.Record)
		}
		Same(t, "SUB-2, G-7, FIL-3", RecordsOf(due.Entries), got)
		for i, e := range events {
			m.learn(t, e.Cursor, due.Entries[i].Position)
		}
		m.note(len(events) > 0, "push")
		m.note(len(events) > 0 && r.authors != nil, "push of some authors")
		r.position = due.Cursor
	}
}

// checkOldest asks for the visible records by time, under each of the three bounds.
func (m *Machine) checkOldest(t *rapid.T, visible []wire.Record) {
	slices.SortStableFunc(visible, func(a, b wire.Record) int { return int(a.Timestamp - b.Timestamp) })
	for _, q := range []struct {
		from         int64
		limit, bytes int
	}{{0, 3, 100}, {0, 100, 2}, {m.Now() - 1, 2, 3}, {m.Now(), 1, 100}, {0, 0, 100}} {
		var want []wire.Record
		room := q.bytes
		for _, r := range visible {
			if r.Timestamp < q.from {
				continue
			}
			room -= len(r.Payload)
			if room >= 0 && len(want) < q.limit {
				want = append(want, r)
			}
		}
		got, _ := m.d.Oldest(context.Background(), q.from, q.limit, q.bytes)
		Same(t, "the oldest records", want, got)
	}
}
