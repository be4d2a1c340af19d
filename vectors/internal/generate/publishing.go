package main

import (
	"bytes"
	"fmt"

	"github.com/signeddir/signeddir/model"
	"github.com/signeddir/signeddir/wire"
)

// The scenarios of SPEC.md, sections 2 to 5.

func settingRanges(s *suite) {
	refuse := func(name string, value any, o option) {
		settings := wire.DefaultSettings()
		enabled(&settings)
		o(&settings)
		s.add(fmt.Sprintf("no start with %s %v", name, value), step{
			Rules: []string{"SET-1"}, Request: object{"op": "reset", "settings": settings, "now": t0}, Expect: object{"errorNames": name},
		})
	}
	var lowest, highest []option
	for _, setting := range []struct {
		name string
		set  func(int64) option
		most int64
	}{
		{"maxEntryBytes", maxBytes, 65536}, {"ttlSeconds", ttl, maxInteger}, {"maxEntriesPerAuthor", perAuthor, maxInteger},
		{"publishRatePerMinute", rate, maxInteger}, {"maxTotalEntries", total, maxInteger}, {"clockSkewToleranceSeconds", tolerance, maxInteger},
	} {
		for _, n := range []int64{-1, 0, setting.most + 1} {
			refuse(setting.name, n, setting.set(n))
		}
		lowest, highest = append(lowest, setting.set(1)), append(highest, setting.set(setting.most))
	}
	refuse("evictionPolicy", "lru", func(s *wire.Settings) { s.EvictionPolicy = "lru" })

	c := s.scenario("every setting at its lowest", lowest...)
	c.publish(rec("a", -1), "PUB-4")
	c.publish(rec("a", 1), "PUB-4")
	c.publish(rec("a", 0), "PUB-14", "PUB-4")
	c = s.scenario("every setting at its highest", highest...)
	c.publish(signedAt("a", 1, nil), "PUB-14", "PUB-4", "REC-1")
	c.publish(signedAt("a", maxInteger, nil), "PUB-14", "PUB-4", "REC-1")
	c.get("a")
	c.list(query{since: maxInteger - 1, limit: maxInteger}, "LIST-1")
}

func screening(s *suite) {
	c := s.scenario("a disabled directory answers nothing else", disabled)
	c.publish(rec("a", 0), "PUB-1")
	c.replicate(rec("a", 0), "PUB-1")
	c.holds("READ-1")
	c.get("a", "READ-1")
	c.subscribe("start", "READ-1")
	c.poll("READ-1", "SUB-3")
	c.refused("list with a bad cursor", sampleList.with("cursor", text("!")).item(), "disabled", []int{7}, "READ-1")
	c.refused("an unknown type", message(7, "x").item(), "disabled", []int{7}, "READ-1")
	c.refused("not CBOR", literal("ff", ""), "disabled", []int{0}, "READ-1")
	c.restart(enabled)
	c.holds("PUB-1", "PUB-17")

	c = s.scenario("the longest payload", maxBytes(20))
	c.publish(sized("a", 0, 21), "PUB-3")
	c.publish(sized("a", 0, 20), "PUB-14", "PUB-3")
	c.holds("PUB-3", "PUB-17")
	c = s.scenario("an empty payload")
	c.publish(sized("a", 0, 0), "PUB-14", "REC-1")
	c.get("a", "REC-1")

	for _, window := range []int64{60, 7} {
		for _, sign := range []int64{-1, 1} {
			c = s.scenario(fmt.Sprintf("the window ends %+d s from the clock", sign*window), tolerance(window))
			further := map[int64][]string{-1: {"PUB-4"}, 1: {"PUB-4", "TIME-2"}}[sign]
			c.publish(rec("a", sign*(window+1)), "PUB-4", further...)
			c.publish(rec("a", sign*window), "PUB-4", further...)
			c.publish(rec("b", sign*(window-1)), "PUB-14", further...)
			c.holds(further...)
		}
	}
	c = s.scenario("an expired record inside the window", ttl(10))
	c.publish(rec("a", -11), "PUB-4", "TIME-1")
	c.publish(rec("a", -10), "PUB-14", "PUB-4", "TIME-1")
	c = s.scenario("timestamps far from the clock")
	for _, timestamp := range []int64{1, t0 * 1000, t0 + 1<<32, maxInteger} {
		c.publish(signedAt("a", timestamp, nil), "PUB-4")
	}
	c.clock(-t0)
	c.publish(rec("a", 0), "PUB-4", "G-9")
	c.publish(signedAt("a", 1, nil), "PUB-14", "G-9")

	c = s.scenario("a forgery changes nothing", total(1))
	c.publish(forged(rec("a", 0)), "PUB-6", "G-1")
	c.holds("PUB-17", "G-1")
	c.publish(rec("a", 0), "PUB-14", "PUB-17")
	c.publish(forged(rec("a", 1)), "PUB-6", "PUB-10")
	c.publish(forged(rec("b", 1)), "PUB-6", "PUB-13")
	c.holds("PUB-17", "G-1")

	seenSignatures(s)

	for _, edge := range []struct {
		record
		rule, why string
	}{
		{record{steer(smallPoints()[0], noncePoint(0), holding), "small-order key"}, "PUB-6", "REC-4"},
		{record{steer(keyPoint(0), smallPoints()[0], holding), "small-order R"}, "PUB-6", "REC-4"},
		{record{steer(keyPoint(1), noncePoint(0), failing), "only-cofactored signature"}, "PUB-6", "REC-5"},
		{record{steer(keyPoint(1), noncePoint(3), holding), "mixed-order key"}, "PUB-14", "REC-5"},
	} {
		c = s.scenario("the directory verifies by the strict rule: " + edge.label)
		c.publish(edge.record, edge.rule, edge.why)
		c.replicate(edge.record, map[string]string{"PUB-6": "PUB-6", "PUB-14": "PUB-7"}[edge.rule], edge.why)
	}
}

// checkOrder has, for each pair of rows of section 3, a publish to which both apply.
func checkOrder(s *suite) {
	low, high := rivals("a", 0, nil)
	rows := []struct {
		rule  string
		apply func(c *scenario, r *record)
	}{
		{"PUB-1", func(c *scenario, _ *record) { c.restart(disabled) }},
		{"PUB-2", func(_ *scenario, r *record) { r.Signature, r.label = r.Signature[:63], r.label+" cut" }},
		{"PUB-3", func(_ *scenario, r *record) { *r = sized("b", r.Timestamp-t0, 21) }},
		{"PUB-4", func(_ *scenario, r *record) { *r = rec("b", 60) }},
		{"PUB-5", func(c *scenario, _ *record) { c.fill(rec("q", 0)) }},
		{"PUB-6", func(_ *scenario, r *record) { *r = forged(*r) }},
	}
	for i, first := range rows {
		for _, second := range rows[i+1:] {
			c, r := s.scenario(first.rule+" comes before "+second.rule, rate(1), maxBytes(20)), rec("b", 0)
			second.apply(c, &r)
			first.apply(c, &r)
			c.publish(r, first.rule, second.rule)
		}
	}

	// Each of these would be refused, or be a duplicate, by what is held.
	for _, later := range []struct {
		rule string
		r    record
	}{{"PUB-7", low}, {"PUB-9", high}, {"PUB-11", rec("a", -1)}, {"PUB-12", rec("b", -1)}} {
		c := s.scenario("PUB-1 and PUB-3 to PUB-6 come before "+later.rule, total(1), rate(3))
		c.fill(low)
		c.publish(forged(later.r), "PUB-6", later.rule)
		c.publish(later.r, later.rule)
		c.publish(later.r, "PUB-5", later.rule, "RATE-1")
		c.clock(60)
		c.publish(later.r, "PUB-4", later.rule)
		c.restart(disabled, tolerance(100))
		c.publish(later.r, "PUB-1", later.rule)
	}
	c := s.scenario("PUB-3 comes before the rows about what is held", total(1))
	c.fill(sized("a", 0, 21))
	c.restart(maxBytes(20))
	c.publish(sized("a", 0, 21), "PUB-3", "PUB-7")
	c.publish(sized("a", -1, 21), "PUB-3", "PUB-11")
	c.publish(sized("b", -1, 21), "PUB-3", "PUB-12")

	c = s.scenario("the same timestamp comes before both caps", perAuthor(2), total(2))
	c.fill(high, rec("a", 5))
	c.publish(high, "PUB-7", "PUB-11")
	c.publish(low, "PUB-8", "PUB-11")
	c.holds("PUB-8")
	c = s.scenario("the same timestamp comes before replacing the oldest", perAuthor(2), total(2))
	c.fill(rec("a", -5), high)
	c.publish(high, "PUB-7", "PUB-10")
	c.publish(low, "PUB-8", "PUB-10")
	c.publish(high, "PUB-9", "PUB-10")
	c.holds("PUB-8", "PUB-10")
	c = s.scenario("the same timestamp comes before evicting", perAuthor(2), total(2))
	c.fill(rec("b", -5), high)
	c.publish(high, "PUB-7", "PUB-13")
	c.publish(low, "PUB-8", "PUB-13")
	c.publish(high, "PUB-9", "PUB-13")
	c.holds("PUB-8", "PUB-13")
	c = s.scenario("the author's cap comes before the directory's", total(2))
	c.fill(rec("b", 0), rec("a", 5))
	c.publish(rec("a", -1), "PUB-11", "PUB-12")
	c.publish(rec("a", 2), "PUB-11", "PUB-13")
	c.publish(rec("a", 6), "PUB-10", "PUB-13")
	c.holds("PUB-10", "PUB-13")
}

func conflicts(s *suite) {
	for _, pair := range []struct {
		name string
		want func(low, high *rival) bool
	}{
		{"payloads and signatures order the other way", func(l, h *rival) bool {
			return bytes.Compare(l.Payload, h.Payload) > 0 && bytes.Compare(l.Signature, h.Signature) > 0
		}},
		{"the last bytes order the other way", func(l, h *rival) bool {
			a, b := l.digest, h.digest
			return a[31] > b[31] && a[7] > b[7] && a[3] > b[3]
		}},
		{"signed bytes order the other way", func(l, h *rival) bool { return l.digest[0] < 0x80 && h.digest[0] >= 0x80 }},
		{"the first two bytes are equal", func(l, h *rival) bool { return bytes.Equal(l.digest[:2], h.digest[:2]) }},
	} {
		low, high := rivals("a", 0, pair.want)
		c := s.scenario("the lower digest wins: "+pair.name, perAuthor(3))
		c.fill(high, rec("b", 0))
		c.publish(low, "PUB-8")
		c.holds("PUB-8", "FEED-1")
		c.publish(high, "PUB-9")
		c.get("a", "PUB-9", "PUB-17")
	}

	low, high := rivals("a", 0, nil)
	c := s.scenario("a higher digest is stale, and is told the newest timestamp", perAuthor(4))
	c.fill(rec("a", -3), rec("a", 4), low)
	c.publish(high, "PUB-9")

	c = s.scenario("a duplicate keeps its place in the feed")
	c.fill(rec("a", 0), rec("b", 0))
	c.publish(rec("a", 0), "PUB-7")
	c.holds("PUB-7", "PUB-17")

	content := model.Record{Timestamp: t0, Payload: []byte("x")}
	first, _, _ := signWith(keyPoint(0), noncePoint(0), content)
	second, _, _ := signWith(keyPoint(0), pointOf(scalarOf("another nonce"), 0), content)
	for i, order := range [][2]model.Record{{first, second}, {second, first}} {
		c = s.scenario(fmt.Sprint("a second signature of one digest is a duplicate, and the first stays: ", i+1))
		c.fill(record{order[0], "first signature"})
		c.publish(record{order[1], "second signature"}, "PUB-7")
		c.holds("PUB-7")
	}

	c = s.scenario("authors may share a payload and a timestamp")
	c.fill(signedAt("a", t0, []byte("same")), signedAt("b", t0, []byte("same")))
	c.holds("PUB-14")
}

func authorCap(s *suite) {
	c := s.scenario("one record for each author")
	c.fill(rec("a", 0), rec("b", 0))
	c.publish(rec("a", 1), "PUB-10")
	c.holds("PUB-10", "FEED-1")
	c.publish(rec("a", 0), "PUB-11", "G-4")
	c.get("a", "PUB-11", "PUB-17")

	c = s.scenario("an author keeps its newest three", perAuthor(3))
	c.fill(rec("a", 10), rec("a", 20))
	c.publish(rec("a", 5), "PUB-14", "PUB-11")
	c.publish(rec("a", 4), "PUB-11")
	c.publish(rec("a", 6), "PUB-10")
	c.get("a", "PUB-10", "GET-1")
	c.publish(rec("a", 15), "PUB-10")
	c.publish(rec("a", 21), "PUB-10")
	c.holds("PUB-10", "G-2")
	c.publish(rec("a", 14), "PUB-11")
}

func eviction(s *suite) {
	c := s.scenario("a full directory refuses what is older than the victim", total(2))
	c.fill(rec("a", 5))
	c.publish(rec("b", 0), "PUB-14", "PUB-12")
	c.publish(rec("c", -1), "PUB-12")
	c.holds("PUB-12", "PUB-17")
	c = s.scenario("a tie with the victim evicts it", total(2))
	c.fill(rec("a", 0), rec("b", 5))
	c.publish(rec("c", 0), "PUB-13", "PUB-12")
	c.holds("PUB-13", "G-2")
	c = s.scenario("the victim has the lowest timestamp, however it was used", total(3))
	c.fill(rec("a", 5), rec("b", 0), rec("c", 9))
	c.get("b")
	c.publish(rec("d", 1), "PUB-13", "EVI-1")
	c.holds("EVI-1", "PUB-13")
	c = s.scenario("the victim may be the author's own", total(2), perAuthor(3))
	c.fill(rec("a", 0), rec("b", 5))
	c.publish(rec("a", 1), "PUB-13", "EVI-1")
	c.holds("EVI-1")
	c = s.scenario("an evicted author cannot be rolled back, and can return", total(1))
	c.fill(rec("a", 0))
	c.publish(rec("b", 0), "PUB-13")
	c.get("a", "PUB-13")
	c.publish(rec("a", -1), "PUB-12", "G-4")
	c.list(query{save: "end"}, "PUB-13")
	c.publish(rec("a", 0), "PUB-13")
	c.list(query{cursor: "$end"}, "FEED-1", "G-7")

	for _, order := range []string{"abc", "cba", "bca"} {
		c = s.scenario("among equal timestamps the first stored is the victim: "+order, total(3))
		for _, author := range order {
			c.fill(rec(string(author), 0))
		}
		for _, author := range []string{"x", "y"} {
			c.publish(rec(author, 1), "PUB-13")
			c.holds("EVI-1")
		}
	}

	// In each of these, a is the victim unless what happens is a use of it.
	low, high := rivals("a", 0, nil)
	use := func(name string, held record, happen func(c *scenario), rules ...string) {
		c := s.scenario(name, total(2))
		c.fill(held, rec("b", 0))
		happen(c)
		c.publish(rec("c", 1), "PUB-13")
		c.holds(append(rules, "EVI-2")...)
	}
	use("get is a use", low, func(c *scenario) { c.get("a") }, "EVI-1")
	use("the last get counts", low, func(c *scenario) { c.get("a"); c.get("a"); c.get("b") })
	use("uses go by occurrence, not by the clock", low, func(c *scenario) { c.clock(9); c.get("b"); c.clock(2); c.get("a") })
	use("replacing by digest is a use", high, func(c *scenario) { c.publish(low, "PUB-8") })
	use("list is no use", low, func(c *scenario) { c.list(query{limit: 1}, "LIST-1") })
	use("a duplicate is no use", low, func(c *scenario) { c.publish(low, "PUB-7") }, "PUB-17")
	use("a replicated duplicate is no use", low, func(c *scenario) { c.replicate(low, "PUB-7") })
	use("a stale publish is no use", low, func(c *scenario) { c.publish(high, "PUB-9"); c.publish(rec("a", -1), "PUB-11") }, "PUB-17")
	use("a refusal as full is no use", low, func(c *scenario) { c.publish(rec("d", -1), "PUB-12") }, "PUB-17")
	use("a get that returns nothing is no use", low, func(c *scenario) { c.clock(-100); c.get("a", "TIME-2"); c.clock(0) })
	use("a restart forgets uses", low, func(c *scenario) { c.get("a"); c.restart() }, "RUN-2")
	use("a use after a restart counts", low, func(c *scenario) { c.restart(); c.get("a") })
	use("a push is no use", low, func(c *scenario) { c.get("a"); c.subscribe("start", "SUB-1"); c.poll("SUB-2") })

	c = s.scenario("storing is a later use than an earlier get", total(2))
	c.fill(rec("a", 0))
	c.get("a")
	c.fill(rec("b", 0))
	c.publish(rec("c", 1), "PUB-13")
	c.holds("EVI-2")
	c = s.scenario("get uses all the records that it returns", total(4), perAuthor(2))
	c.fill(rec("a", 0), rec("a", 1), rec("b", 0), rec("b", 1))
	c.get("a")
	for _, author := range []string{"x", "y", "z"} {
		c.publish(rec(author, 2), "PUB-13")
		c.holds("EVI-2")
	}
}

func rateLimit(s *suite) {
	c := s.scenario("five attempts a minute", rate(5))
	for i := range int64(5) {
		c.publish(rec("a", i), map[bool]string{true: "PUB-14", false: "PUB-10"}[i == 0], "PUB-5", "RATE-1")
	}
	c.publish(rec("a", 5), "PUB-5", "RATE-1", "G-2")
	c.get("a", "PUB-5", "PUB-17")
	c.clock(59)
	c.publish(rec("a", 59), "PUB-5", "RATE-1")
	c.clock(60)
	for i := range int64(5) {
		c.publish(rec("a", 60+i), "PUB-10", "RATE-1")
	}
	c.publish(rec("a", 65), "PUB-5", "RATE-1")

	c = s.scenario("the window slides", rate(3))
	for i, offset := range []int64{10, 30, 55, 70, 90, 115} {
		if i >= 3 {
			c.clock(offset - 1)
			c.publish(rec("z", offset), "PUB-5", "RATE-1")
		}
		c.clock(offset)
		c.publish(rec(fmt.Sprint("a", i), offset), "PUB-14", "RATE-1")
		if i >= 2 {
			c.publish(rec("z", offset), "PUB-5", "RATE-1")
		}
	}

	c = s.scenario("the quota is the source's, not the connection's or the key's", rate(1))
	c.fill(rec("a", 0))
	c.connection = "c2"
	c.publish(rec("b", 0), "PUB-5", "RATE-1", "RATE-2")
	c.source = "s2"
	c.publish(rec("a", 1), "PUB-10", "RATE-1", "RATE-2")
	c.publish(rec("c", 0), "PUB-5", "RATE-1")

	low, high := rivals("a", 0, nil)
	for _, attempt := range []struct {
		rule string
		r    record
	}{{"PUB-6", forged(rec("b", 0))}, {"PUB-7", low}, {"PUB-9", high}, {"PUB-11", rec("a", -1)}, {"PUB-12", rec("b", -1)}, {"PUB-13", rec("b", 1)}} {
		c = s.scenario("an answer by "+attempt.rule+" uses quota", rate(2), total(1))
		c.fill(low)
		c.publish(attempt.r, attempt.rule)
		c.publish(rec("c", 5), "PUB-5", "RATE-1")
	}
	for _, refusal := range []struct {
		rule string
		r    record
	}{{"PUB-3", sized("a", 0, 21)}, {"PUB-4", rec("a", 60)}, {"PUB-4", rec("a", -60)}, {"PUB-4", rec("a", -11)}} {
		c = s.scenario("a refusal of "+refusal.r.label+" by "+refusal.rule+" uses no quota", rate(1), maxBytes(20), ttl(10))
		c.publish(refusal.r, refusal.rule)
		c.publish(rec("a", 0), "PUB-14", "RATE-1", refusal.rule)
	}
	c = s.scenario("reads neither use nor need quota", rate(1))
	for _, rule := range []string{"PUB-14", "PUB-5"} {
		c.holds("RATE-1")
		c.get("a", "RATE-1")
		c.subscribe("", "RATE-1")
		c.publish(rec("a", 0), rule, "RATE-1")
	}

	c = s.scenario("a clock that goes back forgets all attempts", rate(1))
	c.fill(rec("a", 0))
	c.source = "s2"
	c.fill(rec("b", 0))
	c.clock(-1)
	c.publish(rec("c", 0), "PUB-14", "RATE-5")
	c.publish(rec("d", 0), "PUB-5", "RATE-5")
	c.source = "s1"
	c.publish(rec("d", 0), "PUB-14", "RATE-5")
	c = s.scenario("a rate-limited publish marks the time", rate(1))
	c.fill(rec("a", 0))
	c.clock(10)
	c.publish(rec("b", 0), "PUB-5")
	c.clock(9)
	c.publish(rec("b", 0), "PUB-14", "RATE-5")
	c = s.scenario("only a publish that reaches the limit marks the time", rate(1))
	c.fill(rec("a", 0))
	for _, offset := range []int64{20, -20} {
		c.clock(offset)
		c.publish(rec("b", 500), "PUB-4")
		c.replicate(rec(fmt.Sprint("r", offset), 0), "PUB-14", "REP-2")
		c.holds("LIST-1")
	}
	c.clock(5)
	c.publish(rec("b", 0), "PUB-5", "RATE-5")
}
