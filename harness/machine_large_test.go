package harness

import (
	"testing"

	"github.com/signeddir/signeddir/harness/internal/machine"
	"github.com/signeddir/signeddir/harness/internal/rig"
	"github.com/signeddir/signeddir/wire"
)

func TestLargeMachine(t *testing.T) {
	settings := func(total, perAuthor, ttl, tolerance, rate int64) wire.Settings {
		s := rig.Enabled()
		s.MaxEntryBytes, s.MaxTotalEntries, s.MaxEntriesPerAuthor = wire.MaxPayloadBytes, total, perAuthor
		s.TTLSeconds, s.ClockSkewToleranceSeconds, s.PublishRatePerMinute = ttl, tolerance, rate
		return s
	}
	const most = wire.MaxInteger
	edges := []int{0, 1, 23, 24, 255, 256} // where CBOR's lengths grow
	for name, s := range map[string]machine.Scale{
		"many authors": {
			Open: machine.OpenWebSocket, Settings: settings(1050, 1, 86400, 60, most), Start: 1<<31 - 20,
			Authors: 1150, Sizes: edges, Floods: []int{1000, 200, 60},
			MustMeet: []string{"a full batch", "a page of 500", "a page of 1000", "PUB-10", "PUB-13"},
		},
		"long histories": {
			Open: machine.OpenHTTP, Settings: settings(180, 34, 60, 60, most), Start: 1<<32 - 40,
			Authors: 6, Sizes: edges, Floods: []int{400, 260, 260, 100, 30},
			MustMeet: []string{"a long get", "PUB-7", "PUB-8", "PUB-9", "PUB-10", "PUB-13", "expiry"},
		},
		"long payloads": {
			Open: machine.OpenDirect, Settings: settings(120, 2, 86400, 60, most), Start: rig.T0,
			Authors: 90, Sizes: []int{0, 600, 8192, 8193, 16384, 65535, 65536, 65537}, Floods: []int{200, 200, 200, 100},
			MustMeet: []string{"a page that ends at its bytes", "files replaced", "PUB-3"},
		},
		"long lists of a policy": {
			Open: machine.OpenDirect, Settings: settings(150, 1, 40, 30, 6), Start: rig.T0, Policy: true,
			Authors: 400, Sizes: edges, Floods: []int{400, 300, 200, 300, 300, 100, 300},
			MustMeet: []string{"POL-2", "POL-8", "PUB-5", "PUB-13", "expiry", "a policy that removes", "more networks than are named"},
		},
		"the first seconds": {
			Open: machine.OpenHTTP, Settings: settings(most, most, most, most, most), Start: 0,
			Authors: 9, Sizes: edges, Floods: []int{20, 40, 40}, MustMeet: []string{"PUB-2", "PUB-14"},
		},
		"the last seconds": {
			Open: machine.OpenWebSocket, Settings: settings(most, most, most, most, most), Start: most - 150,
			Authors: 9, Sizes: edges, Floods: []int{20, 40, 40}, MustMeet: []string{"PUB-14"},
		},
	} {
		t.Run(name, func(t *testing.T) { machine.RunLarge(t, s) })
	}
}
