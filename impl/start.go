package impl

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"

	"github.com/signeddir/signeddir/internal/directory/store"
	"github.com/signeddir/signeddir/wire"
)

// The named values in the store. Losing one is safe: readers and followers
// start again.
const (
	metaProgress = "progress" // see progress
	metaEpochs   = "epochs"   // JSON of []epoch
	metaSettings = "settings" // JSON of the last enabled wire.Settings
	metaPeers    = "peers"    // JSON of each peer's cursor, by name
	metaPolicy   = "policy"   // JSON of the last enabled policy's summary
)

// progress is written with every batch, as big-endian 8-byte integers.
type progress struct {
	head    uint64 // needed once the newest record is deleted
	clock   int64  // shows a clock that went back between two runs
	horizon int64  // shows one that jumped ahead
}

func (p progress) encode() []byte {
	b := binary.BigEndian.AppendUint64(make([]byte, 0, 24), p.head)
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(b, uint64(p.clock)), uint64(p.horizon))
}

// parseProgress also reads what format 1 stored, which ends with the clock.
func parseProgress(b []byte) (p progress, ok bool) {
	if len(b) < 16 {
		return progress{}, false
	}
	return progress{binary.BigEndian.Uint64(b), int64(binary.BigEndian.Uint64(b[8:])), int64(binary.BigEndian.Uint64(b[len(b)-8:]))}, true
}

// meta returns the zero T if the value is absent.
func meta[T any](c store.Contents, name string) (value T) {
	_ = json.Unmarshal(c.Meta[name], &value)
	return value
}

// start loads the store, opens a new epoch and applies RUN-2 to RUN-4. It runs
// before any goroutine, in the writer's place.
func (d *Directory) start() error {
	contents, err := d.load()
	if err != nil {
		return err
	}
	var past []epoch
	p, known := parseProgress(contents.Meta[metaProgress])
	if known {
		d.feed.head = max(d.feed.head, p.head)
		d.clock.last = p.clock
		past = meta[[]epoch](contents, metaEpochs)
	}
	d.epochs, past = nextEpoch(past, d.feed.head)
	d.marks.cursors = meta[map[string]string](contents, metaPeers)
	d.view = d.newView()
	if !d.rules.Enabled {
		return nil
	}

	now := d.clock.now()
	if !known {
		p.horizon = now
	}
	last := meta[wire.Settings](contents, metaSettings)
	// RUN-4 does not count records that expired during the stop. The clock may be
	// wrong, so until it is believed, they are kept by the TTL that they had.
	if e := d.index.oldest(); e != nil && now > e.Timestamp+last.TTLSeconds {
		p.horizon -= max(last.TTLSeconds-d.rules.TTLSeconds, 0)
	}
	d.horizon.resume(p.horizon, now)
	if len(contents.Damage) > 0 || last != d.rules.Settings {
		d.clock.rewind() // REP-8
	}
	var first batch
	first.setMeta(metaEpochs, past)
	first.setMeta(metaSettings, d.rules.Settings)
	d.unsaved = first.meta
	if err := d.startPolicy(contents, last); err != nil {
		d.view.release()
		return err
	}
	if e := d.index.oldest(); e != nil && d.horizon.jump > 0 && d.rules.expired(now, e.Timestamp) {
		d.horizon.announce("the clock is ahead of where the last run left it", d.horizon.jump)
	}
	return nil
}

// load fills the index and the feed, and reports damage.
func (d *Directory) load() (store.Contents, error) {
	contents, err := d.store.Load(func(h store.Header) {
		// Only the loss of a deletion to damage leaves two with one timestamp.
		if twin := d.index.authors[h.Author].at(h.Timestamp); twin != nil {
			d.forget(twin)
			d.damaged = append(d.damaged, twin)
		}
		e := &entry{Header: h}
		d.index.add(e)
		d.feed.add(e)
	})
	for _, damage := range contents.Damage {
		d.totals.damaged(max(damage.Records, 1))
		d.options.Logger.Error("a file of the data folder is damaged", "file", damage.File, "how", damage.What, "recordsLost", damage.Records)
	}
	return contents, err
}

func (d *Directory) runChore(chore func(*batch)) error {
	_, err := d.decideAndCommit([]*task{{chore: chore}})
	return err
}

// LastSettings returns the settings with which the directory in dir was last
// enabled. If it never was, or there is none, the error is [fs.ErrNotExist].
// It changes nothing, and the directory must not be open.
func LastSettings(dir string) (wire.Settings, error) {
	settings, err := lastSettings(dir)
	if err != nil {
		return wire.Settings{}, fmt.Errorf("data folder %s: %w", dir, err)
	}
	return settings, nil
}

func lastSettings(dir string) (wire.Settings, error) {
	s, err := store.Inspect(dir, slog.New(slog.DiscardHandler))
	if err != nil {
		return wire.Settings{}, err
	}
	contents, err := s.Load(func(store.Header) {})
	if err := errors.Join(err, s.Close()); err != nil {
		return wire.Settings{}, err
	}
	if contents.Meta[metaSettings] == nil {
		return wire.Settings{}, fs.ErrNotExist
	}
	return meta[wire.Settings](contents, metaSettings), nil
}
