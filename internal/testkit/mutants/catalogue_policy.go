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
}
