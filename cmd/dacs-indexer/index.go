package main

import (
	"context"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/signeddir/signeddir/internal/cli/command"
)

func indexCommand() *cobra.Command {
	var f flags
	cmd := &cobra.Command{
		Use:   "index --rpc URL --data DIR",
		Short: "Make one pass, then exit",
		Long: `Make one pass, then exit. The exit status is 1 if the node did not serve its
transactions, or served no program. Nothing is lost: the next pass goes on from there.`,
		Args: command.Arguments(),
		RunE: command.Action(func(ctx context.Context, _ []string) error {
			ix, err := f.open(ctx)
			if err != nil {
				return err
			}
			defer ix.Close()
			r, err := ix.Pass(ctx)
			if err != nil {
				return fmt.Errorf("the pass failed, and the catalog keeps what it had: %w", err)
			}
			fmt.Printf("scanned to transaction %d of %d: transactions %d, programs read %d, unreadable %d, sellers %d\n",
				r.ScannedTo, r.Tip, r.Txs, r.Observed, r.Failed, r.Sellers)
			if r.Reset {
				fmt.Fprintln(os.Stderr, "The node shows another chain, so the index was emptied first.")
			}
			if r.OmittedSellers+r.OmittedBindings > 0 {
				fmt.Fprintf(os.Stderr, "Left out as invalid: registrations %d, registered bindings %d.\n", r.OmittedSellers, r.OmittedBindings)
			}
			if r.Unanswered > 0 {
				fmt.Fprintf(os.Stderr, "dacs-indexer: warning: the node did not serve every program (%d missing), so the catalog may lack a listing or a revocation. Later passes ask again.\n", r.Unanswered)
			}
			if r.Behind {
				fmt.Fprintln(os.Stderr, "The pass stopped at DACS_SCAN_MAX_TXS. The next one goes on from there.")
			}
			return nil
		}),
	}
	f.addRPC(cmd)
	f.addData(cmd)
	f.addRegistrations(cmd)
	return cmd
}

func importCommand() *cobra.Command {
	var f flags
	cmd := &cobra.Command{
		Use:   "import --data DIR FILE",
		Short: "Load the upstream indexer's directory.sqlite",
		Long: `Load the upstream indexer's directory.sqlite, at schema 8, 9 or 10, into a new
data directory. Stop that indexer first. Its file is not changed, and an import
that was interrupted can be run again.`,
		Args: command.Arguments("FILE"),
		RunE: command.Action(func(ctx context.Context, args []string) error {
			if _, err := os.Stat(args[0]); err != nil {
				return err
			}
			ix, err := f.open(ctx)
			if err != nil {
				return err
			}
			defer ix.Close()
			r, err := ix.Import(ctx, args[0])
			if err != nil {
				return err
			}
			if r.Repeated {
				fmt.Println("this file is imported already")
				return nil
			}
			fmt.Printf("imported schema %d at transaction %d: artifacts %d, sellers %d, registrations %d, ill-typed entries dropped %d\n",
				r.Schema, r.Cursor, r.Artifacts, r.Sellers, r.Registrations, r.Dropped)
			fmt.Fprintln(os.Stderr, "The next passes replay the chain from its start. Until they have, the imported catalog is served.")
			return nil
		}),
	}
	f.addData(cmd)
	return cmd
}
