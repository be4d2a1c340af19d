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
)

// progress is written with every batch, as two big-endian 8-byte integers.
type progress struct {
	head  uint64 // needed once the newest record is deleted
	clock int64  // shows a clock that went back between two runs
}

func (p progress) encode() []byte {
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, p.head), uint64(p.clock))
}

func (b *batch) setMeta(name string, value any) {
	if b.meta == nil {
		b.meta = map[string][]byte{}
	}
	b.meta[name], _ = json.Marshal(value) // Maps of strings and plain structs always encode.
}

// meta returns the zero T if the value is absent.
func meta[T any](c store.Contents, name string) (value T) {
	_ = json.Unmarshal(c.Meta[name], &value)
	return value
}

// start loads the store, opens a new epoch and applies RUN-2 and RUN-3. It runs
// before any goroutine, in the writer's place.
func (d *Directory) start() error {
	var superfluous []*entry
	contents, err := d.store.Load(func(h store.Header) {
		// Only the loss of a deletion to damage leaves two with one timestamp.
		if twin := d.index.authors[h.Author].at(h.Timestamp); twin != nil {
			d.index.remove(twin)
			d.feed.remove(twin)
			superfluous = append(superfluous, twin)
		}
		e := &entry{Header: h}
		d.index.add(e)
		d.feed.add(e)
	})
	if err != nil {
		return err
	}
	d.damaged = superfluous
	if contents.Damaged > 0 {
		d.totals.damaged(contents.Damaged)
		d.options.Logger.Error("damaged entries were dropped from the store", "count", contents.Damaged)
	}

	var past []epoch
	if p := contents.Meta[metaProgress]; len(p) == 16 {
		d.feed.head = max(d.feed.head, binary.BigEndian.Uint64(p))
		d.clock.last = int64(binary.BigEndian.Uint64(p[8:]))
		past = meta[[]epoch](contents, metaEpochs)
	}
	d.epochs, past = nextEpoch(past, d.feed.head)
	d.marks.cursors = meta[map[string]string](contents, metaPeers)

	d.view = d.newView()
	if d.rules.Enabled {
		if contents.Damaged > 0 || meta[wire.Settings](contents, metaSettings) != d.rules.Settings {
			d.clock.rewind() // REP-8
		}
		err = d.runChore(func(b *batch) {
			b.setMeta(metaEpochs, past)
			b.setMeta(metaSettings, d.rules.Settings)
		})
		if err == nil {
			err = d.trim()
		}
	}
	if err != nil {
		d.view.release()
	}
	return err
}

func (d *Directory) runChore(chore func(*batch)) error {
	_, err := d.decideAndCommit([]*task{{chore: chore}})
	return err
}

// trim is RUN-3, in batches.
func (d *Directory) trim() error {
	var crowded []wire.PublicKey
	for author, own := range d.index.authors {
		if int64(len(own)) > d.rules.MaxEntriesPerAuthor {
			crowded = append(crowded, author)
		}
	}
	evicted := 0
	for full := true; full; {
		err := d.runChore(func(b *batch) {
			d.sweep(b)
			swept := len(b.removed)
			for len(b.removed) < store.MaxBatch {
				if len(crowded) > 0 {
					if own := d.index.authors[crowded[0]]; int64(len(own)) > d.rules.MaxEntriesPerAuthor {
						d.remove(b, d.rules.excess(b.now, own[0], own[len(own)-1]), superseded)
					} else {
						crowded = crowded[1:]
					}
				} else if int64(d.index.len()) > d.rules.MaxTotalEntries {
					d.remove(b, d.rules.excess(b.now, d.index.oldest(), d.index.newest()), capacity)
				} else {
					break
				}
			}
			evicted += len(b.removed) - swept
			full = len(b.removed) == store.MaxBatch
		})
		if err != nil {
			return err
		}
	}
	if evicted > 0 {
		d.options.Logger.Warn("records were evicted to fit the lowered caps", "count", evicted)
	}
	return nil
}

// LastSettings returns the settings with which the directory in dir was last
// enabled. If it never was, or there is none, the error is [fs.ErrNotExist].
// The directory must not be open.
func LastSettings(dir string) (wire.Settings, error) {
	settings, err := lastSettings(dir)
	if err != nil {
		return wire.Settings{}, fmt.Errorf("data folder %s: %w", dir, err)
	}
	return settings, nil
}

func lastSettings(dir string) (wire.Settings, error) {
	if !store.Exists(dir) {
		return wire.Settings{}, fs.ErrNotExist
	}
	s, err := store.Open(dir, slog.New(slog.DiscardHandler))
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
