package conform

import (
	"context"
	"fmt"
	"os"
	"regexp"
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
	r := &Report{}
	var stopped bool
	for _, f := range plan.Files {
		for _, c := range f.Cases {
			if !plan.selects(c) {
				continue
			}
			o := Outcome{Name: c.Name, Unreached: c.Rules, NotRun: true}
			if !stopped {
				o = play(ctx, subject, c)
				stopped = o.Failure != nil && o.Failure.Fatal
			}
			r.add(f.Name, o)
		}
	}
	for n := 1; n <= plan.Sequences && !stopped; n++ {
		c := Sequence(plan.Seed, n)
		o := play(ctx, subject, c)
		if stopped = o.Failure != nil; stopped {
			if !o.Failure.Fatal {
				c, o = shrink(ctx, subject, c, o)
			}
			c.Steps, o.Unreached = c.Steps[:o.Failure.Step], nil
			o.Failure.Problem += "\n" + save(plan.Save, c)
		}
		r.add("random", o)
	}
	return r
}

func (p Plan) selects(c Case) bool {
	if p.Only == nil {
		return true
	}
	for _, rule := range c.Rules {
		if p.Only.FindString(rule) == rule {
			return true
		}
	}
	return p.Only.MatchString(c.Name)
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
			if closeErr := f.Close(); err == nil {
				err = closeErr
			}
		}
		if err != nil {
			return fmt.Sprintf("the scenario could not be saved (%v), so here it is:\n%s", err, data)
		}
		return fmt.Sprintf("its %d steps are saved; run them again with --scenario %s", len(c.Steps), name)
	}
}
