package main

import (
	"fmt"
	"slices"
	"strings"
)

// The cases of the feature `authors` (SPEC.md, section 15).

// withAuthors adds the keys of the named authors, if there are any, to a request.
func withAuthors(names string, st *step, m members) (_ members, keys [][]byte) {
	if names == "" {
		return m, nil
	}
	var items []item
	for name := range strings.FieldsSeq(names) {
		key := keyOf(name)[32:]
		keys, items = append(keys, key), append(items, byteString(key))
	}
	st.Note += " of " + names
	return m.with("authors", array(items...)), keys
}

func authorFilter(s *suite) {
	first := len(s.cases)
	authorForms(s)
	authorLists(s)
	authorSubscriptions(s)
	for _, c := range s.cases[first:] {
		c.Features = []string{"authors"}
	}
}

func authorForms(s *suite) {
	a, b := byteString(keyOf("a")[32:]), byteString(keyOf("b")[32:])
	for _, kind := range []string{"list", "subscribe"} {
		m := message(7, kind).with("authors", array(b, a, b)).item()
		s.add("canonical: "+kind+" with authors, whose order and repeats are kept", recodeStep("request", m, object{"bytes": m.hex()}, "FIL-1", "ENC-1"))

		c := s.scenario("malformed: the authors of a " + kind)
		for _, authors := range []item{
			array(), a, literal("f6", "null"), array(a, byteString(make([]byte, 31))), array(byteString(make([]byte, 33))),
			array(text(fmt.Sprintf("%x", keyOf("a")[32:]))), array(array(a)),
		} {
			id := int(c.nextID)
			c.refused(kind+" of "+authors.diagnostic, c.message(kind).with("authors", authors).item(), "malformed", []int{id}, "FIL-1")
		}
	}

	c := s.scenario("1,000 keys are taken, and 1,001 are not")
	c.fill(rec("a", 0), rec("b", 0))
	thousand := slices.Repeat([]item{b}, 1000)
	c.listAs(step{Rules: []string{"FIL-1"}, Note: "list of b, 1,000 times"}, c.message("list").with("authors", array(thousand...)), query{authors: "b"}, 0)
	id := int(c.nextID)
	c.refused("list of b, 1,001 times", c.message("list").with("authors", array(append(thousand, b)...)).item(), "malformed", []int{id}, "FIL-1")
}

func authorLists(s *suite) {
	c := s.scenario("a list gives only its authors' records, in feed order", perAuthor(2))
	c.fill(rec("c", 1), rec("x", 0), rec("y", 0), rec("z", 0), rec("a", 5), rec("w", 0), rec("c", -1), rec("b", 0), rec("a", 2), rec("v", 0))
	for _, authors := range []string{"a", "a c", "c a c", "v", "nobody", "nobody b", "a b c v w x y z"} {
		c.list(query{authors: authors}, "FIL-3")
	}
	c.list(query{authors: "a c", since: t0 + 1}, "FIL-3", "LIST-1")
	for _, limit := range []int64{1, 3, 4} { // Others' records count neither for the limit nor for more.
		c.list(query{authors: "a c", limit: limit, save: "p"}, "FIL-3")
		c.list(query{authors: "a c", limit: limit, cursor: "$p"}, "FIL-3", "LIST-3")
		c.list(query{cursor: "$p"}, "FIL-3", "LIST-3")
	}
	c.list(query{limit: 5, save: "p"}, "LIST-1")
	c.list(query{authors: "a c", cursor: "$p"}, "FIL-3")

	c = s.scenario("replaced and expired records are not given", ttl(10))
	c.fill(rec("x", 5), rec("y", 5), rec("z", 5), rec("a", 0), rec("b", 0))
	c.publish(rec("a", 5), "PUB-10")
	c.list(query{authors: "a b"}, "FIL-3")
	c.clock(11)
	c.list(query{authors: "a b"}, "FIL-3", "TIME-1")

	c = s.scenario("only its authors' hidden records hold a cursor back")
	c.hide(rec("a", 0), rec("x", 70), rec("y", 0), rec("z", 0), rec("b", 70))
	c.list(query{authors: "a", save: "past"}, "FIL-3")
	c.list(query{authors: "a b", save: "held"}, "FIL-3", "TIME-2")
	c.clock(50)
	c.list(query{cursor: "$past"}, "FIL-3")
	c.list(query{cursor: "$held"}, "FIL-3", "LIST-3")

	c = s.scenario("a list of authors is no use", total(2))
	c.fill(rec("a", 0), rec("b", 0))
	c.list(query{authors: "a"}, "FIL-3")
	c.publish(rec("c", 0), "PUB-13")
	c.holds("FIL-3", "EVI-2")
}

func authorSubscriptions(s *suite) {
	c := s.scenario("a subscription is given only its authors' records")
	c.fill(rec("x", 0), rec("y", 0), rec("z", 0), rec("b", 0))
	c.subscribeTo("a b", "start", "FIL-3")
	c.poll("FIL-3")
	c.fill(rec("w", 0))
	c.poll("FIL-3")
	c.fill(rec("v", 0), rec("a", 0), rec("u", 0))
	c.poll("FIL-3")
	c.list(query{cursor: "$feed.0"}, "FIL-3", "SUB-2")
	c.list(query{cursor: "$feed"}, "FIL-3", "LIST-3")

	c = s.scenario("each subscription has its own authors")
	c.subscribeTo("a", "", "FIL-3")
	c.subscribeTo("b", "", "FIL-3", "WS-5")
	c.fill(rec("a", 0), rec("b", 0))
	c.poll("FIL-3", "WS-5")
	c.subscribe("start", "SUB-1")
	c.poll("FIL-3", "WS-5")
}
