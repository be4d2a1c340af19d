package conform

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/signeddir/signeddir/harness/internal/conform/child"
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
	child         *child.Process
	timeout       time.Duration
	input, output *os.File

	lines   chan []byte // closed when the output ends
	readErr error       // why it ended; set before that
	running sync.WaitGroup
	broken  bool
}

// Start runs command, which then has timeout for each answer. Call Close.
func Start(command string, timeout time.Duration) (*Process, error) {
	stdin, input, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer stdin.Close()
	output, stdout, err := os.Pipe()
	if err != nil {
		return nil, errors.Join(err, input.Close())
	}
	defer stdout.Close()
	p := &Process{timeout: timeout, input: input, output: output, lines: make(chan []byte, 1)}
	if p.child, err = child.Start(command, nil, stdin, stdout); err != nil {
		return nil, errors.Join(err, input.Close(), output.Close())
	}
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
		case <-p.child.Exited():
			return nil, p.fault("the subject ended without an answer (%v)", p.child.Ending())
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
	if log := p.child.LastLines(20); log != "" {
		text += "\nits standard error ended with:" + log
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
	for lines, exited := p.lines, p.child.Exited(); err == nil && (lines != nil || exited != nil); {
		select {
		case line, ok := <-lines:
			lines = nil
			if ok {
				err = fmt.Errorf("the subject wrote a line that answers no request: %s", printable.Cut(string(line), 200))
			}
		case <-exited:
			exited = nil
			p.child.Kill() // A child could keep the output open.
		case <-deadline:
			err = fmt.Errorf("the subject did not exit within %v of the end of its input", patience)
		}
	}
	p.child.Kill()
	_ = p.output.Close()
	for range p.lines {
	}
	p.running.Wait()
	return err
}
