package disk

import (
	"testing"

	"github.com/signeddir/signeddir/harness/internal/faults"
)

// PUB-15, PUB-16, G-4, G-5, RUN-1, RUN-3, REP-6.
func TestEveryFileOperation(t *testing.T) { faults.EveryFileOperation(t, 1) }
