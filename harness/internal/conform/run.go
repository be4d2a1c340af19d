package conform

import (
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
)

// A Plan says what [Run] puts a subject through.
type Plan struct {
	Files     []File
	Only      *regexp.Regexp // if not nil, the cases whose name or one of whose rules it matches
	Seed      uint64
	Sequences int
	// Save is the file for a failed random sequence, once it is shrunk. If the
	// file exists, the first free name with a number in it is taken.
	Save string
}

// Run takes the subject through the plan. It stops early if the subject breaks
// the adapter protocol, and at the first random sequence that fails.
func Run(ctx context.Context, subject Subject, plan Plan) *Report {
	r, selects := &Report{Mode: Exec}, Selector(plan.Only)
	declared, _, broken := ask(ctx, subject, Request{Op: "features"})
	stopped := broken != nil
	if stopped {
		r.Add("adapter", Outcome{Name: "the subject answers the request for its features", Failure: broken})
	}
	r.Features = declared.Features
	for _, f := range plan.Files {
		for _, c := range f.Cases {
			if !selects(c.Name, c.checkedRules()) {
				continue
			}
			if slices.ContainsFunc(c.Features, func(name string) bool { return !slices.Contains(r.Features, name) }) {
				r.Undeclared++
				continue
			}
			o := Outcome{Name: c.Name, Unreached: c.Rules, NotRun: true}
			if !stopped {
				o = play(ctx, subject, c)
				stopped = o.Failure != nil && o.Failure.Fatal
			}
			r.Add(f.Name, o)
		}
	}
	total := plan.Sequences
	if slices.Contains(r.Features, "policy") {
		total += plan.Sequences / 2
	}
	for n := 1; n <= total && !stopped; n++ {
		draw := Sequence
		if n > plan.Sequences {
			draw = policySequence
		}
		c := draw(plan.Seed, n)
		o := play(ctx, subject, c)
		if stopped = o.Failure != nil; stopped {
			if !o.Failure.Fatal {
				c, o = shrink(ctx, subject, c, o)
			}
			c.Steps, o.Unreached = c.Steps[:o.Failure.Step], nil
			o.Failure.Problem += "\n" + save(plan.Save, c)
		}
		r.Add("random", o)
	}
	return r
}

// Selector reports whether only matches within a name, or one of the rules
// whole, so that PUB-1 does not select PUB-14. If it is nil, all are selected.
func Selector(only *regexp.Regexp) func(name string, rules []string) bool {
	if only == nil {
		return func(string, []string) bool { return true }
	}
	longest := *only
	longest.Longest()
	return func(name string, rules []string) bool {
		return only.MatchString(name) || slices.ContainsFunc(rules, func(rule string) bool { return longest.FindString(rule) == rule })
	}
}

var extension = regexp.MustCompile(`(\.json)?$`)

// save writes c to a new file, and returns a sentence that says how that went.
func save(path string, c Case) string {
	data := c.encode("A random sequence that a subject failed, shrunk. The expected answers are the model's.")
	for name, n := path, 2; ; n++ {
		f, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
		if os.IsExist(err) {
			name = extension.ReplaceAllString(path, fmt.Sprintf("-%d${1}", n))
			continue
		}
		if err == nil {
			_, err = f.Write(data)
			err = errors.Join(err, f.Close())
		}
		if err != nil {
			return fmt.Sprintf("the scenario could not be saved (%v), so here it is:\n%s", err, data)
		}
		return fmt.Sprintf("its %d steps are saved; run them again with --scenario %s", len(c.Steps), name)
	}
}
