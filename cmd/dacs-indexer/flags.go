package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/signeddir/signeddir/internal/cli/command"
	"github.com/signeddir/signeddir/internal/dacs/index"
	"github.com/signeddir/signeddir/internal/dacs/node"
)

// flags holds those that several commands share.
type flags struct {
	rpc, data, registrations string
	needsNode, needsIndex    bool
}

func (f *flags) addRPC(cmd *cobra.Command) {
	f.needsNode = true
	cmd.Flags().StringVar(&f.rpc, "rpc", "", "base `URL` of the Demos node (or DEMOS_RPC)")
}

func (f *flags) addData(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.data, "data", "", "`DIR` that holds the index (or DACS_DIRECTORY_DATA)")
}

func (f *flags) addRegistrations(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.registrations, "registrations", "", "`FILE` with a JSON array of registrations to merge by claim")
}

// node returns the node's address, checked.
func (f *flags) node() (string, error) {
	rpc := cmp.Or(f.rpc, os.Getenv("DEMOS_RPC"))
	if rpc == "" {
		return "", command.Usage(errors.New("name the node with --rpc or DEMOS_RPC: there is no default"))
	}
	if _, err := node.New(rpc, nil); err != nil {
		return "", command.Usage(err)
	}
	return rpc, nil
}

// checkNew refuses a directory with no index where starting one is a mistake.
func (f *flags) checkNew(dir string) error {
	if _, err := os.Stat(filepath.Join(dir, "index.sqlite")); !errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if f.needsIndex {
		return fmt.Errorf("%s holds no index: make one with the command index or serve", dir)
	}
	// Upstream reads DACS_DIRECTORY_DATA too. A pass here would start without its
	// registrations, and leave an index that refuses the import.
	upstream := filepath.Join(dir, "directory.sqlite")
	if _, err := os.Stat(upstream); err == nil && f.needsNode {
		return fmt.Errorf("%s is the upstream indexer's database: load it with the command import first, or name another directory to start afresh", upstream)
	}
	return nil
}

// open opens the indexer that the flags and the environment describe.
func (f *flags) open(ctx context.Context) (*index.Indexer, error) {
	cfg, err := index.FromEnv(os.Getenv)
	if err != nil {
		return nil, command.Usage(err)
	}
	cfg.RPC = ""
	if f.needsNode {
		if cfg.RPC, err = f.node(); err != nil {
			return nil, err
		}
	}
	if cfg.Dir = cmp.Or(f.data, cfg.Dir); cfg.Dir == "" {
		return nil, command.Usage(errors.New("name the data directory with --data or DACS_DIRECTORY_DATA"))
	}
	if err := f.checkNew(cfg.Dir); err != nil {
		return nil, err
	}
	var registrations []any
	if f.registrations != "" {
		file, err := os.Open(f.registrations)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		if registrations, err = index.ParseRegistrations(file); err != nil {
			return nil, fmt.Errorf("%s: %w", f.registrations, err)
		}
	}

	ix, err := index.Open(cfg)
	if err != nil {
		return nil, err
	}
	if len(registrations) == 0 {
		return ix, nil
	}
	warnings, err := ix.Merge(ctx, registrations...)
	if err != nil {
		ix.Close()
		return nil, err
	}
	for _, warning := range warnings {
		fmt.Fprintf(os.Stderr, "dacs-indexer: warning: %s: %v\n", f.registrations, warning)
	}
	return ix, nil
}
