// Command dacs-indexer reads a Demos node, verifies the DACS listings,
// revocations and deals that it finds, and serves a catalog. Try it offline with
//
//	dacs-indexer demo
package main

import (
	"context"
	"errors"
	"log/slog"
	"os"

	"github.com/spf13/cobra"

	"github.com/signeddir/signeddir/internal/cli/command"
	"github.com/signeddir/signeddir/internal/text/logcap"
)

func main() { os.Exit(run()) }

func run() int {
	ctx, stop := command.UntilSignal(context.Background())
	defer stop()
	log := logcap.New(slog.NewTextHandler(os.Stderr, nil))
	defer log.Flush()
	slog.SetDefault(slog.New(log))
	return command.Run(ctx, rootCommand())
}

func rootCommand() *cobra.Command {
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
  DACS_SCAN_PARALLEL           8      storage reads at once
  DACS_ADMIN_TOKEN                    turns on the routes that reindex and unregister
  DACS_TRUST_PROXY             0      1 tells clients apart by X-Forwarded-For`,
		RunE: func(*cobra.Command, []string) error { return errors.New("name a command, such as demo or serve") },
	}
	root.AddCommand(serveCommand(), indexCommand(), importCommand(), unregisterCommand(), resolveCommand(), verifyCommand(), demoCommand())
	return root
}
