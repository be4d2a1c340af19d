package client

import (
	"encoding/binary"
	"testing"

	"github.com/signeddir/signeddir/wire"
)

func TestMarksAreBoundedAndKeepTheRecent(t *testing.T) {
	author := func(i int) (k wire.PublicKey) {
		binary.BigEndian.PutUint64(k[:], uint64(i))
		return k
	}
	var table marks
	m := mark{timestamp: 2}
	for i := range 3 * marksKept {
		table.raise(author(i), m)
		if held := len(table.recent) + len(table.past); held > 2*marksKept {
			t.Fatalf("it holds %d marks", held)
		}
		if old := max(i+1-marksKept, 0); !table.reaches(author(old), m) {
			t.Fatalf("after author %d it has forgotten author %d", i, old)
		}
	}
	last := author(3*marksKept - 1)
	table.raise(last, mark{timestamp: 1})
	if !table.reaches(last, m) || table.reaches(last, mark{timestamp: 3}) {
		t.Error("an older record changed a mark")
	}
}
