// Command signeddir runs a relay of the signed directory, and publishes to and
// reads from relays. docs/commands.md describes it.
package main

import (
	"context"
	"errors"
	"os"

	"github.com/spf13/cobra"

	"github.com/signeddir/signeddir/internal/cli/command"
)

const defaultListen = "127.0.0.1:8770"

func main() { os.Exit(command.Run(context.Background(), rootCommand())) }

func rootCommand() *cobra.Command {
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
		RunE: func(*cobra.Command, []string) error { return errors.New("name a command, such as serve or list") },
	}
	root.AddCommand(serveCommand(), keygenCommand(), publishCommand(), withdrawCommand(), listCommand(), getCommand(),
		watchCommand(), compareCommand(), verifyCommand(), exportCommand(), importCommand(), checkCommand(), statusCommand())
	return root
}

func warn(format string, args ...any) { command.Warn("signeddir", format, args...) }
