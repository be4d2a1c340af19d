package main

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/signeddir/signeddir/internal/testkit/fatal"
	"github.com/signeddir/signeddir/internal/testkit/need"
)

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("this did not happen: %s", what)
		}
	}
}

// However the runner ends, the processes of its subject end too. If it has the
// chance, it also finds those that left their group, and removes its files.
func TestNothingIsLeftBehind(t *testing.T) {
	need.Programs(t, "sleep", "setsid")
	runner := filepath.Join(build(t, "signeddir-conform"), "signeddir-conform")
	for _, c := range []struct {
		mode, wrapper string
		signal        syscall.Signal
	}{{"--serve", "setsid", syscall.SIGINT}, {"--serve", "", syscall.SIGKILL}, {"--exec", "", syscall.SIGKILL}} {
		dir, tmp := t.TempDir(), t.TempDir()
		cmd := exec.Command(runner, "--timeout", "10m", c.mode, c.wrapper+` sh -c 'trap "" TERM; echo $$ >>pids; exec sleep 120' & echo $$ >>pids; wait`)
		cmd.Dir, cmd.Env = dir, append(os.Environ(), "TMPDIR="+tmp)
		fatal.If(t, cmd.Start())
		t.Cleanup(func() { _ = cmd.Process.Kill() })
		var pids []string
		eventually(t, "the subject starts", func() bool {
			text, _ := os.ReadFile(filepath.Join(dir, "pids"))
			pids = strings.Fields(string(text))
			return len(pids) == 2
		})
		fatal.If(t, cmd.Process.Signal(c.signal))
		if err := cmd.Wait(); err == nil {
			t.Errorf("%v: the runner passed", c)
		}
		for _, pid := range pids {
			eventually(t, "the subject ends", func() bool {
				stat, err := os.ReadFile(filepath.Join("/proc", pid, "stat"))
				return err != nil || bytes.Contains(stat, []byte(") Z "))
			})
		}
		if left, _ := os.ReadDir(tmp); len(left) > 0 && c.signal != syscall.SIGKILL {
			t.Errorf("%v: the runner left %v", c, left)
		}
	}
}
