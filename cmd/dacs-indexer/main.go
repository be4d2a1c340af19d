// Command dacs-indexer reads a Demos node, verifies the DACS listings,
// revocations and deals that it finds, and serves a catalog. Try it offline with
//
//	dacs-indexer demo
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"runtime/debug"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
)

func main() { os.Exit(run()) }

func run() int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	slog.SetDefault(slog.New(slog.NewTextHandler(os.Stderr, nil)))

	root := &cobra.Command{
		Use:   "dacs-indexer",
		Short: "Index the DACS listings and deals on a Demos chain",
		Long: `dacs-indexer reads a Demos node, verifies the DACS listings, revocations and
deals that it finds, and serves a catalog. "dacs-indexer demo" shows it offline.

Environment, with defaults:
  DEMOS_RPC                           stands in for --rpc
  DACS_DIRECTORY_DATA                 stands in for --data
  DACS_INDEX_INTERVAL_SECONDS  900    between the passes of serve
  DACS_SCAN_MAX_TXS            100000 new transactions in one pass
  DACS_SCAN_FINALITY_DEPTH     2      newest transactions left for a later pass
  DACS_SCAN_REPLAY_DEPTH       2      transactions that each pass reads again
  DACS_SCAN_RESET_THRESHOLD    1000   fall of the tip that means a chain reset
  DACS_SCAN_PARALLEL           8      storage reads at once
  DACS_ADMIN_TOKEN                    turns on POST /api/dacs/reindex
  DACS_TRUST_PROXY             0      1 limits registrations by X-Forwarded-For`,
		SilenceUsage:  true,
		SilenceErrors: true,
		RunE:          func(*cobra.Command, []string) error { return errors.New("name a command, such as demo or serve") },
	}
	if info, ok := debug.ReadBuildInfo(); ok {
		root.Version = cmp.Or(info.Main.Version, "(devel)")
	}
	root.AddCommand(serveCommand(), indexCommand(), importCommand(), resolveCommand(), verifyCommand(), demoCommand())

	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	fmt.Fprintln(os.Stderr, "dacs-indexer:", err)
	if errors.As(err, new(failure)) {
		return 1
	}
	fmt.Fprintf(os.Stderr, "Run '%s --help' for usage.\n", cmd.CommandPath())
	return 2
}

// arguments requires exactly the named arguments, and names those that are missing.
func arguments(names ...string) cobra.PositionalArgs {
	return func(_ *cobra.Command, args []string) error {
		if len(args) < len(names) {
			return fmt.Errorf("missing %s", strings.Join(names[len(args):], " and "))
		} else if len(args) > len(names) {
			return fmt.Errorf("unexpected argument %q", args[len(names)])
		}
		return nil
	}
}

// failure marks an error as not being one of usage.
type failure struct{ error }

// usageError is wrong usage that only a running command can notice.
type usageError struct{ error }

// action makes every error of fn a failure, except a usageError.
func action(fn func(ctx context.Context, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		err := fn(cmd.Context(), args)
		if err == nil || errors.As(err, new(usageError)) {
			return err
		}
		return failure{err}
	}
}
