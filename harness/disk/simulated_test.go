package disk

import (
	"runtime/debug"
	"testing"

	"github.com/signeddir/signeddir/harness/internal/faults"
)

// PUB-15, PUB-16, G-4, G-5, RUN-1, RUN-3, REP-6.
func TestEveryFileOperation(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(1000)) // Badger takes 3 MiB to build even a tiny table.
	faults.EveryFileOperation(t, 1)
}
