// Package relay serves a directory over HTTP and WebSocket: the routes of
// SPEC.md, sections 9 and 10 and annex B, a page for visitors at /, and the
// JavaScript client at /client.js.
//
// Call [New], and then either [Relay.Serve] on a listener, or mount the Relay
// in a server of your own and call [Relay.Close] before closing the directory.
// Everything that a client can make it hold is bounded by [wire.Limits].
package relay

import (
	"cmp"
	"context"
	"crypto/tls"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"sync"

	"github.com/signeddir/signeddir/impl"
	"github.com/signeddir/signeddir/impl/relay/internal/hive"
	"github.com/signeddir/signeddir/impl/relay/internal/pipeline"
	"github.com/signeddir/signeddir/impl/relay/internal/web"
	"github.com/signeddir/signeddir/internal/gate"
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
	// Limits that are left zero are those of [wire.DefaultLimits]. MaxPageBytes
	// and MaxSources are passed on to the directory.
	Limits wire.Limits
	// Peers, if not nil, reports on followed peers for /status and the metrics.
	Peers func() []wire.PeerStatus
	// Logger is [slog.Default] if nil. No client can make it log above Debug,
	// except once for each thing that the middleware in front keeps from working.
	Logger *slog.Logger
}

// A Relay is an [http.Handler]. When an [http.Server] that it is mounted in shuts
// down, it ends that server's WebSockets and event streams.
//
// Middleware that wraps the [http.ResponseWriter] must give the wrapper an Unwrap
// method, as [http.ResponseController] describes. Otherwise WebSockets and event
// streams are refused, and the log says why.
type Relay struct {
	d       *impl.Directory
	options Options
	mux     *http.ServeMux
	gate    *gate.Gate
	service *pipeline.Service
	fleet   *hive.Fleet
	logged  sync.Map // of the messages of logOnce

	closing  context.Context
	stop     context.CancelFunc
	handlers sync.WaitGroup

	mu        sync.Mutex // guards shutdowns, and orders handlers.Add before Close's Wait
	shutdowns map[*http.Server]context.Context
}

// New returns a Relay for d. It fails only if a limit is out of range. It lowers
// MaxConnections if the process may open too few files for them and the store.
func New(d *impl.Directory, o Options) (*Relay, error) {
	o.Logger = cmp.Or(o.Logger, slog.Default())
	l := withDefaults(o.Limits)
	if err := l.Validate(); err != nil {
		return nil, err
	}
	l, refusing := fitSockets(d.ApplyLimits(l), d.Settings(), o.Logger)
	proxies := gate.Proxies{Trusted: slices.Clone(o.TrustedProxies)}
	r := &Relay{
		d: d, options: o, mux: http.NewServeMux(),
		gate: &gate.Gate{
			Proxies:     proxies,
			Connections: gate.NewQuota("maxConnections", l.MaxConnections, l.MaxConnectionsPerSource),
			Refusing:    refusing,
		},
		service:   pipeline.NewService(d, l),
		fleet:     hive.NewFleet(o.TrustedHiveRelays, slices.Clone(o.TrustedBridges), proxies, o.Logger),
		shutdowns: map[*http.Server]context.Context{},
	}
	r.closing, r.stop = context.WithCancel(context.Background())

	r.handle("GET /v1/ws", r.upgrade(serveWebSocket))
	r.handle("GET /hiverelay", r.upgrade(r.fleet.Serve))
	r.handle("GET /v1/subscribe", r.serveEvents)
	r.handle("POST /v1/records", servePublish)
	r.handle("GET /v1/records", serveRead(parseList))
	r.handle("GET /v1/records/{author}", serveRead(parseGet))
	r.handle("GET /status", r.serveStatus)
	for pattern, serve := range web.Routes() {
		r.handle(pattern, func(x *exchange) { serve(x.w, x.req) })
	}
	r.mux.HandleFunc("GET /healthz", r.serveHealth)
	return r, nil
}

// ServeHTTP implements [http.Handler]. It does not serve /metrics: see [Relay.Collector].
func (r *Relay) ServeHTTP(w http.ResponseWriter, req *http.Request) {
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
	gate.Linger(w, req)
}

// Serve serves connections from listener, with TLS if config is not nil, until
// ctx ends or Close is called. It then lets requests in progress finish, closes
// the Relay and returns nil.
//
// Unlike a server of your own, it also applies the limits to connections that
// have not yet sent a request, and serves /metrics, with the process's own series.
// There it names publishers' networks only to a direct request over loopback.
func (r *Relay) Serve(ctx context.Context, listener net.Listener, config *tls.Config) error {
	defer r.Close()
	defer context.AfterFunc(ctx, r.stop)()
	metrics, l := r.admit(r.serveMetrics()), r.service.Limits
	return r.gate.Serve(r.closing, &http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
			if req.URL.Path == "/metrics" {
				metrics(w, req)
			} else {
				r.ServeHTTP(w, req)
			}
		}),
		ReadTimeout:    pipeline.Seconds(l.ReadTimeoutSeconds),
		WriteTimeout:   pipeline.Seconds(l.WriteTimeoutSeconds),
		IdleTimeout:    pipeline.Seconds(l.IdleTimeoutSeconds),
		MaxHeaderBytes: 12 << 10,
		ErrorLog:       slog.NewLogLogger(r.options.Logger.Handler(), slog.LevelDebug),
	}, listener, config)
}

// Close ends WebSockets and subscriptions, refuses new requests, and waits for
// those in progress. It leaves the directory open.
func (r *Relay) Close() {
	r.mu.Lock()
	r.stop()
	r.mu.Unlock()
	r.handlers.Wait()
}
