// Package child runs a subject's shell command, and ends it together with
// everything that it started.
package child

import (
	"errors"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"time"

	"github.com/signeddir/signeddir/internal/text/printable"
)

// A Process is a running command and its descendants. Call Kill.
type Process struct {
	cmd      *exec.Cmd
	lifeline *os.File      // the processes end when this closes, even if the runner is killed
	exited   chan struct{} // closed once cmd.ProcessState is set
	drained  chan struct{} // closed once no process can write to the log
	logPipe  *os.File
	killing  sync.Once

	mu  sync.Mutex
	log []byte // its end
}

// Start runs command through the shell, with env added to the environment. With
// a nil stdout, standard output goes to the log, as standard error always does.
func Start(command string, env []string, stdin, stdout *os.File) (*Process, error) {
	logPipe, logged, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer logged.Close()
	held, lifeline, err := os.Pipe()
	if err != nil {
		return nil, errors.Join(err, logPipe.Close())
	}
	defer held.Close()

	cmd := shell(command, held)
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), env...), logged, logged
	if stdin != nil {
		cmd.Stdin, cmd.Stdout = stdin, stdout
	}
	if err := cmd.Start(); err != nil {
		return nil, errors.Join(err, logPipe.Close(), lifeline.Close())
	}
	p := &Process{cmd: cmd, lifeline: lifeline, logPipe: logPipe, exited: make(chan struct{}), drained: make(chan struct{})}
	go func() {
		_ = cmd.Wait()
		close(p.exited)
	}()
	go func() {
		_, _ = io.Copy((*tail)(p), logPipe)
		close(p.drained)
	}()
	return p, nil
}

// Exited is closed when the command has ended.
func (p *Process) Exited() <-chan struct{} { return p.exited }

// Ending says how the command ended, or is empty if it has not.
func (p *Process) Ending() string {
	select {
	case <-p.exited:
		return p.cmd.ProcessState.String()
	default:
		return ""
	}
}

// Stop asks the processes to end, gives them until patience is over, and kills them.
func (p *Process) Stop(patience time.Duration) {
	defer p.Kill()
	if p.terminate() != nil {
		return
	}
	deadline := time.After(patience)
	for _, done := range []chan struct{}{p.exited, p.drained} {
		select {
		case <-done:
		case <-deadline:
			return
		}
	}
}

// Kill ends the processes without warning, and returns when they are gone.
func (p *Process) Kill() {
	p.killing.Do(func() {
		p.kill()
		<-p.exited
		p.settle()
		_ = p.lifeline.Close()
		_ = p.logPipe.Close()
	})
}

// settle lets the last words of an ended command arrive. A process that has
// detached itself can keep the pipe open.
func (p *Process) settle() {
	select {
	case <-p.drained:
	case <-time.After(500 * time.Millisecond):
	}
}

type tail Process

func (t *tail) Write(data []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.log = append(t.log, data...)
	t.log = t.log[max(len(t.log)-16<<10, 0):]
	return len(data), nil
}

// Log returns the end of what the processes have logged.
func (p *Process) Log() string {
	if p.Ending() != "" {
		p.settle()
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	return string(p.log)
}

// LastLines is the end of the log, indented and fit for a terminal.
func (p *Process) LastLines(n int) string {
	var lines []string
	for line := range strings.Lines(p.Log()) {
		lines = append(lines, "\n  "+printable.Cut(strings.TrimRight(line, "\r\n"), 200))
	}
	return strings.Join(lines[max(len(lines)-n, 0):], "")
}
