package impl

import (
	"bytes"
	"sync/atomic"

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

// through returns read, with the records in c spared it.
func (c *recent) through(read readFunc) readFunc {
	return func(e *entry) (wire.Record, error) {
		if e.Size > maxRecentPayload {
			return read(e)
		}
		slot := &c[e.Position%uint64(len(c))]
		held := slot.Load()
		if held == nil || held.position != e.Position {
			r, err := read(e)
			if err != nil {
				return r, err
			}
			held = &recalled{e.Position, r}
			slot.Store(held)
		}
		r := held.record
		r.Payload = bytes.Clone(r.Payload) // The caller owns it.
		return r, nil
	}
}
