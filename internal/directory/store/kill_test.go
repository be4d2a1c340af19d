package store

import (
	"bufio"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/signeddir/signeddir/internal/testkit/need"
)

const killFolder = "SIGNEDDIR_TEST_KILL_FOLDER"

// turnover returns the nth batch, which replaces the one before it.
func turnover(n int) Batch {
	sizes := []int{256, 8192}
	b := batch(n, sizes[n%2])
	if n > 0 {
		b.Deletes = undo(batch(n-1, sizes[(n-1)%2])).Deletes
	}
	return b
}

// heldBatch requires that s holds one batch, whole and sound, and returns its
// number, or -1 if it is empty.
func heldBatch(t *testing.T, s Store) int {
	t.Helper()
	var held []Header
	contents, err := s.Load(func(h Header) { held = append(held, h) })
	if err != nil || contents.Damaged > 0 || len(held) != 0 && len(held) != MaxBatch {
		t.Fatalf("G-5: %d records, %d damaged: %v", len(held), contents.Damaged, err)
	}
	snapshot, n := s.Snapshot(), -1
	defer snapshot.Release()
	for _, h := range held {
		if _, err := snapshot.Read(h); err != nil {
			t.Fatalf("G-5: position %d: %v", h.Position, err)
		}
		n = int(h.Position-1) / MaxBatch
	}
	return n
}

// G-5. A relay seldom reclaims, so this kills a process that does little else.
func TestKillWhileReclaiming(t *testing.T) {
	open := func(dir string) Store {
		s, err := Open(dir, slog.New(slog.DiscardHandler))
		if err != nil {
			t.Fatal(err)
		}
		return s
	}
	if dir := os.Getenv(killFolder); dir != "" {
		s := open(dir)
		for n := heldBatch(t, s) + 1; ; n++ {
			if err := s.Commit(turnover(n)); err != nil {
				t.Fatal(err)
			}
			fmt.Println(n)
			for range 2 { // The second finds the store idle.
				if _, err := s.Reclaim(); err != nil {
					t.Fatal(err)
				}
			}
		}
	}

	dir, dice, kills := t.TempDir(), rand.New(rand.NewPCG(3, 0)), 15
	if need.Long() {
		kills *= 20
	}
	for range kills {
		child := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
		child.Env = append(os.Environ(), killFolder+"="+dir)
		out, _ := child.StdoutPipe()
		if err := child.Start(); err != nil {
			t.Fatal(err)
		}
		promised := -1
		var heard time.Time
		var round time.Duration // the longest, so that kills fall all over one on any machine
		for lines, left := bufio.NewScanner(out), 3+dice.IntN(2); lines.Scan(); heard = time.Now() {
			if promised >= 0 {
				round = max(round, time.Since(heard))
			}
			if _, err := fmt.Sscan(lines.Text(), &promised); err != nil {
				t.Errorf("the process said: %s", lines.Text())
			}
			if left--; left == 0 {
				time.Sleep(time.Duration(dice.Float64() * float64(round)))
				_ = child.Process.Kill()
			}
		}
		_ = child.Wait()
		s := open(dir)
		if held := heldBatch(t, s); held < promised || promised < 0 {
			t.Fatalf("G-5: batch %d was promised, and %d is held", promised, held)
		}
		if err := s.Close(); err != nil {
			t.Fatal(err)
		}
	}
}
