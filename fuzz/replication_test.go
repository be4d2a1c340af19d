package fuzz

import (
	"bytes"
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/signeddir/signeddir/impl"
	"github.com/signeddir/signeddir/internal/directory/tuning"
	"github.com/signeddir/signeddir/internal/testkit/convert"
	"github.com/signeddir/signeddir/internal/testkit/fatal"
	"github.com/signeddir/signeddir/internal/testkit/memstore"
	"github.com/signeddir/signeddir/wire"
)

const replicationTTL = 100

// replicationPool has a record for each byte: 4 authors, 8 timestamps that
// include both sides of both boundaries, 4 payloads, and a forgery of each.
var replicationPool = sync.OnceValue(func() (pool [256]wire.Record) {
	offsets := [8]int64{0, -1, -2, 1, -replicationTTL, -replicationTTL - 1, 59, 60}
	for i := range pool {
		pool[i] = signed(byte(i&3), t0+offsets[i>>2&7], "abc"[:i>>5&3])
		if i >= 128 {
			pool[i].Signature[40] ^= 1
		}
	}
	return pool
})

// FuzzReplication delivers records in any order, grouping and repetition
// (REP-1 to REP-5). The answers and the feed must be the model's; a second
// delivery must store nothing, and check no held record's signature; and the
// opposite order must end with the same digests (G-8).
func FuzzReplication(f *testing.F) {
	f.Add(uint8(0), uint8(15), uint8(0), []byte{0, 0, 32, 64, 96, 128, 4, 12, 1, 2, 3})
	f.Add(uint8(1), uint8(2), uint8(7), []byte{0, 1, 2, 3, 12, 13, 14, 15, 8, 9, 16, 20, 24, 28, 156, 0, 1})
	f.Add(uint8(2), uint8(0), uint8(2), []byte{16, 17, 8, 4, 0, 12, 24, 25, 152, 24})

	f.Fuzz(func(t *testing.T, perAuthor, total, group uint8, picks []byte) {
		settings := unlimited()
		settings.TTLSeconds, settings.MaxEntriesPerAuthor, settings.MaxTotalEntries = replicationTTL, int64(perAuthor%3)+1, int64(total%16)+1
		pool := replicationPool()
		var records []wire.Record
		for _, pick := range picks[:min(len(picks), 32)] {
			records = append(records, pool[pick])
		}
		var checks atomic.Int64
		counting := func(o *tuning.Options) {
			o.Verify = func(author wire.PublicKey, digest wire.Digest, signature [64]byte) bool {
				checks.Add(1)
				return wire.Verify(author, digest, signature)
			}
		}
		d, m := openDirectory(t, memstore.New(), settings, newClock(), counting), newModel(settings)
		for batch := range slices.Chunk(records, int(group%16)+1) {
			for i, got := range replicate(t, d, batch) {
				if want := m.Replicate(t0, convert.ModelRecord(batch[i])); string(got.Status) != want.Status || got.HeldTimestamp != want.HeldTimestamp {
					t.Fatalf("%s: got %+v, want %+v", want.Rule, got, want)
				}
			}
		}
		held := list(t, d, wire.Query{}).Records
		want, _ := m.List(t0, 0, 0, 0)
		if len(held) != len(want.Entries) {
			t.Fatalf("REP-5: the feed has %d records, want %d", len(held), len(want.Entries))
		}
		for i, e := range want.Entries {
			if !bytes.Equal(held[i].Signature[:], e.Signature) || !held[i].Verify() {
				t.Fatalf("REP-5, G-1: record %d of the feed is %+v, want %+v", i, held[i], e)
			}
		}
		if n := checks.Load(); n > int64(len(records)) {
			t.Fatalf("%d signature checks for %d records", n, len(records))
		}

		commits, before := d.Stats().Commits, checks.Load()
		for _, got := range replicate(t, d, held) {
			if got.Status != wire.Duplicate || checks.Load() != before {
				t.Fatalf("REP-5: a held record was answered %s, after %d signature checks", got.Status, checks.Load()-before)
			}
		}
		slices.Reverse(records)
		replicate(t, d, records)
		if d.Stats().Commits != commits {
			t.Fatal("REP-4, G-8: a second delivery wrote to the store, so two relays would never fall silent")
		}

		other := openDirectory(t, memstore.New(), settings, newClock())
		replicate(t, other, records)
		otherHeld := list(t, other, wire.Query{}).Records
		floor := max(fullFloor(held, settings), fullFloor(otherHeld, settings))
		if a, b := digestsAbove(held, floor), digestsAbove(otherHeld, floor); !slices.Equal(a, b) {
			t.Fatalf("G-8: the order of delivery decides what is held above timestamp %d: %x, or %x", floor, a, b)
		}
	})
}

func replicate(t *testing.T, d *impl.Directory, records []wire.Record) []wire.Result {
	results, err := d.Replicate(context.Background(), records...)
	fatal.If(t, err)
	return results
}

// fullFloor is the lowest timestamp of a full directory, and otherwise 0.
func fullFloor(held []wire.Record, s wire.Settings) int64 {
	if int64(len(held)) < s.MaxTotalEntries {
		return 0
	}
	return slices.MinFunc(held, func(a, b wire.Record) int { return int(a.Timestamp - b.Timestamp) }).Timestamp
}

func digestsAbove(records []wire.Record, floor int64) (digests []string) {
	for _, r := range records {
		digest := r.Digest()
		if r.Timestamp > floor {
			digests = append(digests, string(digest[:]))
		}
	}
	slices.Sort(digests)
	return digests
}
