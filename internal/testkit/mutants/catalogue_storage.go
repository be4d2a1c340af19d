package main

// Bugs in the store, and in what guards it against a wrong clock or an operator.
func init() {
	const store, disk = "internal/directory/store/", "internal/directory/disk/"
	simulated := catcher{test: "TestFaultAtFileOperations"}
	everywhere := catcher{test: "TestEveryFileOperation", pkg: "harness/disk"}
	restored := catcher{test: "TestRestoreUnderARunningRelay", pkg: "harness/disk"}
	own := func(test string) catcher { return catcher{test: test, pkg: "internal/directory/store"} }
	slip := func(test string) catcher { return catcher{test: test, pkg: "impl"} }

	add([]mutant{
		// Syncing.
		{"commit-not-synced", "PUB-15", store + "files.go", "disk.Write(g.file, s.buffer)", "g.file.Append(s.buffer)", simulated},
		{"checkpoint-not-synced", "G-5", store + "checkpoint.go", "disk.Write(g.file, catalog)", "g.file.Append(catalog); _ = disk.ErrLocked", simulated},
		{"manifest-not-synced", "G-5", disk + "disk.go", "errors.Join(Write(f, data), f.Close())", "errors.Join(f.Append(data), f.Close())", simulated},
		{"rename-not-synced", "G-5", disk + "disk.go", "return folder.Sync()", "return nil", simulated},
		{"listed-before-its-name-is-synced", "G-5", store + "files.go", "if s.newNames {", "if false {", simulated},
		{"removed-before-the-manifest", "G-5", store + "reclaim.go", "s.stale = true\n\treturn", "s.stale, s.litter = true, s.unlisted; _ = s.removeLitter()\n\treturn", simulated},
		{"failed-journal-written-again", "G-5", store + "files.go", "s.seal()\n\t\treturn err", "return err", simulated},
		{"cached-commit-trusted", "PUB-15", store + "load.go", "since.unsure &&", "false &&", everywhere},

		// Tears and damage.
		{"blank-sector-is-no-tear", "G-5", store + "journal.go", "c.start) > c.blanks", "c.start) > c.blanks+9", own("TestTornCommit")},
		{"zeros-are-a-tear", "LIM-4", store + "journal.go", "c.start) > c.blanks", "c.start) > 0", own("TestDamageToALastCommitOfZeros")},
		{"journal-is-the-only-account", "LIM-4", store + "reclaim.go", "case ahead &&", "case ahead && false &&", own("TestManifestFollowsTheJournal")},
		{"damaged-format-stops-the-start", "LIM-4", store + "open.go", "if oneByteOff(string(text), formatText) {", "if false {", own("TestFormatDamaged")},
		{"second-manifest-unused", "LIM-4", store + "manifest.go", "[][]byte{data, second}", "[][]byte{data}", own("TestEveryByteDamaged")},
		{"missing-file-unreported", "LIM-4", store + "load.go", `if damage != "" || missing > 0 {`, `if len(g.slots) > 0 && damage != "" {`, own("TestFilesLostOrCut")},
		{"one-mark-for-all-stores", "G-1", store + "frame.go", "return mark([]byte(rand.Text()))", `return mark([]byte("constant" + rand.Text()))`, own("TestPayloadWithFalseFrames")},
		{"damage-gets-a-new-sum", "LIM-4", store + "checkpoint.go", "if !places[i].holds(f) {", "if false {", own("TestDamageWhileOpen")},
		{"catalog-never-verified", "LIM-4", store + "load.go", "g.unverified = true", "", own("TestDamageBehindACatalog")},

		// Upkeep.
		{"deletion-lost-in-a-checkpoint", "G-4", store + "reclaim.go", "made.kill(at)", "", own("TestChangesDuringACheckpoint")},
		{"scrub-lost-in-a-checkpoint", "POL-3", store + "reclaim.go", "made.urgent += from.urgent - from.urgentThen", "_ = from", own("TestChangesDuringACheckpoint")},
		{"open-journal-not-scrubbed", "POL-3", store + "reclaim.go", "case g.urgent > 0, quiet", "case quiet", own("TestScrub")},
		{"file-closed-under-a-reader", "G-7", store + "snapshot.go", "&& r.generations[0].users.Load() == 0", "", own("TestRandomUse")},
		{"garbage-kept", "LIM-2", store + "reclaim.go", "case garbage > live/2+", "case garbage > live*9+", own("TestRandomUse")},
		{"spare-values-fill-the-disk", "PUB-16", store + "files.go", "if bulky && !s.fits(len(data)) {", "if false {", own("TestSpareValuesYield")},
		{"spare-values-keep-the-room", "PUB-16", store + "reclaim.go", "short && s.saved.bulky", "false", own("TestSpareValuesYield")},
		{"bad-sector-stops-upkeep", "LIM-2", store + "reclaim.go", "unreadable.segment.failedAt = time.Now()", "", own("TestUnreadableSegment")},

		// Format 1.
		{"old-deletions-ignored", "G-4", store + "format1.go", `[]byte("!badger!")) ||`, `[]byte("!badger!")) || flags&flagDeleted != 0 ||`, own("TestConversion")},
		{"converted-before-it-is-copied", "RUN-1", store + "open.go", "count := 0\n", "count := 0; _ = writeFormat(folder)\n", own("TestConversionInterrupted")},
		{"old-journal-ends-at-damage", "LIM-4", store + "format1_files.go", `[]byte("!badger!txn")) < 2`, `[]byte("!badger!txn")) < 1<<30`, own("TestConversionOfDamage")},

		// Slips.
		{"replaced-folder-unnoticed", "G-5", disk + "folder.go", "f.disturbed = true", "return nil", restored},
		{"clock-believed-at-once", "TIME-4", "impl/sweep.go", "d.sweep(b, b.horizon)", "d.sweep(b, b.now)", slip("TestClockAheadAndPutRight")},
		{"horizon-not-stored", "TIME-4", "impl/batch.go", "b.now, b.horizon}", "b.now, b.now}", slip("TestClockAheadAndPutRight")},
		{"second-jump-believed-early", "TIME-4", "impl/horizon.go", "h.jump == 0 || ahead > h.jump+driftSeconds", "h.jump == 0", slip("TestClockAheadAndPutRight")},
		{"clock-never-believed", "TIME-4", "impl/horizon.go", "at.Sub(h.since) < h.patience", "true", slip("TestClockAheadForGood")},
		{"deletion-needs-no-leave", "RUN-4", "impl/trim.go", "&& !d.options.AllowDeletion", "&& false", slip("TestStartThatWouldDelete")},
		{"lower-ttl-believes-the-clock", "TIME-4", "impl/start.go", "p.horizon -= max(", "_ = max(", slip("TestLowerTTLAfterALongStop")},
		{"lower-ttl-judged-by-the-horizon", "RUN-4", "impl/trim.go", "if d.rules.TTLSeconds < last.TTLSeconds {", "if false {", slip("TestStartThatWouldDelete")},
	}...)
}
