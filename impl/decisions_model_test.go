package impl

import (
	"bytes"
	"cmp"
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/signeddir/signeddir/internal/directory/store"
	"github.com/signeddir/signeddir/internal/directory/tuning"
	"github.com/signeddir/signeddir/internal/testkit/memstore"
	"github.com/signeddir/signeddir/model"
	"github.com/signeddir/signeddir/wire"
)

// A pair is a directory in memory and the model, which are given the same calls.
type pair struct {
	*testing.T
	store.Store
	dice       *rand.Rand
	keys       []ed25519.PrivateKey
	now        int64
	readings   int // of the clock
	maxSources int64
	settings   wire.Settings
	d          *Directory
	m          *model.Directory
	cursors    []cursorPair
	inCommit   func() // runs once, before the next commit is stored
}

type cursorPair struct {
	text     string
	position int64
}

func agreesWithModel(t *testing.T) {
	var keys []ed25519.PrivateKey
	for i := range byte(4) {
		keys = append(keys, ed25519.NewKeyFromSeed(bytes.Repeat([]byte{i}, 32)))
	}
	for seed := uint64(0); seed < 30 && !t.Failed(); seed++ {
		synctest.Test(t, func(t *testing.T) {
			t.Log("seed", seed)
			p := &pair{T: t, Store: memstore.New(), dice: rand.New(rand.NewPCG(seed, 0)), keys: keys, now: 1000}
			p.maxSources, p.m, p.cursors = p.pick(1, 2, 3), model.New(model.Settings{}), []cursorPair{{wire.Start, 0}}
			p.restart()
			for i := 0; i < 200 && !t.Failed(); i++ {
				p.step()
			}
			_ = p.d.Close() // Not deferred: after a panic under a lock it would hang.
		})
	}
}

func (p *pair) pick(choices ...int64) int64 { return choices[p.dice.IntN(len(choices))] }

func (p *pair) same(what string, got, want any) {
	if !reflect.DeepEqual(got, want) {
		p.Errorf("%s at %d with %+v:\n got %+v\nwant %+v", what, p.now, p.settings, got, want)
	}
}

func (p *pair) step() {
	switch n := p.dice.IntN(100); {
	case n < 55:
		p.write(n < 20)
	case n < 70:
		p.get(p.anyAuthor())
	case n < 82:
		p.list()
	case n < 86:
		p.oldest()
	case n < 96:
		p.now += p.pick(1, 1, 1, 2, 3, 29, 30, 59, 60)
	case n < 98:
		p.sweep()
		p.now -= p.pick(1, 3, 5)
	default:
		p.sweep()
		_ = p.d.Close()
		p.restart()
	}
}

// sweep comes before all that could make an expired record live again (TIME-3).
func (p *pair) sweep() {
	p.m.Sweep(p.now)
	p.same("sweep", p.d.Sweep(p.Context()), nil)
	p.same("records held", p.d.index.len(), len(p.m.Held()))
	size, authors := 0, map[string]bool{}
	for _, e := range p.m.Held() {
		size, authors[string(e.Author)] = size+len(e.Payload), true
	}
	p.same("bytes held", p.d.feed.bytes, int64(size))
	p.same("authors held", len(p.d.index.authors), len(authors))
}

func (p *pair) restart() {
	s := wire.DefaultSettings()
	s.Enabled, s.MaxEntryBytes, s.TTLSeconds, s.ClockSkewToleranceSeconds = true, 2, p.pick(2, 5, 500), p.pick(2, 4)
	s.MaxEntriesPerAuthor, s.MaxTotalEntries, s.PublishRatePerMinute = p.pick(1, 2, 4), p.pick(2, 3, 8), p.pick(2, 4, 100)
	p.m.Restart(p.now, model.Settings{
		Enabled: true, MaxEntryBytes: s.MaxEntryBytes, TTLSeconds: s.TTLSeconds, ClockSkewToleranceSeconds: s.ClockSkewToleranceSeconds,
		MaxEntriesPerAuthor: s.MaxEntriesPerAuthor, MaxTotalEntries: s.MaxTotalEntries,
		PublishRatePerMinute: s.PublishRatePerMinute, MaxSources: p.maxSources,
	})
	d, err := Open("", s, tuning.Store(p), tuning.ManualSweep, WithMaxSources(p.maxSources),
		WithLogger(slog.New(slog.DiscardHandler)), WithClock(p.clock))
	if err != nil {
		p.Fatal(err)
	}
	p.d, p.settings = d, s
}

// clock also ends a read that tries again for ever, since each try reads it.
func (p *pair) clock() time.Time {
	if p.readings++; p.readings > 20_000 {
		panic("a call does not end")
	}
	return time.Unix(p.now, 0)
}

func (p *pair) Commit(b store.Batch) error {
	if run := p.inCommit; run != nil {
		p.inCommit = nil
		run()
	}
	return p.Store.Commit(b)
}

func (p *pair) anyKey() ed25519.PrivateKey { return p.keys[p.dice.IntN(len(p.keys))] }

func (p *pair) anyAuthor() wire.PublicKey { return wire.PublicKey(p.anyKey()[32:]) }

// write also reads during the commit, when readers must still see the old state.
func (p *pair) write(replicated bool) {
	r := wire.Sign(p.anyKey(), p.now+p.pick(-5, -4, -3, -2, -1, -1, 0, 0, 0, 1, 1, 2, 3, 4), make([]byte, p.pick(0, 1, 1, 2, 2, 2, 3)))
	if p.dice.IntN(15) == 0 {
		r.Signature[40] ^= 1
	}
	source := fmt.Sprint(p.dice.IntN(4))
	apply := func(m *model.Directory) model.Answer {
		record := model.Record{Author: r.Author[:], Timestamp: r.Timestamp, Payload: r.Payload, Signature: r.Signature[:]}
		if replicated {
			return m.Replicate(p.now, record)
		}
		return m.Publish(p.now, source, record)
	}
	p.inCommit = func() {
		p.list()
		p.oldest()
		author := p.anyAuthor()
		if p.dice.IntN(2) == 0 {
			p.getDuring(apply, author)
		}
	}
	var got wire.Result
	if replicated {
		results, _ := p.d.Replicate(p.Context(), r)
		got = results[0]
	} else {
		got, _ = p.d.Publish(p.Context(), source, r)
	}
	want := apply(p.m)
	p.inCommit, got.Message = nil, ""
	p.same(want.Rule, got, wire.Result{
		Status: wire.Status(want.Status), Now: want.Now, ToleranceSeconds: want.ToleranceSeconds,
		HeldTimestamp: want.HeldTimestamp, RetryAfterSeconds: want.RetryAfterSeconds,
	})
}

// getDuring is a get during a write. It must wait if that evicts from the author.
func (p *pair) getDuring(write func(*model.Directory) model.Answer, author wire.PublicKey) {
	if write(p.m.Clone()).Rule == "PUB-13" {
		victim := slices.MinFunc(p.m.Held(), func(a, b model.Entry) int {
			return cmp.Compare(uint64(a.Timestamp-p.now+p.settings.TTLSeconds), uint64(b.Timestamp-p.now+p.settings.TTLSeconds)) // The expired sort last.
		})
		if wire.PublicKey(victim.Author) == author {
			ctx, cancel := context.WithTimeout(p.Context(), time.Second) // of virtual time
			defer cancel()
			_, err := p.d.Get(ctx, author)
			p.same("a get of the victim waits", errors.Is(err, context.DeadlineExceeded), true)
			return
		}
	}
	p.get(author)
}

func (p *pair) sameRecords(what string, got []wire.Record, err error, want []model.Record) {
	p.same(what+"'s error", err, nil)
	var signatures, wanted []string
	for _, r := range got {
		signatures = append(signatures, fmt.Sprintf("%d %x", r.Timestamp, r.Signature[:4]))
	}
	for _, r := range want {
		wanted = append(wanted, fmt.Sprintf("%d %x", r.Timestamp, r.Signature[:4]))
	}
	p.same(what, signatures, wanted)
}

func (p *pair) get(author wire.PublicKey) {
	got, err := p.d.Get(p.Context(), author)
	want, _ := p.m.Get(p.now, author[:])
	p.sameRecords("get", got, err, want)
}

func (p *pair) list() {
	from := p.cursors[max(len(p.cursors)-int(p.pick(1, 1, 2, 10, 1000)), 0)]
	q := wire.Query{Cursor: from.text, Since: p.pick(0, 0, p.now-1), Limit: p.pick(0, 1, 2)}
	got, err := p.d.List(p.Context(), q)
	page, _ := p.m.List(p.now, q.Since, from.position, q.Limit)
	var want []model.Record
	for _, e := range page.Entries {
		want = append(want, e.Record)
	}
	p.sameRecords("list", got.Records, err, want)
	p.same("more", got.More, page.More)
	p.cursors = append(p.cursors, cursorPair{got.Cursor, page.Cursor})
}

func (p *pair) oldest() {
	from, limit, room := p.pick(0, p.now-1, p.now), int(p.pick(0, 1, 2, 100)), int(p.pick(2, 3, 100))
	got, err := p.d.Oldest(p.Context(), from, limit, room)
	page, _ := p.m.List(p.now, from-1, 0, 0)
	slices.SortStableFunc(page.Entries, func(a, b model.Entry) int { return cmp.Compare(a.Timestamp, b.Timestamp) })
	var want []model.Record
	for _, e := range page.Entries {
		if room -= len(e.Payload); room >= 0 && len(want) < limit {
			want = append(want, e.Record)
		}
	}
	p.sameRecords("oldest", got, err, want)
}
