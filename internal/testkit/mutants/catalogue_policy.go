package main

// Bugs in the operator's policy.
func init() {
	// The reserve rule with a part left out, in the model: these show that the
	// simulated attacker is strong enough, and that the bound needs each part.
	known := func(attack string) catcher {
		return catcher{test: "TestKnownFloods/" + attack + "/model", says: "POL-12"}
	}
	drawn := catcher{test: "TestFloodBound/model", says: "POL-12"}
	const counted = "return int64(len(places)) >= d.settings.MaxTotalEntries"
	add([]mutant{
		{"rule-without-inheritance", "POL-7", "model/model.go", "claim{charge: old.Charge}", "claim{}", drawn},
		{"rule-without-grace", "POL-6", "model/policy.go", "+d.settings.ClockSkewToleranceSeconds", "", drawn},
		{"rule-with-short-grace", "POL-6", "model/policy.go", "return now <= p.Timestamp", "return now < p.Timestamp", known("renew_there_in_the_last_second")},
		{"rule-forgets-grace-at-restart", "POL-9", "model/model.go", "d.settings = s\n", "d.settings = s\n\tdefer func() { d.swept = nil }()\n", known("renew_there_before_a_restart")},
		{"rule-counts-live-records", "POL-8", "model/policy.go", counted, "return int64(len(d.capped(now))) >= d.settings.MaxTotalEntries", known("refill,_then_revive")},
		{"rule-counts-charged-graces", "POL-8", "model/policy.go", "return !d.pinned(p.Author) })", "return p.Charge.IsValid() })", known("refill_on_the_other_relay,_then_revive")},
		{"rule-revives-for-free", "POL-7", "model/policy.go", "if !c.charge.IsValid() &&", "if len(own) == 0 &&", known("renew_there_at_the_end_of_the_grace")},
	}...)

	unit := func(test string) catcher { return catcher{test: test, pkg: "impl"} }
	machine := catcher{test: "TestMachine/policy"}
	add([]mutant{
		// The lists.
		{"peer-passes-the-lists", "POL-2", "impl/lists.go", "case p.blocked[author]:", "case p.blocked[author] && !t.replicated:", vectors},
		{"empty-list-allows-all", "POL-2", "impl/lists.go", "p.AllowedAuthors != nil && !p", "len(p.allowed) > 0 && !p", vectors},
		{"policy-not-asked-again", "POL-2", "impl/writer.go", "p != t.screened", "false", unit("TestPOL2BetweenTheStepsOfAPublish")},
		{"peer-passes-the-filter", "POL-11", "impl/policy.go", "d.options.Filter == nil", "d.options.Filter == nil || t.replicated", catcher{test: "TestEveryRouteRefuses/filtered"}},
		{"scrub-before-deletion", "POL-3", "impl/policy.go", "len(b.buried) == len(d.damaged)", "true", unit("TestPOL10ChangesLargerThanABatch")},
		{"blocked-grace-returns", "POL-3", "impl/policy.go", "d.saveLater(graceName(own[0]), nil)", "", vectors},
		{"unblocking-reads-no-peer", "POL-10", "impl/policy.go", "d.clock.rewind() // POL-10", "", unit("TestPOL10WhichChangesReadThePeersAgain")},
		{"unpinning-passes-the-cap", "POL-10", "impl/policy.go", "int64(b.len()) > d.rules.MaxTotalEntries &&", "false &&", vectors},
		{"pinned-record-evicts", "POL-4", "impl/rules.go", " && !t.pinned {", " {", vectors},
		{"pinned-record-not-swept", "POL-4", "impl/sweep.go", "b.pinnedBefore(at - d.rules.TTLSeconds)", "b.pinnedBefore(0)", machine},
		{"lost-pins-delete-in-silence", "RUN-4", "impl/trim.go", "lists.Pinned > 0", "false", unit("TestRUN4LostPins")},

		// The reserve.
		{"network-is-an-address", "POL-5", "impl/reserve.go", "b[13], b[14]}", "b[13], b[14], b[15]}", vectors},
		{"loopback-is-charged", "POL-5", "impl/reserve.go", "case !a.IsValid(), a.IsLoopback():", "case !a.IsValid():", vectors},
		{"renewal-frees-the-charge", "POL-7", "impl/writer.go", "b.put(t, displaced.Charge)", "b.put(t, 0)", vectors},
		{"grace-taken-over-twice", "POL-7", "impl/writer.go", "b.takeOver(lapsed)", "", vectors},
		{"grace-not-loaded", "POL-9", "impl/policy.go", "d.loadGraces(contents.Meta)", "", vectors},
		{"graces-not-counted", "POL-8", "impl/reserve.go", "b.places()+b.graces.places()", "b.places()", vectors},
		{"share-forgets-the-batch", "POL-8", "impl/reserve.go", " + o.tally.charged[c]", "", unit("TestPOL8WithinOneBatch")},
		{"networks-named-to-all", "POL-9", "impl/relay/metrics.go", "if isLocal(x.req) {", "if true {", catcher{test: "TestNetworksAreNamedOnlyToTheOperator", pkg: "impl/relay"}},
		{"graces-unbounded", "POL-6", "impl/grace.go", "int64(b.graces.len()) > most", "most < 0", unit("TestPOL6GracesAreBoundedAndEnd")},
	}...)
}
