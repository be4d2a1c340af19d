package harness

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/signeddir/signeddir/internal/need"
)

// clusterBugs are mistakes that the simulation must find. Each replaces one
// piece of a source file, and names the guarantees that it may be seen to break.
var clusterBugs = []struct{ name, file, right, wrong, breaks string }{
	{
		"the cursor runs ahead of the store", "impl/replica/session.go",
		"results := make([]wire.Result, 0, len(records))",
		"results := make([]wire.Result, 0, len(records)); was := s.place.cursor; s.place.cursor = feeds[len(feeds)-1].Cursor; s.save(ctx); s.place.cursor = was",
		"G-8",
	},
	{
		"records that failed to store are passed", "impl/replica/session.go",
		`return fmt.Errorf("this relay cannot store the peer's records: %w", err)`, "", "G-8",
	},
	{"no deferral", "impl/replica/session.go", "s.place.postpone(due)", "", "G-8"},
	{"the durable cursor passes a deferred record", "impl/replica/follower.go", "cursor := f.place.durable()", "cursor := f.place.cursor", "G-8"},
	{"a dead link is not noticed", "impl/replica/follower.go", "silenceLimit = 45 * time.Second", "silenceLimit = 45 * time.Hour", "G-8"},
	{"no REP-8", "impl/replica/session.go", "case s.void():", "case false:", "G-8"},
	{"a peer's clock is not watched", "impl/replica/session.go", "s.clock.observe(feed.Now)", "", "G-8"},
	{"no epochs", "impl/cursor.go", "if name != e.name {", "if name == `` {", "G-[78]"},
	{"no REP-4", "impl/rules.go", " && !t.replicated: // REP-4", ":", "G-8"},
	{"the first of a tie wins", "impl/rules.go", "case order < 0:", "case false:", "G-[58]"},
	{"a peer's older record replaces a newer", "impl/rules.go", "case timestamp > oldest.Timestamp:", "case timestamp > oldest.Timestamp || t.replicated:", "G-4"},
}

// TestClusterFindsBugs builds the simulation once with each bug, through an
// overlay that leaves the source as it is, and runs its default seeds.
func TestClusterFindsBugs(t *testing.T) {
	if !need.Long() {
		t.Skip("it builds the tests once for each bug; set SIGNEDDIR_LONG=1")
	}
	root := need.Root(t)
	for _, bug := range clusterBugs {
		t.Run(bug.name, func(t *testing.T) {
			path, dir := filepath.Join(root, bug.file), t.TempDir()
			source, err := os.ReadFile(path)
			if err != nil || strings.Count(string(source), bug.right) != 1 {
				t.Fatalf("%s must have %q once: %v", bug.file, bug.right, err)
			}
			changed, overlay := filepath.Join(dir, "changed.go"), filepath.Join(dir, "overlay.json")
			mapping, _ := json.Marshal(map[string]any{"Replace": map[string]string{path: changed}})
			for file, text := range map[string]string{changed: strings.Replace(string(source), bug.right, bug.wrong, 1), overlay: string(mapping)} {
				if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
					t.Fatal(err)
				}
			}
			run := exec.Command("go", "test", "-overlay", overlay, "-vet=off", "-run", "^TestCluster$", "./harness")
			run.Dir, run.Env = root, append(os.Environ(), "SIGNEDDIR_LONG=")
			out, _ := run.CombinedOutput()
			found := regexp.MustCompile(`(?s)(seed=\d+).*?: (` + bug.breaks + ` [^\n]*)`).FindSubmatch(out)
			if found == nil {
				t.Fatalf("no run broke %s:\n%.2000s", bug.breaks, out)
			}
			t.Logf("%s: %s", found[1], found[2])
		})
	}
}
