package harness

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/signeddir/signeddir/internal/need"
)

// clusterBugs are mistakes that the simulation must find. Each replaces one
// piece of a source file with code in which BUG says whether it is switched on,
// and names the guarantees that it may be seen to break.
var clusterBugs = []struct{ name, file, right, wrong, breaks string }{
	{
		"the cursor runs ahead of the store", "impl/replica/session.go", "results := make(",
		"if was := s.place.cursor; BUG && len(records) > 0 { s.place.cursor = feeds[len(feeds)-1].Cursor; s.save(ctx); s.place.cursor = was }; results := make(",
		"G-8",
	},
	{"records that failed to store are passed", "impl/replica/session.go", "s.report.judged(verdicts)", "s.report.judged(verdicts); if BUG { err = nil }", "G-8"},
	{"no deferral", "impl/replica/session.go", "s.place.postpone(due)", "if !BUG { s.place.postpone(due) }", "G-8"},
	{"the durable cursor passes a deferred record", "impl/replica/follower.go", "f.place.durable()", "map[bool]string{false: f.place.durable(), true: f.place.cursor}[BUG]", "G-8"},
	{"a dead link is not noticed", "impl/replica/session.go", ">= silenceLimit", ">= silenceLimit && !BUG", "G-8"},
	{"no REP-8", "impl/replica/session.go", "case s.void():", "case s.void() && !BUG:", "G-8"},
	{"a peer's clock is not watched", "impl/replica/session.go", "case s.clock.heed():", "case s.clock.heed() && !BUG:", "G-8"},
	{"no epochs", "impl/cursor.go", "if name != e.name {", "if name != e.name && !BUG {", "G-[78]"},
	{"no REP-4", "impl/rules.go", "&& !t.replicated:", "&& (BUG || !t.replicated):", "G-8"},
	{"the first of a tie wins", "impl/rules.go", "case order < 0:", "case order < 0 && !BUG:", "G-[58]"},
	{"a peer's older record replaces a newer", "impl/rules.go", "case timestamp > oldest.Timestamp:", "case timestamp > oldest.Timestamp, BUG && t.replicated:", "G-4"},
}

// buildWithClusterBugs compiles these tests through an overlay, which leaves
// the source as it is. The variable SIGNEDDIR_BUG then switches one bug on.
func buildWithClusterBugs(t *testing.T) (binary string) {
	root, dir, sources := need.Root(t), t.TempDir(), map[string]string{}
	for _, bug := range clusterBugs {
		path := filepath.Join(root, bug.file)
		if sources[path] == "" {
			source, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			folder := filepath.Dir(path)
			sources[path] = string(source)
			sources[filepath.Join(folder, "bug.go")] = fmt.Sprintf("package %s; import `os`; var bug = os.Getenv(`SIGNEDDIR_BUG`)", filepath.Base(folder))
		}
		if strings.Count(sources[path], bug.right) != 1 {
			t.Fatalf("%s must have %q once", bug.file, bug.right)
		}
		sources[path] = strings.Replace(sources[path], bug.right, strings.ReplaceAll(bug.wrong, "BUG", fmt.Sprintf("(bug == %q)", bug.name)), 1)
	}
	write := func(name string, text []byte) string {
		if err := os.WriteFile(filepath.Join(dir, name), text, 0o600); err != nil {
			t.Fatal(err)
		}
		return filepath.Join(dir, name)
	}
	replace := map[string]string{}
	for path, source := range sources {
		replace[path] = write(fmt.Sprint(len(replace), ".go"), []byte(source))
	}
	overlay, _ := json.Marshal(map[string]any{"Replace": replace})
	binary = filepath.Join(dir, "bugs.test")
	build := exec.Command("go", "test", "-c", "-vet=off", "-overlay", write("overlay.json", overlay), "-o", binary, "./harness")
	build.Dir = root
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("go test -c: %v\n%s", err, out)
	}
	return binary
}

func TestClusterFindsBugs(t *testing.T) {
	if !need.Long() {
		t.Skip("it runs the simulation once for each bug; set SIGNEDDIR_LONG=1")
	}
	binary := buildWithClusterBugs(t)
	for _, bug := range clusterBugs {
		t.Run(bug.name, func(t *testing.T) {
			t.Parallel()
			run := exec.Command(binary, "-test.run", "^TestCluster$")
			run.Env = append(os.Environ(), "SIGNEDDIR_LONG=", "SIGNEDDIR_BUG="+bug.name)
			out, _ := run.CombinedOutput()
			found := regexp.MustCompile(`(?s)(seed=\d+).*?: (` + bug.breaks + ` [^\n]*)`).FindSubmatch(out)
			if found == nil {
				t.Fatalf("none of the default seeds broke %s:\n%.2000s", bug.breaks, out)
			}
			t.Logf("%s: %s", found[1], found[2])
		})
	}
}
