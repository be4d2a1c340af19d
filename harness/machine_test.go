package harness

// A state machine that gives the model and a real directory the same
// operations, and compares every answer.

import (
	"bytes"
	"context"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"pgregory.net/rapid"

	"github.com/signeddir/signeddir/impl"
	"github.com/signeddir/signeddir/internal/testkit/memstore"
	"github.com/signeddir/signeddir/model"
	"github.com/signeddir/signeddir/wire"
)

func TestMachine(t *testing.T) {
	t.Run("memory", func(t *testing.T) { runMachine(t, 150, machineKind{open: openDirect}) })
	t.Run("badger", func(t *testing.T) { runMachine(t, 30, machineKind{open: openDirect, badger: true}) })
	t.Run("websocket", func(t *testing.T) { runMachine(t, 40, machineKind{open: openWebSocket}) })
	t.Run("http", func(t *testing.T) { runMachine(t, 40, machineKind{open: openHTTP}) })
}

// A frontEnd is a way to reach a directory. A refusal is an error, except in
// publish; a broken connection ends the test.
type frontEnd interface {
	// publish charges source, a small number, for a record that may be malformed.
	publish(source int, r model.Record) wire.Result
	list(wire.Query) (wire.Page, error)
	get(wire.PublicKey) ([]wire.Record, error)
	subscribe(cursor string) (s subscriber, start string, err error)
	close()
}

// A subscriber hands over pushed events.
type subscriber interface {
	// take waits for n events, and returns those and any more that it sees.
	take(n int) []wire.Event
	close()
}

// A machineKind says what to put under the machine.
type machineKind struct {
	open   func(*rapid.T, *impl.Directory) frontEnd // called at each start
	badger bool
	// narrow, if not nil, is what the front end keeps of a publish's answer.
	narrow func(wire.Result) wire.Result
	// actions are added to the machine's own.
	actions map[string]func(*machine, *rapid.T)
}

type machine struct {
	machineKind
	t        *rapid.T
	met      map[string]int // over all runs
	clock    *testClock
	settings wire.Settings
	sources  int64 // the size of the limiter's table
	reopen   func() *impl.Directory

	model *model.Directory
	d     *impl.Directory
	front frontEnd

	sent           []wire.Record    // to send again
	cursors        []string         // all that were issued, and some that were not
	positions      map[string]int64 // what each means to the model
	cursorsAtStart int              // how many were issued before the last start
	readers        []*reader
	attempts       map[int][]int64 // when each source used quota; only to note boundaries
}

// A reader is an open subscription, and where the model says it stands.
type reader struct {
	subscriber
	position int64
}

func runMachine(t *testing.T, checks int, kind machineKind) {
	setChecks(t, checks)
	met := map[string]int{}
	rapid.Check(t, func(rt *rapid.T) {
		m := &machine{
			machineKind: kind, t: rt, met: met, clock: newClock(),
			settings:  drawSettings(rt),
			sources:   pick[int64](rt, "maxSources", 100, 100, 2, 1),
			cursors:   []string{"", wire.Start, "another.3", "0"},
			positions: map[string]int64{},
		}
		if kind.badger {
			dir := t.TempDir()
			m.reopen = func() *impl.Directory {
				return openFolder(rt, dir, m.settings, m.clock, impl.WithMaxSources(m.sources))
			}
		} else {
			st := memstore.New()
			m.reopen = func() *impl.Directory { return openStore(rt, st, m.settings, m.clock, impl.WithMaxSources(m.sources)) }
		}
		m.model = model.New(m.modelSettings())
		m.start()
		defer m.stop()
		rt.Repeat(m.weightedActions())
	})
	if missed := slices.DeleteFunc(slices.Clone(mustMeet), func(what string) bool { return met[what] > 0 }); len(missed) > 0 && !t.Failed() {
		t.Errorf("the runs never met: %s", strings.Join(missed, "; "))
	}
	t.Logf("met: %v", met)
}

// weightedActions makes each of rapid's steps a burst, since rapid takes about
// 30 and picks evenly, while the interesting states need a full directory.
func (m *machine) weightedActions() map[string]func(*rapid.T) {
	actions := map[string]func(*machine, *rapid.T){
		"publish": (*machine).publish, "replicate": (*machine).replicate,
		"list": (*machine).list, "get": (*machine).get, "subscribe": (*machine).subscribe,
		"tick": (*machine).tick, "jumpBack": (*machine).jumpBack,
		"sweep": (*machine).sweep, "restart": (*machine).restart,
	}
	maps.Copy(actions, m.actions)
	var names []string
	weights := map[string]int{"publish": 24, "replicate": 8, "list": 5, "get": 6, "tick": 6, "subscribe": 2}
	for _, name := range slices.Sorted(maps.Keys(actions)) {
		names = append(names, slices.Repeat([]string{name}, max(weights[name], 1))...)
	}
	return map[string]func(*rapid.T){
		"burst": func(t *rapid.T) {
			for range 3 {
				name := pick(t, "action", names...)
				t.Logf("at %d: %s", m.now(), name)
				actions[name](m, t)
				m.checkState(t)
			}
		},
	}
}

// pick draws evenly. rapid's own SampledFrom favours the first few.
func pick[T any](t *rapid.T, label string, choices ...T) T {
	return choices[evenByte.Draw(t, label)*len(choices)/256]
}

var evenByte = rapid.Custom(func(t *rapid.T) (n int) {
	for range 8 {
		if n *= 2; rapid.Bool().Draw(t, "bit") {
			n++
		}
	}
	return n
})

func drawSettings(t *rapid.T) wire.Settings {
	s := enabled()
	s.MaxEntryBytes = 2
	s.ClockSkewToleranceSeconds = pick[int64](t, "tolerance", 2, 3)
	s.TTLSeconds = pick[int64](t, "ttl", 1, 4, 4, 65, 200)
	s.MaxEntriesPerAuthor = pick[int64](t, "perAuthor", 1, 1, 2, 3)
	s.MaxTotalEntries = pick[int64](t, "total", 2, 3, 4)
	s.PublishRatePerMinute = pick[int64](t, "rate", 2, 3, 1000, 1000)
	return s
}

func (m *machine) modelSettings() model.Settings {
	s := modelSettings(m.settings)
	s.MaxSources = m.sources
	return s
}

func (m *machine) now() int64 { return m.clock.Load() }

func (m *machine) start() {
	m.d = m.reopen()
	m.front = m.open(m.t, m.d)
	m.cursorsAtStart = len(m.cursors)
	m.attempts = map[int][]int64{}
}

func (m *machine) stop() {
	m.dropReaders()
	m.front.close()
	if err := m.d.Close(); err != nil {
		m.t.Fatalf("close: %v", err)
	}
}

func (m *machine) dropReaders() {
	for _, r := range m.readers {
		r.close()
	}
	m.readers = nil
}

var sameAnswers = cmp.Options{
	cmpopts.EquateEmpty(),
	cmpopts.IgnoreFields(wire.Result{}, "Message"),
	// cmp would walk the keys and signatures byte by byte.
	cmp.Comparer(func(a, b wire.Record) bool {
		return a.Author == b.Author && a.Timestamp == b.Timestamp && a.Signature == b.Signature && bytes.Equal(a.Payload, b.Payload)
	}),
}

// same fails the run, citing rule, unless the two are equal.
func same(t *rapid.T, rule string, fromModel, fromImpl any) {
	t.Helper()
	if diff := cmp.Diff(fromModel, fromImpl, sameAnswers); diff != "" {
		t.Fatalf("%s: the model and the directory differ (-model +directory):\n%s", rule, diff)
	}
}

const machineAuthors = 5

// drawRecord draws a well-formed record, perhaps forged, at an offset from now.
func (m *machine) drawRecord(t *rapid.T, offsets ...int64) wire.Record {
	var r wire.Record
	if n := len(m.sent); n > 0 && pick(t, "resend", false, false, false, false, true) {
		r = m.sent[max(n-pick(t, "which", 1, 1, 2, 3, 5, 8), 0)]
	} else {
		tolerance := m.settings.ClockSkewToleranceSeconds
		offsets = append(offsets, 0, 0, 0, 0, 0, -1, -1, 1, 1-tolerance, tolerance-1, -tolerance, tolerance)
		r = signed(pick(t, "author", 0, 0, 1, 2, 3, machineAuthors-1), m.now()+pick(t, "offset", offsets...),
			pick(t, "payload", "", "", "a", "a", "b", "b", "c", "\xfb\xff", "\xfb\xff", "big"))
		m.sent = append(m.sent, r)
	}
	if pick(t, "forge", 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1) == 1 {
		r = forged(r)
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

func (m *machine) publish(t *rapid.T) {
	r := modelRecord(m.drawRecord(t))
	if how := pick(t, "malform", 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1); how == 1 {
		pick(t, "malformation", malformations...)(&r)
	}
	source := pick(t, "source", 0, 0, 1, 2)
	before := m.model.Held()
	answer := m.model.Publish(m.now(), string(rune('a'+source)), r)
	t.Logf("source %d sends %.3x %d %q: %s", source, r.Author, r.Timestamp, r.Payload, answer.Rule)
	m.notePublish(before, source, r, answer)

	want := wireResult(answer)
	if m.narrow != nil {
		want = m.narrow(want)
	}
	same(t, answer.Rule, want, m.front.publish(source, r))
}

// replicate gives several records in one call, so that they share a commit.
func (m *machine) replicate(t *rapid.T) {
	var records []wire.Record
	var want []wire.Result
	var rules []string
	for range pick(t, "count", 1, 1, 2, 3) {
		r := m.drawRecord(t, -m.settings.TTLSeconds, -m.settings.TTLSeconds-1)
		answer := m.model.Replicate(m.now(), modelRecord(r))
		t.Logf("a peer sends %.3x %d %q: %s", r.Author[:], r.Timestamp, r.Payload, answer.Rule)
		m.noteReplicate(r, answer)
		records, want, rules = append(records, r), append(want, wireResult(answer)), append(rules, answer.Rule)
		// A subscriber may or may not be given a record that the same call replaces.
		if len(m.readers) > 0 && answer.Status == "stored" {
			break
		}
	}
	got, err := m.d.Replicate(context.Background(), records...)
	same(t, "REP-1 "+strings.Join(rules, " "), want, got)
	same(t, "PUB-1", !m.settings.Enabled, err != nil)
}

// refusedIf checks READ-1, and reports whether the read was refused.
func refusedIf(t *rapid.T, disabled bool, err error) bool {
	t.Helper()
	if disabled != (err != nil) || disabled && wire.ResultOf(err).Status != wire.Disabled {
		t.Fatalf("READ-1: disabled is %v, and the read's error is %v", disabled, err)
	}
	return disabled
}

func (m *machine) drawCursor(t *rapid.T) string {
	n := len(m.cursors)
	return m.cursors[min(max(pick(t, "cursor", 0, 0, 1, 2, 3, n-1, n-1, n-2, n-3, n/2), 0), n-1)]
}

// learn checks that a cursor always means one position.
func (m *machine) learn(t *rapid.T, cursor string, position int64) {
	if cursor == "" || wire.CheckCursor(cursor) != nil {
		t.Fatalf("FEED-2: the cursor %q", cursor)
	}
	if known, ok := m.positions[cursor]; ok {
		same(t, "FEED-1, LIST-3: the position of cursor "+cursor, position, known)
		return
	}
	m.positions[cursor], m.cursors = position, append(m.cursors, cursor)
}

func recordsOf(entries []model.Entry) (records []wire.Record) {
	for _, e := range entries {
		records = append(records, wireRecord(e.Record))
	}
	return records
}

func (m *machine) list(t *rapid.T) {
	q := wire.Query{
		Since:  pick(t, "since", 0, 0, 0, m.now()-1, m.now()),
		Cursor: m.drawCursor(t),
		Limit:  pick[int64](t, "limit", 0, 1, 1, 2, 5000),
	}
	want, ok := m.model.List(m.now(), q.Since, m.positions[q.Cursor], q.Limit)
	got, err := m.front.list(q)
	if refusedIf(t, !ok, err) {
		return
	}
	m.noteList(q, want)
	same(t, "LIST-1, LIST-2, FEED-3, FEED-4", recordsOf(want.Entries), got.Records)
	same(t, "LIST-3: more", want.More, got.More)
	m.learn(t, got.Cursor, want.Cursor)
}

func (m *machine) get(t *rapid.T) {
	author := testAuthor(pick(t, "author", 0, 1, 2, 3, machineAuthors-1))
	records, ok := m.model.Get(m.now(), author[:])
	got, err := m.front.get(author)
	if refusedIf(t, !ok, err) {
		return
	}
	var want []wire.Record
	for _, r := range records {
		want = append(want, wireRecord(r))
	}
	m.note(len(want) > 1, "get of several")
	same(t, "GET-1", want, got)
}

func (m *machine) subscribe(t *rapid.T) {
	if len(m.readers) == 2 {
		m.dropReaders()
		return
	}
	cursor := m.drawCursor(t)
	s, start, err := m.front.subscribe(cursor)
	if refusedIf(t, !m.settings.Enabled, err) {
		return
	}
	r := &reader{s, m.positions[cursor]}
	if cursor == "" {
		r.position = m.model.Head()
	}
	m.readers = append(m.readers, r)
	m.learn(t, start, r.position) // SUB-1
}

func (m *machine) tick(t *rapid.T) {
	if slices.ContainsFunc(m.model.Held(), m.hidden) {
		m.dropReaders() // With no background work, nothing tells them of a record that shows again.
	}
	steps := []int64{1, 1, 1, 1, 1, 2, m.settings.TTLSeconds}
	if times := m.attempts[0]; len(times) > 0 && m.settings.PublishRatePerMinute < 10 {
		if wait := times[max(len(times)-int(m.settings.PublishRatePerMinute), 0)] + 60 - m.now(); wait > 1 {
			steps = append(steps, slices.Repeat([]int64{wait - 1, wait}, 4)...)
		}
	}
	m.clock.Add(pick(t, "seconds", steps...))
}

// jumpBack is G-9.
func (m *machine) jumpBack(t *rapid.T) {
	if !m.settings.Enabled {
		return
	}
	m.sweep(t) // TIME-3 leaves open whether an expired record comes back.
	m.clock.Add(-pick[int64](t, "seconds", 1, 2, 3, 4, 70))
	m.attempts = map[int][]int64{}
}

func (m *machine) sweep(t *rapid.T) {
	m.model.Sweep(m.now())
	if !refusedIf(t, !m.settings.Enabled, m.d.Sweep(context.Background())) {
		same(t, "TIME-1, TIME-2: records after a sweep", int64(len(m.model.Held())), m.d.Stats().Records)
	}
}

func (m *machine) restart(t *rapid.T) {
	change := pick(t, "change", "none", "none", "settings", "settings", "disable")
	if change != "none" {
		m.sweep(t) // TIME-3
	}
	m.stop()
	if change == "settings" {
		m.settings = drawSettings(t)
	}
	m.settings.Enabled = change != "disable"
	live, _ := m.model.List(m.now(), 0, 0, 0)
	m.model.Restart(m.now(), m.modelSettings())
	m.note(len(m.model.Held()) < len(live.Entries), "restart that drops records")
	m.start()

	if change == "disable" { // Look around, and come back.
		for _, action := range []func(*rapid.T){m.publish, m.replicate, m.list, m.get, m.subscribe, m.sweep} {
			action(t)
		}
		m.stop()
		m.settings.Enabled = true
		m.model.Restart(m.now(), m.modelSettings())
		m.start()
	}
}

// checkState compares all that is visible, without using any of it, and what
// each subscriber was pushed.
func (m *machine) checkState(t *rapid.T) {
	all, _ := m.model.List(m.now(), 0, 0, 0)
	want := recordsOf(all.Entries)
	same(t, "EVI-1, EVI-2, EVI-3, PUB-17, RUN-1, RUN-2, RUN-3: the visible records", want, listAll(t, m.d))
	if held := m.d.Stats().Records; held > m.settings.MaxTotalEntries {
		t.Fatalf("G-2: %d records are held", held)
	}
	slices.SortStableFunc(want, func(a, b wire.Record) int { return int(a.Timestamp - b.Timestamp) })
	oldest, _ := m.d.Oldest(context.Background(), 0, 3, 100)
	same(t, "the oldest records", want[:min(len(want), 3)], oldest)
	m.noteState()

	for _, r := range m.readers {
		due, _ := m.model.List(m.now(), 0, r.position, 0)
		var got []wire.Record
		events := r.take(len(due.Entries))
		for _, e := range events {
			got = append(got, e.Record)
		}
		same(t, "SUB-2, G-7", recordsOf(due.Entries), got)
		for i, e := range events {
			m.learn(t, e.Cursor, due.Entries[i].Position)
		}
		m.note(len(events) > 0, "push")
		r.position = due.Cursor
	}
}
