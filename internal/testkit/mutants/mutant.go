package main

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// A mutant is one deliberate bug: in file, old becomes new.
type mutant struct {
	name, rule string // the rule of SPEC.md that it breaks
	file       string // from the root of the checkout
	old, new   string // old occurs exactly once, and new needs no further import
	catcher
}

// A catcher is the test that must fail.
type catcher struct {
	test string // a name for -run, such as TestMachine/memory
	pkg  string // its folder; harness if empty
	says string // if not empty, a regular expression that its output must match
	race bool   // it runs under the race detector

	offset int // of old in the file, for a mutant of gremlins
}

// vectors must not only fail, but name the mutant's rule.
var vectors = catcher{test: "TestVectors"}

var catalogue []mutant

// add puts a file's mutants into the catalogue.
func add(mutants ...mutant) {
	for _, m := range mutants {
		m.pkg = cmp.Or(m.pkg, "harness")
		catalogue = append(catalogue, m)
	}
}

func (m mutant) generated() bool { return m.offset > 0 }

// label stands for the file in what the compiler says of m's code.
func (m mutant) label() string {
	if m.generated() {
		return fmt.Sprintf("mutant-%s-%d-%x", filepath.Base(m.file), m.offset, m.new)
	}
	return "mutant-" + m.name
}

func readSource(path string) (string, error) {
	data, err := os.ReadFile(path)
	return strings.ReplaceAll(string(data), "\r\n", "\n"), err
}

// locate returns the text of m's file, and where old is in it.
func (m mutant) locate(root string) (source string, offset int, err error) {
	if source, err = readSource(filepath.Join(root, m.file)); err != nil {
		return "", 0, fmt.Errorf("%s: %w", m.name, err)
	}
	if m.generated() {
		return source, m.offset, nil
	}
	if n := strings.Count(source, m.old); n != 1 {
		return "", 0, fmt.Errorf("%s: %s must have this text once, and has it %d times: %q", m.name, m.file, n, m.old)
	}
	return source, strings.Index(source, m.old), nil
}

var (
	failedRules = regexp.MustCompile(`(?m)^failed rules: (.*?) \(`)
	failure     = regexp.MustCompile(`(?m)^(\s*--- FAIL: |panic: |fatal error: |WARNING: DATA RACE)`)
)

// namedRules returns the rules that the output of TestVectors blames.
func namedRules(output string) (named []string) {
	for _, line := range failedRules.FindAllStringSubmatch(output, -1) {
		named = append(named, strings.Fields(line[1])...)
	}
	slices.Sort(named)
	return slices.Compact(named)
}

// judge says how the output of a test that failed shows m to be caught, or why
// it does not.
func (m mutant) judge(output string) (how string, caught bool) {
	switch {
	case strings.Contains(output, "panic: test timed out"):
		return "the test timed out", false
	case m.test == vectors.test:
		named := namedRules(output)
		if !slices.Contains(named, m.rule) {
			return fmt.Sprintf("the test names %v, and not %s", named, m.rule), false
		}
		return fmt.Sprintf("names %v", named), true
	case !failure.MatchString(output):
		return "the test ended without a verdict", false
	case m.says == "":
		return "fails", true
	}
	if said := regexp.MustCompile(m.says).FindString(output); said != "" {
		return fmt.Sprintf("says %.80q", said), true
	}
	return fmt.Sprintf("the test fails, but does not say %q", m.says), false
}
