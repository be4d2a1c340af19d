package harness

import (
	"testing"

	"github.com/signeddir/signeddir/harness/internal/linear"
	"github.com/signeddir/signeddir/harness/internal/rig"
)

func TestLinearizableInProcess(t *testing.T) { linear.Run(t, rig.Scaled(150), linear.Options{}) }

func TestLinearizableOverNetwork(t *testing.T) {
	linear.Run(t, rig.Scaled(40), linear.Options{Network: true})
}

func TestLinearizableOnBadger(t *testing.T) {
	linear.Run(t, rig.Scaled(5), linear.Options{OnDisk: true})
}
