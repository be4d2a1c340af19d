package harness

// LIM-5 and LIM-6, on virtual time.

import (
	"context"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/coder/websocket"

	"github.com/signeddir/signeddir/harness/internal/rig"
	"github.com/signeddir/signeddir/internal/testkit/fatal"
	"github.com/signeddir/signeddir/wire"
)

// stall sends a request and reads nothing.
func (p *pipeRelay) stall(source byte, request string) net.Conn {
	conn := p.dial(source)
	_, _ = io.WriteString(conn, request)
	synctest.Wait()
	return conn
}

func (p *pipeRelay) fill(records, size int) {
	_, err := p.d.Replicate(p.t.Context(), rig.SignedMany(records, func(i int) wire.Record { return rig.Signed(i, rig.T0, strings.Repeat("x", size)) })...)
	fatal.If(p.t, err)
}

func dropped(conns []net.Conn) (n int) {
	for _, conn := range conns {
		if hungUp(conn) {
			n++
		}
	}
	return n
}

func TestHeaviestSourceYields(t *testing.T) {
	const get = "GET %s HTTP/1.1\r\nHost: x\r\n\r\n"
	for name, c := range map[string]struct {
		limit func(*wire.Limits)
		hold  string // a request that takes one of the nine places
	}{
		"connections":   {func(l *wire.Limits) { l.MaxConnections = 9 }, upgrade},
		"subscriptions": {func(l *wire.Limits) { l.MaxSubscriptions = 9 }, fmt.Sprintf(get, "/v1/subscribe")},
		"requests":      {func(l *wire.Limits) { l.MaxRequests = 9 }, fmt.Sprintf(get, "/v1/records")},
		"buffers":       {func(l *wire.Limits) { l.MaxBufferBytes = 9 * wire.MaxRequestBytes }, "POST /v1/records HTTP/1.1\r\nHost: x\r\nContent-Length: 99999\r\n\r\n"},
	} {
		t.Run(name, func(t *testing.T) {
			withPipeRelay(t, c.limit, func(t *testing.T, p *pipeRelay) {
				p.fill(1, 8192)
				held := map[byte][]net.Conn{}
				for _, source := range []byte{1, 2, 2, 2, 3, 3, 3, 3, 3} {
					held[source] = append(held[source], p.stall(source, c.hold))
				}
				_ = p.stall(3, c.hold).Close()
				if dropped(held[1])+dropped(held[2])+dropped(held[3]) > 0 {
					t.Fatal("LIM-5: room was made for the heaviest")
				}

				peer := p.socket(4)
				if r := peer.Call(wire.Request{ID: 1, Type: wire.TypeSubscribe}); r.Type != wire.TypeFeed {
					t.Errorf("LIM-5: a newcomer's subscription: %+v", r.Result)
				}
				p.probe(5, "")
				if light, heavy := dropped(held[1])+dropped(held[2]), dropped(held[3]); light > 0 || heavy < 1 || heavy > 2 {
					t.Errorf("LIM-5: the light sources lost %d connections, and the heaviest %d", light, heavy)
				}
			})
		})
	}
}

func TestHeaviestSourceYieldsBehindAProxy(t *testing.T) {
	withPipeRelay(t, func(l *wire.Limits) { l.MaxConnections, l.MaxConnectionsPerSource = 5, 4 }, func(t *testing.T, p *pipeRelay) {
		request := func(client int, path string) string {
			return fmt.Sprintf("GET %s HTTP/1.1\r\nHost: x\r\nX-Forwarded-For: 198.51.%d.1\r\n\r\n", path, client)
		}
		light := p.stall(pipeProxy, request(1, "/v1/subscribe"))
		var heavy []net.Conn
		for range 4 {
			heavy = append(heavy, p.stall(pipeProxy, request(2, "/v1/subscribe")))
		}
		kept := p.dial(pipeProxy) // The proxy uses it for one client after another.
		for client := 3; client < 10; client++ {
			if code, body := rawExchange(t, kept, request(client, "/v1/records")); code != 200 {
				t.Fatalf("LIM-5: a newcomer: %d %s", code, body)
			}
		}
		if hungUp(light) || dropped(heavy) != 1 {
			t.Errorf("LIM-5: the heaviest lost %d; the lightest was dropped: %t", dropped(heavy), hungUp(light))
		}
	})
}

func TestHealthIsServedAtTheLimit(t *testing.T) {
	withPipeRelay(t, func(l *wire.Limits) { l.MaxConnections = 1 }, func(t *testing.T, p *pipeRelay) {
		p.dial(1)
		p.probe(2, "maxConnections")
		if code, body := rawExchange(t, p.dial(2), "GET /healthz HTTP/1.1\r\nHost: x\r\n\r\n"); code != 200 {
			t.Errorf("%d %s", code, body)
		}
	})
}

// On virtual time only the reckoned part of a page's cost is charged, which is
// about a millisecond for each megabyte.
func TestReadingWithoutPauseIsPaced(t *testing.T) {
	const records = 40
	for name, walk := range map[string]func(rig.RawSocket) (began time.Time, read int){
		"list": func(s rig.RawSocket) (began time.Time, read int) {
			for page := (wire.Page{More: true}); page.More; read += len(page.Records) {
				page = s.Call(wire.Request{ID: 1, Type: wire.TypeList, Cursor: page.Cursor, Limit: 4}).Page
				if read == 0 {
					began = time.Now()
				}
			}
			return began, read
		},
		"subscribe": func(s rig.RawSocket) (began time.Time, read int) {
			s.Send(wire.Request{ID: 1, Type: wire.TypeSubscribe, Cursor: wire.Start})
			read = len(s.Take(1))
			return time.Now(), read + len(s.Take(records-read))
		},
	} {
		t.Run(name, func(t *testing.T) {
			withPipeRelay(t, func(l *wire.Limits) { l.MaxCorePercentPerSource, l.MaxBufferBytesPerSource = 1, mib }, func(t *testing.T, p *pipeRelay) {
				p.fill(records, 8192)
				greedy, start := p.socket(1), time.Now()
				for walks := 0; time.Since(start) < time.Second; walks++ {
					if began, read := walk(greedy); read != records || time.Since(began) > 0 {
						t.Fatalf("LIM-6: a walk that had begun read %d records in %v", read, time.Since(began))
					}
					if walks > 100 {
						t.Fatalf("LIM-6: %d walks in %v", walks, time.Since(start))
					}
				}
				p.probe(2, "")
				start = time.Now()
				if r := greedy.Call(wire.Request{ID: 2, Type: wire.TypeGet, Author: rig.Author(0)}); len(r.Records) != 1 || time.Since(start) > 0 {
					t.Errorf("a get waited %v for the lists: %+v", time.Since(start), r.Result)
				}
			})
		})
	}
}

// LIM-3
func TestPingsKeepAWebSocket(t *testing.T) {
	withPipeRelay(t, func(*wire.Limits) {}, func(t *testing.T, p *pipeRelay) {
		s, closed := p.socket(1), make(chan error, 1)
		go func() {
			_, _, err := s.Read(context.Background())
			closed <- err
		}()
		for range 5 {
			time.Sleep(100 * time.Second)
			fatal.If(t, s.Ping(t.Context()))
		}
		last := time.Now()
		if err := <-closed; websocket.CloseStatus(err) != websocket.StatusNormalClosure || time.Since(last) != 120*time.Second {
			t.Errorf("%v after the last ping: %v", time.Since(last), err)
		}
	})
}
