package rig

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"sync"
	"testing"

	"github.com/signeddir/signeddir/internal/testkit/fatal"
	"github.com/signeddir/signeddir/internal/testkit/need"
)

var binaries struct {
	sync.Mutex
	dir   string
	built map[string]string
}

// Program builds one of the programs under cmd/, once, and returns its path.
func Program(t testing.TB, name string) string {
	t.Helper()
	binaries.Lock()
	defer binaries.Unlock()
	if binaries.dir == "" {
		dir, err := os.MkdirTemp("", "signeddir-bin")
		fatal.If(t, err)
		binaries.dir, binaries.built = dir, map[string]string{}
	}
	if binaries.built[name] == "" {
		path := filepath.Join(binaries.dir, name)
		build := exec.Command("go", "build", "-o", path, "./cmd/"+name)
		build.Dir = need.Root(t)
		if out, err := build.CombinedOutput(); err != nil {
			t.Fatalf("go build: %v\n%s", err, bytes.TrimSpace(out))
		}
		binaries.built[name] = path
	}
	return binaries.built[name]
}

// A Process is a real `signeddir serve`.
type Process struct {
	Cmd    *exec.Cmd
	URL    string // set by StartProcess
	Log    LockedBuffer
	Exited chan struct{}
}

type LockedBuffer struct {
	mu sync.Mutex
	b  bytes.Buffer
}

func (b *LockedBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.b.Write(p)
}

func (b *LockedBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.b.String()
}

// LaunchProcess starts a relay on a free loopback port, and kills it when the
// test ends. config holds the members of signedDirectory besides enabled.
func LaunchProcess(t testing.TB, data string, config map[string]any, args ...string) *Process {
	t.Helper()
	members := map[string]any{"enabled": true}
	for name, value := range config {
		members[name] = value
	}
	text, _ := json.Marshal(map[string]any{"signedDirectory": members})
	file := filepath.Join(t.TempDir(), "config.json")
	fatal.If(t, os.WriteFile(file, text, 0o600))
	args = append([]string{"serve", "--config", file, "--data", data, "--listen", "127.0.0.1:0"}, args...)
	p := &Process{Cmd: exec.Command(Program(t, "signeddir"), args...), Exited: make(chan struct{})}
	p.Cmd.Stderr = &p.Log
	fatal.If(t, p.Cmd.Start())
	go func() {
		_ = p.Cmd.Wait()
		close(p.Exited)
	}()
	t.Cleanup(p.Kill)
	return p
}

var Listening = regexp.MustCompile(`msg=listening url=(\S+)\s`)

// StartProcess is LaunchProcess that waits until the relay listens.
func StartProcess(t testing.TB, data string, config map[string]any, args ...string) *Process {
	t.Helper()
	p := LaunchProcess(t, data, config, args...)
	Eventually(t, "the relay listens", func() bool {
		select {
		case <-p.Exited:
			t.Fatalf("the relay exited at its start:\n%s", p.Log.String())
		default:
		}
		return Listening.MatchString(p.Log.String())
	})
	p.URL = Listening.FindStringSubmatch(p.Log.String())[1]
	return p
}

// Kill sends SIGKILL, and waits for the process to be gone.
func (p *Process) Kill() {
	_ = p.Cmd.Process.Kill()
	<-p.Exited
}
