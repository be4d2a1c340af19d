package harness

import (
	"testing"

	"github.com/signeddir/signeddir/harness/internal/rig"
	"github.com/signeddir/signeddir/internal/testkit/need"
)

func TestMain(m *testing.M) {
	need.AlwaysSkip = true
	rig.Main(m)
}
