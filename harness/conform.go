package harness

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"time"

	"github.com/signeddir/signeddir/harness/internal/conform"
	"github.com/signeddir/signeddir/harness/internal/conform/blackbox"
)

// ConformOptions are the flags of the command signeddir-conform, which
// docs/implementing.md describes. Set one of Exec, Serve and URL.
type ConformOptions struct {
	Exec    string        // a shell command that starts an adapter (SPEC.md, Annex A)
	Serve   string        // a shell command that starts a relay (SPEC.md, Annex C)
	URL     string        // of a running relay, which is sent test records
	Timeout time.Duration // for each answer; if zero, 10 seconds, or 30 with Serve
	JUnit   string        // a file for the report as JUnit XML, if not empty

	TimeLimit time.Duration // for the whole run, with Serve; if zero, 3 minutes

	// These go with Exec and Serve.
	Only      *regexp.Regexp // if not nil, selects cases by name or by rule
	Seed      uint64         // of the random sequences
	Sequences int            // how many of them to run

	// These go with Exec.
	Scenarios []string // files to run in place of the built-in vectors
	Save      string   // the file for a sequence that fails, once it is shrunk
}

// ErrIncomplete means that nothing failed, but that some checks of a whole relay
// did not finish. The report says which. Try again with a longer TimeLimit.
var ErrIncomplete = errors.New("some checks did not finish")

// Conform tests an implementation against SPEC.md and writes the report to out.
// An error means that the test could not be run to its end, or its report not written.
func Conform(ctx context.Context, o ConformOptions, out io.Writer) (passed bool, err error) {
	const timeout = 10 * time.Second
	var report *conform.Report
	switch {
	case o.URL != "":
		report, err = blackbox.Probe(ctx, o.URL, cmp.Or(o.Timeout, timeout))
	case o.Serve != "": // Many relays share the machine.
		report, err = blackbox.Serve(ctx, blackbox.Plan{
			Command: o.Serve, Timeout: cmp.Or(o.Timeout, 3*timeout), TimeLimit: cmp.Or(o.TimeLimit, 3*time.Minute),
			Only: o.Only, Seed: o.Seed, Sequences: o.Sequences,
		})
	default:
		o.Timeout = cmp.Or(o.Timeout, timeout)
		report, err = conformExec(ctx, o)
	}
	if err = cmp.Or(context.Cause(ctx), err); err != nil {
		return false, err
	}
	err = report.WriteText(out)
	if o.JUnit != "" {
		f, createErr := os.Create(o.JUnit)
		if createErr != nil {
			return false, createErr
		}
		err = errors.Join(err, report.WriteJUnit(f), f.Close())
	}
	if err != nil || len(report.FailedRules()) > 0 {
		return false, err
	}
	if report.Unfinished() > 0 {
		return false, ErrIncomplete
	}
	return true, nil
}

func conformExec(ctx context.Context, o ConformOptions) (_ *conform.Report, err error) {
	plan := conform.Plan{Only: o.Only, Seed: o.Seed, Sequences: o.Sequences, Save: o.Save}
	for _, path := range o.Scenarios {
		f, err := conform.ReadFile(path)
		if err != nil {
			return nil, err
		}
		plan.Files = append(plan.Files, f)
	}
	if plan.Files == nil {
		if plan.Files, err = conform.Vectors(); err != nil {
			return nil, err
		}
		plan.Files = append(plan.Files, conform.Built())
	}
	subject, err := conform.Start(o.Exec, o.Timeout)
	if err != nil {
		return nil, err
	}
	report := conform.Run(ctx, subject, plan)
	exit := subject.Close()
	if len(report.Outcomes)+report.Undeclared == 0 {
		return nil, fmt.Errorf("no case has a name or a rule that matches %q", o.Only)
	}
	report.Whole = o.Only == nil && o.Scenarios == nil
	report.AddExit(exit)
	return report, nil
}

// ServeAdapter is the adapter of SPEC.md, Annex A, for package impl. It answers
// the lines of in on out until in ends, and keeps its store in a temporary folder.
func ServeAdapter(ctx context.Context, in io.Reader, out io.Writer) error {
	var a conform.Adapter
	return errors.Join(a.Serve(ctx, in, out), a.Close())
}
