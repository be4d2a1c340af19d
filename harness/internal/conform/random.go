package conform

import (
	"context"
	"crypto/ed25519"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/signeddir/signeddir/wire"
)

const (
	randomStart = 1_800_000_000
	randomSteps = 150
)

// A generator draws steps from a world small enough that timestamps tie, caps
// fill and boundaries are met.
type generator struct {
	*rand.Rand
	settings wire.Settings
	now      int64
	labels   []string // of records
	records  []wire.Record
	cursors  []string // names
	steps    []Step
}

// Sequence returns random sequence number n of a seed, with the model's answers.
func Sequence(seed uint64, n int) Case {
	g := &generator{Rand: rand.New(rand.NewPCG(seed, uint64(n))), now: randomStart}
	g.settings = g.drawSettings()
	g.add(Step{Request: Request{Op: "reset", Settings: new(g.settings), Now: new(g.now)}})
	for len(g.steps) < randomSteps {
		g.step()
	}
	return Case{Name: fmt.Sprintf("seed %d, sequence %d", seed, n), Steps: predict(g.steps)}
}

func pick[T any](g *generator, choices ...T) T { return choices[g.IntN(len(choices))] }

func (g *generator) add(s Step) { g.steps = append(g.steps, s) }

func (g *generator) drawSettings() wire.Settings {
	s := wire.DefaultSettings()
	s.Enabled = true
	s.MaxEntryBytes = pick[int64](g, 2, 2, 8192)
	s.TTLSeconds = pick[int64](g, 3, 10, 70, 86400)
	s.MaxEntriesPerAuthor = pick[int64](g, 1, 2, 3)
	s.PublishRatePerMinute = pick[int64](g, 3, 8, 1000, 1000)
	s.MaxTotalEntries = pick[int64](g, 1, 2, 3, 4, 6, 100)
	s.ClockSkewToleranceSeconds = pick[int64](g, 2, 4, 60)
	return s
}

func (g *generator) step() {
	sweep := Step{Request: Request{Op: "sweep"}}
	switch n := g.IntN(100); {
	case n < 36:
		r, label := g.record()
		g.send(Step{Note: "publish", Record: label}, wire.Request{Type: wire.TypePublish, Record: r})
	case n < 48:
		r, label := g.record()
		data, _ := r.MarshalCBOR() // It cannot fail.
		g.add(Step{Record: label, Request: Request{Op: "replicate", Bytes: data}})
	case n < 58:
		name, key := g.author()
		g.send(Step{Note: "get " + name}, wire.Request{Type: wire.TypeGet, Author: wire.PublicKey(key[32:])})
	case n < 73:
		r := wire.Request{Type: wire.TypeList, Limit: pick[int64](g, 0, 0, 1, 2), Since: pick(g, 0, 0, g.now-1, g.now)}
		g.read(fmt.Sprintf("list since %d limit %d", r.Since, r.Limit), r)
	case n < 76:
		g.read("subscribe", wire.Request{Type: wire.TypeSubscribe})
	case n < 83:
		name := fmt.Sprint("k", len(g.steps))
		g.cursors = append(g.cursors, name+".0")
		g.add(Step{SaveCursor: name, Request: Request{Op: "poll", Connection: pick(g, "c1", "c2")}})
	case n < 93:
		g.now += pick[int64](g, 1, 1, 1, 2, 3, 10, 59, 60)
		g.add(Step{Request: Request{Op: "clock", Now: new(g.now)}})
	case n < 97:
		g.now -= pick(g, 1, 2, g.settings.ClockSkewToleranceSeconds, g.settings.ClockSkewToleranceSeconds+2)
		g.add(sweep)
		g.add(Step{Request: Request{Op: "clock", Now: new(g.now)}})
	case n < 98:
		g.add(sweep)
	default:
		g.add(sweep)
		if g.IntN(5) == 0 {
			off := g.settings
			off.Enabled = false
			g.add(Step{Request: Request{Op: "restart", Settings: &off}})
			g.read("list", wire.Request{Type: wire.TypeList})
		}
		g.settings = pick(g, g.settings, g.drawSettings())
		g.add(Step{Request: Request{Op: "restart", Settings: new(g.settings)}})
	}
}

// send uses one source, since with more the answers could depend on the size
// of the limiter's table (RATE-4).
func (g *generator) send(s Step, r wire.Request) {
	r.ID = int64(len(g.steps))
	s.Request = Request{Op: "send", Connection: pick(g, "c1", "c2"), Source: "s1", Bytes: r.Append(nil)}
	g.add(s)
}

func (g *generator) read(note string, r wire.Request) {
	s := Step{Note: note, SaveCursor: fmt.Sprint("k", len(g.steps))}
	switch n := g.IntN(4); {
	case n == 0:
		r.Cursor, s.Note = wire.Start, note+" from start"
	case n > 1 && len(g.cursors) > 0:
		s.UseCursor = pick(g, g.cursors[max(len(g.cursors)-4, 0):]...)
		s.Note += " from $" + s.UseCursor
	}
	g.cursors = append(g.cursors, s.SaveCursor)
	g.send(s, r)
}

func (g *generator) author() (string, ed25519.PrivateKey) {
	name := pick(g, "a", "b", "c", "d", "e")
	return name, KeyOf(name)
}

func (g *generator) record() (wire.Record, string) {
	if n := len(g.records); n > 0 && g.IntN(6) == 0 {
		i := n - 1 - g.IntN(min(n, 6))
		return g.records[i], g.labels[i]
	}
	window, life := g.settings.ClockSkewToleranceSeconds, g.settings.TTLSeconds
	timestamp := g.now + pick(g, -1, -1, 0, 0, 0, 0, 1, 1, 2, window-1, window-1, window, 1-window, -window, -life, -life-1)
	name, key := g.author()
	payload := pick(g, "", "x", "x", "y", "y", "zz", "zz", "big")
	r, label := wire.Sign(key, timestamp, []byte(payload)), fmt.Sprintf("%s@%+d/%s", name, timestamp-randomStart, payload)
	if g.IntN(15) == 0 {
		r.Signature[40] ^= 1
		label += " forged"
	}
	g.records, g.labels = append(g.records, r), append(g.labels, label)
	return r, label
}

// shrinkRuns bounds the time that shrinking takes.
const shrinkRuns = 500

// shrink cuts steps from a failed sequence for as long as it goes on failing,
// and returns what is left with its outcome.
func shrink(ctx context.Context, subject Subject, c Case, failed Outcome) (Case, Outcome) {
	c.Steps = c.Steps[:failed.Failure.Step]
	runs := 0
	for size := max(len(c.Steps)/2, 1); size > 0; {
		before := len(c.Steps)
		for end := len(c.Steps); end-size >= 1 && runs < shrinkRuns; end -= size {
			shorter := Case{Name: c.Name, Features: c.Features, Steps: predict(slices.Concat(c.Steps[:end-size], c.Steps[end:]))}
			runs++
			switch o := play(ctx, subject, shorter); {
			case o.Failure == nil:
			case o.Failure.Fatal:
				return shorter, o
			default:
				shorter.Steps = shorter.Steps[:o.Failure.Step]
				c, failed, end = shorter, o, min(end, len(shorter.Steps)+size)
			}
		}
		if size > 1 || len(c.Steps) == before {
			size /= 2
		}
	}
	return c, failed
}
