package store

import "testing"

// Too low a count would let a merge fill the disk.
func TestKeptBytesCoverTheMergedTables(t *testing.T) {
	for _, payload := range []int{0, 256, 443, 444, 2000} {
		s := openBadger(t, t.TempDir())
		for n := range 20 {
			must(t, s.Commit(spanning(n, payload)))
		}
		kept := s.keptBytes()
		must(t, s.flush())
		must(t, s.merge())
		if size := listedBytes(s.db); size > kept {
			t.Errorf("with payloads of %d, it counted %d bytes for tables of %d", payload, kept, size)
		}
	}
}
