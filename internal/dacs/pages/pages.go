// Package pages serves an indexer's catalog as web pages: listings with
// search, sellers, deals and the indexer's status.
//
// The pages have no script and load nothing. All text from the chain goes
// through html/template and through the function text, and the
// Content-Security-Policy allows only the one style sheet. Links are relative,
// so the pages work under any path prefix.
package pages

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"embed"
	"encoding/base64"
	"errors"
	"html/template"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/signeddir/signeddir/internal/dacs/index"
)

// nodeTimeout is how long a page waits for the node before it does without.
const nodeTimeout = 10 * time.Second

var (
	//go:embed templates
	files embed.FS
	//go:embed style.css
	style string

	templates = sync.OnceValue(func() *template.Template {
		return template.Must(template.New("").Funcs(functions).ParseFS(files, "templates/*.html"))
	})
	styleHash = sha256.Sum256([]byte(style))
	policy    = "default-src 'none'; style-src 'sha256-" + base64.StdEncoding.EncodeToString(styleHash[:]) +
		"'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)

type site struct {
	ix  *index.Indexer
	log *slog.Logger
}

// A view is a template and what it shows.
type view struct {
	Template, Title string
	Data            any
	Status          int    // if not 200
	Redirect        string // another page to go to, in place of all the above

	Root  string // the way from this page to the catalog
	Style template.CSS
}

// problem is an error that the visitor may see.
type problem struct {
	Status  int
	Message string
}

func (p problem) Error() string { return p.Message }

// Mount adds the pages to mux, and takes every path that mux has no route for.
// Errors that visitors are not shown go to log.
func Mount(mux *http.ServeMux, ix *index.Indexer, log *slog.Logger) {
	s := &site{ix, log}
	mux.Handle("GET /{$}", s.serve(s.catalog))
	mux.HandleFunc("GET /service/{claim}/{id}/{version}", s.service)
	for name, page := range map[string]func(context.Context, url.Values) (view, error){
		"listing": s.listing, "sellers": s.sellers, "seller": s.seller, "deal": s.deal, "status": s.status,
		"how-it-works": func(context.Context, url.Values) (view, error) {
			return view{Template: "how", Title: "How it works"}, nil
		},
	} {
		mux.Handle("GET /"+name, s.serve(page))
		mux.Handle("GET /"+name+"/{$}", s.serve(func(_ context.Context, q url.Values) (view, error) {
			return view{Redirect: strings.TrimSuffix(name+"?"+q.Encode(), "?")}, nil
		}))
	}
	missing := s.serve(func(context.Context, url.Values) (view, error) {
		return view{}, problem{http.StatusNotFound, "there is no page at this address"}
	})
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodGet && r.Method != http.MethodHead {
			w.Header().Set("Allow", "GET, HEAD")
			http.Error(w, "use GET", http.StatusMethodNotAllowed)
			return
		}
		missing(w, r)
	})
}

func (s *site) serve(page func(context.Context, url.Values) (view, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), nodeTimeout)
		defer cancel()
		var v view
		q, err := url.ParseQuery(r.URL.RawQuery)
		if err != nil {
			err = problem{http.StatusBadRequest, "the address has a malformed query"}
		} else {
			v, err = page(ctx, q)
		}
		if err != nil {
			p := problem{http.StatusInternalServerError, "the index could not be read; the indexer's log says why"}
			if !errors.As(err, &p) && r.Context().Err() == nil {
				s.log.Error("request failed", "route", r.Pattern, "error", err)
			}
			v = view{Status: p.Status, Template: "problem", Title: http.StatusText(p.Status), Data: p}
		}

		v.Root = "./" + strings.Repeat("../", max(0, strings.Count(r.URL.EscapedPath(), "/")-1))
		if v.Redirect != "" {
			// http.Redirect would make the address absolute, and lose a proxy's prefix.
			w.Header().Set("Location", v.Root+v.Redirect)
			w.WriteHeader(http.StatusFound)
			return
		}
		v.Style = template.CSS(style)
		var body bytes.Buffer
		if err := templates().ExecuteTemplate(&body, v.Template+".html", v); err != nil {
			s.log.Error("page failed", "route", r.Pattern, "error", err)
			http.Error(w, "internal error", http.StatusInternalServerError)
			return
		}
		h := w.Header()
		h.Set("Content-Type", "text/html; charset=utf-8")
		h.Set("Content-Security-Policy", policy)
		h.Set("X-Content-Type-Options", "nosniff")
		h.Set("Referrer-Policy", "no-referrer")
		h.Set("Cache-Control", "no-cache")
		w.WriteHeader(cmp.Or(v.Status, http.StatusOK))
		_, _ = body.WriteTo(w) // a visitor who has gone needs no answer
	}
}
