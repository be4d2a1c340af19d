package dacs

import (
	"cmp"
	"slices"
	"strings"
)

// A Result is how a resolved deal ended (DX-EV-10). It never changes once made.
type Result struct {
	SellerOutcome string
	Neutral       bool // a cancellation that the listing allows
	FinalisedAt   int64
	Category      string
	Price         Price // zero without an agreement
	Ratings       []Rating
	Payments      []Payment
}

// A Price is in whole thousandths, so that sums are exact.
type Price struct {
	Thousandths int
	Currency    string
}

// A Score holds the terms of the quotients in section 28.
type Score struct {
	N, C, Z, F     int
	Stars, Ratings int
	Volume         map[string]int // in thousandths, by currency
}

func (c Catalog) verified(record string) []Verdict {
	return keep(c.Deals, func(v Verdict) bool { return v.Verified && v.Record == record })
}

// Reputation scores a record.
func (c Catalog) Reputation(record string, now int64) Score {
	return score(counting(c.verified(record), now))
}

// Hint is DX-REP-5: the score behind a listing's count and completion rate, and
// the one behind its rating.
func (c Catalog) Hint(l Listing, now int64) (all, counted Score) {
	deals := keep(c.verified(l.Seller), func(v Verdict) bool { return strings.HasPrefix(v.Result.Category+".", l.Category+".") })
	return score(deals), score(counting(deals, now))
}

// counting is DX-REP-1.
func counting(deals []Verdict, now int64) (all []Verdict) {
	deals = keep(deals, func(v Verdict) bool { return 0 <= v.Result.FinalisedAt && v.Result.FinalisedAt <= now })
	owner := func(id string) int {
		type claim struct {
			at    int64
			job   string
			place int
		}
		var claims []claim
		for i, v := range deals {
			for _, p := range keep(v.Result.Payments, func(p Payment) bool { return p.ID == id }) {
				claims = append(claims, claim{p.ObservedAt, v.Job, i})
			}
		}
		return slices.MinFunc(claims, func(a, b claim) int {
			return cmp.Or(cmp.Compare(a.at, b.at), cmp.Compare(a.job, b.job), a.place-b.place)
		}).place
	}
	for i, v := range deals {
		if !slices.ContainsFunc(v.Result.Payments, func(p Payment) bool { return owner(p.ID) != i }) {
			all = append(all, v)
		}
	}
	return all
}

func score(deals []Verdict) Score {
	s, ratings := Score{N: len(deals), Volume: map[string]int{}}, map[[2]string][]Rating{}
	for _, v := range deals {
		switch r := v.Result; { // DX-REP-2 and DX-REP-4
		case r.SellerOutcome == "completed":
			s.C++
			s.Volume[r.Price.Currency] += r.Price.Thousandths
		case r.SellerOutcome == "failed-substrate" || r.Neutral:
			s.Z++
		case r.SellerOutcome == "failed-counterparty" || r.SellerOutcome == "aborted-by-other":
			s.F++
		}
		for _, r := range v.Result.Ratings {
			if r.TargetRole == "seller" && r.Target == v.Seller && r.Rater != v.Seller {
				ratings[[2]string{r.Rater, v.Job}] = append(ratings[[2]string{r.Rater, v.Job}], r)
			}
		}
	}
	for _, same := range ratings { // DX-REP-3
		s.Ratings++
		s.Stars += slices.MaxFunc(same, func(a, b Rating) int { return cmp.Or(cmp.Compare(a.RatedAt, b.RatedAt), cmp.Compare(a.Hash, b.Hash)) }).Value
	}
	return s
}
