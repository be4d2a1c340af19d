// Package relay serves a directory over HTTP and WebSocket: the routes of
// SPEC.md, sections 9 and 10 and annex B, and /metrics.
//
// Call [New], and then either [Relay.Serve] on a listener, or mount the Relay
// in a server of your own and call [Relay.Close] before closing the directory.
// Everything that a client can make it hold is bounded by [wire.Limits].
package relay

import (
	"cmp"
	"context"
	"log/slog"
	"net/http"
	"net/netip"
	"runtime"
	"sync"
	"time"

	"github.com/signeddir/signeddir/impl"
	"github.com/signeddir/signeddir/wire"
)

// Options configure a Relay. The zero value is ready to use.
type Options struct {
	// TrustedProxies are the addresses whose X-Forwarded-For is believed.
	TrustedProxies []netip.Prefix
	// TrustedHiveRelays are the transport keys of HiveRelay relays whose
	// records are replicated, when one of TrustedBridges connects them.
	TrustedHiveRelays []wire.PublicKey
	// TrustedBridges are the keys of the operator's hyperswarm-bridge programs.
	// A bridge's address must be in TrustedProxies as well.
	TrustedBridges []wire.PublicKey
	// Limits are [wire.DefaultLimits] if zero. MaxPageBytes and MaxSources are
	// only advertised here: give them to the directory with its options.
	Limits wire.Limits
	// Peers, if not nil, reports on followed peers for /status and /metrics.
	Peers func() []wire.PeerStatus
	// Logger is [slog.Default] if nil. No client can make it log above Debug.
	Logger *slog.Logger
}

// A Relay is an [http.Handler].
type Relay struct {
	d       *impl.Directory
	options Options
	mux     *http.ServeMux

	connections, subscriptions, requests, buffers *quota

	refusing int64 // how many sockets may wait for a refusal
	// building admits a few replies at a time to the making, when their size is
	// not yet known. No client can hold a place: it covers no network I/O.
	building chan struct{}
	unread   unread

	hivePeers []*hivePeer

	closing  context.Context
	stop     context.CancelFunc
	mu       sync.RWMutex // orders handlers.Add before Close's Wait
	handlers sync.WaitGroup
}

// New returns a Relay for d. It fails only if a limit is out of range. It lowers
// MaxConnections if the process may open too few files for them and the store.
func New(d *impl.Directory, o Options) (*Relay, error) {
	o.Limits = cmp.Or(o.Limits, wire.DefaultLimits())
	o.Logger = cmp.Or(o.Logger, slog.Default())
	l := o.Limits
	if err := l.Validate(); err != nil {
		return nil, err
	}
	files := mostOpenFiles()
	fit, refusing := fitSockets(files, l.MaxConnections, d.Settings())
	if fit < l.MaxConnections {
		o.Logger.Warn("maxConnections is lowered to leave the store its files; raise the limit on open files (ulimit -n)",
			"from", l.MaxConnections, "to", fit, "openFiles", files)
		if l.MaxConnectionsPerSource < l.MaxConnections { // One source must still leave some.
			l.MaxConnectionsPerSource = min(l.MaxConnectionsPerSource, (fit+1)/2)
		}
		l.MaxConnections = fit
		o.Limits = l
	}
	r := &Relay{
		d: d, options: o, mux: http.NewServeMux(), refusing: refusing,
		connections:   newQuota("maxConnections", l.MaxConnections, l.MaxConnectionsPerSource),
		subscriptions: newQuota("maxSubscriptions", l.MaxSubscriptions, l.MaxSubscriptionsPerSource),
		requests:      newQuota("maxRequests", l.MaxRequests, l.MaxRequestsPerSource),
		buffers:       newQuota("maxBufferBytes", l.MaxBufferBytes, l.MaxBufferBytesPerSource),
		building:      make(chan struct{}, min(2*runtime.GOMAXPROCS(0), 16)),
	}
	r.closing, r.stop = context.WithCancel(context.Background())
	r.addHivePeers()

	r.handle("GET /v1/ws", r.serveWebSocket)
	r.handle("GET /hiverelay", r.serveHiveRelay)
	r.handle("GET /v1/subscribe", r.serveEvents)
	r.handle("POST /v1/records", r.call(r.parsePublish))
	r.handle("GET /v1/records", r.call(parseList))
	r.handle("GET /v1/records/{author}", r.call(parseGet))
	r.handle("GET /status", r.serveStatus)
	r.handle("GET /healthz", r.serveHealth)
	r.handle("GET /metrics", r.metricsHandler())
	return r, nil
}

// A handler serves a request that is charged to source.
type handler func(w http.ResponseWriter, req *http.Request, source string)

func (r *Relay) handle(pattern string, serve handler) {
	r.mux.HandleFunc(pattern, func(w http.ResponseWriter, req *http.Request) {
		source := r.source(req)
		err := r.enter()
		if err == nil {
			defer r.handlers.Done()
			err = socketRefusal(req.Context())
		}
		if err == nil {
			err = r.connections.take(source, 1)
		}
		if err != nil {
			w.Header().Set("Connection", "close")
			r.refuse(w, req, err)
			return
		}
		defer r.connections.give(source, 1)
		serve(w, req, source)
	})
}

// enter counts a handler, unless the relay is closing.
func (r *Relay) enter() error {
	r.mu.RLock()
	defer r.mu.RUnlock()
	if r.closing.Err() != nil {
		return wire.Result{Status: wire.Unavailable, Message: "the relay is shutting down; try again later"}.Err()
	}
	r.handlers.Add(1)
	return nil
}

// ServeHTTP implements [http.Handler].
func (r *Relay) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	r.allowWriting(w)
	h := w.Header()
	h.Set("Access-Control-Allow-Origin", "*") // HTTP-4
	h.Set("Access-Control-Expose-Headers", "Retry-After")
	h.Set("X-Content-Type-Options", "nosniff")
	h.Set("Cache-Control", "no-store")
	if req.Method == http.MethodOptions {
		h.Set("Access-Control-Allow-Methods", "GET, POST, OPTIONS")
		h.Set("Access-Control-Allow-Headers", "Content-Type, Accept, Last-Event-ID, *")
		h.Set("Access-Control-Max-Age", "86400")
		w.WriteHeader(http.StatusNoContent)
		return
	}
	r.mux.ServeHTTP(w, req)
}

// allowWriting starts the write time-out anew.
func (r *Relay) allowWriting(w http.ResponseWriter) {
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(seconds(r.options.Limits.WriteTimeoutSeconds)))
}

// Close ends WebSockets and subscriptions, refuses new requests, and waits for
// those in progress. It leaves the directory open.
func (r *Relay) Close() {
	r.mu.Lock()
	r.stop()
	r.mu.Unlock()
	r.handlers.Wait()
}

func seconds(n int64) time.Duration { return time.Duration(n) * time.Second }
