package main

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"github.com/signeddir/signeddir/model"
	"github.com/signeddir/signeddir/wire"
)

// A scenario writes a case while it plays it on the model. It panics rather
// than demand what SPEC.md leaves open.
type scenario struct {
	*testCase
	// models differ in the size of the limiter's table (RATE-4), and must agree.
	models   []*model.Directory
	settings wire.Settings
	now      int64

	connection, source string
	nextID             uint64
	labels             map[string]string // by signature
	cursors            map[string]int64
	subscriptions      map[string]*subscription
	unswept            []int64 // timestamps that a subject may still have on disk
}

type subscription struct {
	id       uint64
	position int64
	authors  [][]byte
}

type option func(*wire.Settings)

func rate(n int64) option       { return func(s *wire.Settings) { s.PublishRatePerMinute = n } }
func ttl(n int64) option        { return func(s *wire.Settings) { s.TTLSeconds = n } }
func tolerance(n int64) option  { return func(s *wire.Settings) { s.ClockSkewToleranceSeconds = n } }
func perAuthor(n int64) option  { return func(s *wire.Settings) { s.MaxEntriesPerAuthor = n } }
func total(n int64) option      { return func(s *wire.Settings) { s.MaxTotalEntries = n } }
func maxBytes(n int64) option   { return func(s *wire.Settings) { s.MaxEntryBytes = n } }
func disabled(s *wire.Settings) { s.Enabled = false }
func enabled(s *wire.Settings)  { s.Enabled = true }

// scenario starts at t0 on the defaults, enabled and with a quota of 1,000.
func (s *suite) scenario(name string, options ...option) *scenario {
	c := &scenario{
		testCase: s.add(name), settings: wire.DefaultSettings(), now: t0, connection: "c1", source: "s1", nextID: 1,
		labels: map[string]string{}, cursors: map[string]int64{},
	}
	c.configure(append([]option{enabled, rate(1000)}, options...))
	c.reset()
	return c
}

func (c *scenario) configure(options []option) {
	for _, o := range options {
		o(&c.settings)
	}
}

func (c *scenario) modelSettings(maxSources int) model.Settings {
	s := c.settings
	return model.Settings{
		Enabled: s.Enabled, MaxEntryBytes: s.MaxEntryBytes, TTLSeconds: s.TTLSeconds,
		MaxEntriesPerAuthor: s.MaxEntriesPerAuthor, PublishRatePerMinute: s.PublishRatePerMinute,
		MaxTotalEntries: s.MaxTotalEntries, ClockSkewToleranceSeconds: s.ClockSkewToleranceSeconds, MaxSources: int64(maxSources),
	}
}

// ask returns the answer of all the models.
func ask[T any](c *scenario, question func(*model.Directory) T) T {
	answer := question(c.models[0])
	for _, d := range c.models[1:] {
		if fmt.Sprint(question(d)) != fmt.Sprint(answer) {
			c.fail("the answer depends on the size of the limiter's table")
		}
	}
	return answer
}

func (c *scenario) fail(format string, args ...any) {
	panic(fmt.Sprintf("%s, step %d: %s", c.Name, len(c.Steps)+1, fmt.Sprintf(format, args...)))
}

func (c *scenario) add(st step) {
	var rules []string
	for _, rule := range st.Rules {
		if !slices.Contains(rules, rule) {
			rules = append(rules, rule)
		}
	}
	st.Rules = rules
	c.Steps = append(c.Steps, st)
}

// reset wipes the store. Saved cursors then stand for the start (FEED-4).
func (c *scenario) reset() {
	c.models = []*model.Directory{model.New(c.modelSettings(0)), model.New(c.modelSettings(1)), model.New(c.modelSettings(2))}
	c.subscriptions, c.unswept = map[string]*subscription{}, nil
	for name := range c.cursors {
		c.cursors[name] = 0
	}
	c.add(step{Rules: []string{"SET-1"}, Request: object{"op": "reset", "settings": c.settings, "now": c.now}, Expect: object{}})
}

// horizon is the lowest timestamp that is live.
func (c *scenario) horizon() int64 { return c.now - c.settings.TTLSeconds }

// settled panics if moving the horizon from old could revive a record (TIME-3).
func (c *scenario) settled(old int64) {
	if slices.ContainsFunc(c.unswept, func(t int64) bool { return t < old && t >= c.horizon() }) {
		c.fail("an expired record may be live again; sweep first")
	}
}

func (c *scenario) swept() {
	if c.settings.Enabled {
		c.unswept = slices.DeleteFunc(c.unswept, func(t int64) bool { return t < c.horizon() })
	}
}

// clock sets the time to t0+offset.
func (c *scenario) clock(offset int64) {
	old := c.horizon()
	c.now = t0 + offset
	c.settled(old)
	c.add(step{Request: object{"op": "clock", "now": c.now}, Expect: object{}})
}

func (c *scenario) sweep() {
	for _, d := range c.models {
		d.Sweep(c.now)
	}
	c.swept()
	c.add(step{Rules: []string{"TIME-1"}, Request: object{"op": "sweep"}, Expect: object{}})
}

func (c *scenario) restart(options ...option) {
	old := c.horizon()
	c.configure(options)
	c.settled(old)
	for i, d := range c.models {
		d.Restart(c.now, c.modelSettings(i))
	}
	c.swept()
	clear(c.subscriptions)
	c.add(step{Rules: []string{"RUN-1"}, Request: object{"op": "restart", "settings": c.settings}, Expect: object{}})
}

func (c *scenario) message(kind string) members {
	c.nextID++
	return message(c.nextID-1, kind)
}

func (c *scenario) send(st step, m item) {
	st.Request = object{"op": "send", "connection": c.connection, "source": c.source, "bytes": m.hex()}
	if st.Expect["id"] == nil {
		st.Expect["id"] = c.nextID - 1
	}
	c.add(st)
}

// judged checks that the model decided by the rule that the case is about.
func (c *scenario) judged(r record, a model.Answer, rule string) {
	if a.Rule != rule {
		c.fail("%s was decided by %s, not %s", r.label, a.Rule, rule)
	}
	if a.Status == "stored" {
		c.labels[string(r.Signature)], c.unswept = r.label, append(c.unswept, r.Timestamp)
	}
}

// publish sends r, which rule must decide. The step also names the further
// rules that a wrong answer to it would most likely have broken.
func (c *scenario) publish(r record, rule string, further ...string) {
	c.publishAs(r, r.item(), rule, further...)
}

func (c *scenario) publishAs(r record, encoded item, rule string, further ...string) {
	a := ask(c, func(d *model.Directory) model.Answer { return d.Publish(c.now, c.source, r.Record) })
	c.judged(r, a, rule)
	expect := object{"type": "result", "status": a.Status}
	switch a.Status {
	case "bad_timestamp", "full":
		expect["now"], expect["toleranceSeconds"] = a.Now, a.ToleranceSeconds
	case "stale":
		expect["heldTimestamp"] = a.HeldTimestamp
	case "rate_limited":
		expect["retryAfterSeconds"] = a.RetryAfterSeconds
	}
	c.send(step{Rules: append([]string{rule}, further...), Note: "publish", Record: r.label, Expect: expect}, c.message("publish").with("record", encoded).item())
}

// fill publishes records that each find room.
func (c *scenario) fill(records ...record) {
	for _, r := range records {
		c.publish(r, "PUB-14")
	}
}

func (c *scenario) replicate(r record, rule string, further ...string) {
	a := ask(c, func(d *model.Directory) model.Answer { return d.Replicate(c.now, r.Record) })
	c.judged(r, a, rule)
	if len(further) == 0 && strings.HasPrefix(rule, "PUB") {
		further = []string{"REP-1"}
	}
	c.add(step{
		Rules: append([]string{rule}, further...), Record: r.label,
		Request: object{"op": "replicate", "bytes": r.item().hex()}, Expect: object{"status": a.Status},
	})
}

// refused sends bytes that never reach the directory.
func (c *scenario) refused(note string, m item, status string, ids []int, rules ...string) {
	expect := object{"type": "result", "status": status, "id": ids[0]}
	if len(ids) > 1 {
		expect["orId"] = ids[1]
	}
	c.send(step{Rules: rules, Note: note, Expect: expect}, m)
}

// read sends a request that has the given reply while the directory is enabled.
func (c *scenario) read(st step, m members) {
	if !c.settings.Enabled {
		st.Expect, st.SaveCursor = object{"type": "result", "status": "disabled"}, ""
	}
	c.send(st, m.item())
}

// A query's cursor is literal text, or "$" and the name of a saved cursor,
// with perhaps "+" and a suffix that makes it one that was never issued.
type query struct {
	since, limit int64
	cursor, save string
	authors      string // their names, separated by spaces
}

func (c *scenario) withCursor(cursor string, st *step, m members) (_ members, position int64) {
	if cursor != "" {
		st.Note += " from " + cursor
	}
	name, saved := strings.CutPrefix(cursor, "$")
	if !saved {
		if cursor != "" {
			m = m.with("cursor", text(cursor))
		}
		return m, 0
	}
	st.UseCursor, st.CursorSuffix, _ = strings.Cut(name, "+")
	position, ok := c.cursors[st.UseCursor]
	if !ok || st.CursorSuffix != "" && position != 0 {
		c.fail("the cursor %s cannot be used", name)
	}
	return m, position
}

func (c *scenario) page(since, position, limit int64, authors ...[]byte) (page model.Page, labels []string) {
	page, _ = c.models[0].List(c.now, since, position, limit, authors...)
	labels, size := []string{}, 0
	for _, e := range page.Entries {
		if size >= 65536 {
			c.fail("the page may be ended early")
		}
		labels, size = append(labels, c.labels[string(e.Signature)]), size+len(e.Payload)
	}
	return page, labels
}

func (c *scenario) list(q query, rules ...string) {
	st := step{Rules: rules, Note: "list", SaveCursor: q.save}
	m, position := c.withCursor(q.cursor, &st, c.message("list"))
	if q.since != 0 {
		m, st.Note = m.with("since", integer(uint64(q.since))), fmt.Sprintf("%s since %d", st.Note, q.since)
	}
	if q.limit != 0 {
		m, st.Note = m.with("limit", integer(uint64(q.limit))), fmt.Sprintf("%s limit %d", st.Note, q.limit)
	}
	m, _ = withAuthors(q.authors, &st, m)
	c.listAs(st, m, q, position)
}

func (c *scenario) listAs(st step, m members, q query, position int64) {
	_, keys := withAuthors(q.authors, new(step), nil)
	page, labels := c.page(q.since, position, q.limit, keys...)
	st.Expect, c.cursors[q.save] = object{"type": "page", "records": labels, "more": page.More}, page.Cursor
	c.read(st, m)
}

// holds lists everything, to see what the named rules did.
func (c *scenario) holds(rules ...string) { c.list(query{}, rules...) }

func (c *scenario) get(author string, rules ...string) {
	key := keyOf(author)[32:]
	labels := ask(c, func(d *model.Directory) []string {
		records, _ := d.Get(c.now, key)
		labels := []string{}
		for _, r := range records {
			labels = append(labels, c.labels[string(r.Signature)])
		}
		return labels
	})
	if len(rules) == 0 {
		rules = []string{"GET-1"}
	}
	c.read(step{Rules: rules, Note: "get " + author, Expect: object{"type": "records", "records": labels}}, c.message("get").with("authorPubkey", byteString(key)))
}

// subscribe saves its starting cursor as "first".
func (c *scenario) subscribe(cursor string, rules ...string) { c.subscribeTo("", cursor, rules...) }

func (c *scenario) subscribeTo(authors, cursor string, rules ...string) {
	st := step{Rules: rules, Note: "subscribe", SaveCursor: "first"}
	m, position := c.withCursor(cursor, &st, c.message("subscribe"))
	m, keys := withAuthors(authors, &st, m)
	if cursor == "" {
		position = c.models[0].Head()
	}
	_, waiting := c.page(0, position, 1000, keys...)
	st.Expect = object{"type": "feed", "records": []string{}, "now": c.now, "behindAtLeast": len(waiting)}
	if c.settings.Enabled {
		c.subscriptions[c.connection], c.cursors["first"] = &subscription{c.nextID - 1, position, keys}, position
	}
	c.read(st, m)
}

// poll saves the last feed's cursor as "feed", and the events' as "feed.0" and so on.
func (c *scenario) poll(rules ...string) {
	st := step{Rules: rules, Request: object{"op": "poll", "connection": c.connection}}
	labels := []string{}
	sub := c.subscriptions[c.connection]
	for more := sub != nil; more; {
		page, next := c.page(0, sub.position, 1000, sub.authors...)
		for i, e := range page.Entries {
			c.cursors[fmt.Sprint("feed.", len(labels)+i)], c.cursors["feed"] = e.Position, page.Cursor
		}
		labels, sub.position, more = append(labels, next...), page.Cursor, page.More
	}
	st.Expect = object{"records": labels}
	if len(labels) > 0 {
		st.SaveCursor, st.Expect["id"], st.Expect["now"] = "feed", sub.id, c.now
	}
	c.add(st)
}

// A rival is a record and its digest.
type rival struct {
	record
	digest []byte
}

// rivals returns two records of one author and timestamp, the first with the
// lower digest, that suit want.
func rivals(author string, offset int64, want func(low, high *rival) bool) (_, _ record) {
	var all []*rival
	for i := 0; ; i++ {
		r := signedAt(author, t0+offset, fmt.Append(nil, i))
		next := &rival{r, r.Digest()}
		for _, other := range all {
			low, high := other, next
			if bytes.Compare(low.digest, high.digest) > 0 {
				low, high = high, low
			}
			if want == nil || want(low, high) {
				return low.record, high.record
			}
		}
		all = append(all, next)
	}
}
