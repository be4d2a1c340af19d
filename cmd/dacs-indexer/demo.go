package main

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"os"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/signeddir/signeddir/internal/cli/command"
	"github.com/signeddir/signeddir/internal/dacs/api"
	"github.com/signeddir/signeddir/internal/dacs/fake"
	"github.com/signeddir/signeddir/internal/dacs/index"
)

func demoCommand() *cobra.Command {
	var listen string
	var once bool
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Index a small generated chain on a built-in node, offline",
		Long: `Start a fake node on loopback with a small generated chain, index it, print the
catalog and serve it until interrupted. The index lives in a temporary directory.`,
		Args: command.Arguments(),
		RunE: command.Action(func(ctx context.Context, _ []string) error { return demo(ctx, listen, once) }),
	}
	cmd.Flags().StringVar(&listen, "listen", defaultListen, "`ADDRESS` to serve on")
	cmd.Flags().BoolVar(&once, "once", false, "print the catalog and exit")
	return cmd
}

func demo(ctx context.Context, listen string, once bool) error {
	options, err := api.FromEnv(os.Getenv)
	if err != nil {
		return command.Usage(err)
	}
	dir, err := os.MkdirTemp("", "dacs-demo-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	nodeListener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	node, registrations := fake.Demo()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	g, ctx := errgroup.WithContext(ctx)
	g.Go(func() error { return api.NewFront(node, api.Options{}).Serve(ctx, nodeListener) })

	cfg := index.Defaults()
	cfg.Dir, cfg.RPC = dir, "http://"+nodeListener.Addr().String()
	ix, err := index.Open(cfg)
	if err != nil {
		return err
	}
	defer ix.Close()
	for _, r := range registrations {
		if _, err := ix.Merge(ctx, r); err != nil {
			return err
		}
	}
	if _, err := ix.Pass(ctx); err != nil {
		return err
	}
	catalog, err := ix.Catalog(ctx)
	if err != nil {
		return err
	}
	if err := printCatalog(catalog); err != nil || once {
		return err
	}

	listener, err := command.Listen(listen)
	if err != nil {
		return err
	}
	g.Go(func() error { return routes(ix, options).Serve(ctx, listener) })
	fmt.Fprintf(os.Stderr, `
Serving at http://%[1]s until you press Ctrl-C. Open that in a browser, or try:
  curl 'http://%[1]s/api/dacs/listings?q=weather'
  dacs-indexer verify --rpc %[2]s --data '%[3]s' %[4]s
`, listener.Addr(), cfg.RPC, dir, catalog.Sellers[0].Deals[0].BuyerBundleRef)
	ix.Run(ctx, func(_ index.Result, err error) {
		if err != nil {
			slog.Error("pass failed", "error", err)
		}
	})
	return g.Wait()
}

func printCatalog(c *index.Catalog) error {
	w := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(w, "SELLER\tLISTING\tPRICE\tSTATUS")
	for _, s := range c.Sellers {
		for _, l := range s.Listings {
			price := strings.TrimSpace(l.Pricing.PriceHint + " " + l.Pricing.Currency)
			if l.Pricing.Unit != "" {
				price += "/" + l.Pricing.Unit
			}
			fmt.Fprintf(w, "%s\t%s\t%s\t%s\n", s.DisplayName, l.Offering.Title, price, l.Status)
		}
	}
	fmt.Fprintln(w, "\nSELLER\tJOB\tBUYER'S COPY\tVERDICT")
	for _, s := range c.Sellers {
		for _, d := range s.Deals {
			verdict := "verified: " + strings.ToLower(d.Ending())
			if c := d.FirstFailure(); c != nil {
				verdict = "not verified: " + c.Name
			}
			fmt.Fprintf(w, "%s\t%s\t%s\t%s\n", s.DisplayName, d.JobID, d.BuyerBundleRef, verdict)
		}
	}
	return w.Flush()
}
