package main

// Bugs in what keeps a relay bounded: its use of memory and of the disk.
func init() {
	const relay, store = "impl/relay/", "internal/directory/store/"
	by := func(test string) catcher { return catcher{test: test} }
	little := catcher{test: "TestStartWithLittleRoom", pkg: "internal/directory/store"}
	lobby := catcher{test: "TestLobby", pkg: "impl"}

	add([]mutant{
		// Subscribers' turns, and the memory of pages.
		{"turn-not-passed-on", "G-7", "impl/lobby.go", "l.called = nil\n\t\tl.callNext()", "l.called = nil", lobby},
		{"change-missed-on-entering", "G-7", "impl/lobby.go", "if closed(changed) {", "if false {", lobby},
		{"slow-turns-add-up", "LIM-3", "impl/lobby.go", "late > 0 &&", "late > 1<<40 &&", lobby},
		{"seat-kept", "G-7", "impl/lobby.go", "s.queue.Remove(s.place)", "", lobby},
		{"page-memory-lent-twice", "LIST-1", relay + "internal/pipeline/read.go", "defer release()", "release()", catcher{test: "TestPagesShareNoMemory", race: true}},
		{"payloads-overlap", "LIST-1", "internal/directory/arena/arena.go", "a.used = a.used[:from+n]", "", by("TestPagesShareNoMemory")},

		// The disk.
		{"no-room-to-compact", "PUB-16", store + "tablesize.go", "size += level.Size", "size += 0 * level.Size", by("TestDiskFillsWithShortRecords")},
		{"compacted-tables-counted-twice", "PUB-16", store + "tablesize.go", "id = max(id, top.ID)", "id = 0", catcher{test: "TestTablesAreCountedOnce", pkg: "internal/directory/store"}},
		{"every-refusal-waits", "PUB-16", store + "tablesize.go", "g.awaited.Store(id)", "", catcher{test: "TestGaugeWaitsOnlyForACompaction", pkg: "internal/directory/store"}},
		{"no-start-without-room-to-compact", "RUN-1", store + "badger.go", "s.cramped = true", "", by("TestDiskFillsWithShortRecords")},
		{"cramped-store-never-compacted", "LIM-2", store + "reclaim.go", "merge := overdue ||", "merge := overdue && false ||", catcher{test: "TestCrampedStoreIsCompacted", pkg: "internal/directory/store"}},
		{"inodes-not-counted", "G-5", store + "room.go", "case freeFiles < files:", "case false:", catcher{test: "TestDiskRunsOutOfInodes", says: `G-5: \d+ of \d+ records`}},
		{"writes-after-a-failed-flush", "PUB-16", store + "badger.go", "if s.broken != nil {", "if false {", catcher{test: "TestFailedFlushStopsWrites", pkg: "internal/directory/store"}},
		{"deletions-wait-for-room", "PUB-16", store + "room.go", "err := s.compact();", "err := error(nil);", little},
		{"start-fails-for-a-deletion", "RUN-1", store + "badger.go", "s.needBeside(tables, roomForCompactors)", "s.needBeside(tables, roomForAny)", little},
		{"full-store-never-shrinks", "PUB-16", store + "reclaim.go", "return s.squeeze()", "return err", little},
		{"kept-values-not-counted", "PUB-16", store + "squeeze.go", "size += n", "size += 0 * n", catcher{test: "TestKeptBytesCoverTheMergedTables", pkg: "internal/directory/store"}},
		{"squeeze-without-a-flush", "PUB-16", store + "squeeze.go", "err := s.flush();", "err := error(nil);", catcher{test: "TestKeptBytesCoverTheMergedTables", pkg: "internal/directory/store"}},
		{"room-checked-once", "PUB-16", store + "reclaim.go", "s.need(roomForAny); err != nil { // Another", "error(nil); err != nil { // Another", catcher{test: "TestRoomIsTakenWhileReclaiming", pkg: "internal/directory/store", says: "SIGBUS"}},
		{"cramped-deletions-never-merged", "RUN-1", store + "room.go", "s.tightBatches%batchesPerMerge != 0", "true", little},
		{"stale-refusal", "PUB-16", store + "room.go", "s.flushForRoom()\n", "if !s.mu.TryLock() {\nreturn ErrNoSpace\n}\ns.mu.Unlock()\ns.flushForRoom()\n", catcher{test: "TestRoomBesideAFlush", pkg: "internal/directory/store"}},
		{"refusal-before-a-flush", "PUB-16", store + "room.go", "s.flushForRoom()", "", by("TestSmallDirectoryOnASmallDisk")},
		{"garbage-forgotten-at-a-start", "LIM-2", store + "reclaim.go", "math.MaxInt64 / 2", "math.MaxInt64 * 0", by("TestRestartsGiveTheSpaceBack")},
		{"flush-drops-records", "G-5", store + "reclaim.go", "s.db.DropPrefix(first)", "s.db.DropPrefix(first, []byte{recordPrefix})", catcher{test: "TestKillWhileReclaiming", pkg: "internal/directory/store", says: "G-5"}},
		{"flood-outruns-a-merge", "LIM-3", store + "badger.go", "s.merger.admit(b)", "", catcher{test: "TestFloodWaitsForAMerge", pkg: "internal/directory/store"}},
		{"new-log-not-noticed", "PUB-15", store + "openlogs.go", "if l.ids = newest; settled {", "if l.ids.journal, l.ids.values = newest.journal, 1; settled {", catcher{test: "TestOpenLogsAreFollowed", pkg: "internal/directory/store"}},
	}...)
}
