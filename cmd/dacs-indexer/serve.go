package main

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"os"
	"time"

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
			g.Go(func() error { return serveHTTP(ctx, listener, routes(ix, options)) })
			logPass := index.LogTo(slog.Default())
			ix.Run(ctx, func(r index.Result, err error) {
				logPass(r, err)
				if readNothing(r) {
					slog.Warn(nothingReadable)
				}
			})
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
func routes(ix *index.Indexer, options api.Options) http.Handler {
	mux := api.New(ix, options)
	pages.Mount(mux, ix, slog.Default())
	return mux
}

// serveHTTP serves until ctx ends, and then lets requests finish for a moment.
func serveHTTP(ctx context.Context, listener net.Listener, handler http.Handler) error {
	server := &http.Server{
		Handler: handler, MaxHeaderBytes: 64 << 10,
		ReadHeaderTimeout: 10 * time.Second, ReadTimeout: 30 * time.Second, WriteTimeout: time.Minute, IdleTimeout: 2 * time.Minute,
	}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	grace, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	if err := server.Shutdown(grace); !errors.Is(err, context.DeadlineExceeded) {
		return err
	}
	return server.Close()
}
