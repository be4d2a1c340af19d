package conform

import (
	"bytes"
	"fmt"

	"github.com/signeddir/signeddir/wire"
)

// Built returns the cases that the runner builds for itself, because the vector
// files cannot hold them: they take megabytes, use a request that an adapter
// need not know, or pass through a state that SPEC.md leaves open.
func Built() File {
	return File{Name: "built", Cases: []Case{
		longFeed("a backlog of 1.7 MB is split into feeds", 26, 65536),
		longFeed("a feed's limit counts more than its payloads", 32, 32_760),
		restoredEnd(), restoredReplacement(),
		revival("an expired record does not come back over the directory's cap", "b", 1),
		revival("an expired record does not come back over its author's cap", "a", 10),
	}}
}

// A builder writes a case whose answers are stated, not predicted.
type builder struct {
	Case
	settings wire.Settings
}

func build(name string, change func(*wire.Settings)) *builder {
	b := &builder{Case: Case{Name: name}, settings: wire.DefaultSettings()}
	b.settings.Enabled, b.settings.PublishRatePerMinute, b.settings.MaxEntryBytes = true, 1000, 65536
	if change != nil {
		change(&b.settings)
	}
	b.add(Step{Request: Request{Op: "reset", Settings: &b.settings, Now: new(int64(randomStart))}})
	return b
}

func (b *builder) add(s Step) {
	b.Steps, b.Rules = append(b.Steps, s), sortRules(append(b.Rules, s.Rules...))
}

func (b *builder) send(s Step, r wire.Request) {
	r.ID = int64(len(b.Steps))
	s.Expect.ID, s.Request = &r.ID, Request{Op: "send", Connection: "c1", Source: "s1", Bytes: r.Append(nil)}
	b.add(s)
}

// store publishes a record that must be stored, and returns its label.
func (b *builder) store(author string, offset int64, size int) string {
	record := wire.Sign(KeyOf(author), randomStart+offset, bytes.Repeat([]byte("x"), size))
	label := fmt.Sprintf("%s@%+d", author, offset)
	b.send(Step{Rules: []string{"PUB-14"}, Note: "publish", Record: label, Expect: Expect{Type: "result", Status: "stored"}}, wire.Request{Type: wire.TypePublish, Record: record})
	return label
}

func (b *builder) list(s Step, rule string, limit int64, want ...string) {
	s.Rules, s.Note, s.Expect = []string{rule}, "list", Expect{Type: "page", Records: want}
	if s.UseCursor != "" {
		s.Note += " from $" + s.UseCursor
	}
	b.send(s, wire.Request{Type: wire.TypeList, Limit: limit})
}

func (b *builder) backup() { b.add(Step{Request: Request{Op: "backup"}}) }

func (b *builder) restore() { b.add(Step{Request: Request{Op: "restore", Settings: &b.settings}}) }

func longFeed(name string, n, size int) Case {
	b := build(name, nil)
	var labels []string
	for i := range n {
		labels = append(labels, b.store(fmt.Sprint("a", i), 0, size))
	}
	b.send(Step{Rules: []string{"SUB-1"}, Note: "subscribe from start", Expect: Expect{Type: "feed"}}, wire.Request{Type: wire.TypeSubscribe, Cursor: wire.Start})
	b.add(Step{Rules: []string{"WS-5", "SUB-2"}, Request: Request{Op: "poll", Connection: "c1"}, Expect: Expect{Records: labels}})
	return b.Case
}

// In both cases of a restore, the reader has not seen the first record of the
// feed, so there is only one right answer.

func restoredEnd() Case {
	b := build("a cursor from after a backup misses nothing once that is restored", nil)
	b.backup()
	b.list(Step{SaveCursor: "p"}, "LIST-1", 0, b.store("a", 0, 1), b.store("b", 0, 1))
	b.restore()
	fresh := []string{b.store("c", 0, 1), b.store("d", 0, 1), b.store("e", 0, 1)}
	b.list(Step{UseCursor: "p"}, "FEED-4", 0, fresh...)
	b.add(Step{Rules: []string{"RUN-1"}, Request: Request{Op: "restart", Settings: &b.settings}})
	b.list(Step{UseCursor: "p"}, "FEED-4", 0, fresh...)
	return b.Case
}

func restoredReplacement() Case {
	b := build("a restore that brings back a replaced record does not hide it", nil)
	replaced, other := b.store("a", 0, 1), b.store("b", 0, 1)
	b.backup()
	b.store("a", 1, 1)
	b.list(Step{SaveCursor: "p"}, "LIST-1", 1, other)
	b.restore()
	b.list(Step{UseCursor: "p"}, "FEED-4", 0, replaced, other)
	return b.Case
}

// revival stores a record in an expired one's place, and puts the clock back.
func revival(name, author string, total int64) Case {
	b := build(name, func(s *wire.Settings) { s.TTLSeconds, s.MaxTotalEntries = 10, total })
	clock := func(offset int64) { b.add(Step{Request: Request{Op: "clock", Now: new(randomStart + offset)}}) }
	b.store("a", 0, 1)
	clock(11)
	later := b.store(author, 11, 1)
	clock(5)
	b.list(Step{}, "TIME-3", 0, later)
	return b.Case
}
