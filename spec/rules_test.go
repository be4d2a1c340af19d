package spec

import (
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/signeddir/signeddir/internal/testkit/fatal"
	"github.com/signeddir/signeddir/internal/testkit/need"
)

var (
	ruleID    = regexp.MustCompile(`\b[A-Z]+(?:-[A-Z]+)?-[0-9]+\b`)
	ruleStart = regexp.MustCompile(`^(?:- |\| )\*\*(` + ruleID.String() + `)\*\*`)
)

// rules returns each rule of the text, and whether it is mandatory. A rule is a
// bullet with its indented lines, or a row of a table. A row is as mandatory as
// the paragraph before its table.
func rules(t *testing.T, text string) map[string]bool {
	mandatory := map[string]bool{}
	var rule string
	var leadIn bool // a paragraph with a MUST, whose table has not come yet
	var rowsMust bool
	for line := range strings.SplitSeq(text, "\n") {
		must := strings.Contains(line, "MUST") && !strings.Contains(line, "RFC 2119")
		switch m := ruleStart.FindStringSubmatch(line); {
		case m != nil:
			if _, seen := mandatory[m[1]]; seen {
				t.Errorf("%s is defined twice", m[1])
			}
			rule = m[1]
			if line[0] == '|' {
				must, leadIn = must || rowsMust, false
			}
			mandatory[rule] = must
		case line == "", line[0] == '|' && !must:
		case line[0] == ' ' && rule != "":
			mandatory[rule] = mandatory[rule] || must
		default:
			if leadIn {
				t.Errorf("a MUST belongs to no rule, before %q", line)
			}
			rule, leadIn, rowsMust = "", must, must
		}
	}
	return mandatory
}

// citations returns where the checks name each id: tests, Promela, theorems and vectors.
func citations(t *testing.T) map[string]string {
	cited := map[string]string{}
	err := filepath.WalkDir("..", func(path string, e fs.DirEntry, err error) error {
		if err != nil || e.Name() == "node_modules" || e.Name() == ".lake" || e.Name() == ".git" && e.IsDir() {
			return filepath.SkipDir
		}
		ext, slashed := filepath.Ext(path), filepath.ToSlash(path)
		isCheck := strings.HasSuffix(path, "_test.go") || ext == ".pml" || ext == ".txtar" ||
			strings.HasPrefix(slashed, "../spec/lean/Guarantees/") ||
			ext == ".json" && strings.HasPrefix(slashed, "../vectors/") || strings.HasPrefix(slashed, "../harness/internal/dacsworld/") && ext == ".go"
		// Naming a deliberate bug checks nothing.
		if !isCheck || e.Name() == "rules_test.go" || strings.Contains(slashed, "mutant") {
			return nil
		}
		text, err := os.ReadFile(path)
		for _, id := range ruleID.FindAllString(string(text), -1) {
			cited[id] = path
		}
		return err
	})
	fatal.If(t, err)
	return cited
}

// TestEveryMustIsCited ties SPEC.md to its checks, in both directions. That a
// citation is true is for review, and for the deliberate bugs, to show.
func TestEveryMustIsCited(t *testing.T) {
	mandatory, cited := rules(t, need.Specification(t)), citations(t)
	family := func(id string) string { return id[:strings.LastIndex(id, "-")] }
	families, musts := map[string]bool{}, 0
	for _, id := range slices.Sorted(maps.Keys(mandatory)) {
		families[family(id)] = true
		if !mandatory[id] {
			continue
		}
		musts++
		if cited[id] == "" {
			t.Errorf("%s has a MUST, and no check cites it", id)
		}
	}
	for id, path := range cited {
		if _, defined := mandatory[id]; !defined && families[family(id)] {
			t.Errorf("%s cites %s, which SPEC.md does not have", path, id)
		}
	}
	if !mandatory["PUB-14"] || !mandatory["G-8"] || !mandatory["REC-1"] || mandatory["REP-11"] {
		t.Error("SPEC.md was misread")
	}
	t.Logf("%d rules, %d of them mandatory", len(mandatory), musts)
}
