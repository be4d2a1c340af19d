package harness

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/signeddir/signeddir/harness/internal/conform/blackbox"
	"github.com/signeddir/signeddir/harness/internal/rig"
	"github.com/signeddir/signeddir/impl"
	"github.com/signeddir/signeddir/impl/relay"
	"github.com/signeddir/signeddir/internal/directory/tuning"
	"github.com/signeddir/signeddir/wire"
)

// rewritingProxy passes all to the relay at target, and lets change alter the
// bodies of its plain HTTP answers.
func rewritingProxy(t *testing.T, target string, change func(r *http.Response, body string) string) string {
	u, _ := url.Parse(target)
	proxy := httputil.NewSingleHostReverseProxy(u)
	proxy.Transport = &http.Transport{DisableKeepAlives: true}
	proxy.ModifyResponse = func(r *http.Response) error {
		if r.StatusCode == http.StatusSwitchingProtocols || r.Header.Get("Content-Type") == "text/event-stream" {
			return nil
		}
		body, err := io.ReadAll(r.Body)
		_ = r.Body.Close()
		r.Header.Del("Content-Length")
		r.Body = io.NopCloser(strings.NewReader(change(r, string(body))))
		return err
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body) // so that a refusal cannot cut the request short
		r.Body = io.NopCloser(bytes.NewReader(body))
		proxy.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	return server.URL
}

func replacing(old, with string) func(*http.Response, string) string {
	return func(_ *http.Response, body string) string { return strings.Replace(body, old, with, 1) }
}

func TestConformURL(t *testing.T) {
	t.Parallel()
	with := func(change func(*wire.Settings)) wire.Settings {
		s := rig.Enabled()
		change(&s)
		return s
	}
	credulous := func(o *tuning.Options) { o.Verify = func(wire.PublicKey, wire.Digest, [64]byte) bool { return true } }
	cases := []struct {
		name     string
		settings wire.Settings
		options  []impl.Option
		earlier  int // attempts that this address has made
		proxy    func(*http.Response, string) string
		failed   string
		want     []string
	}{
		{name: "the defaults", settings: rig.Enabled(), want: []string{
			"pass  PUB-5 ", "pass  PUB-11 ", "pass  HTTP-3 ", "part  LIM-1 ", "pass  SUB-4 ", "skip  PUB-8 ", "allows 5 publishes a minute",
			"n/a   REP-6    not reachable in this mode", "Test records written: 2", "Attempts used: 5.", "0 failed, 1 skipped, 0 not run",
		}},
		{name: "no rate limit", settings: rig.Unlimited(), want: []string{"pass  PUB-8 ", "skip  PUB-5 ", "Test records written: 4"}},
		{name: "small and wide settings", settings: with(func(s *wire.Settings) {
			s.MaxEntryBytes, s.MaxEntriesPerAuthor, s.PublishRatePerMinute, s.ClockSkewToleranceSeconds = 1, 3, 9, wire.MaxInteger
		}), want: []string{"pass  PUB-9 ", "pass  PUB-5 ", "skip  PUB-4 ", "skip  PUB-10 "}},
		{name: "quota already used", settings: rig.Enabled(), earlier: 4, want: []string{"run again in 60 s", "pass  PUB-14 "}},
		{name: "full", settings: with(func(s *wire.Settings) { s.MaxTotalEntries = 1 }), earlier: 1, want: []string{"would evict another", "Test records written: 0"}},
		{name: "disabled", settings: wire.DefaultSettings(), want: []string{"pass  READ-1 ", "the relay is disabled"}},

		{name: "takes forgeries", settings: with(func(s *wire.Settings) { s.PublishRatePerMinute = 99 }), options: []impl.Option{credulous}, failed: "PUB-6"},
		{name: "has more quota than it says", settings: with(func(s *wire.Settings) { s.PublishRatePerMinute = 6 }),
			proxy: replacing(`"publishRatePerMinute":6`, `"publishRatePerMinute":5`), failed: "PUB-5 RATE-1",
			want: []string{"expected: rate_limited", "actual:   bad_signature"}},
		{name: "takes less than it says", settings: rig.Enabled(), proxy: replacing(`"maxEntryBytes":8192`, `"maxEntryBytes":8193`), failed: "PUB-3"},
		{name: "wrong code, base64 and CORS", settings: rig.Enabled(), proxy: func(r *http.Response, body string) string {
			r.Header.Del("Access-Control-Allow-Origin")
			if r.StatusCode == http.StatusConflict {
				r.StatusCode = http.StatusBadRequest
			}
			return strings.Replace(body, `"Pz8/Pj4+`, `"Pz8_Pj4-`, 1)
		}, failed: "ENC-6 HTTP-1 HTTP-4"},
		{name: "short status", settings: rig.Enabled(), proxy: replacing(`"entries"`, `"records"`), failed: "HTTP-5", want: []string{"lacks entries"}},
	}
	// Each waits for a heartbeat, so all run at once.
	var probes sync.WaitGroup
	defer probes.Wait()
	for _, c := range cases {
		d := rig.OpenStore(t, nil, c.settings, rig.NewClock(), c.options...)
		for i := range c.earlier {
			_, _ = d.Publish(t.Context(), "127.0.0.1", rig.Signed(i, rig.T0, "earlier"))
		}
		base, _ := rig.StartRelay(t, d, relay.Options{})
		if c.proxy != nil {
			base = rewritingProxy(t, base, c.proxy)
		}
		probes.Go(func() {
			report, err := blackbox.Probe(t.Context(), base, 90*time.Second)
			if err != nil {
				t.Errorf("%s: %v", c.name, err)
				return
			}
			text := reportText(report)
			lacking := slices.DeleteFunc(c.want, func(part string) bool { return strings.Contains(text, part) })
			if got := strings.Join(report.FailedRules(), " "); got != c.failed || len(lacking) > 0 {
				t.Errorf("%s: the runner names %q, want %q; its report lacks %q:\n%s", c.name, got, c.failed, lacking, text)
			}
			if c.earlier > 0 && len(rig.ListAll(t, d)) < c.earlier {
				t.Errorf("%s: a record of another author is gone", c.name)
			}
		})
	}
}

func TestConformURLCommand(t *testing.T) {
	base, _ := rig.StartRelay(t, rig.OpenStore(t, nil, wire.DefaultSettings(), rig.NewClock()), relay.Options{})
	out, status := runConform(t, t.TempDir(), "--url", strings.Replace(base, "http", "ws", 1)+"/", "--timeout", "90s")
	wantOutput(t, out, status, 0, "publishes a few test records", "pass  PUB-1 ", "\nPASS\n")

	hung, release := context.WithCancel(t.Context())
	silent := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { <-hung.Done() }))
	defer silent.Close()
	defer release()
	out, status = runConform(t, t.TempDir(), "--url", silent.URL, "--timeout", "200ms")
	wantOutput(t, out, status, 1, "deadline exceeded", "\nFAIL: HTTP-5\n")
}

// The relay's name does not exist, so only the proxy can reach it.
func TestConformURLUsesTheProxy(t *testing.T) {
	base, _ := rig.StartRelay(t, rig.OpenStore(t, nil, wire.DefaultSettings(), rig.NewClock()), relay.Options{})
	for _, name := range []string{"NO_PROXY", "no_proxy", "http_proxy"} {
		t.Setenv(name, "")
	}
	t.Setenv("HTTP_PROXY", rewritingProxy(t, base, replacing("", "")))
	out, status := runConform(t, t.TempDir(), "--url", "http://relay.invalid", "--timeout", "90s")
	wantOutput(t, out, status, 0, "pass  READ-1 ", "\nPASS\n")
}
