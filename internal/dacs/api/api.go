// Package api serves an indexer's catalog over HTTP, as JSON.
package api

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/signeddir/signeddir/internal/dacs/index"
	"github.com/signeddir/signeddir/internal/gate"
)

// Options configures the routes.
type Options struct {
	AdminToken string // for the operator's routes, which are off without one
	// TrustProxy says that every request comes through one proxy, which appends
	// the client's address to X-Forwarded-For. Without it, a client is the
	// address that connected.
	TrustProxy bool
	Log        *slog.Logger // for errors that clients are not shown; nil is slog.Default
}

// FromEnv reads the options from the environment.
func FromEnv(getenv func(string) string) (o Options, err error) {
	o.AdminToken = getenv("DACS_ADMIN_TOKEN")
	if v := getenv("DACS_TRUST_PROXY"); v != "" {
		if o.TrustProxy, err = strconv.ParseBool(v); err != nil {
			return o, fmt.Errorf("DACS_TRUST_PROXY is %q, but must be 1 or 0", v)
		}
	}
	return o, nil
}

type server struct {
	Options
	ix      *index.Indexer
	limiter *gate.Limiter // of registrations
}

// New returns the routes under /api/, and /metrics. Others can be added to it.
func New(ix *index.Indexer, o Options) *http.ServeMux {
	if o.Log == nil {
		o.Log = slog.Default()
	}
	s := &server{Options: o, ix: ix, limiter: gate.NewLimiter(quota, quotaSeconds, maxClients)}
	mux := http.NewServeMux()
	for _, r := range []struct {
		method, path string
		handle       handler
	}{
		{"GET", "/api/dacs", s.root},
		{"GET", "/api/dacs/listings", s.listings},
		{"GET", "/api/dacs/inspect-service/{id}/{version}", s.inspect},
		{"GET", "/api/dacs/verdict", s.verdict},
		{"GET", "/api/dacs/listings/{id}/{version}", s.listing},
		{"GET", "/api/dacs/sellers/{claim}", s.seller},
		{"GET", "/api/dacs/bundles/{jobId}", s.bundles},
		{"GET", "/api/dacs/artifact", s.artifact},
		{"GET", "/api/dacs/deal-owners", s.dealOwners},
		{"GET", "/api/dacs/status", s.status},
		{"GET", "/api/health", s.health},
		{"POST", "/api/dacs/register", s.register},
		{"DELETE", "/api/dacs/register/{claim}", s.unregister},
		{"POST", "/api/dacs/reindex", s.reindex},
	} {
		mux.Handle(r.method+" "+r.path, s.serve(r.handle))
		mux.Handle(r.path, s.serve(func(w http.ResponseWriter, _ *http.Request) error {
			w.Header().Set("Allow", r.method)
			return refuse(http.StatusMethodNotAllowed, "use %s", r.method)
		}))
	}
	mux.Handle("/api/", s.serve(func(http.ResponseWriter, *http.Request) error { return refuse(http.StatusNotFound, "no such route") }))
	mux.Handle("GET /metrics", metrics(ix))
	return mux
}

// A handler either answers, or returns an error for serve to report.
type handler func(http.ResponseWriter, *http.Request) error

// refusal is an error that the client may see.
type refusal struct {
	status  int
	message string
}

func (r refusal) Error() string { return r.message }

func refuse(status int, format string, args ...any) error {
	return refusal{status, fmt.Sprintf(format, args...)}
}

type members = map[string]any

func (s *server) serve(h handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cache-Control", "no-store")
		// Left to itself, net/url would silently drop a filter that it cannot read.
		_, err := url.ParseQuery(r.URL.RawQuery)
		if err != nil {
			err = refuse(http.StatusBadRequest, "the query is malformed: %v", err)
		} else if err = h(w, r); err == nil {
			return
		}
		refused := refusal{http.StatusInternalServerError, "internal error"}
		if !errors.As(err, &refused) && r.Context().Err() == nil {
			s.Log.Error("request failed", "route", r.Pattern, "error", err)
		}
		_ = reply(w, refused.status, members{"error": refused.message}) // a string always encodes
	}
}

func encode(v any) ([]byte, error) {
	var b bytes.Buffer
	e := json.NewEncoder(&b)
	e.SetEscapeHTML(false)
	err := e.Encode(v)
	return bytes.TrimSuffix(b.Bytes(), []byte("\n")), err
}

func reply(w http.ResponseWriter, status int, v any) error {
	body, err := encode(v)
	if err != nil {
		return err
	}
	w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	w.WriteHeader(status)
	_, _ = w.Write(body) // a client that has gone needs no answer
	return nil
}

// replyCacheable answers from a catalog made at the given time.
func replyCacheable(w http.ResponseWriter, r *http.Request, generatedAt int64, v any) error {
	body, err := encode(v)
	if err != nil {
		return err
	}
	sum := sha256.Sum256(body)
	etag := `"` + base64.RawURLEncoding.EncodeToString(sum[:]) + `"`
	w.Header().Set("ETag", etag)
	w.Header().Set("Last-Modified", time.UnixMilli(generatedAt).UTC().Format(http.TimeFormat))
	w.Header().Set("Cache-Control", "public, max-age=30, stale-while-revalidate=300")
	// The time is left out, since two catalogs can be made within one second.
	http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(body))
	return nil
}

// integer reads an optional query parameter.
func integer(q url.Values, name string, absent, least, most int) (int, error) {
	if !q.Has(name) {
		return absent, nil
	}
	n, err := strconv.Atoi(strings.TrimSpace(q.Get(name)))
	if err != nil || n < least || n > most {
		return 0, refuse(http.StatusBadRequest, "%s must be a whole number from %d to %d", name, least, most)
	}
	return n, nil
}
