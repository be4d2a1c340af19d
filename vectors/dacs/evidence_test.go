package dacs_test

import (
	"cmp"
	"encoding/json"
	"errors"
	"strings"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"

	"github.com/signeddir/signeddir/internal/testkit/fatal"
	"github.com/signeddir/signeddir/wire/dacs"
)

// asJSON gives a value the types that a vector's members have.
func asJSON(t *testing.T, v any) (o dacs.Object) {
	t.Helper()
	text, err := json.Marshal(v)
	fatal.If(t, errors.Join(err, json.Unmarshal(text, &o)))
	return o
}

type graphCase struct {
	Name, Failure         string
	Rules                 []string
	Copy, Listing, Expect dacs.Object
	Programs              map[string]dacs.Object
	Logical               map[string]string
}

var errMissing = errors.New("no such program")

func (c graphCase) resolve(t *testing.T) (dacs.Graph, error) {
	b, err := dacs.VerifyBundle(c.Copy)
	l, other := dacs.VerifyListing(c.Listing)
	if err := errors.Join(err, other); err != nil {
		t.Fatalf("an artifact that the case takes as valid is not: %v", err)
	}
	reads := 0
	g, err := b.Resolve(func(ref dacs.Reference) (string, dacs.Object, error) {
		reads++
		locator := cmp.Or(c.Logical[ref.Address], ref.Address)
		if c.Programs[locator] == nil {
			return "", nil, errMissing
		}
		return locator, c.Programs[locator], nil
	})
	if reads > 63 || reads > len(g.Artifacts)+1 {
		t.Errorf("DX-EV-7: %d reads for %d artifacts", reads, len(g.Artifacts))
	}
	switch {
	case err != nil:
	case b.Listing != dacs.ListingRef{ID: l.ID, Version: float64(l.Version), Hash: l.Hash}:
		err = errors.New("the copy names another listing")
	case g.Agreement != nil:
		err = g.Agreement.Follows(dacs.PipelineOf(c.Listing, l))
	}
	return g, err
}

func TestGraphVectors(t *testing.T) {
	for _, c := range casesOf[graphCase](t, "graph.json") {
		t.Run(c.Name, func(t *testing.T) {
			g, err := c.resolve(t)
			if (err == nil) != (c.Failure == "") || errors.Is(err, errMissing) != (c.Failure == "missing") ||
				err != nil && strings.Contains(err.Error(), "does not verify") != (c.Failure == "signature") {
				t.Fatalf("%v: got the error %v, want the failure %q", c.Rules, err, c.Failure)
			}
			graph, payments := []any{}, []any{}
			for _, a := range g.Artifacts {
				graph = append(graph, dacs.Object{"kind": a.Kind, "locator": a.Locator})
			}
			for _, p := range append(g.Payments, g.Derived...) {
				payments = append(payments, p.ID)
			}
			if diff := gocmp.Diff(c.Expect, dacs.Object{"graph": graph, "payments": payments}); err == nil && diff != "" {
				t.Errorf("%v: %s", c.Rules, diff)
			}
		})
	}
}

func TestReputationVectors(t *testing.T) {
	for _, c := range casesOf[struct {
		Name   string
		Rules  []string
		Now    int64
		Deals  []dacs.VerifiedDeal
		Expect dacs.Object
	}](t, "reputation.json") {
		r, volumes := dacs.DeriveReputation(c.Deals, c.Now), []any{}
		for _, v := range r.Volumes {
			volumes = append(volumes, dacs.Object{"currency": v.Currency, "amount": v.Amount, "count": v.Deals})
		}
		got := asJSON(t, dacs.Object{
			"counted": r.Counted, "completionRate": r.CompletionRate(), "counterpartyAdjustedCompletionRate": r.AdjustedCompletionRate(),
			"counterpartyFaultRate": r.CounterpartyFaultRate(), "averageSellerRating": r.AverageRating, "volumes": volumes,
		})
		for name, want := range c.Expect {
			if diff := gocmp.Diff(want, got[name]); diff != "" {
				t.Errorf("%v, %s: %s: %s", c.Rules, c.Name, name, diff)
			}
		}
	}
}
