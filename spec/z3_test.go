package spec

import (
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/signeddir/signeddir/internal/testkit/need"
)

// TestProof runs the queries of each SMT file: G-2 and G-4 are inductive, and the
// merge that G-8 rests on ignores order and repeats. A theorem has no
// counterexample. A twin has one, which also shows that the file's assumptions
// do not contradict each other.
func TestProof(t *testing.T) {
	need.Programs(t, "z3")
	for _, file := range []string{"directory.smt2", "merge.smt2", "quota.smt2"} {
		t.Run(file, func(t *testing.T) {
			t.Parallel()
			labels := find(t, file, `\(echo "(.*)"\)`)
			// A file takes under a second. The limit only ends a query that diverges.
			out, err := exec.Command("z3", "-T:120", file).CombinedOutput()
			lines := strings.Split(strings.TrimSpace(string(out)), "\n")
			if err != nil || len(lines) != 2*len(labels) {
				t.Fatalf("want %d labels, each with a verdict; got %v:\n%s", len(labels), err, out)
			}
			for i, label := range labels {
				want := "unsat"
				if strings.HasPrefix(label, "twin ") {
					want = "sat"
				}
				if got := lines[2*i+1]; got != want {
					t.Errorf("%s: got %s, want %s", label, got, want)
				}
			}
		})
	}
}

// find returns the first group of each match in a file, and fails if there is none.
func find(t *testing.T, file, pattern string) (found []string) {
	t.Helper()
	text, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	for _, match := range regexp.MustCompile(pattern).FindAllSubmatch(text, -1) {
		found = append(found, string(match[1]))
	}
	if len(found) == 0 {
		t.Fatalf("%s has nothing like %s", file, pattern)
	}
	return found
}
