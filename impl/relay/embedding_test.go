package relay_test

// The relay in a server that is not its own.

import (
	"bufio"
	"bytes"
	"context"
	"crypto/ed25519"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/coder/websocket"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/signeddir/signeddir/impl"
	"github.com/signeddir/signeddir/impl/relay"
	"github.com/signeddir/signeddir/internal/directory/tuning"
	"github.com/signeddir/signeddir/internal/testkit/fatal"
	"github.com/signeddir/signeddir/internal/testkit/memstore"
	"github.com/signeddir/signeddir/wire"
)

type mounted struct {
	*httptest.Server
	t     *testing.T
	d     *impl.Directory
	relay *relay.Relay
	log   bytes.Buffer // to be read once the server is closed
}

// mount serves a relay behind middleware that wraps its ResponseWriter.
func mount(t *testing.T, limits wire.Limits, wrap func(http.ResponseWriter) http.ResponseWriter, opts ...impl.Option) *mounted {
	settings := wire.DefaultSettings()
	settings.Enabled, settings.MaxEntriesPerAuthor = true, 1000
	m := &mounted{t: t}
	var err error
	m.d, err = impl.Open("", settings, append(opts, tuning.Store(memstore.New()))...)
	fatal.If(t, err)
	m.relay, err = relay.New(m.d, relay.Options{Limits: limits, Logger: slog.New(slog.NewTextHandler(&m.log, nil))})
	fatal.If(t, err)
	m.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) { m.relay.ServeHTTP(wrap(w), req) }))
	t.Cleanup(m.close)
	return m
}

func (m *mounted) close() {
	m.relay.Close()
	m.Close()
	_ = m.d.Close()
}

// fill stores n records of one author, each with 8,000 bytes.
func (m *mounted) fill(n int) wire.PublicKey {
	key, now := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize)), time.Now().Unix()
	var records []wire.Record
	for i := range n {
		records = append(records, wire.Sign(key, now-int64(n-i), make([]byte, 8000)))
	}
	_, err := m.d.Replicate(m.t.Context(), records...)
	fatal.If(m.t, err)
	return records[0].Author
}

func (m *mounted) get(path string) (code int, body *bufio.Reader) {
	response, err := m.Client().Get(m.URL + path)
	fatal.If(m.t, err)
	m.t.Cleanup(func() { _ = response.Body.Close() })
	return response.StatusCode, bufio.NewReader(response.Body)
}

type (
	opaque      struct{ http.ResponseWriter }
	unwrappable struct{ http.ResponseWriter }
	// A forwarder is the older style of wrapper, here around one that hides the connection.
	forwarder struct{ http.ResponseWriter }
)

func (u unwrappable) Unwrap() http.ResponseWriter { return u.ResponseWriter }

func (forwarder) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	return nil, nil, errors.New("not a Hijacker")
}

func plain(w http.ResponseWriter) http.ResponseWriter { return unwrappable{w} }

func TestBehindMiddleware(t *testing.T) {
	for name, c := range map[string]struct {
		wrap  func(http.ResponseWriter) http.ResponseWriter
		works bool
	}{
		"with Unwrap":        {plain, true},
		"without Unwrap":     {func(w http.ResponseWriter) http.ResponseWriter { return opaque{w} }, false},
		"whose Hijack fails": {func(w http.ResponseWriter) http.ResponseWriter { return forwarder{w} }, false},
	} {
		t.Run(name, func(t *testing.T) {
			m := mount(t, wire.Limits{}, c.wrap)
			if code, _ := m.get("/v1/records"); code != 200 {
				t.Errorf("a list: %d", code)
			}
			for range 2 {
				code, body := m.get("/v1/subscribe")
				line, _ := body.ReadString('\n')
				if c.works && !strings.HasPrefix(line, "id: ") || !c.works && (code != 503 || !strings.Contains(line, "Unwrap")) {
					t.Errorf("an event stream: %d %q", code, line)
				}
			}
			for _, path := range []string{"/v1/ws", "/hiverelay"} {
				conn, response, err := websocket.Dial(t.Context(), m.URL+path, nil) //nolint:bodyclose // The library closes it.
				if err == nil {
					if err := conn.Close(websocket.StatusNormalClosure, ""); !c.works || err != nil {
						t.Errorf("%s was upgraded: %v", path, err)
					}
				} else if c.works || response.StatusCode != 503 {
					t.Errorf("%s: %v", path, err)
				}
			}
			m.close()
			for _, cause := range []string{"serve WebSockets", "serve event streams", "slow clients"} {
				if n := strings.Count(m.log.String(), cause); c.works && n != 0 || !c.works && n != 1 {
					t.Errorf("%q was logged %d times", cause, n)
				}
			}
		})
	}
}

func TestServerShutdown(t *testing.T) {
	m := mount(t, wire.Limits{}, plain)
	m.fill(1000) // more than the sockets' buffers take
	_, reading := m.get("/v1/subscribe")
	m.get("/v1/subscribe?cursor=start")                              // It is never read.
	conn, _, err := websocket.Dial(t.Context(), m.URL+"/v1/ws", nil) //nolint:bodyclose // The library closes it.
	fatal.If(t, err)
	defer func() { _ = conn.CloseNow() }()

	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second) // less than the write time-out
	defer cancel()
	fatal.If(t, m.Config.Shutdown(ctx))
	_, err = io.ReadAll(reading)
	fatal.If(t, err)
	if _, _, err := conn.Read(ctx); websocket.CloseStatus(err) != websocket.StatusGoingAway {
		t.Errorf("the WebSocket: %v", err)
	}
}

// Slow middleware can hand on the relay's first stream after Shutdown has begun.
func TestStreamThatArrivesDuringShutdown(t *testing.T) {
	held, begun, ended := make(chan struct{}), make(chan struct{}), make(chan error, 1)
	var slow atomic.Bool
	m := mount(t, wire.Limits{}, func(w http.ResponseWriter) http.ResponseWriter {
		if slow.Load() {
			close(held)
			<-begun
		}
		return w
	})
	m.get("/status")
	slow.Store(true)
	m.Config.RegisterOnShutdown(func() { close(begun) })
	go func() {
		<-held
		ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
		defer cancel()
		ended <- m.Config.Shutdown(ctx)
	}()
	m.get("/v1/subscribe")
	fatal.If(t, <-ended)
}

// LIM-5, where the relay has no socket to close.
func TestHeaviestYieldsInAnotherServer(t *testing.T) {
	d := mount(t, wire.Limits{}, plain).d
	r, err := relay.New(d, relay.Options{Limits: wire.Limits{MaxConnections: 2}})
	fatal.If(t, err)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		req.RemoteAddr = req.URL.Query().Get("from")
		r.ServeHTTP(w, req)
	}))
	defer server.Close()
	defer r.Close()
	m := &mounted{Server: server, t: t}
	_, oldest := m.get("/v1/subscribe?from=heavy")
	m.get("/v1/subscribe?from=heavy")
	if code, _ := m.get("/v1/records?from=light"); code != 200 {
		t.Fatalf("a newcomer: %d", code)
	}
	_, _ = io.Copy(io.Discard, oldest) // It ends.
}

func TestMetricsAreNotPublishedUnasked(t *testing.T) {
	m := mount(t, wire.Limits{}, plain)
	m.fill(3)
	if code, _ := m.get("/metrics"); code != 404 {
		t.Errorf("/metrics: %d", code)
	}
	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(m.relay.Collector())
	families, err := registry.Gather()
	fatal.If(t, err)
	var records float64
	for _, f := range families {
		if name := f.GetName(); !strings.HasPrefix(name, "signeddir_") {
			t.Errorf("%s is not the relay's", name)
		} else if name == "signeddir_records" {
			records = f.GetMetric()[0].GetGauge().GetValue()
		}
	}
	if records != 3 {
		t.Errorf("signeddir_records is %v", records)
	}
}
