package main

import (
	"fmt"
	"slices"
	"strings"
)

// A form is one of the maps that SPEC.md defines, with every member present.
type form struct {
	name, kind string
	rule       string // that defines it
	members    members
	optional   []string
	wrap       func(item) item // puts the map in its message
}

func alone(it item) item { return it }

var (
	sample       = rec("alice", 0)
	sampleEvent  = members{}.with("cursor", text("e.7")).with("record", sample.item())
	publishOf    = func(r item) members { return message(7, "publish").with("record", r) }
	sampleList   = message(7, "list").with("since", integer(t0)).with("limit", integer(10)).with("cursor", text("e.7"))
	sampleGet    = message(7, "get").with("authorPubkey", byteString(sample.Author))
	sampleResult = message(7, "result").with("status", text("stored")).with("message", text("ok"))
	samplePage   = message(7, "page").with("records", array(sample.item())).with("cursor", text("e.7")).with("more", yes)
	sampleFeed   = message(7, "feed").with("events", array(sampleEvent.item())).with("cursor", text("e.8")).
			with("behind", integer(3)).with("now", integer(t0)).with("epoch", text("e"))
	fullResult = sampleResult.with("now", integer(t0)).with("toleranceSeconds", integer(60)).
			with("heldTimestamp", integer(t0+1)).with("retryAfterSeconds", integer(30))
)

var forms = []form{
	{"publish", "request", "WS-2", publishOf(sample.item()), nil, alone},
	{"list", "request", "WS-2", sampleList, []string{"since", "limit", "cursor"}, alone},
	{"get", "request", "WS-2", sampleGet, nil, alone},
	{"subscribe", "request", "WS-2", message(7, "subscribe").with("cursor", text("start")), []string{"cursor"}, alone},
	{"result", "reply", "WS-3", fullResult, []string{"now", "toleranceSeconds", "heldTimestamp", "retryAfterSeconds"}, alone},
	{"page", "reply", "WS-3", samplePage, nil, alone},
	{"records", "reply", "WS-3", message(7, "records").with("records", array(sample.item())), nil, alone},
	{"feed", "reply", "WS-3", sampleFeed, nil, alone},
	{"record", "record", "ENC-5", sample.members(), nil, alone},
	{"record in a publish", "request", "ENC-5", sample.members(), nil, func(it item) item { return publishOf(it).item() }},
	{"record in a page", "reply", "ENC-5", sample.members(), nil, func(it item) item { return samplePage.with("records", array(it)).item() }},
	{"event", "reply", "WS-3", sampleEvent, nil, func(it item) item { return sampleFeed.with("events", array(it)).item() }},
}

const cursorAlphabet = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789._~-"

func recodeStep(kind string, in item, expect object, rules ...string) step {
	return step{Rules: rules, Diagnostic: in.diagnostic, Request: object{"op": "recode", "kind": kind, "bytes": in.hex()}, Expect: expect}
}

func canonical(s *suite) {
	add := func(name, kind string, m members, rules ...string) {
		st := recodeStep(kind, m.item(), object{"bytes": m.item().hex()}, append(rules, "ENC-1")...)
		st.Meaning = m.item().meaning
		s.add("canonical: "+name, st)
	}
	for _, f := range forms[:9] {
		add(f.name, f.kind, f.members, f.rule)
		for _, key := range f.optional {
			if key != "now" { // It goes with toleranceSeconds.
				add(f.name+" without "+key, f.kind, f.members.without(key), f.rule)
			}
		}
	}
	add("list with no options", "request", message(7, "list"), "WS-2")
	for _, n := range []uint64{1, 23, 24, 255, 256, 65535, 65536, 1<<32 - 1, 1 << 32, maxInteger} {
		add(fmt.Sprint("list with id, since and limit ", n), "request", message(n, "list").with("since", integer(n)).with("limit", integer(n)), "WS-1", "ENC-4")
	}
	for _, timestamp := range []int64{1, maxInteger} {
		add(fmt.Sprint("record with timestamp ", timestamp), "record", signedAt("alice", timestamp, nil).members(), "REC-1", "ENC-4")
	}
	for _, size := range []int{0, 23, 24, 255, 256} {
		add(fmt.Sprintf("record with a payload of %d bytes", size), "record", sized("alice", 0, size).members(), "REC-1")
	}
	add("record with a wrong signature, which decoding does not check", "record", forged(sample).members(), "ENC-5")
	for i, cursor := range []string{"a", cursorAlphabet, strings.Repeat("z", 128)} {
		add("list with a cursor of "+[]string{"1 character", "every character", "128 characters"}[i], "request", sampleList.with("cursor", text(cursor)), "FEED-2")
	}

	clock := sampleResult.with("now", integer(t0)).with("toleranceSeconds", integer(60))
	for _, status := range strings.Fields("stored duplicate disabled malformed too_large bad_timestamp rate_limited bad_signature stale full unavailable") {
		m, ok := map[string]members{
			"bad_timestamp": clock, "full": clock,
			"stale":        sampleResult.with("heldTimestamp", integer(t0)),
			"rate_limited": sampleResult.with("retryAfterSeconds", integer(60)),
		}[status]
		if !ok {
			m = sampleResult
		}
		add("result "+status, "reply", m.with("status", text(status)), "WS-3")
	}
	add("result with id 0", "reply", sampleResult.with("id", integer(0)).with("status", text("malformed")), "WS-6")
	add("result from a clock at 0", "reply", clock.with("status", text("bad_timestamp")).with("now", integer(0)), "WS-3")
	add("result with now alone", "reply", sampleResult.with("now", integer(t0)), "WS-3")
	add("result with an empty message", "reply", sampleResult.with("message", text("")), "WS-3")
	add("result with a message beyond ASCII", "reply", sampleResult.with("message", text("é€𝄞")), "ENC-4")
	add("page that is empty and the last", "reply", samplePage.with("records", array()).with("more", no), "WS-3")
	add("page of two records", "reply", samplePage.with("records", array(rec("bob", 1).item(), sized("alice", 0, 0).item())), "WS-3")
	add("records of an unknown author", "reply", message(7, "records").with("records", array()), "WS-3")
	add("feed with no events, and zeros", "reply", sampleFeed.with("events", array()).with("behind", integer(0)).with("now", integer(0)), "WS-3")
	add("feed of two events", "reply", sampleFeed.with("events", array(sampleEvent.item(),
		sampleEvent.with("cursor", text("e.8")).with("record", rec("bob", 1).item()).item())), "WS-3")
}

func accepted(s *suite) {
	add := func(name, kind string, in, out item, rules ...string) {
		s.add("accepted: "+name, recodeStep(kind, in, object{"bytes": out.hex()}, rules...))
	}
	for _, f := range forms {
		same := func(name string, in item) {
			add(f.name+" with "+name, f.kind, f.wrap(in), f.wrap(f.members.item()), "ENC-2")
		}
		reversed, wide, upper := f.members.sorted(), members{}, f.members
		slices.Reverse(reversed)
		for _, e := range f.members.sorted() {
			if e.value.data[0]>>5 != 7 {
				e.value = e.value.widened(3)
			}
			wide = wide.plus(e.key.widened(3), e.value)
			upper = upper.with(strings.ToUpper(e.key.meaning.(string)), null)
		}
		same("its keys in reverse order", reversed.inOrder())
		same("every integer and length in 8 bytes", wide.inOrder().widened(3))
		same("unknown text and integer keys", f.members.with("x", text("y")).plus(integer(1), null).plus(negative(-1), no).item())
		same("each key again in upper case", upper.item())
	}

	list := sampleList.item()
	for width := range 3 {
		add(fmt.Sprintf("integers and lengths in %d bytes", 1<<width), "request",
			sampleList.with("id", integer(7).widened(width)).with("cursor", text("e.7").widened(width)).item().widened(width), list, "ENC-2")
		add(fmt.Sprintf("a payload's length in %d bytes", 1<<width), "record",
			sample.members().with("payload", byteString(sample.Payload).widened(width)).item(), sample.item(), "ENC-2")
	}
	for _, value := range []item{
		null, undefined, yes, negative(-5), literal("1bffffffffffffffff", "18446744073709551615"), literal("3bffffffffffffffff", "-18446744073709551616"),
		literal("f93e00", "1.5"), literal("fa47c35000", "100000.0"), literal("fb3ff199999999999a", "1.1"), literal("f97e00", "NaN"),
		literal("f0", "simple(16)"), literal("f8ff", "simple(255)"), byteString([]byte{0xc0, 0xff}), array(integer(1), array()), message(9, "get").item(),
	} {
		add("an ignored member that is "+value.diagnostic, "request", sampleList.with("x", value).item(), list, "ENC-2")
	}
	for _, key := range []item{text(""), text("__proto__"), text("constructor"), text("é"), integer(0), integer(maxInteger), negative(-maxInteger)} {
		add("the unknown key "+key.diagnostic, "request", sampleList.plus(key, integer(1)).item(), list, "ENC-2")
	}
	add(`the keys 1 and "1", which differ`, "request", sampleList.plus(integer(1), no).with("1", no).item(), list, "ENC-2")
	add("a get with the members of other requests", "request",
		sampleGet.with("record", null).with("since", text("x")).with("limit", negative(-1)).with("cursor", text("!")).item(), sampleGet.item(), "ENC-2")
	add("a subscribe with the members of a list", "request",
		message(7, "subscribe").with("since", integer(5)).with("limit", null).with("authorPubkey", no).item(), message(7, "subscribe").item(), "ENC-2")
	add("a page with the members of other replies", "reply", samplePage.with("status", integer(1)).with("events", null).with("now", integer(5)).item(), samplePage.item(), "ENC-2")

	for _, maps := range []bool{false, true} {
		what := map[bool]string{false: "arrays", true: "maps"}[maps]
		add("16 levels, with "+what, "request", sampleList.with("x", nested(15, maps)).item(), list, "ENC-3")
		add("16 levels through a record, with "+what, "request",
			publishOf(sample.members().with("x", nested(14, maps)).item()).item(), publishOf(sample.item()).item(), "ENC-3")
	}

	zero := integer(0)
	add("a list that writes out its defaults", "request",
		message(7, "list").with("since", zero).with("limit", zero).item(), message(7, "list").item(), "ENC-1", "ENC-4")
	for _, kind := range []string{"list", "subscribe"} {
		add("a "+kind+" with an empty cursor", "request", message(7, kind).with("cursor", text("")).item(), message(7, kind).item(), "FEED-2", "ENC-1")
	}
	add("a result that writes out its defaults", "reply", sampleResult.with("now", zero).with("toleranceSeconds", zero).
		with("heldTimestamp", zero).with("retryAfterSeconds", zero).item(), sampleResult.item(), "ENC-1", "WS-3")
	tolerance := sampleResult.with("toleranceSeconds", integer(60))
	add("a result with toleranceSeconds and no now", "reply", tolerance.item(), tolerance.with("now", zero).item(), "WS-3")
	future := sampleResult.with("status", text("not_yet_invented")).item()
	add("a result with an unknown status", "reply", future, future, "WS-3")
}
