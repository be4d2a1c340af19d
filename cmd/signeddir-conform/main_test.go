package main

import (
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/signeddir/signeddir/harness"
	"github.com/signeddir/signeddir/internal/testkit/fatal"
	"github.com/signeddir/signeddir/internal/testkit/need"
)

// patience is the wait for an adapter's answer on a machine that is busy with other tests.
const patience = 90 * time.Second

func quoted(path ...string) string { return "'" + filepath.Join(path...) + "'" }

func run(t *testing.T, o harness.ConformOptions) (report string) {
	t.Helper()
	var out strings.Builder
	o.TimeLimit = 15 * time.Minute
	passed, err := harness.Conform(t.Context(), o, &out)
	if err != nil {
		t.Fatalf("%v:\n%s", err, &out)
	}
	if passed != strings.Contains(out.String(), "\nPASS") {
		t.Errorf("passed is %v, with this report:\n%s", passed, &out)
	}
	return out.String()
}

func wantParts(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("the output lacks %q", part)
		}
	}
	if t.Failed() {
		t.Fatal(text)
	}
}

// build returns a folder with the named commands of this project.
func build(t *testing.T, names ...string) string {
	need.Programs(t, "sh")
	bin := t.TempDir()
	for _, name := range names {
		if out, err := exec.Command("go", "build", "-o", bin, "../"+name).CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, out)
		}
	}
	return bin
}

// documented returns the blocks of docs/implementing.md in a language.
func documented(t *testing.T, language string) (blocks []string) {
	text, err := os.ReadFile(filepath.Join(need.Root(t), "docs", "implementing.md"))
	fatal.If(t, err)
	for _, m := range regexp.MustCompile("(?s)```"+language+"\r?\n(.*?)```").FindAllSubmatch(text, -1) {
		blocks = append(blocks, strings.ReplaceAll(string(m[1]), "\r\n", "\n"))
	}
	return blocks
}

// Each whole run is a minute or more of waiting, so they share one test, and one turn of -parallel.
func TestWholeRelays(t *testing.T) {
	t.Parallel()
	var all sync.WaitGroup
	all.Go(func() { t.Run("our relay", testOwnRelay) })
	all.Go(func() { t.Run("the CI step, on the JavaScript relay", testCIStep) })
	all.Wait()
}

func testOwnRelay(t *testing.T) {
	var command string
	for _, block := range documented(t, "sh") {
		if m := regexp.MustCompile(`(?s)--serve '\./(signeddir serve .*?)'`).FindStringSubmatch(block); m != nil {
			command = m[1]
		}
	}
	report := run(t, harness.ConformOptions{Serve: "exec " + quoted(build(t, "signeddir")) + "/" + command, Seed: 1, Sequences: serveSequences})
	wantParts(t, report, "pass  FEED-4 ", "part  POL-8 ", "pass  FIL-3 ", "part  PUB-15 ", "n/a   RATE-5 ", " 0 failed, ", "\nPASS")
	if strings.Contains(report, "Left out") {
		t.Errorf("a feature is not declared:\n%s", report)
	}
}

func testCIStep(t *testing.T) {
	need.Programs(t, "curl")
	dir, bin := wrongRelay{}.install(t), build(t, "signeddir-conform")
	_, step, _ := strings.Cut(documented(t, "yaml")[0], "run: |\n")
	address := freeAddress(t)
	cmd := exec.CommandContext(t.Context(), "sh", "-e", "-c", strings.ReplaceAll(step, "127.0.0.1:8770", address))
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "PATH="+bin+string(os.PathListSeparator)+os.Getenv("PATH"), "TMPDIR="+t.TempDir())
	out, err := cmd.CombinedOutput()
	if err != nil || strings.Count(string(out), "\nPASS") != 3 {
		t.Fatalf("the step ended with %v:\n%s", err, out)
	}
	wantParts(t, string(out), "not reachable with --exec.", "not reachable with --serve.", "not reachable with --url.", "n/a   POL-8    the subject does not declare")
	for _, mode := range []string{"exec", "serve", "url"} {
		_, err := os.Stat(filepath.Join(dir, "conform-"+mode+".xml"))
		fatal.If(t, err)
	}
}

func TestCommandsThatAreNoRelay(t *testing.T) {
	need.Programs(t, "sh", "sleep")
	for command, want := range map[string]string{
		`printf 'out of \033[2Jcheese\n' >&2; exit 3`: "(exit status 3); its log ended with:\n      out of \\x1b[2Jcheese",
		"./no-such-relay":                "no-such-relay",
		"echo on port 80; exec sleep 60": "nothing answers /healthz at SIGNEDDIR_LISTEN",
	} {
		timeout := patience
		if strings.Contains(command, "sleep") {
			timeout = 200 * time.Millisecond
		}
		wantParts(t, run(t, harness.ConformOptions{Serve: command, Timeout: timeout}), want, "Cases: 0 passed, 1 failed", "\nFAIL: Annex C\n")
	}
}

// The quota's minute cannot pass within the limit, on any machine.
func TestARunThatIsCutShortIsNoPass(t *testing.T) {
	t.Parallel()
	dir, runner := wrongRelay{}.install(t), filepath.Join(build(t, "signeddir-conform"), "signeddir-conform")
	cmd := exec.CommandContext(t.Context(), runner, "--serve", "exec node server.mjs", "--only", "counts for 60 seconds", "--time-limit", "3s", "--junit", "report.xml")
	cmd.Dir = dir
	out, err := cmd.CombinedOutput()
	if cmd.ProcessState.ExitCode() != 3 || strings.Contains(string(out), "PASS") || strings.Contains(string(out), "pass  RATE-1") {
		t.Errorf("the run ended with %v, want exit status 3 and no pass", err)
	}
	wantParts(t, string(out), "the run's time was up", "\nINCOMPLETE: nothing failed, but 1 of the cases did not finish.")
	junit, err := os.ReadFile(filepath.Join(dir, "report.xml"))
	fatal.If(t, err)
	wantParts(t, string(junit), `errors="1"`, "<error message=")
}

// This relay is busy the first time that it is sent a list, in any of its starts.
func TestAnUnfinishedCheckIsTriedAgain(t *testing.T) {
	t.Parallel()
	dir := wrongRelay{edits: edit(
		"connection.mjs", "export const MAX_MESSAGE_BYTES", "import * as fs from 'node:fs';\nexport const MAX_MESSAGE_BYTES",
		"connection.mjs", "      case 'list':\n", "      case 'list':\n        if (fs.mkdirSync('was-busy', { recursive: true })) return { type: 'result', status: 'unavailable', message: '' };\n",
	)}.install(t)
	report := run(t, harness.ConformOptions{Serve: "cd " + quoted(dir) + " && exec node server.mjs", Only: regexp.MustCompile("answered in order")})
	wantParts(t, report, "pass  WS-4 ", " 0 skipped, ", "\nPASS\n")
	_, err := os.Stat(filepath.Join(dir, "was-busy"))
	fatal.If(t, err)
}

func TestAFailureIsCutToItsCause(t *testing.T) {
	t.Parallel()
	dir := wrongRelay{edits: edit("directory.mjs", "fresh < twin.digest", "fresh > twin.digest")}.install(t)
	report := run(t, harness.ConformOptions{Serve: "exec node " + quoted(dir, "server.mjs"), Only: regexp.MustCompile("each row of the table")})
	wantParts(t, report, "publish g@+0/middle digest → stored\n", "publish g@+0/high digest → stored\n    wrong status\n    expected: stale\n", "\nFAIL: PUB-9\n")
	// The step that fails is the 17th. A machine that is too busy for all the cuts still makes the first.
	if n := strings.Count(report, "\n    | "); n > 10 {
		t.Errorf("the exchange has %d lines:\n%s", n, report)
	}
}

func freeAddress(t *testing.T) string {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	fatal.If(t, err)
	fatal.If(t, l.Close())
	return l.Addr().String()
}
