package web_test

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/signeddir/signeddir/impl"
	"github.com/signeddir/signeddir/impl/relay"
	"github.com/signeddir/signeddir/internal/testkit/browser"
	"github.com/signeddir/signeddir/internal/testkit/fakerelay"
	"github.com/signeddir/signeddir/internal/testkit/fatal"
	"github.com/signeddir/signeddir/internal/testkit/need"
	"github.com/signeddir/signeddir/wire"
)

// A stage serves real relays for the scripts in testdata, each under the prefix
// /NAME, as a proxy would. testdata/stage.mjs has the calls that direct it.
type stage struct {
	t      *testing.T
	mu     sync.Mutex
	relays map[string]*actor
}

type actor struct {
	d     *impl.Directory
	front *relay.Relay // nil while it is down
}

func newStage(t *testing.T) (url string) {
	s := &stage{t: t, relays: map[string]*actor{}}
	server := httptest.NewServer(s)
	t.Cleanup(func() {
		for _, a := range s.relays {
			a.stop()
			_ = a.d.Close()
		}
		server.Close()
	})
	return server.URL
}

func (a *actor) stop() {
	if a.front != nil {
		a.front.Close()
		a.front = nil
	}
}

func (s *stage) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	name, path, _ := strings.Cut(req.URL.Path[1:], "/")
	s.mu.Lock()
	if verb, ok := strings.CutPrefix(path, "stage/"); ok {
		defer s.mu.Unlock()
		s.direct(name, verb, req)
		return
	}
	var front *relay.Relay
	if a := s.relays[name]; a != nil {
		front = a.front
	}
	s.mu.Unlock()
	if front == nil {
		http.Error(w, "<h1>Bad Gateway</h1>", http.StatusBadGateway)
		return
	}
	req.URL.Path = "/" + path
	front.ServeHTTP(w, req)
}

func (s *stage) direct(name, verb string, req *http.Request) {
	quiet, a := slog.New(slog.DiscardHandler), s.relays[name]
	var records []wire.Record
	switch verb {
	case "start": // on an empty folder
		if a != nil {
			a.stop()
			_ = a.d.Close()
		}
		settings := wire.DefaultSettings()
		settings.Enabled, settings.PublishRatePerMinute = true, 1000
		_ = json.NewDecoder(req.Body).Decode(&settings)
		a = &actor{d: fatal.Must(impl.Open(s.t.TempDir(), settings, impl.WithLogger(quiet)))}
		s.relays[name] = a
		fallthrough
	case "up":
		a.front = fatal.Must(relay.New(a.d, relay.Options{Logger: quiet}))
	case "down":
		a.stop()
	case "add":
		_ = json.NewDecoder(req.Body).Decode(&records)
	case "fill":
		for i := range a.d.Settings().MaxTotalEntries {
			records = append(records, wire.Sign(fakerelay.Key(fmt.Sprint(i)), time.Now().Unix()-60-i, fmt.Appendf(nil, "Lot %05d: a crate of apples", i)))
		}
	}
	if len(records) > 0 {
		fatal.Must(a.d.Replicate(req.Context(), records...))
	}
}

func run(t *testing.T, dir string, env []string, program string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), env...)
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s %s: %v\n%s", program, strings.Join(args, " "), err, out)
	}
	return string(out)
}

// The script covers CLI-1 to CLI-6, and REC-1 to REC-5 by the vectors.
func TestClientInNode(t *testing.T) {
	need.Programs(t, "node")
	const script = "testdata/client.test.mjs"
	fatal.Must(os.ReadFile(script)) // so that Go's cache of results watches it
	t.Log(run(t, ".", []string{"STAGE=" + newStage(t)}, "node", "--test-reporter=spec", script))
}

func TestPageInChromium(t *testing.T) {
	browser.Run(t, "testdata/page.browser.mjs", "STAGE="+newStage(t))
}

// The files that npm would take are committed to a repository of their own, so
// that this also works in a checkout with changes, or with no history.
func TestNpmInstallsTheClientFromGit(t *testing.T) {
	need.Programs(t, "node", "npm", "git")
	repository, user := t.TempDir(), t.TempDir()
	for _, name := range []string{"package.json", "go.mod", "impl/relay/internal/web/package.json", "impl/relay/internal/web/client.js", "impl/relay/internal/web/client.d.ts"} {
		to := filepath.Join(repository, name)
		fatal.Must(0, os.MkdirAll(filepath.Dir(to), 0o700))
		fatal.Must(0, os.WriteFile(to, fatal.Must(os.ReadFile(filepath.Join(need.Root(t), name))), 0o600))
	}
	run(t, repository, nil, "git", "init", "-q")
	run(t, repository, nil, "git", "add", ".")
	run(t, repository, nil, "git", "-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false", "commit", "-qm", "test")

	fatal.Must(0, os.WriteFile(filepath.Join(user, "package.json"), []byte("{}"), 0o600))
	run(t, user, []string{"npm_config_cache=" + t.TempDir()}, "npm", "install", "--offline", "--no-audit", "git+file://"+filepath.ToSlash(repository))
	const program = `import { generateSecret, importKey, sign, verify } from 'signeddir';
		console.log(await verify(await sign(await importKey(generateSecret()), 'apples')))`
	if out := run(t, user, nil, "node", "--no-warnings", "--input-type=module", "-e", program); out != "true\n" {
		t.Errorf("the program printed %q", out)
	}
	fatal.Must(os.Stat(filepath.Join(user, "node_modules/signeddir/impl/relay/internal/web/client.d.ts")))
}

func TestFilesAreServedSafely(t *testing.T) {
	base := newStage(t) + "/relay"
	fatal.Must(http.Post(base+"/stage/start", "", nil)).Body.Close()
	get := func(path, tag string) *http.Response {
		request := fatal.Must(http.NewRequest("GET", base+path, nil))
		request.Header.Set("If-None-Match", tag)
		response := fatal.Must(http.DefaultClient.Do(request))
		response.Body.Close()
		return response
	}
	for path, kind := range map[string]string{"/": "text/html", "/client.js": "text/javascript", "/page.css": "text/css"} {
		h := get(path, "").Header
		if !strings.HasPrefix(h.Get("Content-Type"), kind) || h.Get("Access-Control-Allow-Origin") != "*" || !strings.Contains(h.Get("Content-Security-Policy"), "default-src 'none'") {
			t.Errorf("%s has the headers %v", path, h)
		}
		if code := get(path, h.Get("ETag")).StatusCode; code != http.StatusNotModified {
			t.Errorf("%s, unchanged: HTTP %d", path, code)
		}
	}
	for _, path := range []string{"/v1/nothing", "/package.json"} {
		if code := get(path, "").StatusCode; code != http.StatusNotFound {
			t.Errorf("%s: HTTP %d", path, code)
		}
	}
}
