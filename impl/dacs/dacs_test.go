package dacs_test

import (
	"context"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/signeddir/signeddir/impl/dacs"
	"github.com/signeddir/signeddir/internal/dacs/fake"
	"github.com/signeddir/signeddir/internal/testkit/fatal"
)

func settings(m map[string]string) func(string) string {
	return func(name string) string { return m[name] }
}

func open(t *testing.T, c dacs.Config) *dacs.Indexer {
	t.Helper()
	x, err := dacs.Open(c)
	fatal.If(t, err)
	t.Cleanup(func() { x.Close() })
	return x
}

func TestSettingsAtTheEndsOfTheirRanges(t *testing.T) {
	for name, values := range map[string]struct{ good, bad string }{
		"DACS_SCAN_REPLAY_DEPTH":      {"0 1000000000", "-1 1000000001"},
		"DACS_SCAN_FINALITY_DEPTH":    {"0 1000000000", "-1 1000000001"},
		"DACS_SCAN_MAX_TXS":           {"1 1000000000", "0 1000000001 1e3 18446744073709551617"},
		"DACS_SCAN_PARALLEL":          {"1 64", "0 65 1.5"},
		"DACS_INDEX_INTERVAL_SECONDS": {"1 1000000000", "0 1000000001 15m"},
		"DACS_TRUST_PROXY":            {"0 1", "2 yes"},
	} {
		chain := new(fake.Node)
		chain.Pad(5)
		with := func(value string) dacs.Config {
			return dacs.Config{Dir: t.TempDir(), RPC: fake.URL, Transport: chain, Settings: settings(map[string]string{name: value})}
		}
		for value := range strings.FieldsSeq(values.good) {
			x, health := open(t, with(value)), httptest.NewRecorder()
			more, err := x.Pass(t.Context())
			x.Handler().ServeHTTP(health, httptest.NewRequest("GET", "/api/health", nil))
			if err != nil || more != (name+value == "DACS_SCAN_MAX_TXS1") || health.Code != http.StatusOK {
				t.Errorf("%s=%s: the pass gave %v, %v, and the health is %s", name, value, more, err, health.Body)
			}
		}
		for value := range strings.FieldsSeq(values.bad) {
			if _, err := dacs.Open(with(value)); err == nil || !strings.Contains(err.Error(), name) {
				t.Errorf("%s=%s gave %v", name, value, err)
			}
		}
	}
}

type transport func(*http.Request) (*http.Response, error)

func (f transport) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func TestEachPartOfTheConfigTakesEffect(t *testing.T) {
	for _, fields := range []bool{false, true} { // which win over the settings
		synctest.Test(t, func(t *testing.T) {
			chain, dir, path := new(fake.Node), t.TempDir(), "/setting/"
			var log strings.Builder
			c := dacs.Config{Log: slog.New(slog.NewTextHandler(&log, nil)), Settings: settings(map[string]string{
				"DACS_DIRECTORY_DATA": dir, "DEMOS_RPC": fake.URL + path, "DACS_INDEX_INTERVAL_SECONDS": "60", "DACS_ADMIN_TOKEN": "secret",
			})}
			if fields {
				dir, path = t.TempDir(), "/field/"
				c.Dir, c.RPC = dir, fake.URL+path
			}
			c.Transport = transport(func(r *http.Request) (*http.Response, error) {
				if r.URL.Path != path {
					t.Errorf("a request went to %s, want %s", r.URL.Path, path)
				}
				return chain.RoundTrip(r)
			})
			x := open(t, c)
			if _, err := os.Stat(filepath.Join(dir, "index.sqlite")); err != nil {
				t.Error(err)
			}
			if x.Import(t.Context(), filepath.Join(dir, "missing")) == nil {
				t.Error("a missing file was imported")
			}
			ctx, stop := context.WithTimeout(t.Context(), 150*time.Second)
			defer stop()
			x.Run(ctx)

			chain.SetDown(true)
			visit := func(method, target string, want int, text string) {
				w, r := httptest.NewRecorder(), httptest.NewRequest(method, "/under"+target, nil)
				r.Header.Set("Authorization", "Bearer secret")
				r.Header.Set("X-Forwarded-Proto", "https")
				http.StripPrefix("/under", x.Handler()).ServeHTTP(w, r)
				if w.Code != want || !strings.Contains(w.Body.String(), text) {
					t.Errorf("%s: %d %.200s, want %d and %s", target, w.Code, w.Body, want, text)
				}
			}
			visit("GET", "/api/dacs", 200, `"https://example.com/under/api/dacs/listings"`)
			visit("POST", "/api/dacs/reindex", 500, "the pass failed")
			x.Close()
			visit("GET", "/sellers", 500, "could not be read")
			for message, want := range map[string]int{"pass complete": 3, "pass failed": 1, "request failed": 1} {
				if got := strings.Count(log.String(), message); got != want {
					t.Errorf("the log has %q %d times, want %d:\n%s", message, got, want, &log)
				}
			}
		})
	}
}
