package harness

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/signeddir/signeddir/harness/internal/rig"
	"github.com/signeddir/signeddir/impl"
	"github.com/signeddir/signeddir/impl/relay"
	"github.com/signeddir/signeddir/internal/testkit/fatal"
	"github.com/signeddir/signeddir/wire"
)

// LIST-1. A relay builds pages in memory that it uses again, and one that is too
// long for that memory goes on outside it.
func TestPagesShareNoMemory(t *testing.T) {
	const n, readers = 600, 6
	records := rig.SignedMany(n, func(i int) wire.Record { return rig.Signed(i, rig.T0, strings.Repeat(fmt.Sprintf("%08d", i), 1000)) })
	d := rig.OpenFolder(t, t.TempDir(), rig.Enabled(), rig.NewClock(), impl.WithMaxPageBytes(2*mib))
	_, err := d.Replicate(t.Context(), records...)
	fatal.If(t, err)
	url, _ := rig.StartRelay(t, d, relay.Options{})

	owned := rig.ListAll(t, d)
	var reading sync.WaitGroup
	for reader := range readers {
		socket := rig.DialSocket(t, url, nil)
		reading.Go(func() {
			for range 10 {
				listed := 0
				for page := (wire.Page{More: true}); page.More; {
					page = socket.Call(wire.Request{ID: 1, Type: wire.TypeList, Cursor: page.Cursor, Limit: int64(20 << reader)}).Page
					for _, r := range page.Records {
						if listed++; !rig.Same(r, records[listed-1]) {
							t.Errorf("reader %d: record %d has the payload %.16q", reader, listed-1, r.Payload)
							return
						}
					}
				}
				if listed != n {
					t.Errorf("reader %d: %d records", reader, listed)
				}
			}
		})
	}
	reading.Wait()
	if !slices.EqualFunc(owned, records, rig.Same) {
		t.Error("a page that its caller owns was changed")
	}
}
