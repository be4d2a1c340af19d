package main

import (
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"
)

// jsonRecords is ENC-6 and ENC-7. It leaves out what they leave open: base64
// with line breaks, wrong padding, spare bits or both alphabets.
func jsonRecords(s *suite) {
	r := signedAt("alice", t0, []byte{0xfb, 0xff, 0xfe, 0x01}) // "+//+AQ==" needs both odd digits, and padding
	names := []string{"authorPubkey", "timestamp", "payload", "signature"}
	parts := func(r record) []string {
		return []string{
			fmt.Sprintf(`"authorPubkey":"%x"`, r.Author), fmt.Sprintf(`"timestamp":%d`, r.Timestamp),
			fmt.Sprintf(`"payload":"%s"`, base64.StdEncoding.EncodeToString(r.Payload)), fmt.Sprintf(`"signature":"%x"`, r.Signature),
		}
	}
	join := func(parts ...string) string { return "{" + strings.Join(parts, ",") + "}" }
	plus := func(more ...string) string { return join(append(parts(r), more...)...) }
	with := func(name, value string) string {
		p := parts(r)
		p[slices.Index(names, name)] = fmt.Sprintf("%q:%s", name, value)
		return join(p...)
	}
	add := func(name, class, json string, expect object, rules ...string) {
		st := recodeStep("record-json", item{data: []byte(json)}, expect, rules...)
		st.Note, st.Class = json, class
		s.add(name, st)
	}
	accept := func(name, json string, r record, rules ...string) {
		add("accepted: JSON "+name, "", json, object{"bytes": r.item().hex()}, rules...)
	}
	refuse := func(name, class, json string, rules ...string) {
		add("malformed: JSON "+name, class, json, object{"malformed": true}, rules...)
	}

	accept("as a writer gives it", plus(), r, "ENC-6")
	for _, other := range []record{signedAt("alice", 1, nil), signedAt("alice", maxInteger, []byte("ab")), signedAt("alice", t0, []byte("abc"))} {
		accept(fmt.Sprintf("with timestamp %d and a payload of %d bytes", other.Timestamp, len(other.Payload)), join(parts(other)...), other, "ENC-6", "REC-1")
	}
	reversed := parts(r)
	slices.Reverse(reversed)
	accept("in another order", join(reversed...), r, "ENC-7")
	accept("with white space", " \t\r\n"+strings.NewReplacer(":", " : ", ",", " ,\n").Replace(plus())+" \t\r\n", r, "ENC-7")
	accept("with authorPubkey in upper case", with("authorPubkey", fmt.Sprintf(`"%X"`, r.Author)), r, "ENC-7")
	accept("with signature in upper case", with("signature", fmt.Sprintf(`"%X"`, r.Signature)), r, "ENC-7")
	for _, payload := range []string{`"+//+AQ"`, `"-__-AQ=="`, `"-__-AQ"`, `"+\/\/\u002bAQ=="`} {
		accept("with the payload "+payload, with("payload", payload), r, "ENC-7")
	}
	for _, payload := range []string{"--8", "__8"} { // each URL-safe digit without the other
		other := signedAt("alice", t0, must(base64.RawURLEncoding.DecodeString(payload)))
		p := parts(other)
		p[2] = fmt.Sprintf(`"payload":%q`, payload)
		accept("with the payload "+payload, join(p...), other, "ENC-7")
	}
	accept("with unknown members", plus(`"x":{"timestamp":1.5,"y":[null,"}"]}`, `"":-1e3`, `"__proto__":null`), r, "ENC-7")
	accept("with a name again in upper case", plus(`"TIMESTAMP":5`), r, "ENC-7")
	accept("with an escape in a name", strings.Replace(plus(), `"timestamp"`, `"\u0074imestamp"`, 1), r, "ENC-7")

	for i, name := range names {
		refuse("without "+name, "missing", join(slices.Delete(parts(r), i, i+1)...), "ENC-6", "ENC-4", "REC-1")
		refuse("with "+name+" in upper case only", "missing", strings.Replace(plus(), name, strings.ToUpper(name), 1), "ENC-6")
		refuse("with "+name+" twice", "repeated-key", plus(parts(r)[i]), "ENC-7")
		refuse("whose "+name+" is null", "null", with(name, "null"), "ENC-6", "ENC-4", "REC-1")
		refuse("whose "+name+" is an array", "type", with(name, "[1]"), "ENC-6", "ENC-4")
	}
	refuse("with an unknown member twice", "repeated-key", plus(`"x":1`, `"x":1`), "ENC-7")
	refuse("with a member repeated through an escape", "repeated-key", plus(`"\u0074imestamp":1800000000`), "ENC-7")
	for _, timestamp := range []string{"-1800000000", "+1800000000", "1800000000.0", "1800000000.5", "18e8", "18E8", `"1800000000"`, "true"} {
		refuse("with the timestamp "+timestamp, "type", with("timestamp", timestamp), "ENC-7")
	}
	for _, timestamp := range []string{"0", "9007199254740992", "18446744073709551617"} {
		refuse("with the timestamp "+timestamp, "range", with("timestamp", timestamp), "REC-1")
	}
	for i, value := range [][]byte{r.Author, r.Signature} {
		name, digits := names[3*i], hex.EncodeToString(value)
		wrong := func(what, class, digits string) {
			refuse("whose "+name+" "+what, class, with(name, `"`+digits+`"`), "ENC-6", "REC-1")
		}
		wrong("is a byte short", "length", digits[2:])
		wrong("is a byte long", "length", digits+"00")
		wrong("has a digit too many", "length", digits+"0")
		wrong("has a space between two bytes", "type", digits[:2]+" "+digits[2:])
		wrong("has two spaces for a byte", "type", "  "+digits[2:])
		wrong("ends in a line feed", "type", digits+`\n`)
		wrong("has more after its digits", "type", digits+"zz")
		wrong("begins with 0x", "type", "0x"+digits)
		wrong("has a sign for a digit", "type", "+"+digits[1:])
		wrong("ends in a g", "type", digits[:len(digits)-1]+"g")
	}
	for _, payload := range []string{`"AQ!D"`, `"A"`, `1234`} {
		refuse("with the payload "+payload, "type", with("payload", payload), "ENC-6", "ENC-7")
	}
	refuse("and then a letter", "trailing-bytes", plus()+"x", "ENC-7")
	refuse("and then a form feed", "trailing-bytes", plus()+"\f", "ENC-7")
	refuse("and then a zero byte", "trailing-bytes", plus()+"\x00", "ENC-7")
	for _, value := range []string{"NaN", "-Infinity", "01", "'x'", "1/**/", "\"\t\""} { // Some parsers take each of these.
		refuse(fmt.Sprintf("with an unknown member that is %q", value), "not-well-formed", plus(`"x":`+value), "ENC-6")
	}
	refuse("with a zero before its timestamp", "not-well-formed", with("timestamp", "01800000000"), "ENC-6")
	refuse("twice", "trailing-bytes", plus()+"\n"+plus(), "ENC-7")
	refuse("cut short", "not-well-formed", strings.TrimSuffix(plus(), "}"), "ENC-6")
	refuse("with a comma at the end", "not-well-formed", plus(""), "ENC-6")
	refuse("of no bytes", "not-well-formed", "", "ENC-6")
	refuse("that is null", "type", "null", "ENC-6")
	refuse("in an array", "type", "["+plus()+"]", "ENC-6")
}
