package main

// Bugs in what keeps a relay bounded.
func init() {
	lobby := catcher{test: "TestLobby", pkg: "impl"}

	add([]mutant{
		// Subscribers' turns, and the memory of pages.
		{"turn-not-passed-on", "G-7", "impl/lobby.go", "l.called = nil\n\t\tl.callNext()", "l.called = nil", lobby},
		{"change-missed-on-entering", "G-7", "impl/lobby.go", "if closed(changed) {", "if false {", lobby},
		{"slow-turns-add-up", "LIM-3", "impl/lobby.go", "late > 0 &&", "late > 1<<40 &&", lobby},
		{"seat-kept", "G-7", "impl/lobby.go", "s.queue.Remove(s.place)", "", lobby},
		{"page-memory-lent-twice", "LIST-1", "impl/read.go", "defer pageMemory.Put(space)", "pageMemory.Put(space)", catcher{test: "TestPagesShareNoMemory", race: true}},
	}...)
}
