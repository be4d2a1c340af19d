package conform

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"time"

	"github.com/signeddir/signeddir/internal/text/printable"
)

// A Subject answers one line of Annex A with another. After an error it is not
// asked again.
type Subject interface {
	Ask(ctx context.Context, request []byte) (answer []byte, err error)
}

// maxLine is far above the longest right answer, and bounds the memory that a
// subject can take.
const maxLine = 16 << 20

// A Process is a subject that a shell command starts.
type Process struct {
	cmd     *exec.Cmd
	timeout time.Duration
	input   io.WriteCloser
	output  *os.File
	log     tail

	lines   chan []byte   // closed when the output ends
	readErr error         // why it ended; set before that
	exited  chan struct{} // closed once cmd.ProcessState is set
	running sync.WaitGroup
	broken  bool
}

// Start runs command, which then has timeout for each answer. Call Close.
func Start(command string, timeout time.Duration) (*Process, error) {
	p := &Process{cmd: shell(command), timeout: timeout, lines: make(chan []byte, 1), exited: make(chan struct{})}
	// Not StdoutPipe, which Wait would close with the last answer unread.
	output, theirs, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	p.output, p.cmd.Stdout, p.cmd.Stderr, p.cmd.WaitDelay = output, theirs, &p.log, 500*time.Millisecond
	if p.input, err = p.cmd.StdinPipe(); err == nil {
		err = p.cmd.Start()
	}
	if err != nil {
		return nil, errors.Join(err, output.Close())
	}
	p.running.Go(func() {
		_ = p.cmd.Wait()
		close(p.exited)
	})
	p.running.Go(func() {
		defer close(p.lines)
		scanner := bufio.NewScanner(output)
		scanner.Buffer(make([]byte, 64<<10), maxLine)
		for scanner.Scan() {
			p.lines <- []byte(scanner.Text())
		}
		p.readErr = scanner.Err()
	})
	return p, nil
}

// Ask implements [Subject].
func (p *Process) Ask(ctx context.Context, request []byte) ([]byte, error) {
	// A subject that does not read blocks the write, until Close. One that died
	// fails it, which the end of its output explains better.
	p.running.Go(func() { _, _ = p.input.Write(append(request, '\n')) })
	timer := time.NewTimer(p.timeout)
	defer timer.Stop()
	select {
	case line, ok := <-p.lines:
		if ok {
			return line, nil
		}
		if errors.Is(p.readErr, bufio.ErrTooLong) {
			return nil, p.fault("the subject wrote a line of more than %d MiB", maxLine>>20)
		}
		select {
		case <-p.exited:
			return nil, p.fault("the subject ended without an answer (%v)", p.cmd.ProcessState)
		case <-time.After(min(p.timeout, 5*time.Second)):
			return nil, p.fault("the subject closed its standard output")
		}
	case <-timer.C:
		return nil, p.fault("the subject gave no answer in %v; does it end each line, and flush it?", p.timeout)
	case <-ctx.Done():
		return nil, p.fault("interrupted")
	}
}

func (p *Process) fault(format string, args ...any) error {
	p.broken = true
	text := fmt.Sprintf(format, args...)
	if log := p.log.lines(); len(log) > 0 {
		text += "\nits standard error ended with:\n  " + strings.Join(log, "\n  ")
	}
	return errors.New(text)
}

// Close ends the subject's input, and then the subject and its children. The
// error says how it broke Annex A on its way out.
func (p *Process) Close() (err error) {
	_ = p.input.Close()
	patience := p.timeout
	if p.broken {
		patience = min(patience, time.Second)
	}
	deadline := time.After(patience)
	for lines, exited := p.lines, p.exited; err == nil && (lines != nil || exited != nil); {
		select {
		case line, ok := <-lines:
			if lines = nil; ok {
				err = fmt.Errorf("the subject wrote a line that answers no request: %s", printable.Cut(string(line), 200))
			}
		case <-exited:
			exited = nil
			kill(p.cmd) // A child could keep the output open.
		case <-deadline:
			err = fmt.Errorf("the subject did not exit within %v of the end of its input", patience)
		}
	}
	kill(p.cmd)
	_ = p.output.Close()
	for range p.lines {
	}
	p.running.Wait()
	return err
}

// A tail keeps the end of what is written to it.
type tail struct {
	mu   sync.Mutex
	data []byte
}

func (t *tail) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.data = append(t.data, p...)
	t.data = t.data[max(len(t.data)-4096, 0):]
	return len(p), nil
}

func (t *tail) lines() (lines []string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for line := range strings.Lines(string(t.data)) {
		lines = append(lines, printable.Cut(strings.TrimRight(line, "\r\n"), 200))
	}
	return lines[max(len(lines)-20, 0):]
}
