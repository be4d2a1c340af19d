package index

import (
	"iter"

	"github.com/signeddir/signeddir/wire/dacs"
)

// Hint is a seller's standing in one category and those below it.
type Hint struct {
	Category       string   `json:"categoryScope"`
	CompletionRate *float64 `json:"completionRate"`
	AverageRating  *float64 `json:"averageSellerRating"`
	Deals          int      `json:"bundleCount"`
	WindowStart    int64    `json:"windowStart"`
	WindowEnd      int64    `json:"windowEnd"`
	ComputedAt     int64    `json:"computedAt"`

	Ratings int `json:"-"` // how many make up AverageRating
}

// score derives the seller's reputation, marks the deals that it rests on, and
// gives each listing its hint (DX-REP-5).
func (s *Seller) score(now int64) {
	var verified []dacs.VerifiedDeal
	var places []int
	byScope := map[string][]dacs.VerifiedDeal{}
	for i, d := range s.Deals {
		if d.ReputationEligible {
			v := dacs.VerifiedDeal{Deal: d.Deal, Result: d.Result}
			verified, places = append(verified, v), append(places, i)
			for scope := range scopes(d.Category) {
				byScope[scope] = append(byScope[scope], v)
			}
		}
	}
	s.Reputation = dacs.DeriveReputation(verified, now)
	for _, i := range s.Reputation.Counted {
		s.Deals[places[i]].Counted = true
	}

	hints := map[string]*Hint{}
	for i := range s.Listings {
		scope := s.Listings[i].Offering.Category
		if hints[scope] == nil {
			var all dacs.Tally
			for _, d := range byScope[scope] {
				all.Add(d.Result)
			}
			r := dacs.DeriveReputation(byScope[scope], now)
			hints[scope] = &Hint{scope, all.CompletionRate(), r.AverageRating, all.Deals, 0, now, now, r.Ratings}
		}
		s.Listings[i].Hint = hints[scope]
	}
}

// scopes yields the categories above a category, and then itself.
func scopes(category string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for i, r := range category {
			if r == '.' && !yield(category[:i]) {
				return
			}
		}
		yield(category)
	}
}
