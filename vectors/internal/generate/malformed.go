package main

import (
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"math"
	"slices"
	"strings"
)

// A fault is a malformed message.
type fault struct {
	name, class, kind string
	item              item
	rules             []string
	ids               []int // that a relay may answer it with (WS-6), if it is a request
}

func malformed(s *suite) {
	for _, f := range faults() {
		st := recodeStep(f.kind, f.item, object{"malformed": true}, f.rules...)
		st.Class = f.class
		s.add("malformed: "+f.name, st)
	}
}

func faults() []fault { return slices.Concat(structuralFaults(), memberFaults()) }

// structuralFaults break ENC-3.
func structuralFaults() (all []fault) {
	add := func(name, class, kind string, it item) {
		all = append(all, fault{name, class, kind, it, []string{"ENC-3"}, []int{7, 0}})
	}
	for _, f := range forms {
		in := func(name, class string, it item) { add(f.name+" "+name, class, f.kind, f.wrap(it)) }
		first, whole := f.members[0], f.members.item()
		in("with a repeated key", "repeated-key", f.members.plus(first.key, first.value).item())
		in("with a repeated unknown key", "repeated-key", f.members.with("x", no).plus(text("x"), no).item())
		in("with a byte string as a key", "key-type", f.members.plus(byteString([]byte("x")), no).item())
		in("under a tag", "tag", tagged(55799, whole))
		in("of indefinite length", "indefinite-length", indefinite(whole))
	}
	for _, f := range []form{forms[1], forms[5], forms[8]} {
		whole := f.members.item()
		add(f.name+" cut short", "not-well-formed", f.kind, item{data: whole.data[:len(whole.data)-1]})
		add(f.name+" and a zero", "trailing-bytes", f.kind, item{slices.Concat(whole.data, []byte{0}), whole.diagnostic + ", 0", nil})
		add(f.name+" twice", "trailing-bytes", f.kind, item{slices.Concat(whole.data, whole.data), whole.diagnostic + ", " + whole.diagnostic, nil})
		add(f.name+" with 17 levels of arrays", "depth", f.kind, f.members.with("x", nested(16, false)).item())
		add(f.name+" with 17 levels of maps", "depth", f.kind, f.members.with("x", nested(16, true)).item())
		all = append(all, fault{"no bytes as a " + f.kind, "not-well-formed", f.kind, item{}, []string{"ENC-3"}, []int{0}})
		for _, it := range []item{null, integer(7), array(), byteString(whole.data)} {
			rule := map[bool]string{true: "ENC-5", false: "WS-1"}[f.kind == "record"]
			all = append(all, fault{fmt.Sprintf("%.8s in place of a %s", it.diagnostic, f.kind), "type", f.kind, it, []string{rule}, []int{0}})
		}
	}

	list := func(name, class string, m members) { add("list with "+name, class, "request", m.item()) }
	ignored := func(name, class string, it item) {
		list(name+" in an ignored member", class, sampleList.with("ignored", it))
	}
	ignored("a tag", "tag", tagged(1, integer(0)))
	ignored("a tag deep", "tag", array(array(tagged(1000, text("x")))))
	for _, it := range []item{byteString([]byte{1}), text("x"), array(no), members{}.with("x", no).item()} {
		ignored(indefinite(it).diagnostic, "indefinite-length", indefinite(it))
	}
	for _, bad := range [][2]string{
		{"1c", "a reserved width"}, {"fe", "a reserved simple value"}, {"ff", "a stray break"}, {"f814", "a simple value in two bytes"},
		{"1f", "an integer of indefinite length"}, {"5bffffffffffffffff", "2^64-1 bytes announced"}, {"9affffffff", "2^32-1 elements announced"},
		{"a16178", "a key with no value"},
	} {
		add("list with "+bad[1], "not-well-formed", "request", item{data: sampleList.with("ignored", literal(bad[0], "")).item().data})
	}
	for _, key := range []item{null, yes, literal("f93c00", "1.0"), array(), members{}.item()} {
		list("the key "+key.diagnostic, "key-type", sampleList.plus(key, no))
	}
	list("a tag on a key", "tag", sampleList.plus(tagged(32, text("x")), no))
	list("a bignum as since", "tag", sampleList.with("since", tagged(2, byteString([]byte{1}))))
	list("a cursor of indefinite length", "indefinite-length", sampleList.with("cursor", indefinite(text("e.7"))))
	list("a key repeated in another width", "repeated-key", sampleList.plus(text("limit").widened(0), integer(10)))
	list("an integer key repeated in another width", "repeated-key", sampleList.plus(integer(1), no).plus(integer(1).widened(1), no))

	publish := func(name, class string, r members) {
		add("publish with "+name, class, "request", publishOf(r.item()).item())
	}
	publish("17 levels through its record", "depth", sample.members().with("x", nested(15, false)))
	publish("a timestamp tagged as a date", "tag", sample.members().with("timestamp", tagged(1, integer(t0))))
	publish("a payload tagged as an array of bytes", "tag", sample.members().with("payload", tagged(64, byteString(sample.Payload))))
	publish("a payload of indefinite length", "indefinite-length", sample.members().with("payload", indefinite(byteString(sample.Payload))))
	return all
}

type wrongValue struct {
	what, class string
	item        item
	rules       []string
}

// wrongValues returns what a member of f cannot be (ENC-4).
func wrongValues(f form, key string) (all []wrongValue) {
	add := func(what, class string, it item, rules ...string) {
		all = append(all, wrongValue{what, class, it, rules})
	}
	right := f.members.value(key)
	add("null", "null", null)
	switch value := right.meaning.(type) {
	case uint64:
		add("a float", "type", item{binary.BigEndian.AppendUint64([]byte{0xfb}, math.Float64bits(float64(value))), fmt.Sprintf("%d.0", value), nil})
		add("text", "type", text(fmt.Sprint(value)))
		add("true", "type", yes) // which is 1 in some languages
		add("negative", "type", negative(-1))
		add("2^53", "range", integer(1<<53))
		if key == "timestamp" || key == "id" && f.kind == "request" {
			add("0", "range", integer(0))
			add("2^64-1", "range", integer(math.MaxUint64))
		}
	case bool:
		add("1", "type", integer(1))
		add("undefined", "type", undefined)
	case []any:
		add("a map", "type", members{}.item())
		add("an array of null", "null", array(null))
		add("an array of an empty map", "missing", array(members{}.item()))
	case object:
		add("an array", "type", array())
		add("its CBOR in a byte string", "type", byteString(right.data))
	case string:
		if right.data[0]>>5 == 2 {
			b := must(hex.DecodeString(value))
			add("text of its length", "type", text(strings.Repeat("a", len(b))))
			add("an array of zeros", "type", array(slices.Repeat([]item{integer(0)}, len(b))...))
			if key != "payload" {
				add("empty", "length", byteString(nil))
				add("a byte short", "length", byteString(b[1:]))
				add("a byte long", "length", byteString(append(b, 0)))
			}
			break
		}
		add("bytes", "type", byteString([]byte(value)))
		add("an integer", "type", integer(1))
		add("not UTF-8", "utf-8", text("a\xff"))
	}

	switch key {
	case "message":
		add("an overlong UTF-8 form", "utf-8", text("\xc0\x80"))
		add("a surrogate", "utf-8", text("\xed\xa0\x80"))
	case "type":
		add("in upper case", "unknown-type", text(strings.ToUpper(f.name)), f.rule)
		add("after a byte order mark", "unknown-type", text("\ufeff"+f.name), f.rule)
		add("a name that every JavaScript object has", "unknown-type", text("constructor"), f.rule)
		add("of the other direction", "unknown-type", text(map[string]string{"request": "result", "reply": "list"}[f.kind]), f.rule)
	case "cursor", "epoch":
		add("129 characters", "cursor", text(strings.Repeat("z", 129)), "FEED-2")
		add("text with a space", "cursor", text("a b"), "FEED-2")
		if f.kind == "reply" {
			add("empty", "cursor", text(""), "WS-3")
		}
		if f.name == "list" { // the neighbours of the alphabet, and more
			for _, c := range ",/:@[^`{}+=%\n\x00\x7fé\u0661\u212a" {
				add(fmt.Sprintf("text that ends in U+%04X", c), "cursor", text("a"+string(c)), "FEED-2")
			}
		}
	}
	return all
}

// memberFaults are each member of each form, left out and with each wrong value.
func memberFaults() (all []fault) {
	for _, f := range forms {
		for _, e := range f.members {
			key := e.key.meaning.(string)
			add := func(what, class string, m members, rules ...string) {
				ids := []int{7}
				if len(rules) == 0 {
					rules = []string{"ENC-4"}
				}
				if key == "id" {
					ids, rules = []int{0}, append(rules, "WS-1")
				} else if f.rule == "ENC-5" {
					rules = append(rules, "REC-1")
				}
				all = append(all, fault{fmt.Sprintf("%s whose %s is %s", f.name, key, what), class, f.kind, f.wrap(m.item()), rules, ids})
			}
			if !slices.Contains(f.optional, key) {
				add("missing", "missing", f.members.without(key))
				add("under an upper-case key", "missing", f.members.without(key).with(strings.ToUpper(key), e.value), "ENC-2", "ENC-4")
			}
			for _, w := range wrongValues(f, key) {
				add(w.what, w.class, f.members.with(key, w.item), w.rules...)
			}
		}
	}
	return all
}

// framing sends the malformed requests to a directory, a class to a scenario.
func framing(s *suite) {
	byClass := map[string]*scenario{}
	var all []*scenario
	for _, f := range faults() {
		if f.kind != "request" {
			continue
		}
		if byClass[f.class] == nil {
			byClass[f.class] = s.scenario("malformed requests are answered, and the connection stays open: "+f.class, rate(1))
			all = append(all, byClass[f.class])
		}
		rules := append(slices.Clone(f.rules), "WS-6")
		if strings.Contains(f.name, "publish") {
			rules = append(rules, "PUB-2")
		}
		byClass[f.class].refused(f.name, f.item, "malformed", f.ids, rules...)
	}
	for _, c := range all {
		c.publish(sample, "PUB-14", "WS-6", "RATE-1", "PUB-17")
	}

	c := s.scenario("ids are copied, and need not be unique or rise")
	for _, id := range []uint64{maxInteger, 1, 1, 1 << 32} {
		c.nextID = id
		c.list(query{}, "WS-1")
		c.nextID = id
		c.get("alice", "WS-1")
		c.nextID = id
		c.subscribe("", "WS-1")
		c.nextID = id
		c.publish(rec("alice", 1000), "PUB-4", "WS-1")
	}

	c = s.scenario("a record that came with unknown members is served without them")
	c.publishAs(sample, sample.members().with("x", no).inOrder().widened(2), "PUB-14", "ENC-2")
	c.holds("ENC-1", "ENC-5")
	c.publish(sample, "PUB-7")
}
