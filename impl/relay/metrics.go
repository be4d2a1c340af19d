package relay

import (
	"net/http"
	"net/netip"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/signeddir/signeddir/impl/relay/internal/pipeline"
	"github.com/signeddir/signeddir/internal/gate"
)

// Collector returns the relay's metrics, each named signeddir_*, for a Prometheus
// registry of your own. They name the networks of the heaviest publishers, so do
// not serve that registry to the public.
func (r *Relay) Collector() prometheus.Collector { return collector{Relay: r, namesNetworks: true} }

// serveMetrics names networks only to the operator (POL-9).
func (r *Relay) serveMetrics() func(*exchange) {
	public, private := metricsHandler(collector{Relay: r}), metricsHandler(r.Collector())
	return func(x *exchange) {
		if isLocal(x.req) {
			private.ServeHTTP(x.w, x.req)
		} else {
			public.ServeHTTP(x.w, x.req)
		}
	}
}

func metricsHandler(c prometheus.Collector) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(c, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	// A compressor takes a megabyte, and anyone may ask.
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{DisableCompression: true, MaxRequestsInFlight: 32})
}

// isLocal reports whether req came over loopback, and shows no sign of a proxy,
// trusted or not.
func isLocal(req *http.Request) bool {
	for _, name := range []string{"X-Forwarded-For", "X-Real-IP", "Forwarded", "Via"} {
		if len(req.Header.Values(name)) > 0 {
			return false
		}
	}
	remote, err := netip.ParseAddrPort(req.RemoteAddr)
	return err == nil && remote.Addr().IsLoopback()
}

// A collector reads the relay's state at each scrape. No label takes a text
// from a client.
type collector struct {
	*Relay
	namesNetworks bool
}

// Describe sends nothing, since the series of peers come and go.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(out chan<- prometheus.Metric) {
	emit := func(kind prometheus.ValueType) func(name, help string, value int64, labels ...string) {
		return func(name, help string, value int64, labels ...string) {
			pairs := prometheus.Labels{}
			for i := 0; i < len(labels); i += 2 {
				pairs[labels[i]] = labels[i+1]
			}
			out <- prometheus.MustNewConstMetric(prometheus.NewDesc("signeddir_"+name, help, nil, pairs), kind, float64(value))
		}
	}
	counter, gauge := emit(prometheus.CounterValue), emit(prometheus.GaugeValue)

	stats := c.service.Stats()
	for status := range httpCodes {
		counter("publishes_total", "Publishes by clients, by status.", stats.Published[status], "status", string(status))
		counter("replicated_total", "Records from peers, by status.", stats.Replicated[status], "status", string(status))
	}
	for cause, n := range map[string]int64{
		"superseded": stats.Superseded, "capacity": stats.Evicted, "expired": stats.Expired, "blocked": stats.Blocked, "damaged": stats.Damaged,
	} {
		counter("evictions_total", "Records removed, by cause.", n, "cause", cause)
	}
	gauge("records", "Records held.", stats.Records)
	gauge("payload_bytes", "Bytes of the payloads held.", stats.Bytes)
	gauge("storage_fault", "1 while records cannot be stored.", oneIf(stats.Fault != nil))

	reserve := c.d.Reserve()
	gauge("places", "Places that the reserve rule counts.", reserve.Places)
	gauge("open_places", "Places that any network may take.", reserve.Open)
	gauge("reserve_reached", "1 while a network that has its share gets no new place.", oneIf(reserve.Reached))
	if c.namesNetworks {
		for _, n := range reserve.Heaviest {
			gauge("network_places", "Places of each of the ten heaviest networks that have their share.", n.Places, "network", n.Network.String())
		}
	}

	buckets := map[float64]uint64{}
	for bound, n := range stats.CommitsWithin {
		buckets[bound.Seconds()] = uint64(n)
	}
	out <- prometheus.MustNewConstHistogram(prometheus.NewDesc("signeddir_commit_seconds", "Time to write and sync one group of records.", nil, nil),
		uint64(stats.Commits), stats.CommitTime.Seconds(), buckets)

	refusals := func(limit string, n int64) {
		counter("limit_refusals_total", "Refusals at a limit or its share per source.", n, "limit", limit)
	}
	refusals(pipeline.PaceLimit, c.service.Paced.Load())
	for _, q := range []struct {
		*gate.Quota
		metric, help string
	}{
		{c.gate.Connections, "connections", "Connections that count against maxConnections."},
		{c.service.Subscriptions, "subscribers", "Open subscriptions."},
		{c.service.Requests, "requests", "Requests in progress."},
		{c.service.Buffers, "buffer_bytes", "Bytes of replies being sent and long requests being read."},
	} {
		usage := q.Usage()
		gauge(q.metric, q.help, usage.Held)
		refusals(q.Name(), usage.Refused)
		counter("limit_drops_total", "Connections of the heaviest source that were dropped to make room.", usage.Yielded, "limit", q.Name())
	}

	for _, p := range c.peers() {
		gauge("peer_connected", "1 while the peer is being followed.", oneIf(p.Connected), "peer", p.URL)
		gauge("peer_lag_records", "Records still to come from the peer, at most, by its last word.", p.Behind, "peer", p.URL)
		gauge("peer_clock_offset_seconds", "The peer's clock minus this relay's.", p.ClockOffsetSeconds, "peer", p.URL)
		counter("peer_received_total", "Records that arrived from the peer.", p.Received, "peer", p.URL)
		counter("peer_invalid_total", "Forged records and malformed messages from the peer.", p.Invalid, "peer", p.URL)
	}
}

func oneIf(b bool) int64 {
	if b {
		return 1
	}
	return 0
}
