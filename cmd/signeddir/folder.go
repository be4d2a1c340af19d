package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/signeddir/signeddir/impl"
	"github.com/signeddir/signeddir/wire"
)

// allowDeletion is the flag of the commands that open a data folder to write.
type allowDeletion bool

func (a *allowDeletion) register(cmd *cobra.Command) {
	cmd.Flags().BoolVar((*bool)(a), "allow-deletion", false, "let a lower TTL or cap than the folder's last delete live records")
}

// open is impl.Open, with advice for an operator.
func (a allowDeletion) open(data string, s wire.Settings, opts ...impl.Option) (*impl.Directory, error) {
	if a {
		opts = append(opts, impl.WithAllowDeletion())
	}
	d, err := impl.Open(data, s, opts...)
	if errors.Is(err, impl.ErrWouldDelete) {
		err = fmt.Errorf("%w. Nothing was deleted; check --config, or give --allow-deletion if this is meant", err)
	}
	return d, err
}
