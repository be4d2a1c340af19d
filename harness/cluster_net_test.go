package harness

// A network in memory, on the virtual time of testing/synctest.

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"sync"
	"time"
)

// A simNet joins numbered hosts. Writes never block, and arrive in order after
// the route's latency.
type simNet struct {
	mu        sync.Mutex // guards all of the network, with its links
	listeners map[int]*simListener
	links     []*simLink
	apart     map[[2]int]bool    // routes that carry nothing
	cuts      map[[2]int]float64 // routes to cut, and how far into the next message with a record
	latency   func(from, to int) time.Duration

	records  int // that were sent to the dialling end of a link
	cutsMade int
}

func newSimNet(latency func(from, to int) time.Duration) *simNet {
	return &simNet{listeners: map[int]*simListener{}, apart: map[[2]int]bool{}, cuts: map[[2]int]float64{}, latency: latency}
}

func simAddress(host int) *net.TCPAddr {
	return &net.TCPAddr{IP: net.IPv4(127, 0, 1, byte(host)), Port: 80}
}

func simURL(host int) string { return "http://" + simAddress(host).String() }

func (n *simNet) locked(f func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	f()
}

func (n *simNet) recordsSent() (count int) {
	n.locked(func() { count = n.records })
	return count
}

// each changes the links that the dialler has not closed, and wakes their readers.
func (n *simNet) each(change func(*simLink)) {
	n.locked(func() {
		for _, l := range n.links {
			if !l.ends[0].closed {
				change(l)
				l.wake()
			}
		}
	})
}

// separate stalls the route on which from dials to.
func (n *simNet) separate(from, to int) {
	n.locked(func() { n.apart[[2]int{from, to}] = true })
	n.each(func(l *simLink) { l.stalled = l.stalled || l.route == [2]int{from, to} })
}

// heal opens all routes. Stalled links go on if resume is true, and otherwise
// stay silent for good, as after a firewall forgot them.
func (n *simNet) heal(resume bool) {
	n.locked(func() {
		clear(n.apart)
		clear(n.cuts)
	})
	n.each(func(l *simLink) {
		l.dead = l.dead || l.stalled && !resume
		l.stalled = l.dead
	})
}

// unplug ends a host's links: with a reset, or else without a word.
func (n *simNet) unplug(host int, reset bool) {
	n.locked(func() { delete(n.listeners, host) })
	n.each(func(l *simLink) {
		if l.route[0] == host || l.route[1] == host {
			l.reset, l.stalled, l.dead = l.reset || reset, true, true
		}
	})
}

// transport dials from a host. It reaches nothing but this network.
func (n *simNet) transport(from int) *http.Transport {
	return &http.Transport{DialContext: func(_ context.Context, _, address string) (net.Conn, error) {
		n.mu.Lock()
		defer n.mu.Unlock()
		for to, listener := range n.listeners {
			if simAddress(to).String() != address {
				continue
			}
			l := &simLink{net: n, route: [2]int{from, to}, latency: n.latency(from, to), changed: make(chan struct{})}
			l.stalled = n.apart[l.route]
			l.ends = [2]*simConn{{simLink: l, side: 0}, {simLink: l, side: 1}}
			n.links = append(n.links, l)
			listener.accepted <- l.ends[1]
			return l.ends[0], nil
		}
		return nil, errors.New("connection refused")
	}}
}

type simListener struct {
	net      *simNet
	host     int
	accepted chan net.Conn
	closed   chan struct{}
	once     sync.Once
}

func (n *simNet) listen(host int) *simListener {
	l := &simListener{net: n, host: host, accepted: make(chan net.Conn, 64), closed: make(chan struct{})}
	n.locked(func() { n.listeners[host] = l })
	return l
}

func (l *simListener) Addr() net.Addr { return simAddress(l.host) }

func (l *simListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.accepted:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *simListener) Close() error {
	l.once.Do(func() { close(l.closed) })
	l.net.locked(func() {
		if l.net.listeners[l.host] == l {
			delete(l.net.listeners, l.host)
		}
	})
	return nil
}

// A simLink is one connection. Side 0 dialled it.
type simLink struct {
	net     *simNet
	route   [2]int
	latency time.Duration
	ends    [2]*simConn
	changed chan struct{}

	stalled, dead, reset bool
}

func (l *simLink) wake() {
	close(l.changed)
	l.changed = make(chan struct{})
}

type simConn struct {
	*simLink
	side     int
	incoming []simPacket
	deadline time.Time
	closed   bool
	cut      bool // it can write no more
}

// A simPacket with no data is the end of the stream.
type simPacket struct {
	arrives time.Time
	data    []byte
}

func (c *simConn) send(data []byte) {
	other := c.ends[1-c.side]
	other.incoming = append(other.incoming, simPacket{time.Now().Add(c.latency), data})
	c.wake()
}

func (c *simConn) Write(p []byte) (int, error) {
	c.net.mu.Lock()
	defer c.net.mu.Unlock()
	if c.closed || c.cut || c.reset {
		return 0, net.ErrClosed
	}
	// A server's frames are not masked, so its records can be seen going by.
	records := bytes.Count(p, []byte("authorPubkey"))
	c.net.records += records
	if part, armed := c.net.cuts[c.route]; armed && records > 0 {
		delete(c.net.cuts, c.route)
		c.net.cutsMade++
		c.cut = true
		c.send(bytes.Clone(p[:1+int(part*float64(len(p)-1))]))
		c.send(nil)
	} else if len(p) > 0 {
		c.send(bytes.Clone(p))
	}
	return len(p), nil
}

func (c *simConn) Read(p []byte) (int, error) {
	c.net.mu.Lock()
	defer c.net.mu.Unlock()
	for {
		now, until := time.Now(), c.deadline
		switch {
		case c.closed:
			return 0, net.ErrClosed
		case c.reset:
			return 0, errors.New("connection reset by peer")
		case !until.IsZero() && !now.Before(until):
			return 0, os.ErrDeadlineExceeded
		case c.stalled || len(c.incoming) == 0:
		case now.Before(c.incoming[0].arrives):
			if arrives := c.incoming[0].arrives; until.IsZero() || arrives.Before(until) {
				until = arrives
			}
		case c.incoming[0].data == nil:
			return 0, io.EOF
		default:
			first := &c.incoming[0]
			n := copy(p, first.data)
			if first.data = first.data[n:]; len(first.data) == 0 {
				c.incoming = c.incoming[1:]
			}
			return n, nil
		}
		var alarm <-chan time.Time
		if !until.IsZero() {
			alarm = time.After(until.Sub(now))
		}
		changed := c.changed
		c.net.mu.Unlock()
		select {
		case <-changed:
		case <-alarm:
		}
		c.net.mu.Lock()
	}
}

func (c *simConn) Close() error {
	c.net.locked(func() {
		if !c.closed {
			c.closed = true
			c.send(nil)
		}
	})
	return nil
}

func (c *simConn) SetReadDeadline(t time.Time) error {
	c.net.locked(func() {
		c.deadline = t
		c.wake()
	})
	return nil
}

func (c *simConn) SetDeadline(t time.Time) error    { return c.SetReadDeadline(t) }
func (c *simConn) SetWriteDeadline(time.Time) error { return nil }
func (c *simConn) LocalAddr() net.Addr              { return simAddress(c.route[c.side]) }
func (c *simConn) RemoteAddr() net.Addr             { return simAddress(c.route[1-c.side]) }
