package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/signeddir/signeddir/impl/client"
	"github.com/signeddir/signeddir/internal/cli/command"
	"github.com/signeddir/signeddir/internal/cli/config"
	"github.com/signeddir/signeddir/internal/cli/display"
)

func listCommand() *cobra.Command {
	var f readFlags
	var since int64
	var unbounded bool
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List the verified offers",
		Long: `List every offer, after checking its signature and its age. With several relays
the lists are merged, and a relay that lacks a record or has an older one is
named. "list --json" also writes withdrawals, which have an empty payload, and
"import" can load what it writes.`,
		Example: `  signeddir list
  signeddir list --since 2h --relay https://a.example --relay https://b.example
  signeddir list --json --authors "$ann,$bob"`,
		Args:              command.Arguments(),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	cmd.RunE = command.Action(func(ctx context.Context, _ []string) error {
		g, err := f.group(withBounds(f.options(), !unbounded))
		if err != nil {
			return err
		}
		defer g.Close()
		m, listErr := g.List(ctx, since)
		if f.json { // Without these, a relay that is restored from the list would take the old offers back.
			m.Records = append(m.Records, m.Withdrawn...)
		}
		if err := f.printer()(m.Records...); err != nil {
			return err
		}
		wanted := f.report(ctx, g, m)
		if listErr != nil {
			return f.failure(m, listErr)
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
	f.registerAuthors(cmd)
	cmd.Flags().Func("since", "only records signed after `TIME`: Unix seconds, RFC 3339, or a duration ago", func(text string) (err error) {
		since, err = config.ParseSince(text, time.Now())
		return err
	})
	cmd.Flags().BoolVar(&unbounded, "unbounded", false, unboundedHelp)
	noFiles(cmd, "since")
	return cmd
}

func getCommand() *cobra.Command {
	var f readFlags
	cmd := &cobra.Command{
		Use:   "get AUTHOR",
		Short: "Write an author's newest payload",
		Long: `Write the payload of AUTHOR's newest verified record, byte for byte; on a
terminal, control characters are escaped. With --json, write all of the author's
records, newest first. AUTHOR is a public key in hex. The exit status is 1 if
there is no record, or the author has withdrawn its offer.`,
		Example: `  signeddir get "$author" > offer.json
  signeddir get --json "$author" | signeddir verify`,
		Args:              command.Arguments("the author's public key, in hex"),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: command.Action(func(ctx context.Context, args []string) error {
			author, err := parseAuthor(args[0])
			if err != nil {
				return command.Usage(fmt.Errorf("AUTHOR %w", err))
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
				return f.failure(m, err)
			case len(m.Withdrawn) > 0:
				if f.json {
					err = f.printer()(m.Withdrawn...)
				}
				return errors.Join(err, fmt.Errorf("the offer of %s was withdrawn at %s", author, display.Time(m.Withdrawn[0].Timestamp)))
			case len(m.Records) == 0:
				return fmt.Errorf("no record of %s", author)
			case f.json:
				return f.printer()(m.Records...)
			}
			return writePayload(m.Records[0].Payload)
		}),
	}
	f.register(cmd)
	return cmd
}

// writePayload keeps a stranger's control characters from a terminal.
func writePayload(payload []byte) error {
	if term.IsTerminal(int(os.Stdout.Fd())) {
		text, escaped := display.Payload(payload)
		if escaped {
			defer warn("control characters are shown as escapes; for the exact bytes, redirect the output")
		}
		payload = []byte(text)
	}
	_, err := os.Stdout.Write(payload)
	return err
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
	_ = cmd.Flags().MarkHidden("patience") // Each relay is asked in turn.
	return cmd
}
