package main

// Bugs that would show a buyer a stale offer, or the wrong authors.
func init() {
	client := func(test string) catcher { return catcher{test: test, pkg: "impl/client"} }

	add([]mutant{
		{
			"payload-judged-before-merging", "CLI-5", "impl/client/group.go",
			"sent[i], reports[i] = l.Records,", "sent[i], reports[i] = c.offers(l).Records,",
			client("TestALaggingRelayBringsNoOfferBack"),
		},
		{"withdrawal-ends-nothing-older", "CLI-6", "impl/client/offers.go", "case precedence(r, records[end]) >= 0:", "case precedence(r, records[end]) >= 0 && false:", client("TestCLI6EndsAllOlderOffers")},
		{"watch-trusts-a-recent-replay", "CLI-5", "impl/client/crosscheck.go", "r.Timestamp >= recent ||", "r.Timestamp >= min(recent, w.began) ||", client("TestALaggingRelayBringsNoOfferBack")},
		{"hidden-cap-is-no-cap", "CLI-4", "impl/client/read.go", "max(status.MaxEntriesPerAuthor, 1)", "cmp.Or(status.MaxEntriesPerAuthor, wire.MaxInteger)", client("TestCLI4ARelayThatHidesItsCapKeepsOne")},
		{"renewer-never-yields", "CLI-7", "impl/client/keepalive.go", "if k.isForeign(r) {", "if k.isForeign(r) && false {", client("TestCLI7KeepAliveYields")},
		{"renewer-undoes-a-withdrawal", "CLI-7", "impl/client/keepalive.go", "markOf(r).compare(k.first) < 0", "markOf(r).compare(k.first) < 0 && len(r.Payload) > 0", client("TestCLI7KeepAliveYields")},
		{"slow-relay-taken-for-silent", "CLI-4", "impl/client/gather.go", "if n > 0 {", "if n < 0 {", client("TestAQuickLiarDoesNotCutOffASlowRelay")},

		{"authors-out-of-feed-order", "FIL-3", "impl/authors.go", "cmp.Compare(a.Position, b.Position)", "cmp.Compare(a.Timestamp, b.Timestamp)", vectors},
		{"authors-given-twice", "FIL-3", "impl/authors.go", "e.Position > passed", "e.Position > min(after, passed)", vectors},
		{"subscription-ignores-authors", "FIL-3", "impl/subscribe.go", "0, s.authors, feedRoom", "0, nil, feedRoom", vectors},
		{"no-authors-means-everyone", "FIL-1", "wire/decode.go", "len(keys) == 0 || ", "", vectors},
	}...)
}
