// Package command is what this project's commands have in common. Results go to
// standard output and all else to standard error. The exit status is 0 on
// success, 1 on a refusal or failure, 2 on wrong usage, and 3 for [ErrUndecided].
package command

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/signeddir/signeddir/internal/text/printable"
)

// ErrReported ends a command that has already said what failed.
var ErrReported = errors.New("failed")

// ErrUndecided ends a command that has already said why it has no verdict.
var ErrUndecided = errors.New("undecided")

type (
	failure    struct{ error }
	wrongUsage struct{ error }
)

func (f failure) Unwrap() error { return f.error }

// Usage marks err as wrong usage that only a running command can notice.
func Usage(err error) error { return wrongUsage{err} }

// Action makes fn a command's RunE. Its errors are failures, unless [Usage]
// marks them. Every error from elsewhere is wrong usage.
func Action(fn func(ctx context.Context, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		err := fn(cmd.Context(), args)
		if err == nil || errors.As(err, new(wrongUsage)) {
			return err
		}
		return failure{err}
	}
}

// Run runs the command that the process's arguments name, reports its error,
// and returns the exit status.
func Run(ctx context.Context, root *cobra.Command) int {
	root.Version, root.SilenceUsage, root.SilenceErrors = Version(), true, true
	root.PersistentPreRunE = refuseEmptyFlags
	// Left alone, cobra answers an unknown shell with its help and status 0.
	root.InitDefaultCompletionCmd()
	if completion, _, _ := root.Find([]string{"completion"}); completion != root {
		completion.RunE = func(*cobra.Command, []string) error { return errors.New("name a shell: bash, zsh, fish or powershell") }
		completion.Args = cobra.ArbitraryArgs
	}

	cmd, err := root.ExecuteContextC(ctx)
	switch {
	case err == nil:
		return 0
	case errors.Is(err, ErrReported):
		return 1
	case errors.Is(err, ErrUndecided):
		return 3
	case errors.As(err, new(failure)):
		Warn(root.Name(), "%v", err)
		return 1
	}
	Warn(root.Name(), "%s", strings.Join(strings.Fields(err.Error()), " "))
	fmt.Fprintf(os.Stderr, "Run '%s --help' for usage.\n", cmd.CommandPath())
	return 2
}

// refuseEmptyFlags keeps an unset shell variable, as in --config "$FILE", from
// passing for a flag that was left out. Flags of other types refuse it as they
// are parsed.
func refuseEmptyFlags(cmd *cobra.Command, _ []string) (err error) {
	cmd.Flags().Visit(func(f *pflag.Flag) {
		empty := f.Value.Type() == "string" && f.Value.String() == ""
		if list, ok := f.Value.(pflag.SliceValue); ok {
			empty = slices.Contains(list.GetSlice(), "")
		}
		if empty && err == nil {
			err = fmt.Errorf("--%s is empty; give it a value, or leave it out", f.Name)
		}
	})
	return err
}

// Arguments requires exactly the named arguments, and names those that are missing.
func Arguments(names ...string) cobra.PositionalArgs {
	return func(_ *cobra.Command, args []string) error {
		switch {
		case len(args) < len(names):
			return fmt.Errorf("missing %s", strings.Join(names[len(args):], " and "))
		case len(args) > len(names):
			return fmt.Errorf("unexpected argument %q", args[len(names)])
		}
		return nil
	}
}

// Version is the module's, which the Go tool derives from the tag or commit.
func Version() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}

// Warn writes one line to standard error, with nothing in it that a terminal
// would obey.
func Warn(program, format string, args ...any) {
	fmt.Fprintln(os.Stderr, program+":", printable.String(fmt.Sprintf(format, args...)))
}

// UntilSignal is for commands that have something to finish. A second signal
// ends the process at once, as the first does in other commands.
func UntilSignal(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	return ctx, stop
}
