package api

import (
	"context"
	"net"
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/signeddir/signeddir/internal/gate"
)

// The bounds on what visitors can hold (DX-REG-5). When one is reached, the gate
// drops the heaviest source for a much lighter one.
const (
	maxConnections, maxConnectionsPerSource = 1024, 512
	// maxBytes is for the answers that slow clients have yet to take, and the
	// bodies that they have yet to send.
	maxBytes, maxBytesPerSource = 48 << 20, 24 << 20
	// workers is how many answers are made at once. The other requests wait.
	workers = 8
)

// A Front stands before the routes and the pages, and bounds the connections, the
// work and the memory that visitors can take.
type Front struct {
	next    http.Handler
	gate    gate.Gate
	bytes   *gate.Quota
	working chan struct{}
}

// NewFront returns a front for a handler.
func NewFront(next http.Handler, o Options) *Front {
	return &Front{
		next:    next,
		gate:    gate.Gate{Proxies: o.proxies(), Connections: gate.NewQuota("connections", maxConnections, maxConnectionsPerSource), Refusing: 256},
		bytes:   gate.NewQuota("bytes", maxBytes, maxBytesPerSource),
		working: make(chan struct{}, workers),
	}
}

func (o Options) proxies() gate.Proxies { return gate.Proxies{InFront: o.TrustProxy} }

// Serve serves until ctx ends. It also counts connections that have sent nothing.
func (f *Front) Serve(ctx context.Context, listener net.Listener) error {
	return f.gate.Serve(ctx, &http.Server{
		Handler: f, MaxHeaderBytes: 16 << 10,
		ReadHeaderTimeout: 10 * time.Second, ReadTimeout: 30 * time.Second, WriteTimeout: time.Minute, IdleTimeout: 2 * time.Minute,
	}, listener, nil)
}

func (f *Front) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	f.serve(w, r)
	gate.Linger(w, r)
}

func (f *Front) serve(w http.ResponseWriter, r *http.Request) {
	visit, err := f.gate.Admit(w, r)
	if err != nil {
		busy(w, err)
		return
	}
	defer visit.Close()
	r = r.WithContext(visit.Context)
	m := &metered{ResponseWriter: w, visit: visit, bytes: f.bytes, done: func() {}}
	switch {
	case r.Method != http.MethodGet && r.Method != http.MethodHead:
		// These wait for a client's body or for a pass, so they must not hold a worker.
		if _, err := visit.Take(f.bytes, 2*maxRegistration); err != nil {
			busy(w, err)
			return
		}
	case r.URL.Path != "/api/health":
		select {
		case f.working <- struct{}{}:
			m.done = sync.OnceFunc(func() { <-f.working })
			defer m.done()
		case <-r.Context().Done():
			return
		}
	}
	f.next.ServeHTTP(m, r)
	m.sendHeader()
}

func busy(w http.ResponseWriter, refusal error) {
	clear(w.Header())
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Retry-After", "1")
	w.Header().Set("Connection", "close")
	_ = reply(w, http.StatusServiceUnavailable, members{"error": refusal.Error()}) // a string always encodes
}

// metered trades a request's worker for a lease on its bytes once the answer is
// made, so that a slow client holds the second and never the first.
type metered struct {
	http.ResponseWriter
	visit *gate.Visit
	bytes *gate.Quota
	done  func() // gives the worker back

	status  int // held back until it is known that the answer can be sent
	leased  int64
	refusal error
}

func (m *metered) Unwrap() http.ResponseWriter { return m.ResponseWriter }

func (m *metered) WriteHeader(status int) { m.status = status }

func (m *metered) sendHeader() {
	if m.status != 0 && m.refusal == nil {
		m.ResponseWriter.WriteHeader(m.status)
	}
	m.status = 0
}

func (m *metered) Write(b []byte) (int, error) {
	whole, _ := strconv.ParseInt(m.Header().Get("Content-Length"), 10, 64)
	if more := max(whole, int64(len(b))) - m.leased; more > 0 && m.refusal == nil {
		_, m.refusal = m.visit.Take(m.bytes, more)
		if m.refusal != nil && m.leased > 0 {
			panic(http.ErrAbortHandler) // the one way left to say that it is incomplete
		} else if m.refusal != nil {
			busy(m.ResponseWriter, m.refusal)
		}
		m.leased += more
	}
	m.done()
	if m.refusal != nil {
		return 0, m.refusal
	}
	m.sendHeader()
	return m.ResponseWriter.Write(b)
}
