package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/signeddir/signeddir/internal/cli/command"
	"github.com/signeddir/signeddir/internal/dacs/node"
	"github.com/signeddir/signeddir/wire/dacs"
)

func resolveCommand() *cobra.Command {
	var f flags
	cmd := &cobra.Command{
		Use:   "resolve --rpc URL OWNER NAME",
		Short: "Find an owner's program by name, before publishing under that name",
		Long: `Search the node for an owner's program of that name. OWNER is an address or a claim.

Prints "present LOCATOR" or "absent". If it prints "indeterminate", it says why
and exits with 1: do not publish then, since that could make a duplicate.`,
		Args: command.Arguments("OWNER", "NAME"),
		RunE: command.Action(func(ctx context.Context, args []string) error {
			owner, name := args[0], args[1]
			if dacs.OwnerClaim(owner) == "" {
				return command.Usage(fmt.Errorf("the owner %q does not end in 64 hex digits", owner))
			}
			if n := node.Length(name); n < 1 || n > 512 {
				return command.Usage(errors.New("a program name is 1 to 512 characters"))
			}
			rpc, err := f.node()
			if err != nil {
				return err
			}
			client, err := node.New(rpc, nil)
			if err != nil {
				return err
			}
			switch locator, err := client.Resolve(ctx, owner, name); {
			case err == nil:
				fmt.Println("present", locator)
			case errors.Is(err, node.ErrAbsent):
				fmt.Println("absent")
			default:
				fmt.Println("indeterminate")
				return err
			}
			return nil
		}),
	}
	f.addRPC(cmd)
	return cmd
}
