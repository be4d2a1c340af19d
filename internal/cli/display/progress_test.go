package display

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/signeddir/signeddir/internal/testkit/fatal"
)

func fileOf(t *testing.T, size int) *os.File {
	t.Helper()
	f, err := os.Create(filepath.Join(t.TempDir(), "file"))
	if err == nil {
		t.Cleanup(func() { _ = f.Close() })
		err = f.Truncate(int64(size))
	}
	fatal.If(t, err)
	return f
}

func TestProgress(t *testing.T) {
	synctest.Test(t, func(t *testing.T) { // The clock is not real.
		var screen strings.Builder
		log := fileOf(t, 0)
		shown, logged := NewProgress(fileOf(t, 40e6), log, ""), NewProgress(fileOf(t, 40e6), log, "")
		shown.drawOn(&screen, "importing")
		step := func(size int64, took time.Duration) {
			time.Sleep(took)
			for _, p := range []*Progress{shown, logged} {
				if _, err := io.CopyN(io.Discard, p, size); err != nil {
					t.Fatal(err)
				}
				p.Draw()
			}
		}
		step(1e6, 200*time.Millisecond)
		if screen.Len() > 0 {
			t.Errorf("a short job drew %q", screen.String())
		}
		step(9e6, 1800*time.Millisecond)
		for _, want := range []string{"importing", "25%", "10/40 MB", "5.0 MB/s"} {
			if !strings.Contains(screen.String(), want) {
				t.Errorf("%q lacks %q", screen.String(), want)
			}
		}
		screen.Reset()
		shown.Clear()
		if screen.Len() == 0 || strings.TrimSpace(screen.String()) != "" {
			t.Errorf("clearing wrote %q", screen.String())
		}
		if info, err := log.Stat(); err != nil || info.Size() > 0 {
			t.Errorf("it drew on a file that is no terminal: %v", err)
		}
	})
}
