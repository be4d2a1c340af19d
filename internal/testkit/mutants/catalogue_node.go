package main

// Bugs in how the DACS indexer meets a faulty node, its quota and strangers.
func init() {
	const index, node, api = "internal/dacs/index/", "internal/dacs/node/", "internal/dacs/api/"
	heals := catcher{test: "TestDACSFaultsHeal", says: "DX-G-9"}
	in := func(pkg, test string) catcher { return catcher{test: test, pkg: pkg[:len(pkg)-1]} }

	add([]mutant{
		// Verdicts and outages.
		{"dacs-bare-404-is-a-verdict", "DX-SCAN-4", node + "storage.go", "case status/100 != 2:", "case status == 404:\nreturn Program{}, NotFound\ncase status/100 != 2:", in(index, "TestOutageOfReadsTeachesNothing")},
		{"dacs-html-is-a-verdict", "DX-G-9", node + "storage.go", "c == Unavailable || c == InvalidResponse ||", "c == Unavailable ||", heals},
		{"dacs-node-outage-counts", "DX-NODE-2", index + "scan.go", "if s.nodeAnswers() {", "if true {", in(index, "TestOutageOfReadsTeachesNothing")},
		{"dacs-nothing-owed", "DX-G-9", index + "scan.go", "if e.mentioned {", "if false {", heals},
		{"dacs-tried-mentions-stay-first", "DX-NODE-3", index + "scan.go", "append(s.unread, o.errand)", "append([]errand{o.errand}, s.unread...)", in(index, "TestProgramsThatAlwaysFailHoldNothingUp")},
		{"dacs-denial-believed-at-once", "DX-NODE-4", index + "scan.go", "!s.t.doubt(e.locator)", "true", catcher{test: "TestDACSNodeIsBelievedTheSecondTime", says: "DX-NODE-4"}},
		{"dacs-deleted-name-stays", "DX-DUP-1", index + "scan.go", "s.t.forget(e.locator)", "", in(index, "TestProgramIsDeletedAndMadeAgain")},
		{"dacs-dead-letters-given-up", "DX-RETRY-6", index + "retry.go", "left := s.cfg.RetryReads - len(transient) - len(rejected)", "left := 0", catcher{test: heals.test, says: "DX-RETRY-6"}},
		{"dacs-new-dead-letter-waits", "DX-RETRY-6", index + "retry.go", "left/2)", "0)", in(index, "TestLaggingMarkerPassesOldDeadLetters")},

		// Pages and chains.
		{"dacs-pages-need-not-join", "DX-SCAN-7", index + "walk.go", "if g.highest() != tx.ID || g[0].Fingerprint != tx.Fingerprint {", "if false {", in(index, "TestPageWithAGapIsNotPassed")},
		{"dacs-null-is-an-empty-page", "DX-SCAN-7", node + "transactions.go", "case err == nil && !listed:", "case false:", in(index, "TestNoTipIsNoReset")},
		{"dacs-chains-told-by-id-alone", "DX-SCAN-6", index + "walk.go", "!maps.Equal(scanned, shown)", "len(scanned) != len(shown) && !maps.Equal(scanned, shown)", in(index, "TestTwoChainsAreNeverMixed")},
		{"dacs-reset-undoes-revocations", "DX-QUEUE-4", index + "window.go", `"transactions", "owed",`, `"revocations", "transactions", "owed",`, in(index, "TestChainIsRebuilt")},
		{"dacs-hidden-start-stays-hidden", "DX-G-9", index + "window.go", "if first <= 1 {", "if true {", heals},
		{"dacs-quiet-tip-never-final", "DX-SCAN-2", index + "window.go", "\t\tfinal = w.tip\n", "", in(index, "TestQuietChainBecomesFinal")},

		// The quota.
		{"dacs-audit-does-not-rotate", "DX-NODE-5", index + "scan.go", "p.audited(audits)", "", in(index, "TestQuietPassAuditsInRotation")},
		{"dacs-pause-dies-with-the-process", "DX-NODE-1", index + "pass.go", "p.node.PauseUntil(time.UnixMilli(s.pausedUntil))", "", in(index, "TestNoRequestDuringAPause")},
		{"dacs-throttled-walk-is-lost", "DX-NODE-1", index + "window.go", "&& w.to > w.from", "&& false", in(index, "TestScanFarLongerThanTheQuotaFinishes")},
		{"dacs-visitors-read-freely", "DX-REG-4", index + "visitors.go", "locator, true, func", "locator, false, func", in(api, "TestVisitorsCannotSpendTheQuota")},

		// The status, and strangers.
		{"dacs-running-pass-is-green", "DX-NODE-7", index + "health.go", "WHERE status <> 'running' ", "", in(index, "TestHealthStaysRedUntilAPassSucceeds")},
		{"dacs-error-shows-the-url", "DX-NODE-8", node + "client.go", "c.secrets.Replace(cause.Error())", "cause.Error()", in(index, "TestKeyInTheURLStaysSecret")},
		{"dacs-anyones-listing-earns-a-place", "DX-REG-2", index + "registry.go", "l.Seller == g.Claim && program.Owner == dacs.CanonOwner(g.Claim)", `l.Seller != ""`, in(index, "TestSellerWithAListingAlwaysGetsAPlace")},
		{"dacs-registered-bindings-stay", "DX-REG-3", index + "pass.go", "p.t.dropRegisteredBindings()", "", in(index, "TestBindingsLeaveWithTheirRegistration")},
	}...)
}
