package impl

import (
	"bytes"
	"sync/atomic"

	"github.com/signeddir/signeddir/internal/directory/store"
	"github.com/signeddir/signeddir/wire"
)

// recent holds the records that subscribers read last, so that a thousand of
// them cost the store one read. It takes at most 2 MiB. What that gives up: a
// longer payload, or a subscriber far behind the others, goes to the store.
type recent [256]atomic.Pointer[recalled]

const maxRecentPayload = 8192

type recalled struct {
	position uint64
	record   wire.Record
}

func (c *recent) slot(e *entry) *atomic.Pointer[recalled] { return &c[e.Position%uint64(len(c))] }

// load is a loader. It goes to the store from the first entry that c lacks.
func (c *recent) load(from store.Snapshot, entries []*entry) ([]wire.Record, error) {
	records := make([]wire.Record, 0, len(entries))
	for _, e := range entries {
		held := c.slot(e).Load()
		if held == nil || held.position != e.Position {
			break
		}
		records = append(records, copyOf(held.record))
	}
	rest := entries[len(records):]
	if len(rest) == 0 {
		return records, nil
	}
	read, err := owned(from, rest)
	for i, r := range read {
		if e := rest[i]; e.Size <= maxRecentPayload {
			c.slot(e).Store(&recalled{e.Position, copyOf(r)})
		}
	}
	return append(records, read...), err
}

// copyOf keeps c and its callers, who own what they get, from sharing memory.
func copyOf(r wire.Record) wire.Record {
	r.Payload = bytes.Clone(r.Payload)
	return r
}
