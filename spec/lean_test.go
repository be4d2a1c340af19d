package spec

import (
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/signeddir/signeddir/internal/testkit/fatal"
	"github.com/signeddir/signeddir/internal/testkit/need"
)

// leanAxioms are those of Lean's own logic. An unfinished proof, and one that
// trusts the compiler, each show as one more.
var leanAxioms = []string{"propext", "Classical.choice", "Quot.sound"}

// run returns the output of a command that has to succeed.
func run(t *testing.T, dir, name string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), name, args...)
	cmd.Dir = dir
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, out)
	}
	return string(out)
}

// lakeBuild builds targets of the Lean project. It reads the sources first, so
// that go test does not answer from its cache once one has changed.
func lakeBuild(t *testing.T, targets ...string) {
	t.Helper()
	need.Programs(t, "lake")
	err := filepath.WalkDir("lean", func(path string, e fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case e.Name() == ".lake":
			return filepath.SkipDir
		case e.IsDir():
			return nil
		}
		text, err := os.ReadFile(path)
		if strings.Contains(string(text), "skipKernelTC") {
			t.Errorf("%s turns off Lean's kernel", path)
		}
		return err
	})
	fatal.If(t, err)
	run(t, "lean", "lake", append([]string{"build"}, targets...)...)
}

// TestLeanProofs checks the proofs, and then that they mean what they seem to:
// no theorem rests on an added axiom, each has a witness and is documented, and
// no definition runs other code in the adapter than the proofs are about.
func TestLeanProofs(t *testing.T) {
	lakeBuild(t, "Theorems", "Examples")
	theorems := map[string]bool{}
	for line := range strings.Lines(run(t, "lean", "lake", "env", "lean", "Audit.lean")) {
		words := strings.Fields(line)
		if len(words) < 2 || words[0] != "theorem" {
			t.Errorf("the audit reports: %s", line)
			continue
		}
		theorems[words[1]] = true
		for _, axiom := range words[2:] {
			if !slices.Contains(leanAxioms, axiom) {
				t.Errorf("%s depends on the axiom %s", words[1], axiom)
			}
		}
	}

	var proved []string
	for _, full := range slices.Sorted(maps.Keys(theorems)) {
		if name, ok := strings.CutPrefix(full, "Theorems."); ok {
			proved = append(proved, name)
			if !theorems["Examples.Witness."+name] {
				t.Errorf("no witness shows that the hypotheses of %s can be met", name)
			}
		}
	}
	claimed := find(t, "../docs/assurance.md", "`((?:G|POL)\\d+_\\w+)`")
	slices.Sort(claimed)
	if claimed = slices.Compact(claimed); !slices.Equal(claimed, proved) {
		t.Errorf("docs/assurance.md claims the theorems\n%v, and Lean has\n%v", claimed, proved)
	}
}

// TestLeanAdapter holds the definitions that the proofs are about to the vectors,
// and to package model on random sequences.
func TestLeanAdapter(t *testing.T) {
	need.Programs(t, "sh", "pkg-config")
	if exec.CommandContext(t.Context(), "pkg-config", "--exists", "libsodium").Run() != nil {
		need.Missing(t, "libsodium's development files")
	}
	lakeBuild(t, "adapter")
	sequences, seed := 100, 1
	if need.Long() {
		sequences, seed = 2000, os.Getpid()
	}
	out := run(t, "lean", "go", "run", "../../cmd/signeddir-conform", "--exec", "lake exe adapter",
		"--timeout", "90s", "--sequences", fmt.Sprint(sequences), "--seed", fmt.Sprint(seed))
	for _, want := range []string{"pass  POL-8 ", "pass  FIL-1 ", " 0 failed, 0 skipped, 0 not run"} {
		if !strings.Contains(out, want) {
			t.Errorf("the report lacks %q:\n%s", want, out)
		}
	}
}
