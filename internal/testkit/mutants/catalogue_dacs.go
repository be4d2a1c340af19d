package main

// dacsMachine is one focus of the indexer's state machine, which must cite a rule.
func dacsMachine(focus, rule string) catcher {
	return catcher{test: "TestDACSMachine/" + focus, says: rule + `\b`}
}

// Bugs in the DACS indexer, and in its verification of artifacts.
func init() {
	const index, wire = "internal/dacs/index/", "wire/dacs/"
	queue := func(rule string) catcher { return dacsMachine("queue", rule) }
	retries := func(rule string) catcher { return dacsMachine("retries", rule) }
	deals := func(rule string) catcher { return dacsMachine("deals", rule) }
	queueVectors := catcher{test: "TestDACSQueueVectors", says: "DX-QUEUE-[1-4]"}

	add([]mutant{
		// A binding's signer, in each place where it is checked.
		{"dacs-binding-signer-not-party", "DX-BIND-3", wire + "binding.go", "c.Parties[b.Role] != b.Signer", "false", deals("DX-BIND-3")},
		{
			"dacs-binding-signed-by-anyone", "DX-ART-7", wire + "binding.go",
			`claimOf(signature["signer"]) == b.Signer, "its two signers differ") ||` + "\n\t\t" + `!r.need(signature["algorithm"] == "ed25519" &&` + "\n\t\t\t" + `verify(embeddedKey(b.Signer)`,
			`signature["algorithm"] == "ed25519" && verify(embeddedKey(claimOf(signature["signer"]))`,
			deals("DX-(BIND-1|CAT-4)"),
		},
		{
			"dacs-any-signers-bindings-read", "DX-BIND-2", index + "bindings.go",
			"SELECT json FROM bindings WHERE job_id = ? AND role = ? AND signer = ?",
			"SELECT json FROM bindings WHERE job_id = ? AND role = ? AND ? IS NOT NULL",
			catcher{test: "TestDACSIsolation", says: "DX-(G-1|BIND-1)"},
		},
		{
			"dacs-ceiling-shared-by-signers", "DX-G-1", index + "bindings.go",
			"SELECT rowid FROM bindings WHERE job_id = ? AND role = ? AND signer = ?",
			"SELECT rowid FROM bindings WHERE job_id = ? AND role = ? AND ? IS NOT NULL",
			catcher{test: "TestDACSIsolation", says: "DX-(G-1|BIND-1)"},
		},

		// Other checks of artifacts.
		{"dacs-binding-hash-ignored", "DX-BIND-3", wire + "binding.go", "c.Hash != b.BundleHash", "false", deals("DX-BIND-3")},
		{"dacs-binding-address-ignored", "DX-BIND-3", wire + "binding.go", "case !b.addressFits():", "case false:", deals("DX-BIND-3")},
		{
			"dacs-marker-by-anyone", "DX-ART-3", wire + "revocation.go",
			`if !r.need(claimOf(signature["signer"]) == l.Signer,`,
			`if l.Signer = claimOf(signature["signer"]); !r.need(true,`,
			queue("DX-QUEUE-3"),
		},
		{"dacs-marker-of-any-version", "DX-ART-3", wire + "revocation.go", `marker["listingVersion"] == float64(l.Version)`, "true", queue("DX-QUEUE-3")},
		{"dacs-buyer-agrees-alone", "DX-ART-4", wire + "agreement.go", "signed[a.Buyer] && signed[a.Seller]", "signed[a.Buyer]", deals("DX-DEAL-2")},
		{"dacs-copy-signed-alone", "DX-ART-5", wire + "bundle.go", "|| abort && len(signed)", "|| (abort || true) && len(signed)", deals("DX-DEAL-5")},
		{"dacs-outcomes-not-compared", "DX-ART-6", wire + "bundle.go", "b.Outcome != opposite[other.Outcome]", "false", deals("DX-DEAL-5")},

		// The queue.
		{"dacs-owner-has-no-priority", "DX-G-2", index + "queue.go", "dacs.CanonOwner(l.Seller), limit)", "dacs.CanonOwner(l.Seller), 0)", queue("DX-(G-2|QUEUE-2)")},
		{"dacs-turn-one-too-long", "DX-QUEUE-2", index + "queue.go", "len(locators) < limit &&", "len(locators) <= limit &&", queueVectors},
		{"dacs-queued-newest-first", "DX-QUEUE-1", index + "scan.go", "slices.Backward(s.markers)", "s.markers", queueVectors},
		{"dacs-unreadable-stays-ahead", "DX-QUEUE-3", index + "queue.go", "SET seq = ? WHERE", "SET seq = seq + 0 * ? WHERE", queue("DX-(G-[23]|QUEUE-3)")},
		{"dacs-unreadable-is-rejected", "DX-QUEUE-3", index + "queue.go", "if program.Data == nil {", "if false {", queue("DX-QUEUE-3")},
		{"dacs-mention-moves-back", "DX-QUEUE-1", index + "queue.go", "iif(state = 'rejected' AND value_hash <> ?4, ?5, seq)", "?5", queue("DX-(G-[23]|QUEUE-[12])")},
		{"dacs-repaired-signature-not-new", "DX-QUEUE-1", index + "classify.go", "sha256.Sum256(p.Text)", "sha256.Sum256([]byte(p.Hash))", queueVectors},
		{"dacs-verdict-on-queued-value", "DX-QUEUE-3", index + "queue.go", "state = ?, value_hash = ? WHERE", "state = ?, value_hash = coalesce(value_hash, ?) WHERE", queueVectors},
		{"dacs-revocation-forgotten", "DX-QUEUE-4", index + "build.go", "p.examineQueues(", "p.t.exec(`DELETE FROM revocations`); p.examineQueues(", queue("DX-QUEUE-4")},

		// Retries.
		{"dacs-rejected-take-all-reads", "DX-G-4", index + "retry.go", "min(s.cfg.RejectedReads, s.cfg.RetryReads)", "s.cfg.RetryReads", retries("DX-(G-4|RETRY-4)")},
		{"dacs-rejected-is-given-up", "DX-RETRY-3", index + "retry.go", "case r.Rejections > 0:", "case r.Rejections > 0 && r.Retries < s.cfg.DeadLetterAfter:", retries("DX-G-4")},
		{"dacs-slot-never-yielded", "DX-RETRY-5", index + "retry.go", "case last != nil:", "case last != nil && !held:", retries("DX-RETRY-4")},
		{"dacs-line-passed-in-one-instant", "DX-RETRY-5", index + "retry.go", "max(s.now, *last+1)", "s.now", retries("DX-RETRY-[45]")},
		{"dacs-due-a-millisecond-late", "DX-RETRY-4", index + "retry.go", "rejection_count = 0 AND next_retry_at <= ?", "rejection_count = 0 AND next_retry_at < ?", retries("DX-(G-4|RETRY-4)")},
		{"dacs-dead-letter-one-late", "DX-RETRY-3", index + "retry.go", "r.Retries >= s.cfg.DeadLetterAfter", "r.Retries > s.cfg.DeadLetterAfter", retries("DX-RETRY-3")},

		// Deals and the lookup.
		{"dacs-deals-keyed-by-job-alone", "DX-DEAL-1", index + "deals.go", "GROUP BY owner, job_id", "GROUP BY job_id", deals("DX-DEAL-1")},
		{"dacs-highest-copy-wins", "DX-DEAL-1", index + "deals.go", "min(locator)", "max(locator)", deals("DX-DEAL-1")},
		{"dacs-anyones-seller-copy", "DX-DEAL-3", index + "deals.go", "role = 'seller' AND owner = ?", "role = 'seller' AND ? IS NOT NULL", deals("DX-DEAL-3")},
		{"dacs-first-duplicate-wins", "DX-DUP-1", index + "classify.go", "name = ? LIMIT 2", "name = ? LIMIT 1", deals("DX-(DUP|DEAL)-1")},
		{"dacs-unsigned-declares-deals", "DX-REG-1", index + "registered.go", "case !g.signed:", "case false:", deals("DX-REG-1")},
		{"dacs-verified-in-any-record", "DX-DEAL-5", index + "verify.go", `c.Parties["seller"] == d.Record`, `c.Parties["seller"] == d.Owners.Seller`, catcher{test: "TestAListingsOwnerCannotClaimOthersDeals", pkg: "internal/dacs/index"}},
		{"dacs-outage-unverifies", "DX-DEAL-6", index + "verify.go", "d = p.lastVerified(d)", "", catcher{test: "TestEntriesOutlastAnOutageAfterAnUpgrade", pkg: "internal/dacs/index"}},
		{"dacs-overflow-ignored", "DX-BIND-4", index + "sides.go", "if b.overflow {", "if false {", deals("DX-BIND-4")},
		{"dacs-lookup-trusts-any-declaration", "DX-LOOK-2", index + "owners.go", "return d.RefsVerified ||", "return true ||", deals("DX-LOOK-2")},

		// Scans and imports.
		{"dacs-reset-in-one-pass", "DX-SCAN-6", index + "window.go", "errOtherChain) && s.otherChain:", "errOtherChain) && (s.otherChain || true):", deals("DX-SCAN-6")},
		{"dacs-long-scan-skips-history", "DX-SCAN-2", index + "window.go", "case tx.ID > w.from && room == 0:", "case tx.ID > w.from && room == 0:\njoint = tx", deals("DX-SCAN-2")},
		{"dacs-expiry-ignored", "DX-CAT-2", index + "build.go", "*l.notAfter < float64(p.now)", "false", queue("DX-(CAT-2|QUEUE-2)")},
		{
			"dacs-migration-not-resumed", "DX-G-6", index + "import.go",
			"return ix.migrate(ctx)", "if report.Repeated { return nil }; return ix.migrate(ctx)",
			catcher{test: "TestDACSImportIsIdempotent", says: "DX-G-6"},
		},
		{
			"dacs-replay-done-too-soon", "DX-IMP-3", index + "pass.go",
			"s.replayCursor != nil && (w.behind || p.fault != nil)", "false",
			catcher{test: "TestDACSImportIsIdempotent", says: "DX-IMP-3"},
		},
	}...)
}
