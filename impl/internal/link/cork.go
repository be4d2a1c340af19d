package link

import (
	"bufio"
	"errors"
	"io"
	"sync"
	"sync/atomic"
)

// A cork is the stream under a WebSocket. The library flushes each message; a
// cork lets several share one write.
type cork struct {
	io.ReadWriteCloser
	holding  atomic.Bool // false for the library's own pongs and closes, which go at once
	timedOut atomic.Bool

	mu  sync.Mutex
	buf *bufio.Writer // nil while nothing is held, so an idle connection has none
}

var buffers = sync.Pool{New: func() any { return bufio.NewWriterSize(nil, 32<<10) }}

// Read never returns io.EOF, which the library would take for the end of a
// message that was cut short.
func (c *cork) Read(p []byte) (int, error) {
	n, err := c.ReadWriteCloser.Read(p)
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	return n, err
}

func (c *cork) Write(p []byte) (int, error) {
	c.mu.Lock()
	if c.buf == nil {
		c.buf = buffers.Get().(*bufio.Writer)
		c.buf.Reset(c.ReadWriteCloser)
	}
	n, err := c.buf.Write(p)
	c.mu.Unlock()
	if err == nil && !c.holding.Load() {
		err = c.flush()
	}
	return n, err
}

func (c *cork) flush() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.buf == nil {
		return nil
	}
	err := c.buf.Flush()
	c.buf.Reset(nil)
	buffers.Put(c.buf)
	c.buf = nil
	return err
}

func (c *cork) timeOut() {
	c.timedOut.Store(true)
	_ = c.Close()
}

func (c *cork) explain(err error) error {
	if err != nil && c.timedOut.Load() {
		return ErrTimeout
	}
	return err
}
