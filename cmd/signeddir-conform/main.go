// Signeddir-conform tests an implementation of the signed directory against
// SPEC.md, and names the rules that it breaks. See docs/implementing.md.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"time"

	"github.com/spf13/cobra"

	"github.com/signeddir/signeddir/harness"
	"github.com/signeddir/signeddir/internal/cli/command"
)

func main() { os.Exit(command.Run(context.Background(), newCommand())) }

// The numbers of random sequences. One on a real relay costs several starts.
const (
	execSequences  = 30
	serveSequences = 3
)

func newCommand() *cobra.Command {
	var o harness.ConformOptions
	var only string
	root := &cobra.Command{
		Use:   "signeddir-conform (--exec COMMAND | --serve COMMAND | --url URL)",
		Short: "Test an implementation of the signed directory against SPEC.md",
		Long: `Test an implementation of the signed directory against SPEC.md.

With --exec, the shell starts COMMAND, an adapter as in Annex A, which is given
the vectors and then random sequences, on a clock that the runner sets.

With --serve, the shell starts COMMAND, a whole relay as in Annex C, many times
over. It finds its config file, data folder and address in SIGNEDDIR_CONFIG,
SIGNEDDIR_DATA and SIGNEDDIR_LISTEN. The runner uses every route, kills the
relay, restores its folder and plays its peer. That ends within --time-limit.

With --url, a running relay is checked as far as is possible without harm to it;
this publishes a few test records.

The exit status is 0 on a pass, 1 on any failure, and 2 on wrong usage. It is 3
if nothing failed, but --serve could not finish its checks.`,
		Example: `  signeddir-conform --exec 'node vectors/js/adapter.mjs'
  signeddir-conform --serve 'node vectors/js/server.mjs' --junit report.xml
  signeddir-conform --serve ./my-relay --only 'REP-.*'
  signeddir-conform --url http://127.0.0.1:8770`,
		Args:              cobra.NoArgs,
		CompletionOptions: cobra.CompletionOptions{DisableDefaultCmd: true},
		PreRunE: func(cmd *cobra.Command, _ []string) (err error) {
			given := cmd.Flags().Changed
			switch {
			case o.Exec+o.Serve+o.URL == "", o.Exec != "" && o.Serve+o.URL != "", o.Serve != "" && o.URL != "":
				return errors.New("give one of --exec, --serve and --url")
			case given("timeout") && o.Timeout <= 0:
				return errors.New("--timeout must be above zero")
			case o.TimeLimit <= 0:
				return errors.New("--time-limit must be above zero")
			case given("time-limit") && o.Serve == "":
				return errors.New("--time-limit goes with --serve")
			case o.Sequences < 0:
				return errors.New("--sequences must not be negative")
			case only != "":
				if o.Only, err = regexp.Compile(only); err != nil {
					return fmt.Errorf("--only: %w", err)
				}
			}
			if !given("sequences") && only == "" && o.Scenarios == nil {
				o.Sequences = execSequences
				if o.Serve != "" {
					o.Sequences = serveSequences
				}
			}
			return nil
		},
		RunE: command.Action(func(ctx context.Context, _ []string) error { return conform(ctx, o) }),
	}
	f := root.Flags()
	f.StringVar(&o.Exec, "exec", "", "start an adapter with this shell `COMMAND`")
	f.StringVar(&o.Serve, "serve", "", "start relays with this shell `COMMAND`")
	f.StringVar(&o.URL, "url", "", "check the running relay at this base `URL`")
	f.DurationVar(&o.Timeout, "timeout", 0, "wait this `DURATION` for each answer (default 10s, or 30s with --serve)")
	f.DurationVar(&o.TimeLimit, "time-limit", 3*time.Minute, "with --serve, end the run within this `DURATION`")
	f.StringVar(&o.JUnit, "junit", "", "also write the report to this `FILE`, as JUnit XML")
	f.StringVar(&only, "only", "", "run the cases whose name, or one of whose rules, matches this `REGEXP`")
	f.Uint64Var(&o.Seed, "seed", 1, "seed of the random sequences")
	f.IntVar(&o.Sequences, "sequences", 0, "run `N` random sequences (default 30, or 3 with --serve; none with --only or --scenario)")
	f.StringArrayVar(&o.Scenarios, "scenario", nil, "with --exec, run this `FILE` in place of the vectors (repeatable)")
	f.StringVar(&o.Save, "save", "conform-failure.json", "with --exec, the `FILE` for a failed random sequence; an existing one is kept")
	for _, name := range []string{"scenario", "only", "seed", "sequences", "save"} {
		root.MarkFlagsMutuallyExclusive("url", name)
	}
	for _, name := range []string{"scenario", "save"} {
		root.MarkFlagsMutuallyExclusive("serve", name)
	}

	root.AddCommand(&cobra.Command{
		Use:   "adapter",
		Short: "Be the adapter for this project's own implementation",
		Args:  cobra.NoArgs,
		RunE:  command.Action(func(ctx context.Context, _ []string) error { return harness.ServeAdapter(ctx, os.Stdin, os.Stdout) }),
	})
	return root
}

func conform(ctx context.Context, o harness.ConformOptions) error {
	switch {
	case o.URL != "":
		fmt.Fprintln(os.Stderr, "This publishes a few test records to the relay, which serves them until they expire.")
	case o.Serve != "" && o.Only == nil:
		fmt.Fprintln(os.Stderr, "This takes more than a minute, most of it spent waiting on the real clock.")
	}
	ctx, stop := command.UntilSignal(ctx)
	defer stop()
	passed, err := harness.Conform(ctx, o, os.Stdout)
	switch {
	case errors.Is(err, harness.ErrIncomplete):
		return command.ErrUndecided
	case err == nil && !passed:
		return command.ErrReported
	}
	return err
}
