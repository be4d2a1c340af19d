// Package dacs embeds the DACS indexer: it reads a Demos node, verifies the
// listings, revocations and deals that it finds, and serves a catalog.
//
// Call [Open], serve [Indexer.Handler], and keep the catalog fresh with
// [Indexer.Run] or [Indexer.Pass]. Readers never see half a pass, and a node
// that fails takes nothing out of the catalog. Several processes may share one directory.
package dacs

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"

	"github.com/signeddir/signeddir/internal/dacs/api"
	"github.com/signeddir/signeddir/internal/dacs/index"
	"github.com/signeddir/signeddir/internal/dacs/pages"
)

// Config describes an indexer.
type Config struct {
	Dir string // holds the databases; created if need be
	RPC string // the node's base URL; there is no default

	// Settings takes the names and values of the dacs-indexer command's
	// environment variables, such as DACS_ADMIN_TOKEN. Pass os.Getenv to use the
	// environment itself. Nil gives the defaults.
	Settings func(name string) string

	Transport http.RoundTripper // to the node; nil is the network
	Log       *slog.Logger      // nil is slog.Default
}

// Indexer is safe for concurrent use.
type Indexer struct {
	ix      *index.Indexer
	handler http.Handler
	log     *slog.Logger
}

// Open opens or creates an indexer. It does not contact the node.
func Open(c Config) (*Indexer, error) {
	if c.Settings == nil {
		c.Settings = func(string) string { return "" }
	}
	if c.Log == nil {
		c.Log = slog.Default()
	}
	cfg, err := index.FromEnv(c.Settings)
	if err != nil {
		return nil, err
	}
	options, err := api.FromEnv(c.Settings)
	if err != nil {
		return nil, err
	}
	if c.Dir != "" {
		cfg.Dir = c.Dir
	}
	if c.RPC != "" {
		cfg.RPC = c.RPC
	}
	cfg.Transport, options.Log = c.Transport, c.Log
	ix, err := index.Open(cfg)
	if err != nil {
		return nil, err
	}
	mux := api.New(ix, options)
	pages.Mount(mux, ix, c.Log)
	return &Indexer{ix, api.NewFront(mux, options), c.Log}, nil
}

// Handler serves the pages, the routes under /api/, and /metrics. It works
// under a prefix too, with [http.StripPrefix]. It bounds the requests in progress
// and the memory that they hold, in all and for each client.
func (x *Indexer) Handler() http.Handler { return x.handler }

// Pass scans the chain once and rebuilds the catalog. It reports whether it
// stopped at its limit of transactions, so that the next pass has more to do.
// It fails if the node does not serve its transactions, or serves no program.
func (x *Indexer) Pass(ctx context.Context) (more bool, err error) {
	r, err := x.ix.Pass(ctx)
	return r.Behind, err
}

// Run makes a pass now and after each interval, and logs each, until ctx ends
// or the indexer is closed.
func (x *Indexer) Run(ctx context.Context) { x.ix.Run(ctx, index.LogTo(x.log)) }

// Import loads the upstream indexer's directory.sqlite, which it does not
// change, into an indexer that has made no pass. It is safe to repeat.
func (x *Indexer) Import(ctx context.Context, path string) error {
	if _, err := x.ix.Import(ctx, path); err != nil {
		return fmt.Errorf("import: %w", err)
	}
	return nil
}

// Close interrupts a running pass and releases the directory.
func (x *Indexer) Close() error { return x.ix.Close() }
