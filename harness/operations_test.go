package harness

// What a relay that is left running meets: stalled readers, damage, sudden
// bulk, and clocks that jump.

import (
	"bytes"
	"context"
	"encoding/binary"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/signeddir/signeddir/harness/internal/rig"
	"github.com/signeddir/signeddir/impl"
	"github.com/signeddir/signeddir/impl/relay"
	"github.com/signeddir/signeddir/internal/directory/tuning"
	"github.com/signeddir/signeddir/internal/testkit/fatal"
	"github.com/signeddir/signeddir/wire"
)

const mib = 1 << 20

// trusting skips signature checks, for tests of bulk that have no use for them.
func trusting(o *tuning.Options) {
	o.Verify = func(wire.PublicKey, wire.Digest, [64]byte) bool { return true }
}

// hurried turns background work on, at a short interval.
func hurried(o *tuning.Options) { o.SweepInterval = 50 * time.Millisecond }

var filler = bytes.Repeat([]byte{0xa5}, wire.MaxPayloadBytes)

func unsigned(author int, timestamp int64, size int) wire.Record {
	r := wire.Record{Timestamp: timestamp, Payload: filler[:size]}
	binary.BigEndian.PutUint64(r.Author[:], uint64(author))
	return r
}

// load replicates unsigned records of the authors below n into a trusting directory.
func load(t testing.TB, d *impl.Directory, n int, timestamp int64, size int) {
	t.Helper()
	records := make([]wire.Record, n)
	for i := range records {
		records[i] = unsigned(i, timestamp, size)
	}
	results, err := d.Replicate(context.Background(), records...)
	fatal.If(t, err)
	for _, r := range results {
		fatal.If(t, r.Err())
	}
}

func folderSize(dir string) (size int64) {
	files, _ := os.ReadDir(dir)
	for _, file := range files {
		if info, err := file.Info(); err == nil {
			size += info.Size()
		}
	}
	return size
}

func liveHeap() int64 {
	var m runtime.MemStats
	runtime.GC()
	runtime.GC() // The second empties the pools.
	runtime.ReadMemStats(&m)
	return int64(m.HeapAlloc)
}

// SUB-2, LIM-3.
func TestSubscriberThatStopsReading(t *testing.T) {
	limits := wire.DefaultLimits()
	limits.WriteTimeoutSeconds = 3600 // Being dropped would make this too easy.
	d := rig.OpenFolder(t, t.TempDir(), rig.Enabled(), rig.NewClock(), trusting, hurried)
	url, _ := rig.StartRelay(t, d, relay.Options{Limits: limits})
	stalled := rig.DialSocket(t, url, nil)
	stalled.Call(wire.Request{ID: 1, Type: wire.TypeSubscribe})

	const authors, rounds = 2000, 20 // 40,000 records of 8 KiB
	var before int64
	for round := range int64(rounds) {
		load(t, d, authors, rig.T0+round, 8192)
		if round == 1 {
			before = liveHeap()
		}
	}
	if grew := liveHeap() - before; grew > 24*mib {
		t.Errorf("the heap grew by %d MiB while 280 MiB went unread", grew/mib)
	}
	other := rig.DialSocket(t, url, nil)
	other.Call(wire.Request{ID: 1, Type: wire.TypeSubscribe})
	load(t, d, 1, rig.T0+rounds, 1)
	other.Take(1)

	// When it reads again, it is given what is held now (G-7).
	newest := 0
	for newest < authors {
		for _, e := range stalled.Take(1) {
			if e.Record.Timestamp >= rig.T0+rounds-1 {
				newest++
			}
		}
	}
}

func TestBulkChangesGiveTheSpaceBack(t *testing.T) {
	for name, shrink := range map[string]func(*testing.T, string, *impl.Directory, *rig.Clock) (*impl.Directory, int64){
		"everything expires": func(_ *testing.T, _ string, d *impl.Directory, clock *rig.Clock) (*impl.Directory, int64) {
			clock.Add(86401)
			return d, 0
		},
		"RUN-3: the cap is lowered": func(t *testing.T, dir string, d *impl.Directory, clock *rig.Clock) (*impl.Directory, int64) {
			fatal.If(t, d.Close())
			s := rig.Enabled()
			s.MaxTotalEntries = 100
			return rig.OpenFolder(t, dir, s, clock, hurried), 100
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir, clock := t.TempDir(), rig.NewClock()
			d := rig.OpenFolder(t, dir, rig.Enabled(), clock, trusting, hurried)
			load(t, d, 10_000, rig.T0, 8192)
			if size := folderSize(dir); size < 60*mib {
				t.Fatalf("a full store has only %d MiB", size/mib)
			}
			d, left := shrink(t, dir, d, clock)
			rig.Eventually(t, "the space is back", func() bool {
				return d.Stats().Records == left && folderSize(dir) < 8*mib
			})
			if n := int64(len(rig.ListAll(t, d))); n != left || d.Stats().Damaged > 0 {
				t.Errorf("%d records are served, want %d", n, left)
			}
		})
	}
}

// A run that ends before it has left much garbage must not hide it from the next.
func TestRestartsGiveTheSpaceBack(t *testing.T) {
	t.Parallel()
	dir, clock := t.TempDir(), rig.NewClock()
	const runs, authors = 10, 300 // 2.4 MiB each
	for run := range int64(runs) {
		d := rig.OpenFolder(t, dir, rig.Enabled(), clock, trusting)
		load(t, d, authors, rig.T0+run, 8192)
		fatal.If(t, d.Close())
	}
	d := rig.OpenFolder(t, dir, rig.Enabled(), clock, hurried)
	rig.Eventually(t, "the space is back", func() bool { return folderSize(dir) < 8*mib })
	if n := len(rig.ListAll(t, d)); n != authors {
		t.Errorf("%d of %d records are left", n, authors)
	}
}

// damage flips a bit in the first copy of text in each of the store's files.
func damage(t *testing.T, dir string, text []byte) {
	t.Helper()
	files, _ := filepath.Glob(filepath.Join(dir, "*"))
	found := false
	for _, path := range files {
		data, err := os.ReadFile(path)
		fatal.If(t, err)
		if at := bytes.Index(data, text); at >= 0 {
			data[at+len(text)/2] ^= 1
			fatal.If(t, os.WriteFile(path, data, 0o600))
			found = true
		}
	}
	if !found {
		t.Fatal("the text is in no file")
	}
}

// LIM-4.
func TestDamagedRecord(t *testing.T) {
	small, large := rig.Signed(1, rig.T0, "damage me"), rig.Signed(1, rig.T0, "damage me"+strings.Repeat(".", 4000))
	digest := small.Digest()
	for name, c := range map[string]struct {
		victim wire.Record
		spot   []byte
	}{
		"a short payload": {small, small.Payload},
		"a long payload":  {large, small.Payload},
		"a signature":     {large, large.Signature[:]},
		"a digest":        {small, digest[:]},
	} {
		t.Run(name, func(t *testing.T) {
			dir, clock := t.TempDir(), rig.NewClock()
			d := rig.OpenFolder(t, dir, rig.Unlimited(), clock)
			for _, r := range []wire.Record{rig.Signed(0, rig.T0, strings.Repeat("a", 4000)), c.victim, rig.Signed(2, rig.T0, strings.Repeat("b", 4000)), rig.Signed(3, rig.T0, "c")} {
				expect(t, d, r, wire.Stored)
			}
			fatal.If(t, d.Bookmark("peer").Save(t.Context(), "somewhere"))
			fatal.If(t, d.Close())
			damage(t, dir, c.spot)

			var log rig.LockedBuffer
			d = rig.OpenFolder(t, dir, rig.Unlimited(), clock, impl.WithLogger(slog.New(slog.NewTextHandler(&log, nil))))
			if page, err := d.List(t.Context(), wire.Query{Limit: 2}); err != nil || len(page.Records) != 2 || page.Records[1].Author != rig.Author(2) {
				t.Fatalf("the first page: %v, %v", page.Records, err)
			}
			if got, err := d.Get(t.Context(), rig.Author(1)); len(got) != 0 || err != nil || len(rig.ListAll(t, d)) != 3 {
				t.Errorf("get: %v, %v", got, err)
			}
			if d.Stats().Damaged != 1 || !strings.Contains(log.String(), "damaged") {
				t.Errorf("%d reported, and the log is %q", d.Stats().Damaged, log.String())
			}
			if cursor := d.Bookmark("peer").Cursor; cursor != wire.Start {
				t.Errorf("the peer, which may have a sound copy, is read from %q", cursor)
			}
			// It can be stored again, even before a sweep deletes the damaged copy.
			expect(t, d, c.victim, wire.Stored)
			fatal.If(t, d.Close())
			if d = rig.OpenFolder(t, dir, rig.Unlimited(), clock); len(rig.ListAll(t, d)) != 4 || d.Stats().Records != 4 {
				t.Errorf("after a restart, %d records", d.Stats().Records)
			}
		})
	}
}

// G-9, TIME-2, TIME-4, RATE-5, REP-8.
func TestClockJumps(t *testing.T) {
	const year = 365 * 86400
	for name, then := range map[string]int64{"a year back": rig.T0 - year, "1970": 100, "a year on": rig.T0 + year} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s, clock := rig.Enabled(), rig.NewClock()
				s.PublishRatePerMinute = 2
				d := rig.OpenStore(t, nil, s, clock, hurried, func(o *tuning.Options) { o.ClockPatience = time.Hour })
				expect(t, d, rig.Signed(0, rig.T0, "before"), wire.Stored)
				expect(t, d, rig.Signed(1, rig.T0, "before"), wire.Stored)
				mark := d.Bookmark("peer")
				fatal.If(t, mark.Save(t.Context(), "somewhere"))

				clock.Store(then)
				time.Sleep(time.Second) // Sweeps run.
				if n := len(rig.ListAll(t, d)); n != 0 {
					t.Errorf("%d records are served at the wrong time", n)
				}
				subscription, err := d.Subscribe(t.Context(), wire.Start)
				fatal.If(t, err)
				pushed := make(chan wire.Feed, 1)
				ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
				defer cancel()
				go func() {
					feed, _ := subscription.Next(ctx)
					pushed <- feed
				}()
				time.Sleep(time.Second)

				clock.Store(rig.T0 + 1)
				want := 2 // A reader's cursor passes records that seem expired.
				if then > rig.T0 {
					want = 0
				}
				if events := (<-pushed).Events; len(events) != want || len(rig.ListAll(t, d)) != 2 {
					t.Errorf("%d pushed and %d listed, want %d and 2", len(events), len(rig.ListAll(t, d)), want)
				}
				if d.Bookmark("peer").Cursor != wire.Start {
					t.Error("peers are not read again")
				}
				<-mark.Void

				// At either time the relay takes records, and quotas from the other do not count.
				for _, now := range []int64{rig.T0 + 61, then, rig.T0 + 62} {
					clock.Store(now)
					expect(t, d, rig.Signed(0, now, "again"), wire.Stored)
					expect(t, d, rig.Signed(2, now, "again"), wire.Stored)
					expect(t, d, rig.Signed(3, now, "again"), wire.RateLimited)
					if got, _ := d.Get(t.Context(), rig.Author(0)); len(got) != 1 || got[0].Timestamp != now {
						t.Errorf("at %d, get gives %v", now, got)
					}
				}
			})
		})
	}
}

// RATE-4.
func TestLimiterTableIsBounded(t *testing.T) {
	d := rig.OpenStore(t, nil, rig.Enabled(), rig.NewClock(), impl.WithMaxSources(1000))
	r, admitted, before := rig.Forged(rig.Signed(0, rig.T0, "")), 0, liveHeap()
	for i := range 200_000 {
		if result, _ := d.Publish(t.Context(), string(binary.AppendVarint(nil, int64(i))), r); result.Status != wire.RateLimited {
			admitted++
		}
	}
	if grew := liveHeap() - before; admitted != 1000+5 || grew > 4*mib {
		t.Errorf("%d attempts were admitted, and the heap grew by %d KiB", admitted, grew>>10)
	}
	runtime.KeepAlive(d)
}
