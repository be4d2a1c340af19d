package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/signeddir/signeddir/impl/client"
	"github.com/signeddir/signeddir/internal/cli/command"
)

func watchCommand() *cobra.Command {
	var f readFlags
	var fromStart bool
	cmd := &cobra.Command{
		Use:   "watch",
		Short: "Print verified records as they land",
		Long: `Print each new record once, from whichever relay has it first, until SIGTERM or
Ctrl-C. After an outage it reconnects and misses nothing that the relay still
holds. A withdrawal is printed too, since it ends an offer.

It fails if no relay can be reached at the start. With --min-relays it prints
nothing while fewer are connected, and fails if that is so at the start, or
later for longer than --timeout.`,
		Example: `  signeddir watch
  signeddir watch --from-start --json --relay https://a.example --relay https://b.example`,
		Args:              command.Arguments(),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              command.Action(func(ctx context.Context, _ []string) error { return f.watch(ctx, fromStart) }),
	}
	f.register(cmd)
	f.registerAuthors(cmd)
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
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	tooFew := fmt.Errorf("%w: --min-relays is %d", client.ErrTooFewRelays, f.minRelays)
	outage := time.AfterFunc(time.Duration(f.timeout), func() { fail(tooFew) })
	outage.Stop()

	printRecords, advice := f.printer(), f.adviser(g)
	down, up := map[string]bool{}, map[string]bool{}
	needed, started := max(f.minRelays, 1), false
	for e := range g.Watch(ctx, fromStart) {
		switch e.Kind {
		case client.Arrived, client.Withdrawn:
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
			warn("watching %s", e.Relay)
			delete(down, e.Relay)
			up[e.Relay] = true
			if len(up) >= needed {
				started = true
				outage.Stop()
			}
		case client.Down:
			if up[e.Relay] && len(up) == f.minRelays {
				outage.Reset(time.Duration(f.timeout))
			}
			delete(up, e.Relay)
			down[e.Relay] = true
			switch hopeless := !started && len(g.Relays())-len(down) < needed; {
			case hopeless && f.minRelays == 0:
				return e.Err
			case hopeless:
				warn("%v", e.Err)
				return tooFew
			}
			warn("%v; reconnecting", e.Err)
		}
	}
	if errors.Is(context.Cause(ctx), tooFew) {
		return tooFew
	}
	return nil
}
