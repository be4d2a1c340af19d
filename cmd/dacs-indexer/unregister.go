package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/signeddir/signeddir/internal/cli/command"
	"github.com/signeddir/signeddir/wire/dacs"
)

func unregisterCommand() *cobra.Command {
	f := flags{needsIndex: true}
	var unlisted bool
	cmd := &cobra.Command{
		Use:   "unregister --data DIR {CLAIM... | --unlisted}",
		Short: "Remove registrations",
		Long: `Remove the registrations of the given claims. The indexer may be running. Its next
pass takes their names, anchors, deals and bindings out of the catalog. What a
seller has stored on the chain is still found.`,
		RunE: command.Action(func(ctx context.Context, claims []string) error {
			if unlisted == (len(claims) > 0) {
				return command.Usage(errors.New("name the claims, or give --unlisted, but not both"))
			}
			for i, given := range claims {
				if claims[i] = dacs.OwnerClaim(strings.TrimSpace(given)); claims[i] == "" {
					return command.Usage(fmt.Errorf("the claim %q does not end in 64 hex digits", given))
				}
			}
			slices.Sort(claims)
			claims = slices.Compact(claims)
			ix, err := f.open(ctx)
			if err != nil {
				return err
			}
			defer ix.Close()
			if unlisted {
				if claims, err = ix.Unlisted(ctx); err != nil {
					return err
				}
			}
			removed, err := ix.Unregister(ctx, claims...)
			if err != nil {
				return err
			}
			fmt.Println("registrations removed:", removed)
			if missing := len(claims) - int(removed); missing > 0 {
				return fmt.Errorf("%d of the claims had no registration", missing)
			}
			return nil
		}),
	}
	f.addData(cmd)
	cmd.Flags().BoolVar(&unlisted, "unlisted", false, "remove every registration whose seller has no listing and no verified deal in the catalog")
	return cmd
}
