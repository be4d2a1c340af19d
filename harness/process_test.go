package harness

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"sync"
	"testing"
)

// A process is a real `signeddir serve`.
type process struct {
	cmd    *exec.Cmd
	url    string // set by startProcess
	log    lockedBuffer
	exited chan struct{}
}

type lockedBuffer struct {
	mu sync.Mutex
	b  bytes.Buffer
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.b.Write(p)
}

func (b *lockedBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.b.String()
}

// launchProcess starts a relay on a free loopback port, and kills it when the
// test ends. config holds the members of signedDirectory besides enabled.
func launchProcess(t testing.TB, data string, config map[string]any, args ...string) *process {
	t.Helper()
	members := map[string]any{"enabled": true}
	for name, value := range config {
		members[name] = value
	}
	text, _ := json.Marshal(map[string]any{"signedDirectory": members})
	file := filepath.Join(t.TempDir(), "config.json")
	if err := os.WriteFile(file, text, 0o600); err != nil {
		t.Fatal(err)
	}
	args = append([]string{"serve", "--config", file, "--data", data, "--listen", "127.0.0.1:0"}, args...)
	p := &process{cmd: exec.Command(program(t, "signeddir"), args...), exited: make(chan struct{})}
	p.cmd.Stderr = &p.log
	if err := p.cmd.Start(); err != nil {
		t.Fatal(err)
	}
	go func() {
		_ = p.cmd.Wait()
		close(p.exited)
	}()
	t.Cleanup(p.kill)
	return p
}

var listening = regexp.MustCompile(`msg=listening url=(\S+)\s`)

// startProcess is launchProcess that waits until the relay listens.
func startProcess(t testing.TB, data string, config map[string]any, args ...string) *process {
	t.Helper()
	p := launchProcess(t, data, config, args...)
	eventually(t, "the relay listens", func() bool {
		select {
		case <-p.exited:
			t.Fatalf("the relay exited at its start:\n%s", p.log.String())
		default:
		}
		return listening.MatchString(p.log.String())
	})
	p.url = listening.FindStringSubmatch(p.log.String())[1]
	return p
}

// kill sends SIGKILL, and waits for the process to be gone.
func (p *process) kill() {
	_ = p.cmd.Process.Kill()
	<-p.exited
}
