package impl

import (
	"crypto/rand"
	"strconv"
	"strings"
)

// rememberedEpochs is the bound of FEED-3. What it gives up: the holder of an
// older cursor gets the whole feed again.
const rememberedEpochs = 1000

// epochs turns positions into cursors and back (FEED-4). A cursor is the name
// of the run that issued it, a position, and the feed's head at that time, with
// dots between. It is fixed after Open.
type epochs struct {
	name string
	ends map[string]uint64 // the feed's head when each earlier run ended
}

// An epoch is the stored record of a run, which ends where the next starts.
type epoch struct {
	Name  string `json:"name"`
	Start uint64 `json:"start"`
}

// nextEpoch starts a run at head, and returns the record of runs to store.
func nextEpoch(past []epoch, head uint64) (epochs, []epoch) {
	e := epochs{name: strings.ToLower(rand.Text()[:16]), ends: map[string]uint64{}}
	all := append(past[max(len(past)-rememberedEpochs, 0):], epoch{e.name, head})
	for i, next := range all[1:] {
		e.ends[all[i].Name] = next.Start
	}
	return e, all
}

// cursor stands at position, for a reader of the feed that ended at head.
func (e *epochs) cursor(position, head uint64) string {
	var buf [64]byte
	text := strconv.AppendUint(append(append(buf[:0], e.name...), '.'), position, 10)
	return string(strconv.AppendUint(append(text, '.'), head, 10))
}

// position returns where the cursor's holder stands in this feed. One that saw
// more than this store kept of its epoch starts again: the writes that a restore
// undid may have replaced records before its position, which are now back.
func (e *epochs) position(cursor string, head uint64) uint64 {
	name, numbers, _ := strings.Cut(cursor, ".")
	first, second, _ := strings.Cut(numbers, ".")
	position, errPosition := strconv.ParseUint(first, 10, 64)
	seen, errSeen := strconv.ParseUint(second, 10, 64)
	if name != e.name {
		head = e.ends[name]
	}
	if errPosition != nil || errSeen != nil || position > seen || seen > head {
		return 0
	}
	return position
}
