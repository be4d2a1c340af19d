package api

import (
	"context"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/signeddir/signeddir/internal/dacs/index"
)

func metrics(ix *index.Indexer) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collector{ix}, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{})
}

// collector reads the index at each scrape, so its gauges follow the passes of
// other processes too.
type collector struct{ ix *index.Indexer }

// Describe sends nothing, which makes this an unchecked collector.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(out chan<- prometheus.Metric) {
	const gauge, counter = prometheus.GaugeValue, prometheus.CounterValue
	one := func(kind prometheus.ValueType, name, help string, value float64) {
		out <- prometheus.MustNewConstMetric(prometheus.NewDesc("dacs_"+name, help, nil, nil), kind, value)
	}
	by := func(kind prometheus.ValueType, name, help, label string, counts map[string]int64, values ...string) {
		desc := prometheus.NewDesc("dacs_"+name, help, []string{label}, nil)
		for _, v := range values {
			out <- prometheus.MustNewConstMetric(desc, kind, float64(counts[v]), v)
		}
	}

	totals := c.ix.Totals()
	w := totals.Work
	by(counter, "passes_total", "Passes of this process.", "result", map[string]int64{"complete": totals.Completed, "failed": totals.Failed}, "complete", "failed")
	one(gauge, "last_pass_duration_seconds", "Duration of this process's last complete pass.", totals.LastDuration.Seconds())
	one(counter, "node_calls_total", "Node calls made by passes.", float64(w.NodeCalls))
	one(counter, "storage_reads_total", "Storage reads made by passes.", float64(w.Reads))
	one(counter, "sql_statements_total", "SQL statements run by passes.", float64(w.Statements))
	by(counter, "verifications_total", "Artifacts put to verification by passes.", "kind",
		map[string]int64{"listing": w.Listings, "marker": w.Markers, "agreement": w.Agreements, "binding": w.Bindings, "bundle": w.Bundles},
		"listing", "marker", "agreement", "binding", "bundle")

	census, err := c.ix.Census(context.Background())
	var catalog *index.Catalog
	if err == nil {
		catalog, err = c.ix.Catalog(context.Background())
	}
	var health index.Health
	if err == nil {
		health, err = c.ix.Health(context.Background())
	}
	one(gauge, "healthy", "Whether /api/health answers ok.", map[bool]float64{true: 1}[health.OK])
	if err != nil {
		one(gauge, "index_readable", "Whether the index could be read.", 0)
		return
	}
	one(gauge, "index_readable", "Whether the index could be read.", 1)
	one(gauge, "cursor", "The highest transaction scanned.", float64(census.Cursor))
	one(gauge, "chain_tip", "The newest transaction at the last complete pass.", float64(census.ChainTip))
	one(gauge, "catalog_timestamp_seconds", "When the last pass that succeeded made the catalog.", float64(census.GeneratedAt)/1000)
	if health.CatalogAgeSeconds != nil {
		one(gauge, "catalog_age_seconds", "Time since the last pass that succeeded made the catalog.", float64(*health.CatalogAgeSeconds))
	}
	one(gauge, "unanswered_reads", "Programs that the node has failed to serve.", float64(health.UnansweredReads))
	one(gauge, "node_paused_until_timestamp_seconds", "When the node's quota allows a request again, or 0.", float64(health.PausedUntil)/1000)
	by(gauge, "artifacts", "Locators that the chain has mentioned.", "status", census.Artifacts, "observed", "retry", "dead-letter")
	by(gauge, "retries", "Locators to be read again.", "class", census.Retries, "transient", "scheduled", "waiting")
	by(gauge, "revocation_candidates", "Rows of the revocation queue.", "state", census.Candidates, "pending", "rejected", "verified")

	counts := map[string]int64{}
	for _, s := range catalog.Sellers {
		for _, l := range s.Listings {
			counts[l.Status]++
		}
		for _, d := range s.Deals {
			if d.RefsVerified {
				counts["verified"]++
			} else {
				counts["unverified"]++
			}
		}
	}
	one(gauge, "sellers", "Sellers in the catalog.", float64(len(catalog.Sellers)))
	by(gauge, "listings", "Listings in the catalog.", "status", counts, index.Active, index.Revoked, index.Scheduled)
	by(gauge, "deals", "Deals in the catalog.", "status", counts, "verified", "unverified")
}
