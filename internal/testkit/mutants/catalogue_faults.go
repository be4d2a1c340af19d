package main

var raceDetector = catcher{test: "TestLinearizableInProcess", says: "DATA RACE", race: true}

// cluster is the simulation, which must see one of these guarantees broken.
func cluster(guarantees string) catcher {
	return catcher{test: "TestCluster", says: `: ` + guarantees + ` [^\n]*`}
}

// Bugs that show only under concurrency, faults of the store, or in a cluster.
func init() {
	add([]mutant{
		// Faults.
		{
			"ack-before-sync", "PUB-15", "impl/writer.go",
			"return d.commit(b)",
			"if early := group[0]; early.chore == nil { group[0] = &task{record: early.record}; d.finish(early) }; return d.commit(b)",
			catcher{test: "TestFaultNothingShowsBeforeTheSync"},
		},
		{
			"commit-error-ignored", "G-5", "impl/writer.go",
			"took := time.Since(began)",
			"took := time.Since(began); if len(b.added) > 0 { err = nil }",
			catcher{test: "TestFaultAtEveryStoreCall"},
		},
		{
			"applied-before-sync", "PUB-15", "impl/writer.go",
			"d.flight = b\n",
			"d.flight = b; if len(b.added) > 0 { d.feed.add(b.added[0]) }\n",
			catcher{test: "TestFaultAtEveryStoreCall"},
		},
		{"bookmark-not-synced", "REP-6", "impl/bookmark.go", "b.setMeta(metaPeers, cursors)", "", catcher{test: "TestFaultAtEveryStoreCall"}},
		{"read-error-is-damage", "LIM-4", "impl/view.go", "return nil, unavailable(err)", "d.quarantine([]uint64{entries[0].Position}); return nil, errAgain", catcher{test: "TestFaultAtEveryStoreCall"}},
		{"restore-judged-by-position", "FEED-4", "impl/cursor.go", "seen > head", "position > head", catcher{test: "TestTraceRestore"}},

		// Concurrency.
		{"get-does-not-wait", "G-6", "impl/read.go", "if d.flight != nil &&", "if false &&", catcher{test: "TestFaultGetWaitsForItsEviction"}},
		{
			"no-expiry-at-landing", "PUB-19", "impl/writer.go",
			"t.chore == nil && d.rules.expired(now, t.record.Timestamp)",
			"false",
			catcher{test: "TestLinearizableInProcess"},
		},
		{
			"subscription-skips", "G-7", "impl/subscribe.go",
			"s.position = next.end",
			"s.position = next.end; if len(records) > 1 { records, next.entries = records[1:], next.entries[1:] }",
			catcher{test: "TestLinearizableInProcess"},
		},
		{"close-does-not-wait", "G-5", "impl/directory.go", "d.running.Wait()", "", catcher{test: "TestFaultCloseRacesWithEveryCall"}},
		{"get-drops-the-lock", "G-6", "impl/read.go", "d.mu.Lock()\n\tdefer d.mu.Unlock()", "", raceDetector},
		{
			"limiter-drops-the-lock", "G-2", "impl/publish.go",
			"wait = d.limiter.Attempt(now, source)",
			"d.limiter.Unlock(); wait = d.limiter.Attempt(now, source); d.limiter.Lock()",
			raceDetector,
		},

		// Clusters.
		{
			"cursor-ahead-of-store", "REP-6", "impl/replica/session.go",
			"results := make(",
			"if was := s.place.cursor; len(records) > 0 { s.place.cursor = feeds[len(feeds)-1].Cursor; s.save(ctx); s.place.cursor = was }; results := make(",
			cluster("G-8"),
		},
		{
			"unstored-records-passed", "REP-6", "impl/replica/session.go",
			"s.report.judged(verdicts)",
			"s.report.judged(verdicts); err = nil",
			cluster("G-8"),
		},
		{"no-deferral", "REP-7", "impl/replica/session.go", "s.place.postpone(due)", "", cluster("G-8")},
		{"cursor-passes-deferred", "REP-7", "impl/replica/follower.go", "f.place.durable()", "f.place.cursor", cluster("G-8")},
		{"no-reading-again", "REP-8", "impl/replica/session.go", "case s.void() &&", "case false &&", catcher{test: "TestReplicationStartsOverWhenTheClockGoesBack"}},
		{"reading-cut-short", "POL-10", "impl/replica/session.go", " && (connecting || s.pass.caughtUp):", ":", catcher{test: "TestAReadingEndsBeforeTheNextBegins", pkg: "impl/replica"}},
		{"dead-link-not-noticed", "REP-9", "impl/replica/session.go", ">= silenceLimit", ">= silenceLimit && false", cluster("G-8")},
		{"peer-clock-not-watched", "G-8", "impl/replica/session.go", "case s.clock.heed():", "case s.clock.heed() && false:", catcher{test: "TestReplicationFindsWhatAPeersClockHid"}},
		{"cluster-without-epochs", "FEED-4", "impl/cursor.go", "if name != e.name {", "if false {", cluster("G-[78]")},
		{"cluster-tie-evicts", "REP-4", "impl/rules.go", "&& !t.replicated:", ":", cluster("G-8")},
		{"cluster-first-of-tie-wins", "PUB-8", "impl/rules.go", "case order < 0:", "case false:", cluster("G-[58]")},
		{
			"cluster-older-replaces-newer", "G-4", "impl/rules.go",
			"timestamp > oldest.Timestamp:",
			"timestamp > oldest.Timestamp, t.replicated:",
			cluster("G-4"),
		},
	}...)
}
