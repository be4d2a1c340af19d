package harness

import (
	"bytes"
	"context"
	"encoding/xml"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/signeddir/signeddir/harness/internal/rig"
	"github.com/signeddir/signeddir/internal/testkit/fatal"
	"github.com/signeddir/signeddir/internal/testkit/need"
)

// runConform runs signeddir-conform in dir.
func runConform(t *testing.T, dir string, args ...string) (out string, status int) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), rig.Program(t, "signeddir-conform"), args...)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "TMPDIR="+dir)
	data, err := cmd.CombinedOutput()
	if _, exited := errors.AsType[*exec.ExitError](err); err != nil && !exited {
		t.Fatal(err)
	}
	return string(data), cmd.ProcessState.ExitCode()
}

func ownAdapter(t *testing.T) string {
	need.Programs(t, "sh")
	return fmt.Sprintf("'%s' adapter", rig.Program(t, "signeddir-conform"))
}

func wantOutput(t *testing.T, out string, status, wantStatus int, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(out, part) {
			t.Errorf("the output lacks %q", part)
		}
	}
	if status != wantStatus || t.Failed() {
		t.Fatalf("exit status %d, want %d:\n%s", status, wantStatus, out)
	}
}

// The long mode runs everything on disk. By default, the cases with a restart
// do, since the others pass TestVectors on the same code.
func TestConformOwnAdapter(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	args := []string{"--exec", ownAdapter(t), "--timeout", "90s"}
	if !need.Long() {
		args = append(args, "--only", "RUN-1|FEED-4|ENC-.*|REC-.*", "--sequences", "2")
	}
	out, status := runConform(t, dir, args...)
	wantOutput(t, out, status, 0, "pass  RUN-3 ", "pass  REC-4 ", " 0 failed, 0 skipped, 0 not run", "\nPASS\n")
	if left, _ := os.ReadDir(dir); len(left) > 0 {
		t.Errorf("the run left %v behind", left)
	}
}

func TestConformJavaScript(t *testing.T) {
	t.Parallel()
	dir := need.NodeProject(t, "vectors/js")
	need.Programs(t, "sh")
	out, status := runConform(t, t.TempDir(), "--exec", fmt.Sprintf("node '%s'", filepath.Join(dir, "adapter.mjs")), "--timeout", "90s",
		"--sequences", fmt.Sprint(rig.Scaled(10)))
	wantOutput(t, out, status, 0, "part  G-5 ", " 0 failed, 0 skipped, 0 not run", "\nPASS\n") // Its store is in memory.
}

// The vectors do not ask this of an adapter, since only a client reads it (GET-2).
func TestConformJavaScriptReadsMore(t *testing.T) {
	const rest = "6474797065677265636f726473677265636f72647380" // "type": "records", "records": []
	with := func(more string) string { return "a462696401646d6f7265" + more + rest }
	var in, want string
	for _, c := range [][2]string{
		{"f5", `{"bytes":"` + with("f5") + `"}`}, {"f4", `{"bytes":"a362696401` + rest + `"}`}, {"f6", `{"malformed":true}`}, {"01", `{"malformed":true}`},
	} {
		in, want = in+`{"op":"recode","kind":"reply","bytes":"`+with(c[0])+"\"}\n", want+c[1]+"\n"
	}
	cmd := exec.CommandContext(t.Context(), "node", filepath.Join(need.NodeProject(t, "vectors/js"), "adapter.mjs"))
	cmd.Stdin = strings.NewReader(in)
	if out, err := cmd.Output(); err != nil || string(out) != want {
		t.Errorf("the adapter answers (%v)\n%swant\n%s", err, out, want)
	}
}

func TestConformUnrulySubjects(t *testing.T) {
	own := ownAdapter(t)
	need.Programs(t, "sleep", "cat", "yes", "tr")
	for _, c := range []struct{ name, command, timeout, want string }{
		{"hangs", "sleep 600", "200ms", "gave no answer in 200ms"},
		{"hangs in a child that keeps the pipes", "sleep 600 & wait", "200ms", "gave no answer in 200ms"},
		{"never ends its line", "printf '{}'; sleep 600", "200ms", "flush it"},
		{"dies", `read line; printf 'out of \033[2Jcheese\n' >&2; exit 3`, "90s", "(exit status 3)\n    its standard error ended with:\n      out of \\x1b[2Jcheese"},
		{"does not exist", "./no-such-adapter", "90s", "no-such-adapter"},
		{"closes its output", "exec >&-; sleep 600", "2s", "the subject"},
		{"logs to standard output", `printf 'starting \033[31mup\n'; ` + own, "90s", `actual:   starting \x1b[31mup`},
		{"echoes", "cat", "90s", "it lacks digest or valid"},
		{"writes upper-case hex", `echo '{}'; echo '{"digest":"AB","valid":true}'; cat`, "90s", "not lower-case hex"},
		{"floods", "yes", "90s", "not a JSON object"},
		{"writes an endless line", `yes | tr -d '\n'`, "90s", "a line of more than 16 MiB"},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			out, status := runConform(t, t.TempDir(), "--exec", c.command, "--timeout", c.timeout)
			wantOutput(t, out, status, 1, c.want, "Cases: 0 passed, 1 failed", "\nFAIL: Annex A\n")
			if strings.Contains(out, "\x1b") || strings.Count(out, "\n") > 30 {
				t.Errorf("the report is not short and plain:\n%s", out)
			}
		})
	}
	t.Run("says more at the end", func(t *testing.T) {
		out, status := runConform(t, t.TempDir(), "--exec", own+"; echo bye", "--only", "REC-2", "--timeout", "90s")
		wantOutput(t, out, status, 1, "pass  REC-2", "answers no request: bye")
	})
}

func TestConformUsage(t *testing.T) {
	own := ownAdapter(t)
	for _, c := range []struct {
		args   []string
		status int
		want   string
	}{
		{nil, 2, "give one of --exec, --serve and --url"},
		{[]string{"--exec", "x", "--url", "y"}, 2, "give one of"},
		{[]string{"--url", "http://127.0.0.1:1", "--seed", "2"}, 2, "seed"},
		{[]string{"--exec", "x", "--only", "("}, 2, "--only"},
		{[]string{"--exec", "x", "--timeout", "0"}, 2, "--timeout"},
		{[]string{"--serve", "x", "--time-limit", "0"}, 2, "--time-limit must be above zero"},
		{[]string{"--exec", "x", "--time-limit", "1m"}, 2, "--time-limit goes with --serve"},
		{[]string{"--exec", "node", "adapter.mjs"}, 2, "adapter.mjs"},
		{[]string{"--help"}, 0, "--junit"},
		{[]string{"--url", "localhost"}, 1, "base URL"},
		{[]string{"--exec", own, "--only", "no such case"}, 1, "no case has"},
		{[]string{"--exec", own, "--scenario", "absent.json"}, 1, "absent.json"},
	} {
		out, status := runConform(t, t.TempDir(), c.args...)
		wantOutput(t, out, status, c.status, c.want)
	}
}

// The subject here is impl behind a filter that renames one status.
func TestConformBrokenRuleInJUnit(t *testing.T) {
	need.Programs(t, "sh")
	dir := t.TempDir()
	filter := ` | while read -r line; do if [ "$line" = '{"status":"full"}' ]; then echo '{"status":"<stored&>"}'; else echo "$line"; fi; done`
	var out bytes.Buffer
	o := ConformOptions{Exec: ownAdapter(t) + filter, Timeout: 90e9, JUnit: filepath.Join(dir, "report.xml"), Only: regexp.MustCompile("REP-4")}
	passed, err := Conform(context.Background(), o, &out)
	if passed || err != nil {
		t.Fatalf("passed %v, error %v:\n%s", passed, err, &out)
	}
	wantOutput(t, out.String(), 1, 1, "FAIL  REP-4 ", "pass  PUB-14 ", "step 4: replicate c@-1", `expected: {"status":"full"}`, `actual:   {"status":"<stored&>"}`, "\nFAIL: PUB-12 REP-4\n")

	var junit struct {
		Suites []struct {
			Name     string `xml:"name,attr"`
			Tests    int    `xml:"tests,attr"`
			Failures int    `xml:"failures,attr"`
			Cases    []struct {
				Name    string  `xml:"name,attr"`
				Failure *string `xml:"failure"`
			} `xml:"testcase"`
		} `xml:"testsuite"`
	}
	data, err := os.ReadFile(o.JUnit)
	fatal.If(t, errors.Join(err, xml.Unmarshal(data, &junit)))
	var failed []string
	for _, s := range junit.Suites {
		before := len(failed)
		for _, c := range s.Cases {
			if c.Failure != nil && strings.Contains(*c.Failure, "<stored&>") {
				failed = append(failed, s.Name+"/"+c.Name)
			}
		}
		if s.Tests != len(s.Cases) || s.Failures != len(failed)-before {
			t.Errorf("suite %s miscounts its cases", s.Name)
		}
	}
	if want := []string{"rules/PUB-12", "rules/REP-4", "scenarios.json/a replicated record must be newer than the victim"}; !slices.Equal(failed, want) {
		t.Errorf("JUnit has the failures %q, want %q", failed, want)
	}
}
