package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/signeddir/signeddir/impl/client"
	"github.com/signeddir/signeddir/internal/cli/command"
	"github.com/signeddir/signeddir/internal/cli/display"
	"github.com/signeddir/signeddir/internal/text/printable"
	"github.com/signeddir/signeddir/wire"
)

func compareCommand() *cobra.Command {
	var relays relayFlags
	var unbounded bool
	cmd := &cobra.Command{
		Use:   "compare --relay URL --relay URL...",
		Short: "Say whether relays hold the same records",
		Long: `List every relay, and print a line for each record that one of them lacks, has
in an older form, or forges. Withdrawals count, and so do records of any age. A
difference that is gone two seconds later was a record on its way, and is left out.

The exit status is 0 if all the relays answer and hold the same, and otherwise 1.`,
		Example:           "  signeddir compare --relay https://a.example --relay https://b.example",
		Args:              command.Arguments(),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: command.Action(func(ctx context.Context, _ []string) error {
			anyAge := client.Verifier{TTL: math.MaxInt64, Tolerance: math.MaxInt64}
			return compare(func(authors []wire.PublicKey) (client.Merged, error) {
				g, err := relays.group(withBounds(client.Options{Verifier: anyAge, Authors: authors}, !unbounded))
				if err != nil {
					return client.Merged{}, err
				}
				defer g.Close()
				if len(g.Relays()) < 2 {
					return client.Merged{}, command.Usage(errors.New("name at least two different relays, each with --relay"))
				}
				m, _ := g.List(ctx, 0) // Each relay's error is in its report.
				return m, nil
			})
		}),
	}
	relays.register(cmd)
	cmd.Flags().Lookup("relay").DefValue = "[]"
	cmd.Flags().BoolVar(&unbounded, "unbounded", false, unboundedHelp)
	return cmd
}

// compare lists everything, and then once more the authors that differed.
func compare(list func([]wire.PublicKey) (client.Merged, error)) error {
	m, outcome := list(nil)
	if outcome != nil {
		return outcome
	}
	found, total := differences(m), len(m.Records)+len(m.Withdrawn)
	if len(found) > 0 && !slices.ContainsFunc(m.Reports, func(r client.Report) bool { return r.Err != nil }) {
		var authors []wire.PublicKey
		for _, d := range found {
			authors = append(authors, d.author)
		}
		time.Sleep(2 * time.Second)
		m, outcome = list(authors)
		found = lasting(found, differences(m))
	}
	for _, d := range found {
		fmt.Println(printable.String(d.relay + " " + d.what))
	}
	for _, r := range m.Reports {
		if r.Err != nil {
			warn("%v", r.Err)
			outcome = errors.New("not every relay could be compared")
		}
	}
	switch {
	case len(found) > 0:
		return fmt.Errorf("found %s", display.Count(len(found), "difference"))
	case outcome == nil:
		fmt.Printf("%d relays hold the same %s\n", len(m.Reports), display.Count(total, "record"))
	}
	return outcome
}

// A difference is one relay's, about one author.
type difference struct {
	subject
	what string
}

type subject struct {
	relay  string
	author wire.PublicKey
}

func differences(m client.Merged) (found []difference) {
	for _, report := range m.Reports {
		add := func(r wire.Record, what string) {
			found = append(found, difference{subject{report.Relay, r.Author}, what})
		}
		lagging := map[wire.PublicKey]bool{}
		for _, r := range report.Lacked {
			add(r, lacks(r))
		}
		for _, r := range report.Lagged {
			add(r, lags(r))
			lagging[r.Author] = true
		}
		for _, r := range report.Superseded {
			if !lagging[r.Author] && report.Err == nil {
				add(r, "keeps "+name(r)+", which a relay with a lower maxEntriesPerAuthor has let go")
			}
		}
		for _, d := range faults(report.Dropped) {
			add(d.Record, fmt.Sprintf("serves %s, which is %v", name(d.Record), d.Err))
		}
	}
	return found
}

// lasting returns those of the second differences whose relay and author differed
// the first time too.
func lasting(first, second []difference) []difference {
	before := map[subject]bool{}
	for _, d := range first {
		before[d.subject] = true
	}
	return slices.DeleteFunc(second, func(d difference) bool { return !before[d.subject] })
}
