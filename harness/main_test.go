package harness

import (
	"testing"

	"github.com/signeddir/signeddir/harness/internal/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }
