// Package link is one WebSocket connection that carries binary messages, for
// relays, clients and followers. It adds to the WebSocket library what they all
// need: time-outs, a bound on memory, and few system calls for many small
// messages.
package link

import (
	"context"
	"errors"
	"io"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/coder/websocket"
)

// Errors of Receive.
var (
	// ErrText reports a text message, which was skipped. The Conn is usable.
	ErrText = errors.New("a text message arrived, and the protocol is binary")
	// ErrTooLong reports a message over the limit. Close the Conn.
	ErrTooLong = errors.New("a message is over the size limit")
	// ErrTimeout reports that the other side took too long, and the Conn is closed.
	ErrTimeout = errors.New("the other side timed out")
)

// A Conn may have one goroutine receiving, and any number sending.
type Conn struct {
	ws      *websocket.Conn
	raw     *cork
	closing atomic.Bool // CloseWith has begun, and reads too

	readTimer alarm
	idle      atomic.Int64 // Bounds.Idle until a message begins, and then 0
	lastSize  int          // of the last message that was not small

	sendMu       sync.Mutex
	writeTimer   alarm
	writeTimeout time.Duration
}

func newConn(ws *websocket.Conn, raw *cork, writeTimeout time.Duration) *Conn {
	ws.SetReadLimit(-1) // Receive has its own.
	return &Conn{ws: ws, raw: raw, writeTimeout: writeTimeout, readTimer: alarm{ring: raw.timeOut}, writeTimer: alarm{ring: raw.timeOut}}
}

// SmallMessage is the size up to which Receive asks no leave to hold a message.
const SmallMessage = 16 << 10

var scratch = sync.Pool{New: func() any { return new([SmallMessage]byte) }}

// Bounds says what Receive will put up with. A zero time is no limit.
type Bounds struct {
	MaxBytes int
	Idle     time.Duration // until a message begins
	Read     time.Duration // from then until it ends
	// Large, if not nil, is called once a message proves not to be small. If it
	// returns an error, Receive skips the message and returns that.
	Large func() error
}

// Receive returns the next message, which the caller owns.
func (c *Conn) Receive(b Bounds) ([]byte, error) {
	defer c.readTimer.set(0)
	c.idle.Store(int64(b.Idle))
	c.readTimer.set(b.Idle)
	kind, r, err := c.ws.Reader(context.Background())
	if err != nil {
		return nil, c.raw.explain(err)
	}
	c.idle.Store(0)
	c.readTimer.set(b.Read)
	limited := &io.LimitedReader{R: r, N: int64(b.MaxBytes) + 1}

	var message []byte
	refusal := ErrText
	if kind == websocket.MessageBinary {
		message, refusal, err = c.read(limited, b)
	}
	if refusal != nil && err == nil {
		_, err = io.Copy(io.Discard, limited)
	}
	switch {
	case err != nil:
		return nil, c.raw.explain(err)
	case limited.N == 0:
		return nil, ErrTooLong
	}
	return message, refusal
}

// heard takes a ping or a pong for a sign of life, unless a message is under way.
func (c *Conn) heard() {
	if idle := c.idle.Load(); idle > 0 && !c.closing.Load() {
		c.readTimer.set(time.Duration(idle))
	}
}

func (c *Conn) read(r io.Reader, b Bounds) (message []byte, refusal, err error) {
	small := scratch.Get().(*[SmallMessage]byte)
	defer scratch.Put(small)
	message, done, err := fill(r, small[:0])
	if done || err != nil {
		return append([]byte{}, message...), nil, err
	}
	if b.Large != nil {
		if refusal := b.Large(); refusal != nil {
			return nil, refusal, nil
		}
	}
	// Pages come in runs of one size, so the last is a good guess.
	for guess := c.lastSize + 1024; !done && err == nil; {
		room := min(max(guess, 2*len(message)), b.MaxBytes+2)
		message, done, err = fill(r, slices.Grow(message, room-len(message)))
	}
	c.lastSize = len(message)
	return message, nil, err
}

// fill reads until buf is at its capacity or r ends.
func fill(r io.Reader, buf []byte) (_ []byte, done bool, _ error) {
	for len(buf) < cap(buf) {
		n, err := r.Read(buf[len(buf):cap(buf)])
		buf = buf[:len(buf)+n]
		if err == io.EOF { // A wrapped EOF is a broken connection.
			return buf, true, nil
		} else if err != nil {
			return buf, false, err
		}
	}
	return buf, false, nil
}

// Send writes a message, and any that were queued.
func (c *Conn) Send(message []byte) error { return c.write(message, true, true) }

// Queue is Send for a caller that will soon call Send or Flush. It may leave
// the message in a small buffer until then.
func (c *Conn) Queue(message []byte) error { return c.write(message, true, false) }

// Flush writes what Queue left.
func (c *Conn) Flush() error { return c.write(nil, false, true) }

func (c *Conn) write(message []byte, send, flush bool) (err error) {
	c.sendMu.Lock()
	defer c.sendMu.Unlock()
	c.writeTimer.set(c.writeTimeout)
	defer c.writeTimer.set(0)
	if send {
		c.raw.holding.Store(true)
		err = c.ws.Write(context.Background(), websocket.MessageBinary, message)
		c.raw.holding.Store(false)
	}
	if err != nil {
		_ = c.raw.flush() // The cork may have caught the library's close frame.
	} else if flush {
		err = c.raw.flush()
	}
	return c.raw.explain(err)
}

// Close drops the connection at once, and ends any Receive or Send.
func (c *Conn) Close() {
	_ = c.raw.Close()
	_ = c.ws.CloseNow()
}

// CloseWith tells the other side why, but gives it only a second to listen.
func (c *Conn) CloseWith(code websocket.StatusCode, reason string) {
	c.closing.Store(true)
	impatient := time.AfterFunc(time.Second, func() { _ = c.raw.Close() })
	defer impatient.Stop()
	_ = c.ws.Close(code, reason)
}

// An alarm closes the connection unless it is set again in time.
type alarm struct {
	ring  func()
	timer *time.Timer
}

func (a *alarm) set(d time.Duration) {
	switch {
	case d > 0 && a.timer == nil:
		a.timer = time.AfterFunc(d, a.ring)
	case d > 0:
		a.timer.Reset(d)
	case a.timer != nil:
		a.timer.Stop()
	}
}
