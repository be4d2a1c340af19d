package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/signeddir/signeddir/internal/cli/command"
	"github.com/signeddir/signeddir/internal/dacs/index"
	"github.com/signeddir/signeddir/internal/dacs/report"
	"github.com/signeddir/signeddir/internal/text/printable"
	"github.com/signeddir/signeddir/wire/dacs"
)

func verifyCommand() *cobra.Command {
	var f flags
	cmd := &cobra.Command{
		Use:   "verify --data DIR [--rpc URL] BUNDLE_REF",
		Short: "Print the checks of the deal that holds a bundle",
		Long: `Print, as the deal page does, each check and its result, the owners, the
evidence, and the seller's delivery attestation. BUNDLE_REF is the locator of either party's copy.

With a node, the copies are read and checked again now. Without one, the checks
are those of the last pass. The index is not changed, and may be in use.
The exit status is 0 only if the deal is verified.`,
		Args: command.Arguments("BUNDLE_REF"),
		RunE: command.Action(func(ctx context.Context, args []string) error {
			ref := strings.TrimSpace(args[0])
			if !dacs.IsLocator(ref) {
				return command.Usage(fmt.Errorf("%.60q is not a locator, which is stor- and 40 lowercase hex digits", ref))
			}
			f.needsNode, f.needsIndex = f.rpc != "" || os.Getenv("DEMOS_RPC") != "", true
			ix, err := f.open(ctx)
			if err != nil {
				return err
			}
			defer ix.Close()
			r, err := report.Make(ctx, ix, report.Query{BundleRef: ref, Fresh: f.needsNode})
			if err != nil {
				return err
			}
			printReport(os.Stdout, r)
			if !r.Verified() {
				return errors.New("the deal is not verified: " + r.Reason())
			}
			return nil
		}),
	}
	f.addRPC(cmd)
	f.addData(cmd)
	return cmd
}

// printReport escapes every value, and starts each line with text of its own,
// so that nothing from the chain can pass for a result.
func printReport(w io.Writer, r report.Report) {
	line := func(label, value string) { fmt.Fprintf(w, "%-15s%s\n", label, printable.Cut(value, 400)) }
	line("job", r.JobID)
	line("buyer", r.Owners.Buyer)
	line("buyer's copy", r.BuyerBundleRef)
	line("seller", cmp.Or(r.Owners.Seller, "unknown"))
	line("seller's copy", cmp.Or(r.SellerBundleRef, "none found"))
	if r.Confirmed {
		line("owners", "confirmed by this bundle")
	} else {
		line("owners", "not confirmed")
	}
	for _, c := range r.Evidence.Copies {
		line(c.Role+" says", c.Ending)
	}
	if r.Verified() {
		line("outcome", r.Outcome+", from the seller's side")
	}

	switch {
	case r.Fresh:
		fmt.Fprintln(w, "\nChecks, with the copies read now:")
	case len(r.Evidence.Checks) > 0:
		fmt.Fprintf(w, "\nChecks, made at %s:\n", time.UnixMilli(r.VerifiedAt).UTC().Format(time.RFC3339))
	default:
		fmt.Fprintln(w, "\nNo pass has checked this deal. Give --rpc to check it now.")
	}
	for _, c := range r.Evidence.Checks {
		if c.Detail != "" {
			c.Name += ": " + c.Detail
		}
		fmt.Fprintf(w, "  %-9s%s\n", c.Result, printable.String(c.Name))
	}

	for _, c := range r.Evidence.Trees() {
		if c.Shared {
			fmt.Fprintln(w, "\nBoth copies cite:")
		} else {
			fmt.Fprintf(w, "\nThe %s's copy cites:\n", c.Role)
		}
		printCited(w, c.Cites, -1, "  ")
	}

	if d := r.Delivery; d.JSON == "" {
		fmt.Fprintf(w, "\nDelivery attestation: none (%s)\n", d.Absence)
	} else {
		fmt.Fprintf(w, "\nDelivery attestation at %s, unverified:\n", d.Locator)
		const most = 40
		lines := strings.Split(d.JSON, "\n")
		for _, text := range lines[:min(len(lines), most)] {
			fmt.Fprintln(w, "  |", printable.Cut(text, 200))
		}
		if len(lines) > most {
			fmt.Fprintf(w, "  and %d more lines\n", len(lines)-most)
		}
	}

	if r.Verified() {
		fmt.Fprintln(w, "\nverified")
	} else {
		fmt.Fprintln(w, "\nnot verified")
	}
}

// printCited prints, as a tree, what the artifact at an index cites, or for -1 the copy.
func printCited(w io.Writer, graph []index.Cited, parent int, indent string) {
	for i, a := range graph {
		if a.CitedBy == parent {
			fmt.Fprintln(w, strings.TrimRight(fmt.Sprintf("%s%s %s  %s", indent, a.Kind, a.Locator, printable.Cut(a.Says, 200)), " "))
			printCited(w, graph, i, indent+"  ")
		}
	}
}
