package impl

import (
	"log/slog"
	"sync"
	"time"
)

// A clock reads the time in whole seconds, and notices when it goes back.
type clock struct {
	read func() time.Time
	log  *slog.Logger

	mu      sync.Mutex // orders readings, so that a lower one is a real step back
	last    int64
	jumped  chan struct{} // closed, and replaced, at each step back
	rewinds int64         // how many there were
}

func (c *clock) init(read func() time.Time, log *slog.Logger) {
	c.read, c.log, c.jumped = read, log, make(chan struct{})
}

func (c *clock) now() int64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := max(c.read().Unix(), 0)
	if now < c.last {
		c.log.Warn("the clock went back; any peers will be read again from the start", "seconds", c.last-now)
		c.rewindLocked()
	}
	c.last = now
	return now
}

// rewind voids every bookmark, as a step back does.
func (c *clock) rewind() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.rewindLocked()
}

func (c *clock) rewindLocked() {
	c.rewinds++
	close(c.jumped)
	c.jumped = make(chan struct{})
}

// era returns the number of rewinds so far, and a channel that the next closes.
func (c *clock) era() (int64, <-chan struct{}) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.rewinds, c.jumped
}
