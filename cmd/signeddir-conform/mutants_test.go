package main

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/signeddir/signeddir/harness"
	"github.com/signeddir/signeddir/internal/testkit/fatal"
	"github.com/signeddir/signeddir/internal/testkit/need"
)

// A wrongRelay is vectors/js with a shortcut that an implementer might take.
type wrongRelay struct {
	name  string
	rule  string   // which the report has to name
	check string   // part of the name of the check that catches it; it may be the adapter's, after "--exec "
	edits []string // file, old text and new text, in turn
}

// everyRun has the wrong relays that are run outside the long mode.
var everyRun = []string{
	"trusts a signature that it has seen", "trusts a signature that it has seen, in its adapter",
	"ignores where an epoch ended", "ignores where an epoch ended, in its adapter",
	"sends its backlog as one feed", "sends its backlog as one feed, in its adapter",
	"writes behind its answers", "gives a tie to the peer", "parts the check from the write",
	"says of every get that there is more", "writes its keys as bytes",
}

// sources returns the files of vectors/js with the edits made.
func (w wrongRelay) sources(t *testing.T) map[string]string {
	paths, err := filepath.Glob(filepath.Join(need.Root(t), "vectors", "js", "*.mjs"))
	files := map[string]string{}
	for _, path := range paths {
		var text []byte
		if text, err = os.ReadFile(path); err != nil {
			break
		}
		files[filepath.Base(path)] = strings.ReplaceAll(string(text), "\r\n", "\n")
	}
	fatal.If(t, err)
	for edit := range slices.Chunk(w.edits, 3) {
		if n := strings.Count(files[edit[0]], edit[1]); n != 1 {
			t.Fatalf("%s: %s has %q %d times", w.name, edit[0], edit[1], n)
		}
		files[edit[0]] = strings.Replace(files[edit[0]], edit[1], edit[2], 1)
	}
	return files
}

// install returns the folder of the edited relay.
func (w wrongRelay) install(t *testing.T) string {
	need.Programs(t, "sh")
	modules, dir := filepath.Join(need.NodeProject(t, "vectors/js"), "node_modules"), t.TempDir()
	fatal.If(t, os.Symlink(modules, filepath.Join(dir, "node_modules")))
	for name, text := range w.sources(t) {
		fatal.If(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	return dir
}

func TestWrongRelaysApply(t *testing.T) {
	for _, w := range wrongRelays {
		w.sources(t)
	}
	for _, name := range everyRun {
		if !slices.ContainsFunc(wrongRelays, func(w wrongRelay) bool { return w.name == name }) {
			t.Errorf("no wrong relay is named %q", name)
		}
	}
}

func TestWrongRelaysFail(t *testing.T) {
	t.Parallel()
	for _, w := range wrongRelays {
		if !need.Long() && !slices.Contains(everyRun, w.name) {
			continue
		}
		t.Run(w.name, func(t *testing.T) {
			t.Parallel()
			dir := w.install(t)
			check, adapter := strings.CutPrefix(w.check, "--exec ")
			o := harness.ConformOptions{Serve: "exec node " + quoted(dir, "server.mjs"), Only: regexp.MustCompile(regexp.QuoteMeta(check))}
			if adapter {
				o.Serve, o.Exec, o.Timeout = "", "node "+quoted(dir, "adapter.mjs"), patience
			}
			report := run(t, o)
			_, verdict, _ := strings.Cut(report, "\nFAIL: ")
			if !slices.Contains(strings.Fields(verdict), w.rule) {
				t.Errorf("the report does not fail %s:\n%s", w.rule, report)
			}
			t.Log(report)
		})
	}
}

// Each of these is slow, or uses freedoms that SPEC.md gives.
func TestOtherRightRelaysPass(t *testing.T) {
	if !need.Long() {
		t.Skip("each takes up to three minutes; set SIGNEDDIR_LONG=1")
	}
	for name, edits := range map[string][]string{
		"slow": edit(
			"server.mjs", "try {\n  start();", "await new Promise((later) => setTimeout(later, 2000));\ntry {\n  start();",
			"http.mjs", "  const source = relay.sources.of(request);\n", "  const source = relay.sources.of(request);\n  await new Promise((later) => setTimeout(later, 600 * Math.random() ** 4));\n  if (response.closed) return;\n",
			"journal.mjs", "      fs.fsyncSync(file);\n", "      fs.fsyncSync(file);\n      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 20);\n"),
		"frugal": edit(
			"relay.mjs", "maxConnectionsPerSource: 128", "maxConnectionsPerSource: 10",
			"relay.mjs", "10_000", "14_500",
			"http.mjs", "  response.setHeader('Access-Control-Allow-Origin', '*');", "  response.setHeader('Connection', 'close').setHeader('Access-Control-Allow-Origin', request.headers.origin ?? '*');",
			"follower.mjs", "Math.random() * Math.min(MAX_DELAY_MS, 250 * 2 ** this.#failures++)", "MAX_DELAY_MS * (1 - Math.random() / 2)",
			"limiter.mjs", "65536", "64"),
	} {
		t.Run(name, func(t *testing.T) {
			dir := wrongRelay{name: name, edits: edits}.install(t)
			report := run(t, harness.ConformOptions{Serve: "node " + quoted(dir, "server.mjs"), Seed: 1, Sequences: serveSequences})
			wantParts(t, report, "\nPASS")
			t.Log(report)
		})
	}
}
