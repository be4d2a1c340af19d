// Command signeddir runs a relay of the signed directory, and publishes to and
// reads from relays. docs/commands.md describes it.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime/debug"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/signeddir/signeddir/internal/text/printable"
)

const defaultListen = "127.0.0.1:8770"

func main() { os.Exit(run()) }

func run() int {
	cobra.EnableCommandSorting = false
	root := &cobra.Command{
		Use:   "signeddir",
		Short: "A directory that anyone can publish a signed record to",
		Long: `signeddir runs a relay that anyone can publish a signed record to, and reads
such relays without trusting them.

Results go to standard output, and all else to standard error. The exit status
is 0 on success, 1 on a refusal or failure, and 2 on wrong usage.`,
		Example: `  signeddir serve &
  signeddir keygen seller.key
  echo 'apples, 3 a kilo' | signeddir publish --key seller.key
  signeddir list`,
		Version:       version(),
		SilenceUsage:  true,
		SilenceErrors: true,
		RunE:          func(*cobra.Command, []string) error { return errors.New("name a command, such as serve or list") },
	}
	root.AddCommand(serveCommand(), keygenCommand(), publishCommand(), listCommand(), getCommand(),
		watchCommand(), verifyCommand(), importCommand(), statusCommand())
	// Left alone, cobra answers an unknown shell with its help and status 0.
	root.InitDefaultCompletionCmd()
	if completion, _, err := root.Find([]string{"completion"}); err == nil {
		completion.RunE = func(*cobra.Command, []string) error { return errors.New("name a shell: bash, zsh, fish or powershell") }
		completion.Args = cobra.ArbitraryArgs
	}

	cmd, err := root.ExecuteC()
	switch {
	case err == nil:
		return 0
	case errors.Is(err, errReported):
		return 1
	case errors.As(err, new(failure)):
		warn("%v", err)
		return 1
	}
	warn("%s", strings.Join(strings.Fields(err.Error()), " "))
	fmt.Fprintf(os.Stderr, "Run '%s --help' for usage.\n", cmd.CommandPath())
	return 2
}

// version is the module's, which the Go tool derives from the tag or commit.
func version() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}

// warn writes one line to standard error, with nothing in it that a terminal
// would obey.
func warn(format string, args ...any) {
	fmt.Fprintln(os.Stderr, "signeddir:", printable.String(fmt.Sprintf(format, args...)))
}

// errReported ends a command that has already said what failed.
var errReported = errors.New("failed")

// failure marks an error as not being one of usage.
type failure struct{ error }

func (f failure) Unwrap() error { return f.error }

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

// untilSignal is for commands that have something to finish. A second signal
// ends the process at once, as the first does in other commands.
func untilSignal(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	return ctx, stop
}
