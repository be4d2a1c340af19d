package main

// Bugs in the directory that one caller at a time can see.
func init() {
	add([]mutant{
		// Time.
		{"expires-early", "TIME-1", "impl/rules.go", "now > timestamp+r.TTLSeconds", "now >= timestamp+r.TTLSeconds", vectors},
		{"expires-late", "TIME-1", "impl/rules.go", "now > timestamp+r.TTLSeconds", "now > timestamp+r.TTLSeconds+1", vectors},
		{"clock-rounds-up", "TIME-1", "impl/clock.go", "c.read().Unix()", "c.read().Round(time.Second).Unix()", vectors},
		{"ahead-late", "TIME-2", "impl/rules.go", "timestamp >= now+r.Clock", "timestamp > now+r.Clock", vectors},
		{"get-serves-hidden", "TIME-2", "impl/read.go", "d.rules.visible(now, e.Timestamp)", "!d.rules.expired(now, e.Timestamp)", vectors},

		// Publishing.
		{"disabled-stores", "PUB-1", "impl/directory.go", "case !d.rules.Enabled:", "case false:", vectors},
		{"longest-payload-refused", "PUB-3", "impl/rules.go", "> r.MaxEntryBytes:", ">= r.MaxEntryBytes:", vectors},
		{"payload-one-too-long", "PUB-3", "impl/rules.go", "> r.MaxEntryBytes:", "> r.MaxEntryBytes+1:", vectors},
		{"clock-before-size", "PUB-3", "impl/publish.go", "d.rules.checkForm(&t.record)", "d.rules.checkForm(&t.record)\n\tok = ok || refusal.Status == wire.TooLarge && !d.rules.visible(d.clock.now(), t.record.Timestamp)", vectors},
		{"window-one-too-wide", "PUB-4", "impl/rules.go", "now-t >= r.Clock", "now-t > r.Clock", vectors},
		{"window-one-too-narrow", "PUB-4", "impl/rules.go", "now-t >= r.Clock", "now-t+1 >= r.Clock", vectors},
		{"quota-one-too-many", "PUB-5", "internal/gate/limiter.go", ">= l.quota", "> l.quota", vectors},
		{"signature-before-quota", "PUB-5", "impl/publish.go", "if wait > 0 {", "if wait > 0 && t.record.Verify() {", vectors},
		{"duplicate-not-verified", "PUB-6", "impl/publish.go", "err == nil && held[0].Signature == r.Signature", "err == nil && len(held) == 1", vectors},
		{
			"duplicate-stored-again", "PUB-7", "impl/rules.go",
			"order == 0:\n\t\t\treturn wire.Result{Status: wire.Duplicate, Message: \"the relay already holds this record\"}, nil, 0",
			"order == 0:\n\t\t\treturn stored, held, superseded",
			vectors,
		},
		{"first-of-tie-wins", "PUB-8", "impl/rules.go", "case order < 0:", "case false:", vectors},
		{"last-of-tie-wins", "PUB-9", "impl/rules.go", "case order < 0:", "case order != 0:", vectors},
		{"must-beat-the-newest", "PUB-10", "impl/rules.go", "timestamp > oldest.Timestamp:", "timestamp > newest.Timestamp:", vectors},
		{"author-cap-one-too-high", "PUB-10", "impl/rules.go", ">= r.MaxEntriesPerAuthor", "> r.MaxEntriesPerAuthor", vectors},
		{"older-replaces-newer", "PUB-11", "impl/rules.go", "timestamp > oldest.Timestamp:", "true:", vectors},
		{"older-newcomer-evicts", "PUB-12", "impl/rules.go", "case timestamp > victim.Timestamp,", "case timestamp != victim.Timestamp,", vectors},
		{"tie-does-not-evict", "PUB-13", "impl/rules.go", "&& !t.replicated:", "&& false:", vectors},
		{"total-cap-one-too-high", "PUB-13", "impl/rules.go", ">= r.MaxTotalEntries", "> r.MaxTotalEntries", vectors},
		{"total-cap-one-too-low", "PUB-14", "impl/rules.go", ">= r.MaxTotalEntries", ">= max(r.MaxTotalEntries-1, 1)", vectors},
		{"held-timestamp-is-oldest", "PUB-18", "impl/rules.go", "own[own.search(now+r.ClockSkewToleranceSeconds)-1]", "own[0]", vectors},
		{
			"retry-after-one-short", "PUB-18", "internal/gate/limiter.go",
			"a.seconds[0].time - lapsed",
			"max(a.seconds[0].time-lapsed-1, 1)",
			vectors,
		},

		// Eviction.
		{"victim-most-recently-used", "EVI-1", "impl/index.go", "a.used < b.used", "a.used > b.used", vectors},
		{"get-is-no-use", "EVI-2", "impl/read.go", "d.index.use(e)", "", vectors},
		{"list-is-a-use", "EVI-2", "impl/read.go", "case room.take(e):", "case room.take(e): d.index.use(e)", vectors},
		{"duplicate-is-a-use", "EVI-2", "impl/rules.go", "case order == 0:", "case order == 0: x.base.use(held)", vectors},
		{"hidden-blocks-its-author", "EVI-3", "impl/rules.go", "return stored, newest, superseded", "return stored, oldest, superseded", vectors},
		{"hidden-keeps-its-place", "EVI-3", "impl/rules.go", "return stored, newest, capacity", "return stored, victim, capacity", vectors},

		// The rate limit.
		{"attempt-counts-61-seconds", "RATE-1", "internal/gate/limiter.go", ".time <= lapsed", ".time < lapsed", vectors},
		{"refusal-uses-quota", "RATE-1", "impl/publish.go", "if ok && !t.replicated {", "if !t.replicated {", vectors},
		{"limited-attempt-counts", "RATE-1", "internal/gate/limiter.go", ">= l.quota {", ">= l.quota { a.add(now)", vectors},
		{"attempts-outlive-a-step-back", "RATE-5", "internal/gate/limiter.go", "if now < l.last {", "if false {", vectors},

		// Reading.
		{"position-used-again", "FEED-1", "impl/start.go", "d.feed.head = max(d.feed.head, p.head)", "", vectors},
		{"restart-forgets-cursors", "FEED-3", "impl/start.go", "past = meta[[]epoch](contents, metaEpochs)", "", vectors},
		{"foreign-cursor-trusted", "FEED-4", "impl/cursor.go", "if name != e.name {", "if false {", vectors},
		{"disabled-lists", "READ-1", "impl/directory.go", "case !d.rules.Enabled:", "case false:", vectors},
		{"since-is-inclusive", "LIST-1", "impl/read.go", "e.Timestamp <= since", "e.Timestamp < since", vectors},
		{"cursor-is-inclusive", "LIST-1", "impl/authors.go", "Ascend(after+1,", "Ascend(after,", vectors},
		{"default-limit-501", "LIST-2", "impl/read.go", "cmp.Or(q.Limit, defaultLimit)", "cmp.Or(q.Limit, defaultLimit+1)", vectors},
		{"highest-limit-1001", "LIST-2", "impl/read.go", "defaultLimit), maxLimit)", "defaultLimit), maxLimit+1)", vectors},
		{"full-page-has-more", "LIST-3", "impl/read.go", "More: s.more", "More: s.more || int64(len(records)) == min(cmp.Or(q.Limit, defaultLimit), maxLimit)", vectors},
		{"cursor-passes-hidden", "LIST-3", "impl/read.go", "hidden.Position - 1", "hidden.Position", vectors},
		{"get-oldest-first", "GET-1", "impl/read.go", "slices.Reverse(entries)", "", vectors},
		{"subscribes-from-start", "SUB-1", "impl/subscribe.go", "d: d, position: d.feed.head", "d: d", vectors},
		{"event-cursor-at-the-end", "SUB-2", "impl/subscribe.go", "next.entries[i].Position, head", "next.end, head", vectors},

		// Restarts.
		{"deletions-not-stored", "RUN-1", "impl/batch.go", "c.Deletes[i] = r.Header", "_, _ = i, r", vectors},
		{
			"restart-reverses-uses", "RUN-2", "impl/start.go",
			"d.view = d.newView()",
			"d.view = d.newView(); d.feed.entries.Reverse(func(_ uint64, e *entry) bool { d.index.use(e); return true })",
			vectors,
		},
		{"restart-keeps-one-too-many", "RUN-3", "impl/trim.go", "> d.rules.MaxTotalEntries", "> d.rules.MaxTotalEntries+1", catcher{test: "TestStartThatWouldDelete", pkg: "impl"}},
		{"restart-keeps-hidden", "RUN-3", "impl/rules.go", "return newest\n", "return oldest\n", vectors},
		{"disabled-restart-evicts", "RUN-3", "impl/start.go", "if !d.rules.Enabled {", "if false {", vectors},

		// Replicated records.
		{"peer-is-trusted", "REP-1", "impl/publish.go", "if d.holds(t) ||", "if t.replicated || d.holds(t) ||", vectors},
		{"peer-is-rate-limited", "REP-2", "impl/publish.go", "if ok && !t.replicated {", "if ok {", vectors},
		{"peer-has-the-window", "REP-3", "impl/rules.go", "!replicated && now-t", "now-t", vectors},
		{"replicated-tie-evicts", "REP-4", "impl/rules.go", "&& !t.replicated:", ":", vectors},
		{
			"replicated-not-in-feed", "REP-5", "impl/writer.go",
			"b.put(t, c)",
			"if b.put(t, c); t.replicated { b.drop(b.added[len(b.added)-1], superseded) }",
			vectors,
		},

		// Rules that the adapter of Annex A has no means to reach: addresses, and the size of the limiter's table.
		{"ipv6-source-is-one-address", "RATE-2", "internal/gate/source.go", "widen(32, 64)", "widen(32, 128)", catcher{test: "TestScenarioProxies"}},
		{"any-proxy-is-trusted", "RATE-3", "internal/gate/source.go", "if !p.Include(req.RemoteAddr) {", "if false {", catcher{test: "TestScenarioProxies"}},
		{"one-source-too-many", "RATE-4", "internal/gate/limiter.go", "< l.MaxSources", "<= l.MaxSources", catcher{test: "TestLimiterTableIsBounded"}},
	}...)
}
