package main

import (
	"context"
	"fmt"
	"math"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/signeddir/signeddir/impl/client"
	"github.com/signeddir/signeddir/internal/cli/command"
	"github.com/signeddir/signeddir/internal/cli/config"
	"github.com/signeddir/signeddir/internal/cli/display"
	"github.com/signeddir/signeddir/wire"
)

func listCommand() *cobra.Command {
	var f readFlags
	var since int64
	var unbounded bool
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List the verified records",
		Long: `List every record, after checking its signature and its age. With several
relays the lists are merged, and a relay that lacks a record or has an older one
is named. What "list --json" writes, "import" can load.`,
		Example: `  signeddir list
  signeddir list --since 2h --relay https://a.example --relay https://b.example
  signeddir list --json > backup.new && mv backup.new backup.jsonl`,
		Args:              command.Arguments(),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	cmd.RunE = command.Action(func(ctx context.Context, _ []string) error {
		o := f.options()
		if unbounded {
			o.MaxListRecords, o.MaxListBytes, o.MaxListTime = math.MaxInt, math.MaxInt64, math.MaxInt64
		}
		g, err := f.group(o)
		if err != nil {
			return err
		}
		defer g.Close()
		m, listErr := g.List(ctx, since)
		if err := f.printer()(m.Records...); err != nil {
			return err
		}
		wanted := f.report(ctx, g, m)
		if listErr != nil {
			return command.ErrReported
		}
		// A backup must not pass for whole because of a default. Giving the
		// flag, with any value, says that the loss is meant.
		for _, flag := range wanted {
			if f.json && !cmd.Flags().Changed(flag) {
				return fmt.Errorf("the list leaves out records that are live on the relay; give --%s to say which you want", flag)
			}
		}
		if len(m.Records) == 0 && !f.json {
			warn("no records")
		}
		return nil
	})
	f.register(cmd)
	cmd.Flags().Func("since", "only records signed after `TIME`: Unix seconds, RFC 3339, or a duration ago", func(text string) (err error) {
		since, err = config.ParseSince(text, time.Now())
		return err
	})
	cmd.Flags().BoolVar(&unbounded, "unbounded", false, "read on past 2,000,000 records, 1 GiB or 10 minutes; only for a relay that you trust")
	noFiles(cmd, "since")
	return cmd
}

func getCommand() *cobra.Command {
	var f readFlags
	cmd := &cobra.Command{
		Use:   "get AUTHOR",
		Short: "Write an author's newest payload",
		Long: `Write the payload of AUTHOR's newest verified record, byte for byte. With --json,
write all of the author's records, newest first. AUTHOR is a public key in hex.
The exit status is 1 if there is no record.`,
		Example: `  signeddir get "$author" > offer.json
  signeddir get --json "$author" | signeddir verify`,
		Args:              command.Arguments("the author's public key, in hex"),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: command.Action(func(ctx context.Context, args []string) error {
			author, err := wire.ParsePublicKey(strings.TrimPrefix(strings.TrimSpace(args[0]), "0x"))
			if err != nil {
				return command.Usage(fmt.Errorf("AUTHOR must be a public key of 64 hex digits, not %q", args[0]))
			}
			g, err := f.group(f.options())
			if err != nil {
				return err
			}
			defer g.Close()
			m, err := g.Get(ctx, author)
			f.report(ctx, g, m)
			switch {
			case err != nil:
				return command.ErrReported
			case len(m.Records) == 0:
				return fmt.Errorf("no record of %s", author)
			case f.json:
				return f.printer()(m.Records...)
			}
			_, err = os.Stdout.Write(m.Records[0].Payload)
			return err
		}),
	}
	f.register(cmd)
	return cmd
}

func watchCommand() *cobra.Command {
	var f readFlags
	var fromStart bool
	cmd := &cobra.Command{
		Use:   "watch",
		Short: "Print verified records as they land",
		Long: `Print each new record once, from whichever relay has it first, until SIGTERM or
Ctrl-C. After an outage it reconnects and misses nothing that the relay still
holds. It fails only if no relay can be reached at the start.`,
		Example: `  signeddir watch
  signeddir watch --from-start --json --relay https://a.example --relay https://b.example`,
		Args:              command.Arguments(),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              command.Action(func(ctx context.Context, _ []string) error { return f.watch(ctx, fromStart) }),
	}
	f.register(cmd)
	cmd.Flags().BoolVar(&fromStart, "from-start", false, "first print the records that are already held")
	return cmd
}

func (f *readFlags) watch(ctx context.Context, fromStart bool) error {
	g, err := f.group(f.options())
	if err != nil {
		return err
	}
	defer g.Close()
	ctx, stop := command.UntilSignal(ctx)
	defer stop()
	printRecords, advice := f.printer(), f.adviser(g)
	reached, untried := false, len(g.Relays())
	for e := range g.Watch(ctx, fromStart) {
		switch e.Kind {
		case client.Arrived:
			if err := printRecords(e.Record); err != nil {
				return err
			}
		case client.Dropped:
			warn("relay %s: %s", e.Relay, dropped(client.Drop{Record: e.Record, Err: e.Err}))
			advice.consider(ctx, e.Relay, client.Drop{Record: e.Record, Err: e.Err})
		case client.Lacked:
			warn("relay %s: %s", e.Relay, lacks(e.Record))
		case client.Lagged:
			warn("relay %s: %s", e.Relay, lags(e.Record))
		case client.Up:
			reached = true
			warn("watching %s", e.Relay)
		case client.Down:
			if untried--; !reached && untried == 0 {
				return e.Err
			}
			warn("%v; reconnecting", e.Err)
		}
	}
	return nil
}

func statusCommand() *cobra.Command {
	var relays relayFlags
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show a relay's settings, counts and peers",
		Long: `Show what a relay says of itself and of each peer that it follows. None of it
can be verified. For JSON, fetch the relay's /status.`,
		Example:           "  signeddir status --relay https://relay.example",
		Args:              command.Arguments(),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: command.Action(func(ctx context.Context, _ []string) error {
			g, outcome := relays.group(client.Options{})
			if outcome != nil {
				return outcome
			}
			defer g.Close()
			gap := ""
			for _, c := range g.Relays() {
				status, err := c.Status(ctx)
				if err == nil {
					fmt.Print(gap)
					gap, err = "\n", display.Status(os.Stdout, c.URL(), status, time.Now())
				}
				if err != nil {
					warn("%v", err)
					outcome = command.ErrReported
				}
			}
			return outcome
		}),
	}
	relays.register(cmd)
	return cmd
}
