package blackbox

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/signeddir/signeddir/internal/testkit/convert"
	"github.com/signeddir/signeddir/model"
	"github.com/signeddir/signeddir/wire"
)

// A script is steps that a relay and the model take together. Any of them can be
// left out, so one that fails is cut down to those that matter.
//
// The model's clock stands still. A script keeps its timestamps some minutes
// away from every edge, so the relay's clock, which moves, gives the same answers.
type script struct {
	config config
	steps  []step
}

type step struct {
	route route
	take  func(*play, client)
}

// newScript gives the steps each route in turn.
func newScript(c config, steps ...func(*play, client)) script {
	s := script{config: c}
	for i, take := range steps {
		s.steps = append(s.steps, step{routes[i%len(routes)], take})
	}
	return s
}

// A play is one run of a script.
type play struct {
	*trial
	relay   *relay
	model   *model.Directory
	cursors map[string]savedCursor
	taken   int // steps, with the one that failed
}

type savedCursor struct {
	text     string
	position int64
}

// play returns what stopped the script, if anything, and how many steps it took.
func (s script) play(t *trial) (_ *stop, taken int) {
	p := &play{trial: t, cursors: map[string]savedCursor{}}
	stopped := t.try(func() {
		p.relay = t.start(s.config)
		p.model = model.New(convert.ModelSettings(p.relay.config.settings()))
		for _, step := range s.steps {
			p.taken++
			step.take(p, p.relay.over(step.route))
		}
	})
	return stopped, p.taken
}

func (s script) run(t *trial) {
	stopped, taken := s.play(t)
	if stopped == nil {
		return
	}
	// The first failures of a run are enough to start on.
	if stopped.failure != nil && !stopped.unanswered && t.session.shrunk.Add(1) <= 3 {
		s.steps = s.steps[:taken]
		stopped = s.shrink(t, stopped)
	}
	panic(stopped)
}

// shrink cuts steps for as long as the same rules fail, and for 20 seconds at most.
func (s script) shrink(t *trial, stopped *stop) *stop {
	ctx, cancel := context.WithTimeout(t.ctx, 20*time.Second)
	defer cancel()
	for size := max(len(s.steps)/2, 1); size > 0 && ctx.Err() == nil; {
		before := len(s.steps)
		for end := len(s.steps) - 1; end-size >= 0 && ctx.Err() == nil; end -= size {
			shorter := script{s.config, slices.Concat(s.steps[:end-size], s.steps[end:])}
			again := newTrial(ctx, t.timeout, t.session)
			next, taken := shorter.play(again)
			again.close()
			if next != nil && next.failure != nil && slices.Equal(next.failure.Rules, stopped.failure.Rules) {
				s.steps, stopped, end = shorter.steps[:taken], next, min(end, taken-1+size)
			}
		}
		if size > 1 || len(s.steps) == before {
			size /= 2
		}
	}
	return stopped
}

func (p *play) listed(since, position, limit int64) (page model.Page, records []wire.Record) {
	page, _ = p.model.List(p.base, since, position, limit)
	for _, e := range page.Entries {
		records = append(records, convert.WireRecord(e.Record))
	}
	return page, records
}

// agree lists everything, which is no use of a record, to see what the rules did.
func (p *play) agree(rules string) {
	_, want := p.listed(0, 0, 1000)
	p.expectRecords(rules, "records listed after that", want, p.relay.quietly().after(""))
}

func (p *play) publish(c client, r wire.Record) {
	want := p.model.Publish(p.base, "runner", convert.ModelRecord(r))
	before := clock()
	got := c.want(want.Rule, wire.Status(want.Status), r)
	if want.HeldTimestamp != 0 {
		p.expect("PUB-18", "heldTimestamp", want.HeldTimestamp, got.HeldTimestamp)
	}
	if want.ToleranceSeconds != 0 {
		p.expect("PUB-18", "toleranceSeconds", want.ToleranceSeconds, got.ToleranceSeconds)
		p.between("PUB-18", "now", before, clock(), got.Now)
	}
	switch {
	case got.Status != wire.Stored:
		p.agree("PUB-17")
	case want.Rule == "PUB-13":
		p.agree("PUB-13 EVI-1 EVI-2")
	default:
		p.agree(want.Rule + " FEED-1")
	}
	p.credit(want.Rule)
}

// The steps.

func publish(author string, offset int64) func(*play, client) {
	return func(p *play, c client) { p.publish(c, p.record(author, offset)) }
}

// publishRival sends one of three records that differ only in payload. Rank 0 has the lowest digest.
func publishRival(author string, offset int64, rank int) func(*play, client) {
	return func(p *play, c client) { p.publish(c, p.rivals(author, offset)[rank]) }
}

func publishSized(author string, offset int64, size int) func(*play, client) {
	return func(p *play, c client) { p.publish(c, p.sized(author, offset, size)) }
}

func publishForged(author string, offset int64) func(*play, client) {
	return func(p *play, c client) { p.publish(c, p.forged(p.record(author, offset))) }
}

func get(author string) func(*play, client) {
	return func(p *play, c client) {
		key := authorOf(author)
		held, _ := p.model.Get(p.base, key[:])
		var want []wire.Record
		for _, r := range held {
			want = append(want, convert.WireRecord(r))
		}
		p.expectRecords("GET-1", "records", want, c.get(key))
	}
}

// always is a since that leaves nothing out.
const always = -1 << 40

// list reads a page from the cursor saved as from, if there is one, and saves its own.
func list(from, save string, sinceOffset, limit int64) func(*play, client) {
	return func(p *play, c client) {
		since, cursor, rules := max(p.base+sinceOffset, 0), p.cursors[from], "LIST-1"
		if cursor.text != "" {
			rules = "LIST-1 LIST-3 FEED-1"
		}
		want, records := p.listed(since, cursor.position, limit)
		got := c.list(wire.Request{Since: since, Cursor: cursor.text, Limit: limit})
		p.expectRecords(rules, "records", records, got.Records)
		p.expect("LIST-3", "more", want.More, got.More)
		if save != "" {
			p.cursors[save] = savedCursor{got.Cursor, want.Cursor}
		}
	}
}

// watch subscribes from a saved cursor or the start, and saves the cursor of the first record.
func watch(from, save string) func(*play, client) {
	return func(p *play, c client) {
		cursor := p.cursors[from]
		want, records := p.listed(0, cursor.position, 1000)
		s := c.subscribe(cmp.Or(cursor.text, wire.Start))
		defer s.close()
		if events := s.expect("SUB-2", records...); len(events) > 0 && save != "" {
			p.cursors[save] = savedCursor{events[0].Cursor, want.Entries[0].Position}
		}
	}
}

// restart must not raise the TTL, since what comes back to life is left open (TIME-3).
func restart(changes config) func(*play, client) {
	return func(p *play, _ client) {
		before := p.relay.config.settings()
		p.relay.restart(changes)
		p.model.Restart(p.base, convert.ModelSettings(p.relay.config.settings()))
		after := p.relay.config.settings()
		rules := "RUN-1"
		if after.MaxTotalEntries != before.MaxTotalEntries || after.MaxEntriesPerAuthor != before.MaxEntriesPerAuthor || after.MaxEntryBytes < before.MaxEntryBytes {
			rules += " RUN-3"
		}
		if after.TTLSeconds != before.TTLSeconds {
			rules += " TIME-1"
		}
		if after.ClockSkewToleranceSeconds != before.ClockSkewToleranceSeconds {
			rules += " TIME-2"
		}
		p.agree(rules)
	}
}

// lieDisabled starts the relay disabled, with caps and a TTL that would cost it records if it applied them.
func lieDisabled(p *play, _ client) {
	was := config{"enabled": true, total: p.relay.config[total], ttl: p.relay.config[ttl]}
	p.relay.restart(config{"enabled": false, total: 1, ttl: 1})
	p.relay.restart(was)
	p.model.Restart(p.base, convert.ModelSettings(p.relay.config.settings()))
	p.agree("RUN-3")
}

func (s script) check(name, rules string) check { return check{name: name, rules: rules, run: s.run} }
