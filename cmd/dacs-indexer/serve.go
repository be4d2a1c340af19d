package main

import (
	"context"
	"log/slog"
	"os"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/signeddir/signeddir/internal/cli/command"
	"github.com/signeddir/signeddir/internal/dacs/api"
	"github.com/signeddir/signeddir/internal/dacs/index"
	"github.com/signeddir/signeddir/internal/dacs/pages"
)

const defaultListen = "127.0.0.1:3400"

func serveCommand() *cobra.Command {
	var f flags
	var listen string
	cmd := &cobra.Command{
		Use:   "serve --rpc URL --data DIR",
		Short: "Serve the pages and the API, with a pass at the start and at each interval",
		Args:  command.Arguments(),
		RunE: command.Action(func(ctx context.Context, _ []string) error {
			options, err := api.FromEnv(os.Getenv)
			if err != nil {
				return command.Usage(err)
			}
			ix, err := f.open(ctx)
			if err != nil {
				return err
			}
			defer ix.Close()
			listener, err := command.Listen(listen)
			if err != nil {
				return err
			}
			slog.Info("listening", "url", "http://"+listener.Addr().String())
			g, ctx := errgroup.WithContext(ctx)
			g.Go(func() error { return routes(ix, options).Serve(ctx, listener) })
			ix.Run(ctx, index.LogTo(slog.Default()))
			return g.Wait()
		}),
	}
	f.addRPC(cmd)
	f.addData(cmd)
	f.addRegistrations(cmd)
	cmd.Flags().StringVar(&listen, "listen", defaultListen, "`ADDRESS` to serve on")
	return cmd
}

// routes returns all that serve and demo answer.
func routes(ix *index.Indexer, options api.Options) *api.Front {
	mux := api.New(ix, options)
	pages.Mount(mux, ix, slog.Default())
	return api.NewFront(mux, options)
}
