package main

import (
	"fmt"
	"strings"
)

// The scenarios of SPEC.md, section 6.

func listing(s *suite) {
	c := s.scenario("an empty directory")
	c.holds("LIST-1", "LIST-3")
	c.get("a")
	c = s.scenario("a list is in feed order")
	c.fill(rec("b", 5), rec("c", -5), rec("a", 0), rec("d", 9))
	c.holds("LIST-1", "FEED-1")
	c.get("c")
	c.list(query{cursor: "start"}, "LIST-1", "FEED-2")
	c.listAs(step{Rules: []string{"FEED-2"}, Note: "list from the empty cursor"}, c.message("list").with("cursor", text("")), query{}, 0)
	c.listAs(step{Rules: []string{"LIST-2"}, Note: "list limit 0"}, c.message("list").with("limit", integer(0)), query{}, 0)

	c = s.scenario("since is exclusive, and applies on every page")
	c.fill(rec("a", 1), rec("b", 0), rec("c", 2), rec("d", -1), rec("e", 1), rec("f", 0))
	for _, since := range []int64{t0 - 1, t0, t0 + 2, maxInteger} {
		c.list(query{since: since}, "LIST-1")
	}
	c.list(query{since: t0, limit: 1, save: "p"}, "LIST-1")
	c.list(query{since: t0, limit: 2, cursor: "$p"}, "LIST-1", "LIST-3")

	c = s.scenario("pages of each size")
	c.fill(rec("a", 0), rec("b", 0), rec("c", 0), rec("d", 0))
	for _, limit := range []int64{5, 4, 3, 2} {
		c.list(query{limit: limit, save: "p"}, "LIST-1", "LIST-3")
		c.list(query{limit: limit, cursor: "$p"}, "LIST-3", "FEED-1")
	}
	c.list(query{cursor: "$p"}, "FEED-1")

	c = s.scenario("a page that has more ends at its last record")
	c.fill(rec("a", 5), rec("b", 0), rec("c", 5))
	c.list(query{since: t0, limit: 1, save: "p"}, "LIST-1")
	c.list(query{cursor: "$p"}, "LIST-3")
	c = s.scenario("the last page ends at the end of the feed")
	c.fill(rec("a", 5), rec("b", 0))
	c.list(query{since: t0, save: "p"}, "LIST-1")
	c.list(query{since: t0 + 9, save: "empty"}, "LIST-1")
	c.fill(rec("c", -5))
	c.list(query{cursor: "$p"}, "LIST-3")
	c.list(query{cursor: "$empty"}, "LIST-3")

	waits := func(name string, q query, records ...record) {
		c := s.scenario(name)
		c.hide(records...)
		q.save = "p"
		c.list(q, "LIST-3", "TIME-2")
		c.list(query{since: q.since, limit: q.limit, cursor: "$p", save: "again"}, "LIST-3")
		c.clock(50)
		c.list(query{cursor: "$p"}, "LIST-3")
		c.list(query{cursor: "$again"}, "LIST-3")
	}
	waits("the last page ends before the first hidden record", query{}, rec("a", 0), rec("b", 70), rec("c", 60))
	waits("an empty page ends before the first hidden record", query{}, rec("a", 60), rec("b", 70))
	waits("the cursor passes a hidden record on the way to a visible one", query{}, rec("a", 60), rec("b", 0))
	waits("the cursor passes one hidden record and waits at the next", query{}, rec("a", 60), rec("b", 0), rec("c", 60))
	waits("the cursor waits just before a hidden record", query{since: t0}, rec("a", 5), rec("b", 0), rec("c", 60), rec("d", 0))
	waits("the cursor waits for a hidden record that since excludes", query{since: t0 + 80}, rec("a", 60))
	waits("a hidden record makes no page go on", query{limit: 1}, rec("a", 0), rec("b", 60))
	waits("a page that has more ends before a hidden record", query{limit: 1}, rec("a", 0), rec("b", 60), rec("c", 0))

	c = s.scenario("get returns one author's records, newest first", perAuthor(5))
	c.fill(rec("a", 1), rec("b", 9), rec("a", 3), rec("a", -2), rec("a", 2))
	c.get("a")
	c.get("b")
	c.get("c")
}

func cursors(s *suite) {
	c := s.scenario("a replacement takes a new position")
	c.fill(rec("a", 0), rec("b", 0), rec("c", 0))
	c.list(query{limit: 1, save: "p"}, "LIST-1")
	c.list(query{save: "end"}, "LIST-1")
	c.publish(rec("a", 1), "PUB-10")
	c.list(query{cursor: "$p"}, "FEED-1", "G-7")
	c.list(query{cursor: "$end"}, "FEED-1", "G-7")

	c = s.scenario("cursors keep their meaning across restarts")
	c.fill(rec("a", 0), rec("b", 0))
	c.list(query{limit: 1, save: "p"}, "LIST-1")
	c.list(query{save: "end"}, "LIST-1")
	for i := range 3 {
		c.restart()
		c.fill(rec(fmt.Sprint("n", i), 0))
		c.list(query{cursor: "$p"}, "FEED-3", "RUN-1")
		c.list(query{cursor: "$end", save: fmt.Sprint("run", i)}, "FEED-3", "RUN-1")
	}
	c.restart(disabled)
	c.restart(enabled)
	c.list(query{cursor: "$run1"}, "FEED-3")
	c.subscribe("$run0", "FEED-3")
	c.poll("FEED-3")

	c = s.scenario("positions are not used again once their records are gone", ttl(10))
	c.fill(rec("kept", 5), rec("a", 0), rec("b", 0))
	c.list(query{save: "end"}, "LIST-1")
	c.clock(11)
	c.sweep()
	c.restart()
	c.fill(rec("c", 11))
	c.list(query{cursor: "$end"}, "FEED-1", "FEED-3", "G-7")

	c = s.scenario("a cursor that was never issued misses nothing")
	c.list(query{save: "p"}, "LIST-1")
	c.fill(rec("a", 0), rec("b", 0))
	for _, cursor := range []string{"never-issued", "never-issued.1", "999999", ".", cursorAlphabet, strings.Repeat("9", 128), "$p+999"} {
		c.list(query{cursor: cursor}, "FEED-4")
		c.subscribe(cursor, "FEED-4")
		c.poll("FEED-4")
	}
	c = s.scenario("a cursor from beyond the end of an earlier run misses nothing")
	c.list(query{save: "p"}, "LIST-1")
	c.restart()
	c.fill(rec("a", 0), rec("b", 0))
	c.list(query{cursor: "$p+1"}, "FEED-4")
	c = s.scenario("a cursor from before a wipe misses nothing")
	c.fill(rec("a", 0), rec("b", 0))
	c.list(query{save: "p"}, "LIST-1")
	c.reset()
	c.fill(rec("c", 0), rec("d", 0), rec("e", 0))
	c.list(query{cursor: "$p"}, "FEED-4")
	c.restart()
	c.subscribe("$p", "FEED-4")
	c.poll("FEED-4")
}

func subscriptions(s *suite) {
	c := s.scenario("without a cursor a subscription starts at the end")
	c.fill(rec("a", 0))
	c.subscribe("", "SUB-1", "WS-5")
	c.poll("SUB-1")
	c.fill(rec("b", 0))
	c.list(query{cursor: "$first"}, "SUB-1")
	c.poll("SUB-2")
	c.poll("SUB-2", "G-7")

	c = s.scenario("from start, the held records come first, each with its cursor")
	c.fill(rec("b", 5), rec("a", -5))
	c.subscribe("start", "SUB-1", "WS-5")
	c.list(query{cursor: "$first"}, "SUB-1")
	c.fill(rec("c", 0))
	c.clock(3)
	c.poll("SUB-2")
	c.fill(rec("d", 0))
	for _, cursor := range []string{"$feed.0", "$feed.1", "$feed.2"} {
		c.list(query{cursor: cursor}, "SUB-2")
	}
	c.list(query{cursor: "$feed"}, "WS-3", "SUB-2")

	c = s.scenario("a list continues into a subscription with no gap")
	c.fill(rec("a", 0))
	c.list(query{save: "end"}, "LIST-1")
	c.fill(rec("b", 0))
	c.subscribe("$end", "SUB-1")
	c.list(query{cursor: "$first"}, "SUB-1")
	c.fill(rec("c", 0))
	c.poll("SUB-2", "G-7")

	c = s.scenario("what is gone before it is read is skipped", total(3), ttl(20))
	c.subscribe("", "SUB-1")
	c.fill(rec("a", 5), rec("b", -5), rec("c", 0))
	c.publish(rec("a", 6), "PUB-10")
	c.publish(rec("d", 9), "PUB-13")
	c.clock(21)
	c.poll("SUB-2")
	c = s.scenario("refusals and duplicates are not pushed")
	c.fill(rec("a", 0))
	c.subscribe("", "SUB-1")
	c.publish(rec("a", 0), "PUB-7")
	c.publish(rec("a", -1), "PUB-11")
	c.publish(forged(rec("b", 0)), "PUB-6")
	c.poll("PUB-17", "SUB-2")

	c = s.scenario("a subscription waits for a hidden record")
	c.hide(rec("a", 0), rec("b", 60))
	c.subscribe("start", "SUB-1")
	c.poll("SUB-2", "TIME-2")
	c.poll("SUB-2")
	c.clock(1)
	c.list(query{cursor: "$feed"}, "SUB-2", "LIST-3")
	c.poll("SUB-2", "LIST-3")

	c = s.scenario("each connection has its own subscription, or none")
	c.subscribe("", "SUB-1")
	c.fill(rec("a", 0))
	c.connection = "c2"
	c.holds("LIST-1")
	c.fill(rec("b", 0))
	c.poll("SUB-3")
	c.subscribe("", "SUB-1")
	c.fill(rec("c", 0))
	c.poll("SUB-2")
	c.connection = "c1"
	c.poll("SUB-2")
	c.restart()
	c.fill(rec("d", 0))
	c.poll("SUB-3")

	c = s.scenario("an accepted subscribe ends the one before it, and a refused one does not")
	c.fill(rec("a", 0))
	c.subscribe("start", "SUB-1")
	c.subscribe("", "WS-5")
	c.fill(rec("b", 0))
	c.poll("WS-5")
	c.refused("subscribe with a bad cursor", message(99, "subscribe").with("cursor", text("!")).item(), "malformed", []int{99}, "FEED-2")
	c.fill(rec("c", 0))
	c.poll("WS-5", "WS-6")
}

func longPayloads(s *suite) {
	c := s.scenario("a page does not end below 65,536 bytes", maxBytes(65536))
	c.fill(sized("a", 0, 65535), rec("b", 0))
	c.holds("LIST-2")
	c.subscribe("start", "SUB-1")
	c.poll("SUB-2")
	c = s.scenario("the longest payload that any directory takes", maxBytes(65536))
	c.publish(sized("a", 0, 65536), "PUB-14", "PUB-3")
	c.restart()
	c.get("a", "RUN-1")
}

func manyRecords(s *suite) {
	c := s.scenario("1,001 records", perAuthor(1001))
	c.models = c.models[:1] // Nothing here meets the limiter, and the model is slow.
	for i := range int64(1001) {
		c.replicate(rec("a", i-1000), "PUB-14")
	}
	c.list(query{save: "p"}, "LIST-2")
	c.list(query{limit: 501, cursor: "$p"}, "LIST-2", "LIST-3")
	c.list(query{limit: 1000}, "LIST-2")
	c.list(query{limit: 1001, save: "p"}, "LIST-2")
	c.list(query{cursor: "$p"}, "LIST-3")
	c.get("a")
	c.subscribe("start", "SUB-1")
	c.poll("SUB-2")
	c.restart(total(700))
	c.list(query{limit: 1000}, "RUN-3")
	c.restart(perAuthor(400))
	c.holds("RUN-3")
	c.clock(86399)
	c.sweep()
	c.clock(0)
	c.holds("TIME-1")
}
