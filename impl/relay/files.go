package relay

import (
	"github.com/signeddir/signeddir/internal/directory/store"
	"github.com/signeddir/signeddir/wire"
)

// mostRefusing is how many sockets over the limit may wait to be told so.
const mostRefusing = 256

// fitSockets returns how many connections, and how many more that are being
// refused, leave the store its files in a process that may open so many.
// Strangers could otherwise take the last, and make a compaction lose records.
func fitSockets(files, wanted int64, s wire.Settings) (connections, refusing int64) {
	const others = 64 // listeners, peers, and the program's own
	sockets := files - min(others+store.OpenFiles(s.MaxTotalEntries, s.MaxEntryBytes), files*3/4)
	refusing = max(min(mostRefusing, sockets/4), 1)
	return max(min(wanted, sockets-refusing), 1), refusing
}
