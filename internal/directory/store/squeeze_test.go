package store

import "testing"

// A squeeze that keeps more than it counted could fill the disk.
func TestKeptBytesCoverTheMergedTables(t *testing.T) {
	for _, payload := range []int{0, 256, 443, 444, 2000} {
		s := openBadger(t, t.TempDir())
		squeeze := func() {
			kept := s.keptBytes()
			must(t, s.squeeze())
			if size := listedBytes(s.db); size > kept || size == 0 {
				t.Errorf("with payloads of %d, it counted %d bytes for tables of %d", payload, kept, size)
			}
		}
		for n := range 20 {
			must(t, s.Commit(spanning(n, payload)))
		}
		squeeze()
		for n := range 10 { // These stay in the memtable.
			must(t, s.Commit(undo(spanning(n, payload))))
		}
		squeeze()
	}
}
