package main

// The scenarios of expired and hidden records, restarts and replication.

func expiry(s *suite) {
	c := s.scenario("a record is served to the last second of its life", ttl(100))
	c.fill(rec("a", -10), rec("b", 10))
	for _, offset := range []int64{90, 91, 110, 111} {
		c.clock(offset)
		c.holds("TIME-1", "G-2")
		c.get("a", "TIME-1")
		c.subscribe("start", "TIME-1")
		c.poll("TIME-1")
	}
	c = s.scenario("a sweep deletes exactly the expired records", ttl(100))
	c.fill(rec("a", 1), rec("b", 0), rec("c", -1))
	c.clock(101)
	c.sweep()
	c.holds("TIME-1")
	c.clock(0)
	c.holds("TIME-1")
	c = s.scenario("a duplicate does not lengthen a life", ttl(20))
	c.fill(rec("a", 0))
	c.clock(20)
	c.publish(rec("a", 0), "PUB-7", "TIME-1")
	c.clock(21)
	c.holds("TIME-1")
	c.publish(rec("a", 0), "PUB-4", "TIME-1")

	c = s.scenario("an expired record fills no place of its author's", ttl(20), perAuthor(2))
	c.fill(rec("a", 0), rec("a", 15))
	c.clock(21)
	c.publish(rec("a", 5), "PUB-14", "TIME-1")
	c.get("a", "TIME-1")
	c.publish(rec("a", 4), "PUB-11", "TIME-1")
	c = s.scenario("an expired record fills no place in the directory", ttl(20), total(2))
	c.fill(rec("a", 0), rec("b", 15))
	c.clock(21)
	c.publish(rec("c", 5), "PUB-14", "TIME-1")
	c.holds("TIME-1")
	c.publish(rec("d", 4), "PUB-12", "TIME-1")
	c = s.scenario("an expired record makes no page go on", ttl(20))
	c.fill(rec("a", 0), rec("b", 10), rec("c", 0))
	c.clock(21)
	c.list(query{limit: 1}, "TIME-1", "LIST-3")

	for _, limit := range []struct {
		name    string
		options []option
		authors [3]string
	}{
		{"the author's cap", []option{perAuthor(2)}, [3]string{"a", "a", "a"}},
		{"the directory's cap", []option{total(2)}, [3]string{"a", "b", "c"}},
	} {
		c = s.scenario("an expired record spares a hidden one at "+limit.name, append(limit.options, ttl(20))...)
		c.fill(rec(limit.authors[0], 0), rec(limit.authors[1], 50))
		c.restart(tolerance(5))
		c.clock(21)
		c.publish(rec(limit.authors[2], 21), "PUB-14", "TIME-1")
		c.clock(41)
		c.restart(tolerance(60))
		c.holds("TIME-1", "EVI-3")
	}
}

// hide stores records with the clock at t0+50, and sets it back so that those
// from t0+60 on are hidden.
func (c *scenario) hide(records ...record) {
	c.clock(50)
	c.fill(records...)
	c.clock(0)
}

// reveal lists everything at a time when nothing is hidden.
func (c *scenario) reveal(rules ...string) {
	c.clock(50)
	c.holds(rules...)
}

func hiddenRecords(s *suite) {
	c := s.scenario("a record that is ahead is hidden until the clock returns")
	c.hide(rec("a", 59), rec("b", 60), rec("c", 61))
	for _, offset := range []int64{0, 1, 2} {
		c.clock(offset)
		c.holds("TIME-2", "G-3")
		c.get("b", "TIME-2")
		c.subscribe("start", "TIME-2")
		c.poll("TIME-2")
	}
	c = s.scenario("a lower tolerance hides")
	c.fill(rec("a", 9), rec("b", 10))
	c.restart(tolerance(10))
	c.holds("TIME-2")
	c = s.scenario("a boot in 1970 loses nothing")
	c.fill(rec("a", 0), rec("b", 1))
	c.clock(-t0)
	c.sweep()
	c.restart()
	c.holds("TIME-2")
	c.clock(0)
	c.holds("TIME-2", "G-9")
	c = s.scenario("a hidden record is no duplicate")
	c.hide(rec("a", 60))
	c.publish(rec("a", 60), "PUB-4", "TIME-2")
	c.replicate(rec("a", 60), "REP-3", "TIME-2")

	c = s.scenario("a hidden record gives way to its author")
	c.hide(rec("a", 60))
	c.publish(rec("a", 0), "EVI-3", "TIME-2", "G-3")
	c.reveal("EVI-3")
	c = s.scenario("the last visible timestamp does not give way")
	c.hide(rec("a", 59))
	c.publish(rec("a", 0), "PUB-11", "EVI-3", "TIME-2")
	for _, arrival := range []record{rec("a", -5), rec("a", 5)} {
		c = s.scenario("the author's highest hidden record gives way to "+arrival.label, perAuthor(4))
		c.hide(rec("a", 60), rec("a", 70), rec("a", 65), rec("a", 0), rec("b", 80))
		c.publish(arrival, "EVI-3")
		c.reveal("EVI-3")
	}
	c = s.scenario("a hidden record stays while there is room", perAuthor(2), total(2))
	c.hide(rec("a", 60))
	c.publish(rec("a", 0), "PUB-14", "TIME-2")
	c.reveal("TIME-2", "EVI-3")
	for _, arrival := range []record{rec("x", -5), rec("x", 5)} {
		c = s.scenario("the directory's highest hidden record gives way to "+arrival.label, total(4))
		c.hide(rec("a", 60), rec("b", 70), rec("c", 65), rec("d", 0))
		c.publish(arrival, "EVI-3", "TIME-2")
		c.reveal("EVI-3")
	}
	for _, offset := range []int64{59, 60} {
		c = s.scenario("a full directory holds "+rec("a", offset).label, total(1))
		c.hide(rec("a", offset))
		c.replicate(rec("b", 0), map[int64]string{59: "PUB-12", 60: "EVI-3"}[offset], "EVI-3", "TIME-2")
		c.reveal("EVI-3")
	}
	c = s.scenario("among equal hidden records the last used gives way", total(3))
	c.clock(50)
	c.fill(rec("a", 60), rec("b", 60), rec("c", 60))
	c.get("b")
	c.clock(0)
	c.publish(rec("x", 0), "EVI-3")
	c.reveal("EVI-3")
	c = s.scenario("the author's cap comes before another's hidden record", total(2))
	c.hide(rec("a", 0), rec("b", 60))
	c.publish(rec("a", -1), "PUB-11", "EVI-3")
	c.publish(rec("a", 1), "PUB-10", "EVI-3")
	c.reveal("EVI-3", "PUB-10")
	c = s.scenario("an author below its cap displaces the highest hidden record of anyone", total(2), perAuthor(2))
	c.hide(rec("a", 60), rec("b", 70))
	c.publish(rec("a", 0), "EVI-3")
	c.reveal("EVI-3")

	low, high := rivals("a", 0, nil)
	c = s.scenario("the same timestamp comes before a hidden record, which is never reported", perAuthor(3))
	c.hide(high, rec("a", 59), rec("a", 60))
	c.publish(high, "PUB-7", "EVI-3")
	c.publish(low, "PUB-8", "EVI-3")
	c.publish(high, "PUB-9", "EVI-3")
	c.reveal("EVI-3", "PUB-8")
}

func restarts(s *suite) {
	c := s.scenario("a restart keeps the records in their order", perAuthor(2))
	c.fill(rec("c", 3), rec("a", 5), sized("b", 1, 600), rec("a", 2), sized("d", 0, 0))
	c.publish(rec("a", 4), "PUB-10")
	c.restart()
	c.holds("RUN-1", "G-5")
	c.publish(rec("a", 5), "PUB-7", "RUN-1")
	c.publish(rec("a", 2), "PUB-11", "RUN-1", "G-4")
	c = s.scenario("what was replaced or evicted stays away when the caps rise", total(2))
	c.fill(rec("a", 0), rec("b", 1))
	c.publish(rec("b", 2), "PUB-10")
	c.publish(rec("c", 3), "PUB-13")
	c.restart(total(9), perAuthor(9))
	c.holds("RUN-1")
	c = s.scenario("a restart forgets attempts", rate(1))
	c.fill(rec("a", 0))
	c.restart()
	c.publish(rec("b", 0), "PUB-14", "RUN-2")
	c.publish(rec("c", 0), "PUB-5")
	for _, order := range []string{"abc", "cba"} {
		c = s.scenario("a restart puts uses in feed order: "+order, total(3))
		for _, author := range order {
			c.fill(rec(string(author), 0))
		}
		c.get(order[:1])
		c.restart()
		c.publish(rec("x", 1), "PUB-13")
		c.holds("RUN-2")
	}

	c = s.scenario("a start sweeps", ttl(100))
	c.fill(rec("a", 0), rec("b", 1))
	c.clock(101)
	c.restart()
	c.clock(0)
	c.holds("RUN-3")
	c = s.scenario("a start sweeps by the new TTL", ttl(100))
	c.fill(rec("a", 0), rec("b", 1))
	c.clock(11)
	c.restart(ttl(10))
	c.holds("TIME-1", "RUN-3")
	c.restart(ttl(1000))
	c.clock(500)
	c.holds("TIME-1", "RUN-3")
	c = s.scenario("a lower maxEntryBytes removes nothing")
	c.fill(sized("a", 0, 100))
	c.restart(maxBytes(1))
	c.holds("RUN-3")
	c = s.scenario("a disabled start evicts nothing", perAuthor(2))
	c.fill(rec("a", 0), rec("a", 1), rec("b", 0))
	c.restart(disabled, perAuthor(1), total(1))
	c.holds("READ-1")
	c.sweep()
	c.restart(enabled, perAuthor(2), total(3))
	c.holds("RUN-3")

	lowered := func(name string, prepare func(c *scenario), options ...option) {
		c := s.scenario("lowered caps: "+name, perAuthor(9))
		prepare(c)
		c.restart(options...)
		c.reveal("RUN-3")
		c.restart(perAuthor(9), total(99))
		c.holds("RUN-3", "RUN-1")
	}
	holding := func(records ...record) func(*scenario) { return func(c *scenario) { c.hide(records...) } }
	lowered("exactly met", holding(rec("a", 0), rec("a", 1), rec("b", 0)), perAuthor(2), total(3))
	lowered("each author loses its oldest", holding(rec("a", 2), rec("a", 0), rec("a", 3), rec("a", 1), rec("b", 1), rec("b", 2), rec("b", 0), rec("c", -5)), perAuthor(2))
	lowered("the directory loses its victims", holding(rec("a", 2), rec("b", 0), rec("c", 3), rec("d", 1)), total(2))
	lowered("victims go in feed order", func(c *scenario) { c.fill(rec("c", 0), rec("a", 0), rec("b", 0)); c.get("c") }, total(2))
	lowered("authors go before the directory", holding(rec("b", 0), rec("a", 1), rec("a", 2)), perAuthor(1), total(2))
	lowered("an author's highest hidden record goes first", holding(rec("a", 60), rec("a", 70), rec("a", 65), rec("a", 0)), perAuthor(3))
	lowered("an author's hidden records, then its oldest", holding(rec("a", 59), rec("a", 60), rec("a", 0)), perAuthor(1))
	lowered("the highest hidden record goes first, the last stored of equals", holding(rec("a", 70), rec("c", 70), rec("b", 65), rec("d", 0)), total(3))
	lowered("hidden records, then victims", holding(rec("a", 59), rec("b", 60), rec("c", 0)), total(1))
	c = s.scenario("lowered caps: expired records go before hidden ones", ttl(100))
	c.fill(rec("a", -20), rec("b", 30))
	c.restart(ttl(10), tolerance(5), total(1))
	c.clock(30)
	c.holds("RUN-3")
}

func replication(s *suite) {
	low, high := rivals("a", 0, nil)
	c := s.scenario("a replicated record meets the same table", maxBytes(20))
	cut := rec("a", 0)
	cut.Signature, cut.label = cut.Signature[:63], cut.label+" cut"
	c.replicate(cut, "PUB-2", "REP-1", "REP-10")
	c.replicate(sized("a", 60, 21), "PUB-3")
	c.replicate(forged(high), "PUB-6", "REP-1", "REP-10")
	c.holds("REP-10")
	c.replicate(high, "PUB-14")
	c.replicate(forged(high), "PUB-6")
	c.replicate(high, "PUB-7", "REP-5")
	c.replicate(low, "PUB-8")
	c.replicate(high, "PUB-9")
	c.replicate(rec("a", -1), "PUB-11")
	c.replicate(rec("a", 1), "PUB-10")
	c.replicate(sized("b", 0, 20), "PUB-14", "PUB-3")
	c.holds("REP-1")

	c = s.scenario("replication neither uses nor needs quota", rate(1))
	c.replicate(rec("a", 0), "PUB-14", "REP-2")
	c.replicate(rec("b", 0), "PUB-14", "REP-2")
	c.publish(rec("c", 0), "PUB-14", "REP-2")
	c.replicate(rec("d", 0), "PUB-14", "REP-2")

	c = s.scenario("replication takes any live age", ttl(1000))
	c.replicate(rec("a", -60), "PUB-14", "REP-3")
	c.replicate(rec("b", -1000), "PUB-14", "REP-3", "TIME-1")
	c.replicate(rec("c", -1001), "REP-3", "TIME-1")
	c.replicate(forged(rec("c", -1001)), "REP-3", "PUB-6")
	c.publish(rec("d", -60), "PUB-4", "REP-1")
	c.holds("REP-3")
	c = s.scenario("replication takes nothing that is ahead")
	c.replicate(rec("a", 59), "PUB-14", "REP-3", "TIME-2")
	c.replicate(rec("b", 60), "REP-3", "TIME-2")
	c.replicate(forged(rec("b", 60)), "REP-3", "PUB-6")
	c.clock(1)
	c.holds("REP-3", "TIME-2")
	c.replicate(rec("b", 60), "PUB-14", "REP-3")

	c = s.scenario("a replicated record must be newer than the victim", total(2))
	c.fill(rec("a", 0), rec("b", 5))
	c.replicate(rec("c", -1), "PUB-12", "REP-4")
	c.replicate(rec("c", 0), "REP-4")
	c.replicate(rec("c", 1), "PUB-13", "REP-4")
	c.holds("REP-4", "EVI-1")
	c = s.scenario("a replicated record that ties finds room below the cap", total(2))
	c.fill(rec("a", 0))
	c.replicate(rec("b", 0), "PUB-14", "REP-4")

	c = s.scenario("a replicated record travels on, once")
	c.subscribe("", "SUB-1")
	c.replicate(rec("a", -500), "PUB-14", "REP-3")
	c.poll("REP-5")
	c.replicate(rec("a", -500), "PUB-7", "REP-5")
	c.poll("REP-5")
	c.restart()
	c.holds("REP-5", "RUN-1")
}
