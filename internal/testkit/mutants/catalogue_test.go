package main

import (
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/signeddir/signeddir/internal/testkit/fatal"
	"github.com/signeddir/signeddir/internal/testkit/need"
)

// TestCatalogue keeps the catalogue from rotting. It runs no mutant.
func TestCatalogue(t *testing.T) {
	root, seen := need.Root(t), map[string]bool{}
	spec, all := need.Specification(t), newWeave()
	for _, m := range catalogue {
		source, offset, err := m.locate(root)
		if err == nil {
			_, err = all.add(m, source, offset)
		}
		if err != nil {
			t.Error(err)
		}
		if seen[m.name] || m.name == "" || m.test == "" || m.old == m.new {
			t.Errorf("%q needs a name of its own, a test, and a change", m.name)
		}
		seen[m.name] = true
		if !strings.Contains(spec, "**"+m.rule+"**") {
			t.Errorf("%s: SPEC.md has no rule %q", m.name, m.rule)
		}
		if _, err := regexp.Compile(m.says); err != nil {
			t.Errorf("%s: %v", m.name, err)
		}
	}
	build := exec.Command("go", "build", "-overlay", fatal.Must(writeOverlay(t.TempDir(), root, all.files())), "./...")
	build.Dir = root
	if out, err := build.CombinedOutput(); err != nil {
		t.Errorf("the mutants that share a build do not compile: %v\n%s", err, out)
	}
}

func TestOnlyTheRightFailureIsACatch(t *testing.T) {
	byRule, byText := mutant{rule: "PUB-1", catcher: vectors}, mutant{catcher: cluster("G-8")}
	for _, c := range []struct {
		mutant
		output string
		caught bool
	}{
		{byRule, "failed rules: PUB-1 G-2 (a case)\n--- FAIL: TestVectors", true},
		{byRule, "failed rules: PUB-14 (a case on PUB-1)\n--- FAIL: TestVectors", false},
		{byText, "--- FAIL: TestCluster\n  x.go:1: G-8 they differ", true},
		{byText, "--- FAIL: TestCluster\n  x.go:1: G-4 a rollback", false},
		{mutant{}, "panic: test timed out after 5m0s", false},
		{mutant{}, "", false},
	} {
		if how, caught := c.judge(c.output); caught != c.caught {
			t.Errorf("%q: caught is %t: %s", c.output, caught, how)
		}
	}
}
