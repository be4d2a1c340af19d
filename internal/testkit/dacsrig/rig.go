// Package dacsrig joins an indexer, a fake node and a clock for tests. It uses
// no socket and never sleeps.
package dacsrig

import (
	"context"
	"database/sql"
	"encoding/json"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/signeddir/signeddir/internal/dacs/api"
	"github.com/signeddir/signeddir/internal/dacs/fake"
	"github.com/signeddir/signeddir/internal/dacs/index"
	"github.com/signeddir/signeddir/internal/testkit/fatal"
	"github.com/signeddir/signeddir/wire/dacs"
)

// AdminToken is the token of the rig's routes.
const AdminToken = "rig-token"

// Rig is a running indexer. Its methods fail the test on an unexpected error.
type Rig struct {
	Node    *fake.Node
	Config  index.Config // a change takes effect at Restart
	Indexer *index.Indexer
	Handler http.Handler
	// Hook is the indexer's hook, and may be changed between passes.
	Hook func(index.Event) error
	// Fault, if set, stands between the indexer and Node, and may be changed
	// between passes.
	Fault Fault

	t       fatal.T
	faultMu sync.Mutex
	db      *sql.DB // of Query
	clock   atomic.Int64
}

// New opens an indexer in dir on an empty chain, at fake.Epoch. It has the
// default settings, except that transactions are final at once.
func New(t fatal.T, dir string, changes ...func(*index.Config)) *Rig {
	t.Helper()
	r := &Rig{t: t, Node: new(fake.Node), Config: index.Defaults()}
	r.clock.Store(fake.Epoch)
	c := &r.Config
	c.Dir, c.RPC, c.Transport, c.FinalityDepth = dir, fake.URL, r, 0
	c.Now, c.Sleep = func() time.Time { return time.UnixMilli(r.Now()) }, func(time.Duration) {}
	c.Hook = func(e index.Event) error {
		if r.Hook == nil {
			return nil
		}
		return r.Hook(e)
	}
	for _, change := range changes {
		change(c)
	}
	r.Restart()
	t.Cleanup(func() {
		if r.db != nil {
			fatal.If(r.t, r.db.Close())
		}
		fatal.If(r.t, r.Indexer.Close())
	})
	return r
}

// Restart closes the indexer and opens it again.
func (r *Rig) Restart() {
	r.t.Helper()
	if r.Indexer != nil {
		fatal.If(r.t, r.Indexer.Close())
	}
	ix, err := index.Open(r.Config)
	fatal.If(r.t, err)
	r.Indexer, r.Handler = ix, api.New(ix, api.Options{AdminToken: AdminToken, Log: slog.New(slog.DiscardHandler)})
}

// Now returns the clock, in Unix milliseconds.
func (r *Rig) Now() int64 { return r.clock.Load() }

// Advance moves the clock.
func (r *Rig) Advance(d time.Duration) { r.clock.Add(d.Milliseconds()) }

// CrashAt returns a hook that simulates a crash at the nth event, from 1.
func CrashAt(n int) func(index.Event) error {
	return func(index.Event) error {
		if n--; n == 0 {
			return index.ErrCrash
		}
		return nil
	}
}

// Pass runs a pass that must complete.
func (r *Rig) Pass() index.Result {
	r.t.Helper()
	result, err := r.Indexer.Pass(context.Background())
	fatal.If(r.t, err)
	return result
}

// Merge stores a registration as the operator would, and ignores warnings.
func (r *Rig) Merge(registration dacs.Object) {
	r.t.Helper()
	_, err := r.Indexer.Merge(context.Background(), registration)
	fatal.If(r.t, err)
}

// Catalog returns the catalog.
func (r *Rig) Catalog() *index.Catalog {
	r.t.Helper()
	c, err := r.Indexer.Catalog(context.Background())
	fatal.If(r.t, err)
	return c
}

// Seller returns an agent's record, which is empty if there is none.
func (r *Rig) Seller(a fake.Agent) index.Seller {
	r.t.Helper()
	s, _ := r.Catalog().Seller(a.Claim)
	return s
}

// Do makes a request, with headers given as name, value, name, value.
func (r *Rig) Do(method, target, body string, headers ...string) *httptest.ResponseRecorder {
	req := httptest.NewRequest(method, target, strings.NewReader(body))
	for i := 0; i < len(headers); i += 2 {
		req.Header.Add(headers[i], headers[i+1])
	}
	w := httptest.NewRecorder()
	r.Handler.ServeHTTP(w, req)
	return w
}

// Get returns the status and the JSON object of a route's answer.
func (r *Rig) Get(target string) (status int, body dacs.Object) {
	r.t.Helper()
	w := r.Do(http.MethodGet, target, "")
	fatal.If(r.t, json.Unmarshal(w.Body.Bytes(), &body))
	return w.Code, body
}
