package cluster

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

// A Net joins numbered hosts. Writes never block, and arrive in order after
// the route's latency.
type Net struct {
	mu        sync.Mutex // guards all of the network, with its links
	listeners map[int]*netListener
	links     []*NetLink
	apart     map[[2]int]bool    // routes that carry nothing
	cuts      map[[2]int]float64 // routes to cut, and how far into the next message with a record
	latency   func(from, to int) time.Duration

	records  int // that were sent to the dialling end of a link
	cutsMade int
}

func newNet(latency func(from, to int) time.Duration) *Net {
	return &Net{listeners: map[int]*netListener{}, apart: map[[2]int]bool{}, cuts: map[[2]int]float64{}, latency: latency}
}

func AddressOf(host int) *net.TCPAddr {
	return &net.TCPAddr{IP: net.IPv4(127, 0, 1, byte(host)), Port: 80}
}

func URL(host int) string { return "http://" + AddressOf(host).String() }

func (n *Net) locked(f func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	f()
}

func (n *Net) recordsSent() (count int) {
	n.locked(func() { count = n.records })
	return count
}

// Each changes the links that the dialler has not closed, and wakes their readers.
func (n *Net) Each(change func(*NetLink)) {
	n.locked(func() {
		for _, l := range n.links {
			if !l.Ends[0].closed {
				change(l)
				l.wake()
			}
		}
	})
}

// Separate stalls the route on which from dials to.
func (n *Net) Separate(from, to int) {
	n.locked(func() { n.apart[[2]int{from, to}] = true })
	n.Each(func(l *NetLink) { l.stalled = l.stalled || l.route == [2]int{from, to} })
}

// Heal opens all routes. Stalled links go on if resume is true, and otherwise
// stay silent for good, as after a firewall forgot them.
func (n *Net) Heal(resume bool) {
	n.locked(func() {
		clear(n.apart)
		clear(n.cuts)
	})
	n.Each(func(l *NetLink) {
		l.dead = l.dead || l.stalled && !resume
		l.stalled = l.dead
	})
}

// unplug ends a host's links: with a reset, or else without a word.
func (n *Net) unplug(host int, reset bool) {
	n.locked(func() { delete(n.listeners, host) })
	n.Each(func(l *NetLink) {
		if l.route[0] == host || l.route[1] == host {
			l.reset, l.stalled, l.dead = l.reset || reset, true, true
		}
	})
}

// Transport dials from a host. It reaches nothing but this network.
func (n *Net) Transport(from int) *http.Transport {
	return &http.Transport{DialContext: func(_ context.Context, _, address string) (net.Conn, error) {
		n.mu.Lock()
		defer n.mu.Unlock()
		for to, listener := range n.listeners {
			if AddressOf(to).String() != address {
				continue
			}
			l := &NetLink{net: n, route: [2]int{from, to}, latency: n.latency(from, to), changed: make(chan struct{})}
			l.stalled = n.apart[l.route]
			l.Ends = [2]*connection{{NetLink: l, side: 0}, {NetLink: l, side: 1}}
			n.links = append(n.links, l)
			listener.accepted <- l.Ends[1]
			return l.Ends[0], nil
		}
		return nil, errors.New("connection refused")
	}}
}

type netListener struct {
	net      *Net
	host     int
	accepted chan net.Conn
	closed   chan struct{}
	once     sync.Once
}

func (n *Net) listen(host int) *netListener {
	l := &netListener{net: n, host: host, accepted: make(chan net.Conn, 64), closed: make(chan struct{})}
	n.locked(func() { n.listeners[host] = l })
	return l
}

func (l *netListener) Addr() net.Addr { return AddressOf(l.host) }

func (l *netListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.accepted:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *netListener) Close() error {
	l.once.Do(func() { close(l.closed) })
	l.net.locked(func() {
		if l.net.listeners[l.host] == l {
			delete(l.net.listeners, l.host)
		}
	})
	return nil
}

// A NetLink is one connection. Side 0 dialled it.
type NetLink struct {
	net     *Net
	route   [2]int
	latency time.Duration
	Ends    [2]*connection
	changed chan struct{}

	stalled, dead, reset bool
}

func (l *NetLink) wake() {
	close(l.changed)
	l.changed = make(chan struct{})
}

type connection struct {
	*NetLink
	side     int
	Incoming []packet
	deadline time.Time
	closed   bool
	cut      bool // it can write no more
}

// A packet with no data is the end of the stream.
type packet struct {
	arrives time.Time
	Data    []byte
}

func (c *connection) send(data []byte) {
	other := c.Ends[1-c.side]
	other.Incoming = append(other.Incoming, packet{time.Now().Add(c.latency), data})
	c.wake()
}

func (c *connection) Write(p []byte) (int, error) {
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

func (c *connection) Read(p []byte) (int, error) {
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
		case c.stalled || len(c.Incoming) == 0:
		case now.Before(c.Incoming[0].arrives):
			if arrives := c.Incoming[0].arrives; until.IsZero() || arrives.Before(until) {
				until = arrives
			}
		case c.Incoming[0].Data == nil:
			return 0, io.EOF
		default:
			first := &c.Incoming[0]
			n := copy(p, first.Data)
			if first.Data = first.Data[n:]; len(first.Data) == 0 {
				c.Incoming = c.Incoming[1:]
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

func (c *connection) Close() error {
	c.net.locked(func() {
		if !c.closed {
			c.closed = true
			c.send(nil)
		}
	})
	return nil
}

func (c *connection) SetReadDeadline(t time.Time) error {
	c.net.locked(func() {
		c.deadline = t
		c.wake()
	})
	return nil
}

func (c *connection) SetDeadline(t time.Time) error    { return c.SetReadDeadline(t) }
func (c *connection) SetWriteDeadline(time.Time) error { return nil }
func (c *connection) LocalAddr() net.Addr              { return AddressOf(c.route[c.side]) }
func (c *connection) RemoteAddr() net.Addr             { return AddressOf(c.route[1-c.side]) }
