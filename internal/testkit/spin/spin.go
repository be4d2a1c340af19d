// Package spin runs the Spin model checker from tests.
//
// Describe a run with a [Model], then call [Model.Holds] for a model that
// should be right, or [Model.Refutes] for its broken twin. Each needs spin and
// gcc, and skips or fails as package need describes when they are absent.
//
// Spin's verifier exits with 0 whatever it finds, and reports no errors when it
// gives up early. So a search passes here only if it reports no errors and was
// complete, and a twin is refuted only by the property that the test names.
package spin

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/signeddir/signeddir/internal/testkit/fatal"
	"github.com/signeddir/signeddir/internal/testkit/need"
)

// A Model is a Promela file with its bounds.
type Model struct {
	// File may include the other .pml files of its folder.
	File string
	// Defines holds preprocessor definitions, NAME or NAME=VALUE, with spaces
	// between them.
	Defines string
	// Claim names the ltl formula to check beside the assertions, with a search
	// for acceptance cycles and no fairness. If it is empty, the search looks
	// for failed assertions and deadlocks.
	Claim string
}

// A Result is the outcome of a search that found a violation or was complete.
type Result struct {
	States, Transitions int64
	// Violation is empty if there was none. Otherwise it is the expression of
	// the failed assertion, the name of the claim, or Spin's words for any
	// other error.
	Violation string
}

// Holds searches every state of m, and fails t unless nothing is violated.
func (m Model) Holds(t testing.TB) Result {
	t.Helper()
	dir := m.stage(t)
	result, err := m.search(dir, "-O1")
	fatal.If(t, err)
	if result.Violation != "" {
		t.Fatalf("%s violates %s:\n%s", m, result.Violation, tail(m.counterexample(dir)))
	}
	t.Logf("%s: %d states, %d transitions", m, result.States, result.Transitions)
	return result
}

// Refutes fails t unless the first violation in m is of the given property: a
// claim's name or an assertion's whole expression. So assert a variable that is
// named after the property. It returns what the counterexample prints.
func (m Model) Refutes(t testing.TB, property string) string {
	t.Helper()
	dir := m.stage(t)
	// A twin fails early, so the compiler takes longer than the search.
	result, err := m.search(dir, "-O0")
	switch {
	case err != nil:
		t.Fatal(err)
	case result.Violation == "":
		t.Fatalf("%s should violate %s, but nothing fails in its %d states", m, property, result.States)
	case result.Violation != property:
		t.Fatalf("%s should violate %s, but violates %s:\n%s", m, property, result.Violation, tail(m.counterexample(dir)))
	}
	return m.counterexample(dir)
}

func (m Model) String() string {
	return strings.TrimSpace(filepath.Base(m.File) + " " + m.Defines)
}

// stage copies the sources to a new folder, since Spin writes beside them.
// Reading them here also tells the cache of `go test` to depend on them.
func (m Model) stage(t testing.TB) string {
	t.Helper()
	need.Programs(t, "spin", "gcc")
	from, to := filepath.Dir(m.File), t.TempDir()
	entries, err := os.ReadDir(from)
	fatal.If(t, err)
	for _, entry := range entries {
		if filepath.Ext(entry.Name()) != ".pml" {
			continue
		}
		text, err := os.ReadFile(filepath.Join(from, entry.Name()))
		if err == nil {
			err = os.WriteFile(filepath.Join(to, entry.Name()), text, 0o600)
		}
		fatal.If(t, err)
	}
	return to
}

// maxDepth is the longest path that a search may take.
var maxDepth = 500_000

func (m Model) search(dir, optimisation string) (Result, error) {
	if _, err := m.spin(dir, "-a"); err != nil {
		return Result{}, err
	}
	compile := []string{optimisation, "-w", "-DMEMLIM=4096", "-DNOFAIR", "-o", "pan", "pan.c"}
	verify := []string{"-n", "-w20", "-m" + strconv.Itoa(maxDepth)}
	if m.Claim == "" {
		compile = append(compile, "-DSAFETY", "-DNOCLAIM")
	} else {
		verify = append(verify, "-a", "-N", m.Claim)
	}
	if _, err := run(dir, "gcc", compile...); err != nil {
		return Result{}, err
	}
	out, err := run(dir, filepath.Join(dir, "pan"), verify...)
	if err != nil {
		return Result{}, err
	}
	result, err := parse(out, m.Claim)
	if err != nil {
		return Result{}, fmt.Errorf("%s: %w:\n%s", m, err, tail(out))
	}
	return result, nil
}

var (
	errorCount  = regexp.MustCompile(`errors: (\d+)`)
	stateCount  = regexp.MustCompile(`(\S+) states, stored`)
	stepCount   = regexp.MustCompile(`(\S+) transitions \(=`)
	firstError  = regexp.MustCompile(`(?m)^pan:1: (.*) \(at depth \d+\)`)
	gaveUp      = regexp.MustCompile(`Search not completed|max search depth too small|out of memory|MEMLIM bound`)
	errNoReport = errors.New("the verifier gave no report")
	errGaveUp   = errors.New("the search was not complete")
)

func parse(out, claim string) (Result, error) {
	count, states, steps := errorCount.FindStringSubmatch(out), stateCount.FindStringSubmatch(out), stepCount.FindStringSubmatch(out)
	if count == nil || states == nil || steps == nil {
		return Result{}, errNoReport
	}
	// Large counts have an exponent.
	s, errStates := strconv.ParseFloat(states[1], 64)
	n, errSteps := strconv.ParseFloat(steps[1], 64)
	if err := errors.Join(errStates, errSteps); err != nil {
		return Result{}, err
	}
	result := Result{States: int64(s), Transitions: int64(n)}
	if count[1] == "0" {
		if gaveUp.MatchString(out) {
			return Result{}, errGaveUp
		}
		return result, nil
	}
	first := firstError.FindStringSubmatch(out)
	if first == nil {
		return Result{}, errNoReport
	}
	result.Violation = strings.TrimSpace(strings.TrimPrefix(first[1], "assertion violated"))
	// Spin turns the finite violations of a formula into assertions of this form.
	if claim != "" && (first[1] == "acceptance cycle" || strings.HasPrefix(first[1], "assertion violated  !(")) {
		result.Violation = claim
	}
	return result, nil
}

// counterexample returns what the model prints on the way to the
// violation that was found in dir.
func (m Model) counterexample(dir string) string {
	out, err := m.spin(dir, "-t", "-T", "-B")
	if err != nil {
		return err.Error()
	}
	return out
}

func (m Model) spin(dir string, args ...string) (string, error) {
	for _, define := range strings.Fields(m.Defines) {
		args = append(args, "-D"+define)
	}
	return run(dir, "spin", append(args, filepath.Base(m.File))...)
}

func run(dir, program string, args ...string) (string, error) {
	cmd := exec.Command(program, args...)
	cmd.Dir = dir
	out, err := cmd.CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("%s: %w:\n%s", cmd, err, tail(string(out)))
	}
	return string(out), nil
}

func tail(out string) string {
	lines := strings.Split(strings.TrimSpace(out), "\n")
	return strings.Join(lines[max(0, len(lines)-40):], "\n")
}
