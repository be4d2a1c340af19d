package harness

// LIM-2, LIM-3 and SUB-4, on virtual time. The pipes have no buffer, so a
// client that stops reading stalls the relay's very next write.

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/coder/websocket"

	"github.com/signeddir/signeddir/harness/internal/faults"
	"github.com/signeddir/signeddir/harness/internal/machine"
	"github.com/signeddir/signeddir/harness/internal/rig"
	"github.com/signeddir/signeddir/impl"
	"github.com/signeddir/signeddir/impl/relay"
	"github.com/signeddir/signeddir/internal/directory/store"
	"github.com/signeddir/signeddir/internal/testkit/fatal"
	"github.com/signeddir/signeddir/internal/testkit/memstore"
	"github.com/signeddir/signeddir/wire"
)

// A pipeRelay is a relay that listens on pipes.
type pipeRelay struct {
	t     *testing.T
	d     *impl.Directory
	disk  sync.WaitGroup // commits wait for it
	conns chan net.Conn
	done  chan struct{}
	stop  func()
}

// pipeProxy is the source that a pipeRelay trusts as a proxy.
const pipeProxy = 255

func withPipeRelay(t *testing.T, change func(*wire.Limits), test func(*testing.T, *pipeRelay)) {
	synctest.Test(t, func(t *testing.T) {
		limits := wire.DefaultLimits()
		change(&limits)
		p := &pipeRelay{t: t, conns: make(chan net.Conn), done: make(chan struct{})}
		st := faults.NewStore(memstore.New())
		st.Syncing = func(store.Batch) { p.disk.Wait() }
		p.d = rig.OpenStore(t, st, rig.Unlimited(), rig.NewClock())
		r, err := relay.New(p.d, relay.Options{Limits: limits, Logger: rig.Quiet, TrustedProxies: []netip.Prefix{netip.MustParsePrefix("192.0.2.255/32")}})
		fatal.If(t, err)
		var serving sync.WaitGroup
		serving.Go(func() { _ = r.Serve(context.Background(), p, nil) })
		p.stop = func() {
			r.Close()
			serving.Wait()
		}
		t.Cleanup(p.stop)
		test(t, p)
	})
}

func (p *pipeRelay) Addr() net.Addr { return &net.TCPAddr{} }
func (p *pipeRelay) Close() error   { close(p.done); return nil }

func (p *pipeRelay) Accept() (net.Conn, error) {
	select {
	case conn := <-p.conns:
		return conn, nil
	case <-p.done:
		return nil, net.ErrClosed
	}
}

type pipeFrom struct {
	net.Conn
	source byte
}

func (c pipeFrom) RemoteAddr() net.Addr { return &net.TCPAddr{IP: net.IPv4(192, 0, 2, c.source)} }

func (p *pipeRelay) dial(source byte) net.Conn {
	near, far := net.Pipe()
	p.conns <- pipeFrom{far, source}
	p.t.Cleanup(func() { _ = near.Close() })
	synctest.Wait()
	return near
}

func (p *pipeRelay) socket(source byte) rig.RawSocket {
	p.t.Helper()
	transport := &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) { return p.dial(source), nil }}
	conn, _, err := websocket.Dial(p.t.Context(), "ws://relay.test/v1/ws", &websocket.DialOptions{HTTPClient: &http.Client{Transport: transport}})
	fatal.If(p.t, err)
	conn.SetReadLimit(-1)
	s := rig.RawSocket{T: p.t, Conn: conn}
	p.t.Cleanup(s.Close)
	return s
}

// probe requires that a list from source is served, or refused for the named limit.
func (p *pipeRelay) probe(source byte, limit string) {
	p.t.Helper()
	conn := p.dial(source)
	began := time.Now()
	code, body := rawExchange(p.t, conn, "GET /v1/records HTTP/1.1\r\nHost: x\r\nConnection: close\r\n\r\n")
	_ = conn.Close()
	synctest.Wait()
	if limit == "" && code != 200 || limit != "" && (code != 503 || !strings.Contains(body, limit+" (")) || time.Since(began) > 0 {
		p.t.Fatalf("source %d, want limit %q: after %v, %d %.200s", source, limit, time.Since(began), code, body)
	}
}

// hungUp reports whether the relay has closed conn, without reading from it.
func hungUp(conn net.Conn) bool {
	synctest.Wait()
	return errors.Is(conn.SetDeadline(time.Time{}), io.ErrClosedPipe)
}

func TestLimitConnections(t *testing.T) {
	withPipeRelay(t, func(l *wire.Limits) { l.MaxConnections, l.MaxConnectionsPerSource = 3, 2 }, func(t *testing.T, p *pipeRelay) {
		p.dial(1) // It sends nothing, and counts all the same.
		socket := p.socket(1)
		p.probe(1, "maxConnectionsPerSource")
		p.probe(2, "")
		p.dial(2)
		p.probe(2, "maxConnections")
		socket.Close()
		synctest.Wait()
		p.probe(1, "")

		// Those over the limit that never ask are not kept either.
		p.dial(1)
		var over []net.Conn
		for range 40 {
			over = append(over, p.dial(1))
		}
		if hungUp(over[0]) || !hungUp(over[39]) {
			t.Error("only the first few should get time to be told")
		}
		time.Sleep(2 * time.Second)
		if !hungUp(over[0]) {
			t.Error("a connection over the limit was kept")
		}
	})
}

func TestLimitSubscriptions(t *testing.T) {
	withPipeRelay(t, func(l *wire.Limits) { l.MaxSubscriptions, l.MaxSubscriptionsPerSource = 2, 1 }, func(t *testing.T, p *pipeRelay) {
		subscribe := func(source byte, limit string) rig.RawSocket {
			t.Helper()
			s := p.socket(source)
			if r := s.Call(wire.Request{ID: 1, Type: wire.TypeSubscribe}); (limit == "") != (r.Type == wire.TypeFeed) || !strings.Contains(r.Result.Message, limit) {
				t.Fatalf("source %d, want limit %q: %+v", source, limit, r.Result)
			}
			return s
		}
		first := subscribe(1, "")
		subscribe(1, "maxSubscriptionsPerSource (1)")
		subscribe(2, "")
		if code, body := rawExchange(t, p.dial(3), "GET /v1/subscribe HTTP/1.1\r\nHost: x\r\n\r\n"); code != 503 || !strings.Contains(body, "maxSubscriptions (2)") {
			t.Errorf("an event stream: %d %s", code, body)
		}
		first.Close()
		synctest.Wait()
		subscribe(3, "")
	})
}

func TestLimitRequests(t *testing.T) {
	withPipeRelay(t, func(l *wire.Limits) { l.MaxRequests, l.MaxRequestsPerSource = 6, 4 }, func(t *testing.T, p *pipeRelay) {
		publish := func(s rig.RawSocket, first, n int) {
			for i := first; i < first+n; i++ {
				s.Send(wire.Request{ID: 1, Type: wire.TypePublish, Record: rig.Signed(i, rig.T0, "")})
			}
			synctest.Wait()
		}
		p.disk.Add(1)
		one, two := p.socket(1), p.socket(2)
		publish(one, 0, 4)
		p.probe(1, "maxRequestsPerSource")
		p.probe(2, "") // Reads go on while the disk is stuck.
		publish(two, 4, 2)
		p.probe(2, "maxRequests")

		// One connection's pipeline is slowed, not refused.
		go one.Send(wire.Request{ID: 1, Type: wire.TypePublish, Record: rig.Signed(9, rig.T0, "")})
		synctest.Wait()
		p.disk.Done()
		for _, s := range []rig.RawSocket{one, one, one, one, one, two, two} {
			if r := s.Receive().Result; r.Status != wire.Stored {
				t.Fatalf("%+v", r)
			}
		}
		p.probe(1, "")
	})
}

func TestSourceThatStopsReading(t *testing.T) {
	withPipeRelay(t, func(l *wire.Limits) { l.MaxBufferBytes, l.MaxBufferBytesPerSource = 400_000, 200_000 }, func(t *testing.T, p *pipeRelay) {
		p.fill(10, 8192)
		const list = "GET /v1/records HTTP/1.1\r\nHost: x\r\n\r\n"
		stalled := p.stall(1, list)
		p.probe(1, "maxBufferBytesPerSource")
		p.probe(2, "")
		p.socket(2).Send(wire.Request{ID: 1, Type: wire.TypeList})
		p.stall(3, list)
		p.probe(4, "maxBufferBytes")

		time.Sleep(29 * time.Second)
		if hungUp(stalled) {
			t.Error("closed before the write time-out")
		}
		time.Sleep(2 * time.Second)
		if !hungUp(stalled) {
			t.Error("kept after the write time-out")
		}
		for source := range byte(4) {
			p.probe(source, "")
		}
	})
}

const upgrade = "GET /v1/ws HTTP/1.1\r\nHost: x\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n" +
	"Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n"

func TestSourceThatTricklesOrIdles(t *testing.T) {
	for name, c := range map[string]struct {
		start   string
		trickle bool
		limit   time.Duration
	}{
		"nothing":        {"", false, 10 * time.Second},
		"headers":        {"GET /healthz HTTP/1.1\r\nX-Slow: ", true, 10 * time.Second},
		"body":           {"POST /v1/records HTTP/1.1\r\nHost: x\r\nContent-Length: 1000\r\n\r\n", true, 10 * time.Second},
		"message":        {upgrade + "\x82\xe4\x00\x00\x00\x00", true, 10 * time.Second},
		"idle HTTP":      {"GET /healthz HTTP/1.1\r\nHost: x\r\n\r\n", false, 120 * time.Second},
		"idle WebSocket": {upgrade, false, 120 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			withPipeRelay(t, func(*wire.Limits) {}, func(t *testing.T, p *pipeRelay) {
				conn, began := p.dial(1), time.Now()
				go func() { _, _ = io.Copy(io.Discard, conn) }()
				if c.start != "" {
					_, _ = io.WriteString(conn, c.start)
				}
				for !hungUp(conn) && time.Since(began) < time.Hour {
					p.probe(2, "")
					time.Sleep(time.Second)
					if c.trickle {
						_, _ = conn.Write([]byte("x"))
					}
				}
				if kept := time.Since(began); kept < c.limit || kept > c.limit+2*time.Second {
					t.Errorf("kept for %v, want %v", kept, c.limit)
				}
			})
		})
	}
}

// LIM-1, LIM-2: a client that is refused while it sends is told at once, and may
// finish sending, within bounds. A reset would cost it the answer.
func TestSourceRefusedWhileItSends(t *testing.T) {
	for name, c := range map[string]struct {
		header     string
		size, code int
		due, pause time.Duration
		cut        bool
	}{
		"too long":             {size: 8 << 20, code: 413, pause: time.Second},
		"too long, and closes": {header: "Connection: close\r\n", size: 131073, code: 413},
		"over a limit":         {header: "Connection: close\r\n", size: 100_000, code: 503},
		"too slow":             {size: 8 << 20, code: 413, pause: 3 * time.Second, cut: true},
		"endless":              {size: 17 << 20, code: 413, cut: true},
		"already timed out":    {size: 1000, code: 400, due: 10 * time.Second, cut: true},
	} {
		t.Run(name, func(t *testing.T) {
			withPipeRelay(t, func(l *wire.Limits) { l.MaxConnectionsPerSource = 1 }, func(t *testing.T, p *pipeRelay) {
				if c.code == 503 {
					p.socket(1)
				}
				conn, began := p.dial(1), time.Now()
				_, _ = fmt.Fprintf(conn, "POST /v1/records HTTP/1.1\r\nHost: x\r\n%sContent-Length: %d\r\n\r\n", c.header, c.size)
				response, err := http.ReadResponse(bufio.NewReader(conn), nil)
				fatal.If(t, err)
				if _, err := io.ReadAll(response.Body); err != nil || response.StatusCode != c.code || time.Since(began) != c.due {
					t.Errorf("got %d after %v: %v", response.StatusCode, time.Since(began), err)
				}
				time.Sleep(c.pause)
				if _, err := conn.Write(make([]byte, c.size)); (err != nil) != c.cut {
					t.Errorf("sending the body: %v", err)
				}
			})
		})
	}
}

// SUB-4, HTTP-3: a quiet subscription shows life, and outlasts every time-out.
func TestQuietSubscriptions(t *testing.T) {
	withPipeRelay(t, func(*wire.Limits) {}, func(t *testing.T, p *pipeRelay) {
		socket := p.socket(1)
		socket.Call(wire.Request{ID: 1, Type: wire.TypeSubscribe})
		conn := p.dial(1)
		_, _ = fmt.Fprint(conn, "GET /v1/subscribe HTTP/1.1\r\nHost: x\r\n\r\n")
		response, err := http.ReadResponse(bufio.NewReader(conn), nil)
		fatal.If(t, err)
		stream := &machine.EventStream{T: t, Body: conn, Lines: bufio.NewScanner(response.Body)}
		stream.Block()

		for author := range 2 {
			for began := time.Now(); time.Since(began) < 10*time.Minute; {
				last := time.Now()
				feed, block := socket.Receive(), stream.Block()
				if _, comment := block[""]; feed.Type != wire.TypeFeed || !comment || time.Since(last) > 15*time.Second {
					t.Fatalf("after %v: %+v and %v", time.Since(last), feed, block)
				}
			}
			expect(t, p.d, rig.Signed(author, rig.T0, ""), wire.Stored)
			if len(socket.Take(1)) != 1 || len(stream.Take(1)) != 1 {
				t.Error("the record was not pushed")
			}
		}
	})
}

// A relay shuts down in seconds, whatever its clients do.
func TestShutdownWithStalledClients(t *testing.T) {
	withPipeRelay(t, func(*wire.Limits) {}, func(t *testing.T, p *pipeRelay) {
		polite := p.socket(1)
		p.socket(1)
		_, _ = io.WriteString(p.dial(1), "GET /v1/subscribe HTTP/1.1\r\nHost: x\r\n\r\n")
		silent := p.dial(1)
		closed := make(chan error, 1)
		go func() {
			_, _, err := polite.Read(context.Background())
			closed <- err
		}()
		synctest.Wait()
		began := time.Now()
		p.stop()
		if err := <-closed; time.Since(began) > 3*time.Second || websocket.CloseStatus(err) != websocket.StatusGoingAway || !hungUp(silent) {
			t.Errorf("it took %v, and a client saw %v", time.Since(began), err)
		}
	})
}
