package blackbox

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/coder/websocket"

	"github.com/signeddir/signeddir/harness/internal/conform"
	"github.com/signeddir/signeddir/wire"
)

// The checks of section 11 that only a relay of the runner's own can be put to.

var limitChecks = []check{
	{name: "clients that stall delay nobody else", rules: "LIM-3", run: stalledClients},
	{name: "rude clients do not stop the relay", rules: "LIM-3 HTTP-1", run: rudeClients},
	{name: "past its bounds the relay refuses promptly, and it recovers", rules: "LIM-2", run: crowd, waits: true},
	{name: "a record of the longest body is stored", rules: "LIM-1 HTTP-2", run: paddedRecord},
}

const upgradeRequest = "GET /v1/ws HTTP/1.1\r\nHost: relay\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n" +
	"Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n"

// stalledClients puts more behind each stalled reader than the kernel buffers.
func stalledClients(t *trial) {
	r := t.start(config{maxBytes: 65536, proxies: []string{"127.0.0.1"}})
	slow, ok := r.from("127.0.0.2")
	if !ok {
		slow = r.forwarding("192.0.2.1")
	}
	t.note("another source leaves a connection idle, one in its header and one in its body, and subscribes twice without reading")
	slow.raw("")
	slow.raw("GET /v1/records HTTP/1.1\r\nHost: re")
	slow.raw("POST /v1/records HTTP/1.1\r\nHost: relay\r\nContent-Length: 100\r\n\r\n{")
	stalled := []*stream{slow.quietly().stalled(wire.Request{}), slow.quietly().over(overJSON).stalled(wire.Request{})}
	deaf, prompt := slow.dial(), r.quietly().subscribe("")

	records := t.several("a", 130, 65536)
	c := r.quietly().connected()
	for i, record := range records {
		began := time.Now()
		c.store(record)
		if i >= 10 && i < 30 {
			_ = deaf.write(websocket.MessageBinary, wire.Request{ID: 1, Type: wire.TypeList}.Append(nil)) // It may have been closed.
		}
		if s := t.try(func() { prompt.expect("LIM-3 SUB-2", record) }); s != nil {
			t.note("publish %d records of 64 KiB, of which the last took %v", i+1, time.Since(began).Round(time.Second))
			panic(s)
		}
	}
	t.note("publish %s", t.brief(records))
	r.over(overJSON).get(nobody)
	for _, s := range stalled { // It may have been closed, but must not have lost records in silence.
		close(s.resume)
		t.tolerate(func() { s.expect("SUB-2 G-7", records...) })
	}
}

func rudeClients(t *trial) {
	r := t.start()
	r.store(t.record("a", 0))
	for i, rude := range []struct{ what, request, then string }{
		{"sends bytes that are no HTTP", "\x16\x03\x01\x00\xff\r\n\r\n", ""},
		{"asks for //", "GET // HTTP/1.1\r\nHost: relay\r\n\r\n", ""},
		{"has a broken escape in its path", "GET /v1/records/%zz%E0%A4 HTTP/1.1\r\nHost: relay\r\n\r\n", ""},
		{"has a broken escape in its query", "GET /v1/records?cursor=%zz&since=%E0 HTTP/1.1\r\nHost: [\r\n\r\n", ""},
		{"hangs up within its body", "POST /v1/records HTTP/1.1\r\nHost: relay\r\nContent-Length: 100\r\n\r\n{", ""},
		{"asks for /v1/ws without an upgrade", "GET /v1/ws HTTP/1.1\r\nHost: relay\r\n\r\n", ""},
		{"upgrades on another path", strings.Replace(upgradeRequest, "/v1/ws", "/other", 1), ""},
		{"hangs up on its event stream", "GET /v1/subscribe?cursor=start HTTP/1.1\r\nHost: relay\r\n\r\n", ""},
		{"sends a frame without a mask", upgradeRequest, "\x82\x01\x00"},
		{"sends a frame with a reserved opcode", upgradeRequest, "\x83\x80\x00\x00\x00\x00"},
		{"sends a text frame that is no UTF-8", upgradeRequest, "\x81\x81\x00\x00\x00\x00\xff"},
		{"announces a frame of 2^62 bytes", upgradeRequest, "\x82\xff\x40\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00"},
	} {
		t.alone(func() {
			t.note("a client %s, and resets its connection", rude.what)
			conn := r.raw(rude.request)
			await := func(d time.Duration) {
				_ = conn.SetReadDeadline(time.Now().Add(d))
				_, _ = conn.Read(make([]byte, 4096))
			}
			if rude.then != "" {
				await(t.timeout)
				_, _ = io.WriteString(conn, rude.then)
			}
			await(100 * time.Millisecond)
			_ = conn.(*net.TCPConn).SetLinger(0)
			_ = conn.Close()
			r.store(t.record(fmt.Sprint("b", i), 0))
		})
	}

	t.note("WebSocket: ping")
	s := r.dial()
	ctx, cancel := context.WithTimeout(t.ctx, t.timeout)
	defer cancel()
	t.answered(s.conn.Ping(s.conn.CloseRead(ctx)))
}

// crowd opens subscriptions until one is refused. It holds the relay to the
// bounds that /status names, if they are within its reach.
func crowd(t *trial) {
	const reach, enough = 1100, 140
	r := t.start()
	bound := r.running().limit(reach, "maxConnections", "maxConnectionsPerSource", "maxSubscriptions", "maxSubscriptionsPerSource")
	goal := bound + 1
	if bound == reach {
		goal = enough
	}
	publisher := r.connected()
	for n, route := range feedRoutes {
		var streams []*stream
		for began := time.Now(); len(streams) < goal; {
			var s *stream
			asked := time.Now()
			if !t.tolerate(func() { s = r.over(route).quietly().eagerly().subscribe("") }) && time.Since(asked) >= t.timeout {
				t.fail("LIM-2", "with %d %s subscriptions open, the next was neither taken nor refused", len(streams), route)
			}
			if s == nil || s.refused {
				break
			}
			streams = append(streams, s)
			if time.Since(began) > 20*time.Second {
				t.postpone("the relay is too slow to be taken to its bounds")
			}
		}
		t.note("%d %s subscriptions are opened", len(streams), route)
		if bound < reach && len(streams) > bound {
			t.fail("LIM-2", "the limits in /status allow one source %d", bound)
		}
		record := t.record(fmt.Sprint("a", n), 0)
		var status wire.Status
		t.tolerate(func() { status = publisher.eagerly().publish(record).Status })
		if status == wire.Stored {
			for _, s := range streams {
				s.expect("LIM-2 SUB-2", record)
			}
		}
		t.note("they are closed")
		for _, s := range streams {
			s.close()
		}
		r.awaitRoom(route, min(len(streams), 8))
		publisher = r.connected()
	}
}

// awaitRoom requires that n subscriptions can be open again. A relay may need
// two signs of life to notice that the old ones are gone.
func (r *relay) awaitRoom(route route, n int) {
	for waited := time.Duration(0); ; waited += 4 * time.Second {
		opened := 0
		again := newTrial(r.t.ctx, r.t.timeout, r.t.session)
		c := r.over(route).quietly().eagerly()
		c.t = again
		again.try(func() {
			for opened < n && !c.subscribe("").refused {
				opened++
			}
		})
		again.close()
		if opened == n {
			return
		}
		if waited >= 48*time.Second {
			r.t.fail("LIM-2", "after %v, only %d new ones can be opened", waited, opened)
		}
		r.t.sleep(4 * time.Second)
	}
}

func paddedRecord(t *trial) {
	r, record := t.start(), t.record("a", 0)
	body := conform.JSONRecord(record)
	body = append(body, strings.Repeat(" ", maxMessage-len(body))...)
	t.note("POST /v1/records: %s and white space, 131,072 bytes in all, in three parts", t.label(record))
	conn := r.raw(fmt.Sprintf("POST /v1/records HTTP/1.1\r\nHost: %s\r\nContent-Length: %d\r\n\r\n", r.base.Host, len(body)))
	t.must(conn.SetDeadline(time.Now().Add(t.timeout)))
	for _, part := range [][]byte{body[:50], body[50:100], body[100:]} {
		t.sleep(20 * time.Millisecond)
		_, _ = conn.Write(part) // The answer says why it failed.
	}
	resp, err := http.ReadResponse(bufio.NewReader(conn), nil)
	t.answered(err)
	t.expect("", "answer", wire.Stored, kind(t.readResponse(resp).reply(wire.TypeResult)))
	r.holds("ENC-5", record)
}
