package pages

// The codes of DACS, in a buyer's words. What comes back may hold a stranger's
// text, so templates pass it through the function text.

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"math/big"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/signeddir/signeddir/internal/dacs/index"
)

// A phrase is a main statement and its small print.
type phrase struct{ Main, More string }

func price(l *index.Listing) phrase {
	p := l.Pricing
	money := func(amount string) string { return text(40, amount) + " " + text(64, p.Currency) }
	asked := money(p.PriceHint)
	if p.Unit != "" {
		asked += " per " + text(64, p.Unit)
	}
	switch {
	case p.Kind == "auction" && p.PriceHint == "":
		return phrase{"By auction", ""}
	case p.PriceHint == "":
		return phrase{"No price stated", ""}
	case p.Kind == "auction":
		return phrase{"By auction", "reserve " + asked}
	case p.MinTotalHint != "":
		return phrase{asked, "minimum charge " + money(p.MinTotalHint)}
	case p.MinPct != nil && p.MaxPct != nil && slices.Contains(l.Offering.Negotiation, "negotiate-fixed-price"):
		return phrase{asked, "the middle of a band from " + text(40, shifted(p.PriceHint, -*p.MinPct)) + " to " + money(shifted(p.PriceHint, *p.MaxPct))}
	case p.MinPct != nil && p.MaxPct != nil:
		return phrase{asked, "negotiable from " + text(40, shifted(p.PriceHint, -*p.MinPct)) + " to " + money(shifted(p.PriceHint, *p.MaxPct))}
	}
	return phrase{asked, ""}
}

// shifted returns a decimal amount with a percentage added, exactly.
func shifted(amount string, pct float64) string {
	n, ok := new(big.Rat).SetString(amount)
	share, _ := new(big.Rat).SetString(strconv.FormatFloat(pct, 'f', -1, 64))
	if !ok || len(amount) > 40 {
		return "?"
	}
	n.Add(n, share.Mul(share, n).Quo(share, big.NewRat(100, 1)))
	digits, _ := n.FloatPrec()
	return n.FloatString(digits)
}

var evmChains = map[string]string{
	"1": "Ethereum", "10": "OP Mainnet", "56": "BNB Smart Chain", "137": "Polygon", "8453": "Base", "42161": "Arbitrum One", "43114": "Avalanche",
	"84532": "Base Sepolia (a test network)", "11155111": "Sepolia (a test network)",
}

// rail describes a rail by its id or, failing that, by the kind of step with
// which a listing, if one is given, pays on it.
func rail(l *index.Listing, id string) string {
	parts := strings.Split(strings.TrimPrefix(id, "pay-"), ":")
	switch {
	case len(parts) == 3 && parts[0] == "evm-erc20":
		return parts[2] + " on " + cmp.Or(evmChains[parts[1]], "EVM chain "+parts[1])
	case len(parts) == 3 && parts[0] == "solana-spl":
		return parts[2] + " on Solana " + parts[1]
	}
	if l != nil && steps["pay-"+parts[0]] == "" {
		return cmp.Or(steps[l.Facts.PaySteps[id]], id)
	}
	return cmp.Or(steps["pay-"+parts[0]], id)
}

var steps = map[string]string{
	"pay-dem": "DEM on Demos", "pay-demos-native": "DEM on Demos", "pay-x402": "Over HTTP, with x402", "pay-ap2": "Through a payment provider, with AP2",
	"pay-evm-erc20": "An ERC-20 token", "pay-solana-spl": "A Solana token",
	"pay-cross-chain-htlc": "Across chains, by a hash-locked swap", "pay-cross-chain-liquidity-tank": "Across chains, through a liquidity tank",

	"negotiate-fixed-price": "You accept the stated price", "negotiate-rfq": "You ask for a quote, and may make offers",
	"negotiate-sealed-envelope": "Buyers make sealed bids", "negotiate-sealed-envelope-procurement": "Suppliers make sealed bids to this agent",

	"deliver-storage-program": "The result is stored on the chain", "deliver-entitlement": "You get access for a time",
	"deliver-attested-payload": "You get data with proof of its source",
}

func step(kind string) string { return cmp.Or(steps[kind], kind) }

// credentials lists what a buyer has to show.
func credentials(l *index.Listing) []string {
	type claim struct {
		Scheme               string
		VerificationRequired bool
	}
	var wanted struct {
		Required []claim
		OneOf    [][]claim
	}
	_ = json.Unmarshal(l.BuyerRequirement, &wanted) // what has another type is left out
	describe := func(c claim) string {
		if c.VerificationRequired {
			return c.Scheme + " (verified)"
		}
		return c.Scheme
	}
	all := slices.Clone(l.Facts.RequiredClaims)
	for _, c := range wanted.Required {
		all = append(all, describe(c))
	}
	for _, group := range wanted.OneOf {
		var choices []string
		for _, c := range group {
			choices = append(choices, describe(c))
		}
		all = append(all, "one of "+strings.Join(choices, ", "))
	}
	return all
}

var (
	termNames = map[string]string{
		"termsOfServiceUrl": "Terms of service", "termsOfServiceHash": "Hash of the terms of service", "jurisdictions": "Jurisdictions",
		"conflictOfLawsRule": "Law that applies", "deadlineSecAfterCommit": "Deadline after agreeing", "acceptanceModel": "Acceptance",
		"cancellationPolicy": "Cancellation", "retentionYears": "Years that records are kept", "transcriptDisclosurePolicy": "Disclosure of the negotiation",
	}
	termValues = map[string]string{
		"cancellationPolicy none": "Not allowed", "cancellationPolicy pre-commit": "Free until the agreement is committed", "cancellationPolicy with-fee": "For a fee",
		"acceptanceModel auto-accept":           "Automatic",
		"conflictOfLawsRule buyer-jurisdiction": "The buyer's", "conflictOfLawsRule seller-jurisdiction": "The seller's",
	}
)

// terms lists every member of a listing's terms, by name and value.
func terms(l *index.Listing) (all []phrase) {
	var members map[string]json.RawMessage
	_ = json.Unmarshal(l.Terms, &members) // a legacy listing has none
	for _, name := range slices.Sorted(maps.Keys(members)) {
		value := string(members[name])
		var list []string
		var seconds uint32
		switch {
		case name == "deadlineSecAfterCommit" && json.Unmarshal(members[name], &seconds) == nil:
			value = duration(time.Duration(seconds) * time.Second)
		case json.Unmarshal(members[name], &list) == nil:
			value = strings.Join(list, ", ")
		case json.Unmarshal(members[name], &value) == nil:
			value = cmp.Or(termValues[name+" "+value], value)
		}
		all = append(all, phrase{cmp.Or(termNames[name], name), value})
	}
	return all
}

func duration(d time.Duration) string {
	switch {
	case d%(24*time.Hour) == 0:
		return plural(int(d/(24*time.Hour)), "day")
	case d%time.Hour == 0:
		return plural(int(d/time.Hour), "hour")
	case d%time.Minute == 0:
		return plural(int(d/time.Minute), "minute")
	}
	return plural(int(d/time.Second), "second")
}

func plural(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return count(n) + " " + noun
}

// percent rounds down, so that only a clean record shows as 100%.
func percent(rate *float64) string { return fmt.Sprintf("%.0f%%", math.Floor(*rate*100+1e-9)) }

func stars(mean *float64) string {
	return strconv.FormatFloat(math.Floor(*mean*10+1e-9)/10, 'f', 1, 64)
}
