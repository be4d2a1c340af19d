package harness

// The checker of subscriptions (SUB-2, G-7).

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/signeddir/signeddir/wire"
)

// A linearPosition is what the store was given at one position of the feed.
type linearPosition struct {
	record  wire.Record
	deleted int64 // the history's time when the store was first told to delete it, or 0
}

// A linearPush is an event as its subscriber got it.
type linearPush struct {
	wire.Event
	at, now int64 // the history's time and the clock, just afterwards
}

// linearCheckFeed judges all that one reader was pushed, over any number of
// connections that each resumed from its last cursor, having begun at the start.
// The positions must rise, and each one passed over must have been gone by then.
func linearCheckFeed(feed map[uint64]*linearPosition, ttl int64, pushes []linearPush) error {
	var last uint64
	for _, push := range pushes {
		position, _ := strconv.ParseUint(strings.Split(push.Cursor+".", ".")[1], 10, 64) // impl's own layout
		if stored := feed[position]; stored == nil || !faultSame(stored.record, push.Record) {
			return fmt.Errorf("SUB-2: the cursor %s does not stand at its record %s", push.Cursor, linearName(push.Record))
		}
		if position <= last {
			return fmt.Errorf("G-7: position %d was pushed after position %d", position, last)
		}
		for last++; last < position; last++ {
			if p := feed[last]; p != nil && (p.deleted == 0 || p.deleted > push.at) && push.now <= p.record.Timestamp+ttl {
				return fmt.Errorf("G-7: position %d, %s, was passed over while it was held", last, linearName(p.record))
			}
		}
	}
	return nil
}
