package conform

import (
	"bufio"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/signeddir/signeddir/internal/text/printable"
)

// A Report is the outcomes of one run, in order.
type Report struct {
	Mode Mode
	// Whole is set unless cases were selected. The report then accounts for
	// every MUST, and otherwise only for the rules that its cases name.
	Whole      bool
	Features   []string // the optional ones that the subject declared
	Undeclared int      // cases left out, which need another
	Notes      []string
	Outcomes   []Outcome
	Caveat     string // follows the verdict PASS
}

// An Outcome is what became of one case. Its lists hold rule ids, once for each
// step that names them.
type Outcome struct {
	Suite, Name       string
	Passed, Unreached []string
	Failure           *Failure
	Skipped           string // why the case cannot be run on this subject
	Unfinished        bool   // it was skipped for a reason that another run may not meet
	NotRun            bool   // because the run ended before it
}

// A Failure is the first wrong answer in a case.
type Failure struct {
	Rules            []string
	Exchange         []string // what led up to it
	Step             int      // from 1; 0 if the case has no steps
	Doing, Problem   string
	Expected, Actual string
	Fatal            bool // the subject can be asked nothing more
}

// Add appends the outcome of a case of the suite.
func (r *Report) Add(suite string, o Outcome) {
	o.Suite = suite
	r.Outcomes = append(r.Outcomes, o)
}

// AddExit records how a [Process] took the end of its input, unless it had
// already broken the protocol.
func (r *Report) AddExit(err error) {
	if slices.ContainsFunc(r.Outcomes, func(o Outcome) bool { return o.Failure != nil && o.Failure.Fatal }) {
		return
	}
	o := Outcome{Name: "the subject exits when its input ends", Passed: []string{adapterRule}}
	if err != nil {
		o.Passed, o.Failure = nil, &Failure{Rules: o.Passed, Problem: err.Error()}
	}
	r.Add("adapter", o)
}

// FailedRules returns the rules that failures name, in the order of SPEC.md.
func (r *Report) FailedRules() (ids []string) {
	for _, o := range r.Outcomes {
		if o.Failure != nil {
			ids = append(ids, o.Failure.Rules...)
		}
	}
	return sortRules(ids)
}

// Unfinished returns the number of cases whose lack keeps the run from being a pass.
func (r *Report) Unfinished() (n int) {
	for _, o := range r.Outcomes {
		if o.Unfinished {
			n++
		}
	}
	return n
}

// A tally is the account of one rule.
type tally struct {
	rule              string
	passed, unreached int
	failed            []Outcome
	beyond            string // what of the rule this run cannot reach
}

func (r *Report) tallies() (all []*tally) {
	byRule := map[string]*tally{}
	of := func(id string) *tally {
		if byRule[id] == nil {
			byRule[id] = &tally{rule: id}
		}
		return byRule[id]
	}
	for _, o := range r.Outcomes {
		for _, id := range o.Passed {
			of(id).passed++
		}
		for _, id := range o.Unreached {
			of(id).unreached++
		}
		if o.Failure != nil {
			for _, id := range sortRules(o.Failure.Rules) {
				of(id).failed = append(of(id).failed, o)
			}
		}
	}
	for _, rule := range rules() {
		switch {
		case byRule[rule.id] != nil:
			if gap := gaps[r.Mode][rule.id]; gap != "" {
				of(rule.id).beyond = "not reachable in this mode: " + gap
			}
		case !rule.must || !r.Whole || r.endedEarly():
		case rule.id == "OPT-1":
			of(rule.id).beyond = "it stands for the rules of the features that are declared"
		case rule.feature != "" && !slices.Contains(r.Features, rule.feature):
			of(rule.id).beyond = "the subject does not declare the feature " + rule.feature
		default:
			of(rule.id).beyond = "not reachable in this mode: " + unreachable(r.Mode, rule.id)
		}
	}
	for _, id := range sortRules(slices.Collect(maps.Keys(byRule))) {
		all = append(all, byRule[id])
	}
	return all
}

func (t *tally) verdict() (word, detail string) {
	switch {
	case len(t.failed) > 0:
		return "FAIL", fmt.Sprintf("%d failed, %d passed", len(t.failed), t.passed)
	case t.passed+t.unreached == 0:
		return "n/a", t.beyond
	case t.passed == 0:
		return "skip", "not checked"
	case t.unreached > 0:
		return "part", fmt.Sprintf("%d passed, %d not checked", t.passed, t.unreached)
	case t.beyond != "":
		return "part", fmt.Sprintf("%d passed; %s", t.passed, t.beyond)
	}
	return "pass", fmt.Sprintf("%d passed", t.passed)
}

// explain returns a failure as lines that are safe for a terminal.
func (o Outcome) explain() (lines []string) {
	f := o.Failure
	for _, line := range f.Exchange {
		lines = append(lines, "| "+printable.Cut(line, 240))
	}
	if f.Step > 0 {
		lines = append(lines, fmt.Sprintf("step %d: %s", f.Step, printable.Cut(f.Doing, 400)))
	}
	for line := range strings.Lines(f.Problem) {
		lines = append(lines, printable.String(strings.TrimSuffix(line, "\n")))
	}
	expected, actual := []rune(f.Expected), []rune(f.Actual)
	same := 0
	for same < min(len(expected), len(actual)) && expected[same] == actual[same] {
		same++
	}
	show := func(name string, value []rune) {
		if same > 400 { // Keep the difference in view.
			value = append([]rune("…"), value[same-100:]...)
		}
		if len(value) > 0 {
			lines = append(lines, name+printable.Cut(string(value), 600))
		}
	}
	show("expected: ", expected)
	show("actual:   ", actual)
	return lines
}

// WriteText writes the verdict on each rule, what was skipped, each failure,
// and last a summary.
func (r *Report) WriteText(w io.Writer) error {
	b := bufio.NewWriter(w)
	verdicts := map[string]int{}
	for _, t := range r.tallies() {
		if word, detail := t.verdict(); word != "skip" || !r.endedEarly() {
			fmt.Fprintf(b, "%-4s  %-7s  %s\n", word, printable.String(t.rule), detail)
			verdicts[word]++
		}
	}
	var passed, failed, skipped, notRun int
	for _, o := range r.Outcomes {
		name := printable.String(o.Suite + ": " + o.Name)
		switch {
		case o.Failure != nil:
			failed++
			fmt.Fprintf(b, "\nFAIL %s  %s\n    %s\n", strings.Join(sortRules(o.Failure.Rules), " "), name, strings.Join(o.explain(), "\n    "))
		case o.Skipped != "":
			skipped++
			fmt.Fprintf(b, "\nskipped %s  %s\n    %s\n", strings.Join(sortRules(o.Unreached), " "), name, printable.String(o.Skipped))
		case o.NotRun:
			notRun++
		default:
			passed++
		}
	}
	fmt.Fprintln(b)
	for _, note := range r.Notes {
		fmt.Fprintln(b, printable.String(note))
	}
	if len(r.Features) > 0 {
		fmt.Fprintf(b, "Optional features declared: %s.\n", printable.Cut(strings.Join(r.Features, ", "), 200))
	}
	if r.Undeclared > 0 {
		fmt.Fprintf(b, "Left out: %d cases of optional features that the subject does not declare.\n", r.Undeclared)
	}
	if !r.Whole || r.endedEarly() {
		fmt.Fprintln(b, "Rules that are not listed were not checked.")
	} else {
		fmt.Fprintf(b, "Rules: %d passed, %d passed in part, %d failed, %d skipped, %d not reachable with %s.\n",
			verdicts["pass"], verdicts["part"], verdicts["FAIL"], verdicts["skip"], verdicts["n/a"], r.Mode)
	}
	fmt.Fprintf(b, "Cases: %d passed, %d failed, %d skipped, %d not run.\n", passed, failed, skipped, notRun)
	switch {
	case failed > 0:
		fmt.Fprintln(b, "FAIL:", strings.Join(r.FailedRules(), " "))
	case r.Unfinished() > 0:
		fmt.Fprintf(b, "INCOMPLETE: nothing failed, but %d of the cases did not finish. Run again with a longer --time-limit, or on a less busy machine.\n", r.Unfinished())
	default:
		fmt.Fprintln(b, "PASS"+r.Caveat)
	}
	return b.Flush()
}

func (r *Report) endedEarly() bool {
	return slices.ContainsFunc(r.Outcomes, func(o Outcome) bool { return o.NotRun })
}
