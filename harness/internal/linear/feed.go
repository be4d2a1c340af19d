package linear

// The checker of subscriptions (SUB-2, G-7).

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/signeddir/signeddir/harness/internal/rig"
	"github.com/signeddir/signeddir/wire"
)

// A Position is what the store was given at one position of the feed.
type Position struct {
	Record  wire.Record
	Deleted int64 // the history's time when the store was first told to delete it, or 0
}

// A Push is an event as its subscriber got it.
type Push struct {
	wire.Event
	At, Now int64 // the history's time and the clock, just afterwards
}

// CheckFeed judges all that one reader was pushed, over any number of
// connections that each resumed from its last cursor, having begun at the start.
// The positions must rise, and each one passed over must have been gone by then.
func CheckFeed(feed map[uint64]*Position, ttl int64, pushes []Push) error {
	var last uint64
	for _, push := range pushes {
		position, _ := strconv.ParseUint(strings.Split(push.Cursor+".", ".")[1], 10, 64) // impl's own layout
		if stored := feed[position]; stored == nil || !rig.Same(stored.Record, push.Record) {
			return fmt.Errorf("SUB-2: the cursor %s does not stand at its record %s", push.Cursor, rig.NameOf(push.Record))
		}
		if position <= last {
			return fmt.Errorf("G-7: position %d was pushed after position %d", position, last)
		}
		for last++; last < position; last++ {
			if p := feed[last]; p != nil && (p.Deleted == 0 || p.Deleted > push.At) && push.Now <= p.Record.Timestamp+ttl {
				return fmt.Errorf("G-7: position %d, %s, was passed over while it was held", last, rig.NameOf(p.Record))
			}
		}
	}
	return nil
}
