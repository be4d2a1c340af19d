package dacs

import (
	"cmp"
	"maps"
	"math/big"
	"slices"
	"strings"
)

// A Result is how a deal ended, as a catalog serves it once both of its copies
// have resolved. Before that, every member is absent.
type Result struct {
	Outcome             string    `json:"outcome,omitempty"`
	SellerOutcome       string    `json:"sellerOutcome,omitempty"`
	AnchoredByRole      string    `json:"anchoredByRole,omitempty"`
	BundleContentHash   string    `json:"bundleContentHash,omitempty"`
	FinalisedAt         *float64  `json:"finalisedAt,omitempty"`
	AgreementPrice      *Price    `json:"agreementPrice,omitempty"`
	Category            string    `json:"category,omitempty"`
	Ratings             []Rating  `json:"ratings,omitzero"`
	Payments            []Payment `json:"settlementTxIds,omitzero"`
	Derived             []Payment `json:"derivedTxIds,omitempty"` // see [Graph]
	CancellationNeutral *bool     `json:"cancellationNeutral,omitempty"`
}

// Cancelled reports whether the deal was called off as its listing allows.
func (r Result) Cancelled() bool { return r.CancellationNeutral != nil && *r.CancellationNeutral }

// A VerifiedDeal is one of a seller's deals that passed every check. The deals
// that a catalog marks reputationEligible decode into it.
type VerifiedDeal struct {
	Deal
	Result
}

// A Tally counts deals by how they ended for the seller.
type Tally struct {
	Deals        int
	Completed    int
	Neutral      int // the network failed, or the deal was cancelled as allowed
	Counterparty int // another party failed or left
}

// Add counts one more deal.
func (t *Tally) Add(r Result) {
	t.Deals++
	switch {
	case r.SellerOutcome == "completed":
		t.Completed++
	case r.SellerOutcome == "failed-substrate" || r.Cancelled():
		t.Neutral++
	case r.SellerOutcome == "failed-counterparty" || r.SellerOutcome == "aborted-by-other":
		t.Counterparty++
	}
}

// CompletionRate is the share of the deals that were completed, neutral ones
// aside. Like the other quotients, it is nil when there is nothing to divide by.
func (t Tally) CompletionRate() *float64 { return quotient(t.Completed, t.Deals-t.Neutral) }

// AdjustedCompletionRate also leaves aside the faults of other parties.
func (t Tally) AdjustedCompletionRate() *float64 {
	return quotient(t.Completed, t.Deals-t.Neutral-t.Counterparty)
}

// CounterpartyFaultRate is the share of the deals that another party spoiled.
func (t Tally) CounterpartyFaultRate() *float64 { return quotient(t.Counterparty, t.Deals-t.Neutral) }

func quotient(a, b int) *float64 {
	if b == 0 {
		return nil
	}
	return new(float64(a) / float64(b))
}

// Reputation is what a seller's verified deals add up to.
type Reputation struct {
	Tally
	Counted []int // the indexes of the deals that count, in order
	Ratings int   // how many make up AverageRating
	// AverageRating is the mean of other parties' ratings of the seller, or nil.
	AverageRating *float64
	Volumes       []Volume // of completed deals, by currency
}

// A Volume is the exact sum of some deals' agreed prices in one currency.
type Volume struct {
	Price
	Deals int
}

// DeriveReputation scores one seller's deals at a time in Unix milliseconds. A
// deal that was finalised after that does not count, nor does one that cites a
// payment which another deal cited first (rule SB-2).
func DeriveReputation(deals []VerifiedDeal, now int64) Reputation {
	r := Reputation{Counted: counted(deals, now)}
	latest, amounts := map[[2]string]Rating{}, map[string][]string{}
	for _, i := range r.Counted {
		d := deals[i]
		r.Add(d.Result)
		if p := d.AgreementPrice; p != nil && d.SellerOutcome == "completed" {
			amounts[p.Currency] = append(amounts[p.Currency], p.Amount)
		}
		for _, rating := range d.Ratings {
			key := [2]string{rating.Rater, d.JobID}
			last, rated := latest[key]
			if rating.TargetRole == "seller" && rating.Target == d.Owners.Seller && rating.Rater != rating.Target &&
				(!rated || cmp.Or(cmp.Compare(rating.RatedAt, last.RatedAt), cmp.Compare(rating.Hash, last.Hash)) > 0) {
				latest[key] = rating
			}
		}
	}
	stars := 0
	for _, rating := range latest {
		stars += rating.Value
	}
	r.Ratings, r.AverageRating = len(latest), quotient(stars, len(latest))
	for _, currency := range slices.Sorted(maps.Keys(amounts)) {
		r.Volumes = append(r.Volumes, Volume{Price{sum(amounts[currency]), currency}, len(amounts[currency])})
	}
	return r
}

func counted(deals []VerifiedDeal, now int64) (indexes []int) {
	type claim struct {
		at   float64
		deal int
	}
	first := map[string]claim{}
	for i, d := range deals {
		if d.FinalisedAt == nil || *d.FinalisedAt < 0 || *d.FinalisedAt > float64(now) {
			continue
		}
		indexes = append(indexes, i)
		for _, p := range slices.Concat(d.Payments, d.Derived) {
			c, claimed := first[p.ID]
			if !claimed || cmp.Or(cmp.Compare(p.ObservedAt, c.at), compareUTF16(d.JobID, deals[c.deal].JobID)) < 0 {
				first[p.ID] = claim{p.ObservedAt, i}
			}
		}
	}
	return slices.DeleteFunc(indexes, func(i int) bool {
		return slices.ContainsFunc(slices.Concat(deals[i].Payments, deals[i].Derived), func(p Payment) bool { return first[p.ID].deal != i })
	})
}

// sum adds decimal amounts exactly, and skips any that is malformed. Amounts
// with equal numbers of decimals are added first, so that one with thousands of
// digits is not paid for again with every other.
func sum(amounts []string) string {
	byScale := map[int]*big.Int{0: new(big.Int)}
	for _, amount := range amounts {
		if !amountPattern.MatchString(amount) {
			continue
		}
		whole, fraction, _ := strings.Cut(amount, ".")
		n, _ := new(big.Int).SetString(whole+fraction, 10)
		if subtotal := byScale[len(fraction)]; subtotal != nil {
			n.Add(n, subtotal)
		}
		byScale[len(fraction)] = n
	}
	total, scale := new(big.Int), 0
	for _, next := range slices.Sorted(maps.Keys(byScale)) {
		total.Mul(total, new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(next-scale)), nil))
		total, scale = total.Add(total, byScale[next]), next
	}
	digits := total.String()
	digits = strings.Repeat("0", max(0, scale+1-len(digits))) + digits
	point := len(digits) - scale
	return strings.TrimSuffix(digits[:point]+"."+strings.TrimRight(digits[point:], "0"), ".")
}
