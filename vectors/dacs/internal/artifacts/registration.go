package main

import (
	"fmt"
	"strings"
)

func (s *suite) registrations() {
	s.about("registration", nil, "DX-ART-8")
	low, high := "stor-"+strings.Repeat("1", 40), "stor-"+strings.Repeat("e", 40)
	deal := object{"jobId": "job-1", "rail": "dem", "buyerBundleRef": low, "owners": object{"buyer": buyer.claim(), "seller": seller.claim()}}
	bindings := list{buyer.sign(bindingDomain, binding)}
	base := object{"primaryClaim": seller.claim(), "displayName": "Acme", "listingAnchors": list{low, high}}
	line := func(name string, v list) string { return name + ":" + sha(encode(v)) + "\n" }
	// signed takes the lines between those of the anchors and of the time.
	signed := func(by party, o object, lines string) object {
		message := fmt.Sprintf("dacs-directory registration\nclaim:%s\nname:Acme\n%s%sat:%d", seller.claim(), line("anchors", list{low, high}), lines, int64(t0))
		return with(o, "ownerSignature", object{"message": message, "signature": by.signature(message), "signedAt": t0})
	}
	good := func(name string, o object, ownerSigned bool) { s.valid(name, o, object{"ownerSigned": ownerSigned}) }
	noDeals := line("deals", list{})
	good("unsigned", base, false)
	good("signed", signed(seller, base, noDeals), true)
	good("the name is trimmed, and the anchors sorted and distinct", signed(seller, with(base, "displayName", " Acme\n", "listingAnchors", list{high, low, high}), noDeals), true)
	good("a deal's unknown member is not signed", signed(seller, with(base, "deals", list{with(deal, "note", 1)}), line("deals", list{deal})), true)
	good("bindings are signed whole", signed(seller, with(base, "bundleBindings", bindings), noDeals+line("bundle-bindings", bindings)), true)
	good("an empty list of bindings has its line", signed(seller, with(base, "bundleBindings", list{}), noDeals+line("bundle-bindings", list{})), true)
	good("bindings added after signing", signed(seller, with(base, "bundleBindings", list{}), noDeals), false)
	good("a deal added after signing", signed(seller, with(base, "deals", list{deal}), noDeals), false)
	good("the name changed after signing", signed(seller, with(base, "displayName", "Other"), noDeals), false)
	good("signedAt changed after signing", with(signed(seller, base, noDeals), "ownerSignature.signedAt", t0+1), false)
	good("signed by a stranger", signed(third, base, noDeals), false)
	good("every count at its limit", with(base, "displayName", letters(100), "listingAnchors", repeat(32, low), "deals", repeat(200, deal), "bundleBindings", repeat(256, object{})), false)
	s.misshapen(func(o object) object { return o }, base,
		list{"DID in uppercase", "primaryClaim", "DID" + seller.claim()[3:]}, list{"a blank name", "displayName", " \t"}, list{"a name of 101", "displayName", letters(101)},
		list{"33 anchors, all the same", "listingAnchors", repeat(33, low)}, list{"an anchor that is no locator", "listingAnchors", list{"stor-1"}},
		list{"201 deals", "deals", repeat(201, deal)}, list{"a deal without a seller", "deals", list{with(deal, "owners.seller", "")}},
		list{"257 bindings", "bundleBindings", repeat(257, object{})}, list{"an ownerSignature that is text", "ownerSignature", "x"})
}
