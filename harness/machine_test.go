package harness

import (
	"testing"

	"github.com/signeddir/signeddir/harness/internal/machine"
)

func TestMachine(t *testing.T) {
	t.Run("memory", func(t *testing.T) { machine.Run(t, 150, machine.Kind{Open: machine.OpenDirect}) })
	t.Run("badger", func(t *testing.T) { machine.Run(t, 30, machine.Kind{Open: machine.OpenDirect, Badger: true}) })
	t.Run("websocket", func(t *testing.T) { machine.Run(t, 40, machine.Kind{Open: machine.OpenWebSocket}) })
	t.Run("http", func(t *testing.T) { machine.Run(t, 40, machine.Kind{Open: machine.OpenHTTP}) })
	t.Run("policy", func(t *testing.T) { machine.Run(t, 100, machine.Kind{Open: machine.OpenDirect, Policy: true}) })
	t.Run("reserve-on-disk", func(t *testing.T) {
		machine.Run(t, 25, machine.Kind{Open: machine.OpenHTTP, Badger: true, Policy: true})
	})
}
