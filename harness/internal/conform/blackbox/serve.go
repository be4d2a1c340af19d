package blackbox

import (
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/signeddir/signeddir/harness/internal/conform"
)

const (
	// cleanupTime is the most that is kept of the time limit, to end the relays and report.
	cleanupTime = 10 * time.Second
	// maxRetries is how often an unfinished check is tried again.
	maxRetries = 2
	// workers is how many of the checks that keep a relay busy run at once.
	workers = 6
	// starters is how many relays start at once, which is what takes the most CPU.
	starters = 4
)

// A Plan says what [Serve] puts a relay through.
type Plan struct {
	Command   string
	Timeout   time.Duration  // for each answer
	TimeLimit time.Duration  // for the whole run
	Only      *regexp.Regexp // if not nil, the checks whose name or one of whose rules it matches
	Seed      uint64
	Sequences int // random ones
}

// A session is one run of [Serve].
type session struct {
	Plan
	folder   string
	starting chan struct{} // has an element for each relay that is starting
	ports    ports
	shrunk   atomic.Int64 // failed scripts
	plain    *relay       // on which the checks of forms run
	features []string
}

// A suite is the checks of one area.
type suite struct {
	name   string
	checks []check
}

// suites come in the order in which they start, so a slow run loses the last ones.
func (s *session) suites() []suite {
	return []suite{
		{"forms", s.formChecks()},
		{"publishing", slices.Concat(signatureChecks, scriptChecks())},
		{"time", timeChecks},
		{"quotas", quotaChecks},
		{"restarts", restartChecks},
		{"replication", slices.Concat(followerChecks, linkChecks)},
		{"disk", diskChecks},
		{"feeds", feedChecks},
		{"concurrency", raceChecks},
		{"limits", limitChecks},
		{"features", featureChecks},
		{"random", randomChecks(s.Seed, s.Sequences)},
	}
}

func (s *session) formChecks() (checks []check) {
	for _, f := range forms {
		checks = append(checks, check{name: f.name, rules: f.rules, run: func(t *trial) {
			t.relays = append(t.relays, s.plain) // so that a failure says if it has died
			f.run(client{t: t, base: s.plain.base, route: overSocket})
		}})
	}
	return checks
}

// Serve checks the relay that a shell command starts, as in SPEC.md, Annex C. It
// returns within the time limit, with every process ended and every file removed.
func Serve(ctx context.Context, plan Plan) (_ *conform.Report, err error) {
	s := &session{Plan: plan, starting: make(chan struct{}, starters)}
	selects := conform.Selector(plan.Only)
	selected := func(c check) bool { return selects(c.name, strings.Fields(c.rules)) || c.rules == "" }
	if !slices.ContainsFunc(s.suites(), func(u suite) bool { return slices.ContainsFunc(u.checks, selected) }) {
		return nil, fmt.Errorf("no check has a name or a rule that matches %q", plan.Only)
	}
	if s.folder, err = os.MkdirTemp("", "signeddir-conform"); err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(s.folder)) }()
	ctx, cancel := context.WithTimeout(ctx, plan.TimeLimit-min(cleanupTime, plan.TimeLimit/10))
	defer cancel()

	r, first := &conform.Report{Mode: conform.Serve}, newTrial(ctx, plan.Timeout, s)
	defer first.close()
	o := first.conclude(check{name: "the relay starts, and /status has its settings", rules: "HTTP-5"}, first.try(func() {
		s.plain = first.start()
		s.features = s.plain.expectSettings().Features
	}))
	r.Add("start", o)
	if s.plain == nil || o.Unfinished {
		r.Notes = append(r.Notes, "Nothing else can be checked without a relay that has started.")
		return r, nil
	}
	r.Features, r.Whole = s.features, plan.Only == nil

	var checks []check
	for _, u := range s.suites() {
		for _, c := range u.checks {
			switch {
			case !selected(c):
			case c.feature != "" && !slices.Contains(s.features, c.feature):
				r.Undeclared++
			default:
				checks = append(checks, c)
				r.Add(u.name, conform.Outcome{})
			}
		}
	}
	for i, o := range s.runAll(ctx, checks) {
		o.Suite = r.Outcomes[1+i].Suite
		r.Outcomes[1+i] = o
	}
	return r, nil
}

// runAll starts the checks that wait at once, and gives the rest to the workers, in order.
// One that is left unfinished is tried again when the workers are done, and the machine is calmer.
func (s *session) runAll(ctx context.Context, checks []check) []conform.Outcome {
	outcomes, busy := make([]conform.Outcome, len(checks)), make(chan struct{}, workers)
	var all, working sync.WaitGroup
	calm := make(chan struct{})
	run := func(i int, rest func()) {
		outcomes[i] = newTrial(ctx, s.Timeout, s).outcome(checks[i])
		rest()
		for n := 0; n < maxRetries && outcomes[i].Unfinished && ctx.Err() == nil; n++ {
			<-calm
			t := newTrial(ctx, s.Timeout, s)
			t.retry = true
			outcomes[i] = t.outcome(checks[i])
		}
	}
	for i, c := range checks {
		if c.waits {
			all.Go(func() { run(i, func() {}) })
		}
	}
	for i, c := range checks {
		if !c.waits {
			busy <- struct{}{}
			working.Add(1)
			all.Go(func() { run(i, func() { <-busy; working.Done() }) })
		}
	}
	working.Wait()
	close(calm)
	all.Wait()
	return outcomes
}
