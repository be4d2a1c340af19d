// Signeddir-conform tests an implementation of the signed directory against
// SPEC.md, and names the rules that it breaks. See docs/implementing.md.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"regexp"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/signeddir/signeddir/harness"
	"github.com/signeddir/signeddir/internal/text/printable"
)

func main() {
	status := 2 // until the usage is found right
	err := newCommand(&status).Execute()
	if err == nil && status == 2 { // help was asked for
		return
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "signeddir-conform:", printable.String(err.Error()))
	}
	if status == 2 {
		fmt.Fprintln(os.Stderr, "Run signeddir-conform --help for the usage.")
	}
	os.Exit(status)
}

func newCommand(status *int) *cobra.Command {
	var o harness.ConformOptions
	var only string
	root := &cobra.Command{
		Use:   "signeddir-conform (--exec COMMAND | --url URL)",
		Short: "Test an implementation of the signed directory against SPEC.md",
		Long: `Test an implementation of the signed directory against SPEC.md.

With --exec, the shell starts COMMAND, an adapter as in Annex A, which is given
the vectors and then random sequences. With --url, a running relay is checked as
far as is possible without its clock; this publishes a few test records to it.

The exit status is 0 if all passed, 1 on any failure, and 2 on wrong usage.`,
		Example: `  signeddir-conform --exec 'node vectors/js/adapter.mjs'
  signeddir-conform --exec ./adapter --only 'EVI-.*'
  signeddir-conform --url http://127.0.0.1:8770 --junit report.xml`,
		Args:              cobra.NoArgs,
		SilenceUsage:      true,
		SilenceErrors:     true,
		CompletionOptions: cobra.CompletionOptions{DisableDefaultCmd: true},
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			switch {
			case (o.Exec == "") == (o.URL == ""):
				return errors.New("give one of --exec and --url")
			case o.Timeout <= 0:
				return errors.New("--timeout must be above zero")
			case o.Sequences < 0:
				return errors.New("--sequences must not be negative")
			case only != "":
				if o.Only, err = regexp.Compile(only); err != nil {
					return fmt.Errorf("--only: %w", err)
				}
			}
			if (only != "" || o.Scenarios != nil) && !cmd.Flags().Changed("sequences") {
				o.Sequences = 0
			}
			*status = 1
			if o.URL != "" {
				fmt.Fprintln(os.Stderr, "This publishes a few test records to the relay, which serves them until they expire.")
			}
			ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
			defer stop()
			passed, err := harness.Conform(ctx, o, os.Stdout)
			if passed && err == nil {
				*status = 0
			}
			return err
		},
	}
	f := root.Flags()
	f.StringVar(&o.Exec, "exec", "", "start the adapter with this shell `command`")
	f.StringVar(&o.URL, "url", "", "check the running relay at this base `URL`")
	f.DurationVar(&o.Timeout, "timeout", 10*time.Second, "how long to wait for each answer")
	f.StringVar(&o.JUnit, "junit", "", "also write the report to this `file`, as JUnit XML")
	f.StringArrayVar(&o.Scenarios, "scenario", nil, "run this `file` in place of the vectors (repeatable)")
	f.StringVar(&only, "only", "", "run the cases whose name, or one of whose rules, matches this `regexp`")
	f.Uint64Var(&o.Seed, "seed", 1, "seed of the random sequences")
	f.IntVar(&o.Sequences, "sequences", 30, "number of random sequences; none with --scenario or --only, unless given")
	f.StringVar(&o.Save, "save", "conform-failure.json", "`file` for a failed random sequence; an existing one is kept")
	for _, name := range []string{"scenario", "only", "seed", "sequences", "save"} {
		root.MarkFlagsMutuallyExclusive("url", name)
	}

	root.AddCommand(&cobra.Command{
		Use:   "adapter",
		Short: "Be the adapter for this project's own implementation",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			err := harness.ServeAdapter(cmd.Context(), os.Stdin, os.Stdout)
			if *status = 0; err != nil {
				*status = 1
			}
			return err
		},
	})
	return root
}
