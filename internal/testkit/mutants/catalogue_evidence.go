package main

// Bugs in the DACS indexer's evidence graph, reputation and catalog.
func init() {
	const index, wire = "internal/dacs/index/", "wire/dacs/"
	graph := func(rule string) catcher { return catcher{test: "TestGraphVectors", pkg: "vectors/dacs", says: rule} }
	score := func(rule string) catcher {
		return catcher{test: "TestReputationVectors", pkg: "vectors/dacs", says: rule}
	}
	indexer := func(test string) catcher { return catcher{test: test, pkg: "internal/dacs/index"} }

	add([]mutant{
		{"dacs-evidence-of-any-hash", "DX-EV-1", wire + "graph.go", "r.need(r.hash(o) == a.Hash", "r.need(true", graph("DX-EV-1")},
		{"dacs-evidence-by-anyone", "DX-EV-3", wire + "graph.go", `w.bundle.roleOf(a.Signer) != "", "its signer`, `true, "its signer`, graph("DX-EV-3")},
		{"dacs-evidence-of-any-job", "DX-EV-3", wire + "graph.go", `o["jobId"] == w.bundle.JobID`, "true", dacsMachine("evidence", "DX-(EV-2|DEAL-2)")},
		{"dacs-evidence-counted-twice", "DX-EV-4", wire + "graph.go", "a.Hash == ref.Hash && a.Kind != KindRating", "false && a.Kind != KindRating", graph("DX-EV-4")},
		{"dacs-evidence-followed-one-level", "DX-EV-5", wire + "graph.go", "for i := 0; i < len(w.Artifacts); i++ {", "for i := range w.Artifacts {", graph("DX-EV-5")},
		{"dacs-evidence-64-artifacts", "DX-EV-7", wire + "graph.go", "len(w.Artifacts) == maxGraph", "len(w.Artifacts) > maxGraph", graph("DX-EV-7")},
		{"dacs-evidence-payout-twice", "DX-EV-8", wire + "graph.go", "len(rails) != len(a.payouts) || ", "", graph("DX-EV-8")},
		{"dacs-evidence-hash-spelled-anew", "DX-EV-9", wire + "evidence.go", `strings.TrimPrefix(strings.ToLower(tx), "0x")`, "tx + \"\"", graph("DX-EV-9")},
		{
			"dacs-evidence-from-a-stranger", "DX-EV-2", index + "evidence.go", "WHERE owner = ? AND content_hash", "WHERE ? IS NOT NULL AND content_hash",
			indexer("TestStrangersCannotRaiseACopysWork"),
		},
		{
			"dacs-evidence-outage-is-a-fault", "DX-SHOW-5", index + "sides.go", " || errors.Is(c.fault, errOutage)\n", "\n\t\tif errors.Is(c.fault, errOutage) {\n\t\t\tc.fault = errors.New(\"unreadable\")\n\t\t}\n",
			indexer("TestAnOutageOfEvidenceChangesNoVerdict"),
		},

		{"dacs-reputation-from-the-future", "DX-REP-1", wire + "reputation.go", " || *d.FinalisedAt > float64(now)", " || now < 0", score("DX-REP-1")},
		{"dacs-reputation-misses-derived-payments", "DX-REP-1", wire + "reputation.go", "deals[i].Payments, deals[i].Derived", "deals[i].Payments", score("DX-REP-1")},
		{"dacs-reputation-rates-itself", "DX-REP-3", wire + "reputation.go", " && rating.Rater != rating.Target", "", score("DX-REP-3")},
		{"dacs-reputation-loses-zeros", "DX-REP-4", wire + "reputation.go", `digits[:point]+"."`, `strings.TrimRight(digits[:point], "0")+"."`, score("DX-REP-4")},
		{"dacs-reputation-hint-of-one-category", "DX-REP-5", index + "reputation.go", "range scopes(d.Category)", "range map[string]bool{d.Category: true}", dacsMachine("evidence", "DX-REP-5")},

		{"dacs-catalog-untidy", "DX-SHOW-2", index + "summary.go", "l.tidy()", "", indexer("TestSummariesSuitTheSDKsClient")},
		{"dacs-catalog-minimum-ignored", "DX-SHOW-4", index + "search.go", "max(price, least)", "price+0*least", indexer("TestAPriceLimitIsInOneCurrency")},
		{"dacs-catalog-stale-words", "DX-SHOW-4", index + "words.go", "f.places == nil || f.generation != c.generation", "f.places == nil", indexer("TestSearchFindsWords")},
	}...)
}
