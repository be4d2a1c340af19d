package fuzz

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/signeddir/signeddir/wire"
)

// FuzzJSONRecord compares the JSON reader with a second reading of ENC-6 and
// ENC-7, which uses no JSON library, and publishes each input over HTTP.
func FuzzJSONRecord(f *testing.F) {
	record := signed(1, t0, "\xfb\xff\xfeabcd")
	text := jsonWrite(record)
	for _, change := range [][2]string{
		{"", ""}, {"+//+", "-__-"}, {"+//+", "+__+"}, {"+//+", `+\/\u002f+\r\n`}, {"==", ""}, {"==", "="}, {"8a88e3", "8A88E3"},
		{"1800000000", "1.8e9"}, {"1800000000", "-1"}, {"1800000000", `"1800000000"`}, {"1800000000", "9007199254740991"},
		{"1800000000", "9007199254740992"}, {"1800000000", "0"}, {"}", "} \n"}, {"}", "}{}"}, {"payload", "Payload"},
		{"{", `{"x":[{"y":null,"y":true},-0.5E+1], `}, {"{", `{"t\u0069mestamp":1,`}, {"{", `{"x":1,"x":1,`}, {`"+//+YWJjZA=="`, "null"}, {"+//+YWJjZA==", ""},
	} {
		f.Add([]byte(strings.Replace(text, change[0], change[1], 1)))
	}
	relay := newPublishRig(f)

	f.Fuzz(func(t *testing.T, data []byte) {
		reading := jsonReading{rest: string(data)}
		want := reading.record()
		got := record
		if err := got.UnmarshalJSON(data); !reading.check(t, err) {
			if !sameRecord(got, record) {
				t.Fatal("a refusal changed the record that was to be filled")
			}
			// The relay also takes a byte order mark, and UTF-16.
			if bytes.HasPrefix(data, []byte(`{"`)) {
				relay.publish(t, "application/json", data, nil)
			}
			return
		}
		if !sameRecord(got, want) {
			t.Fatalf("ENC-7: read %+v, want %+v", got, want)
		}
		if written, _ := got.MarshalJSON(); string(written) != jsonWrite(want) {
			t.Fatalf("ENC-6: written %s, want %s", written, jsonWrite(want))
		}
		relay.publish(t, "application/json", data, &want)
	})
}

func jsonWrite(r wire.Record) string {
	return fmt.Sprintf(`{"authorPubkey":"%x","timestamp":%d,"payload":"%s","signature":"%x"}`,
		r.Author[:], r.Timestamp, base64.StdEncoding.EncodeToString(r.Payload), r.Signature)
}

var (
	jsonStringToken = regexp.MustCompile(`^"(?:[^"\\\x00-\x1f]|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})*"`)
	jsonPlainToken  = regexp.MustCompile(`^(?:true|false|null|-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][+-]?[0-9]+)?)`)
	jsonEscape      = regexp.MustCompile(`(?:\\u....)+|\\.`)
)

// A jsonReading is the grammar of RFC 8259.
type jsonReading struct {
	verdict
	rest string
}

func (r *jsonReading) take(mark string) (found bool) {
	r.rest, found = strings.CutPrefix(strings.TrimLeft(r.rest, " \t\r\n"), mark)
	return found
}

func (r *jsonReading) expect(mark string) {
	if !r.take(mark) {
		r.refuse("RFC 8259: expected " + mark)
	}
}

func (r *jsonReading) token(kind *regexp.Regexp) string {
	r.take("")
	token := kind.FindString(r.rest)
	r.rest = r.rest[len(token):]
	if token == "" {
		r.refuse("RFC 8259: expected a value")
	}
	return token
}

// sequence reads up to and including the closing mark.
func (r *jsonReading) sequence(closing string, element func()) {
	if r.take(closing) {
		return
	}
	for element(); r.must == "" && r.take(","); {
		element()
	}
	r.expect(closing)
}

func (r *jsonReading) object(depth int, member func(name, value string)) {
	r.sequence("}", func() {
		name := r.token(jsonStringToken)
		r.expect(":")
		member(name, r.value(depth+1))
	})
}

// value returns a scalar's text, and skips an array or an object.
func (r *jsonReading) value(depth int) string {
	r.may = r.may || depth > 1000 // RFC 8259, section 9
	switch {
	case r.must != "":
	case r.take("{"):
		r.object(depth, func(string, string) {})
	case r.take("["):
		r.sequence("]", func() { r.value(depth + 1) })
	case strings.HasPrefix(r.rest, `"`):
		return r.token(jsonStringToken)
	default:
		return r.token(jsonPlainToken)
	}
	return ""
}

func (r *jsonReading) unquote(token string) string {
	if !strings.HasPrefix(token, `"`) {
		r.refuse("ENC-4: a string is missing")
		return ""
	}
	text := jsonEscape.ReplaceAllStringFunc(token[1:len(token)-1], func(escape string) string {
		if escape[1] != 'u' {
			return string("\"\\/\b\f\n\r\t"[strings.IndexByte(`"\/bfnrt`, escape[1])])
		}
		var units []uint16
		for _, digits := range strings.Split(escape, `\u`)[1:] {
			n, _ := strconv.ParseUint(digits, 16, 16)
			units = append(units, uint16(n))
		}
		return string(utf16.Decode(units))
	})
	// RFC 8259 does not say when two names that are not Unicode are the same.
	r.may = r.may || strings.ContainsRune(text, utf8.RuneError)
	return text
}

func (r *jsonReading) record() (record wire.Record) {
	members := map[string]string{}
	r.expect("{")
	r.object(0, func(token, value string) {
		name := r.unquote(token)
		if _, repeated := members[name]; repeated {
			r.refuse("ENC-7: a member is repeated")
		}
		members[name] = value
	})
	r.take("")
	if r.rest != "" {
		r.refuse("ENC-7: something follows the object")
	}
	timestamp, err := strconv.ParseUint(members["timestamp"], 10, 64)
	if err != nil || timestamp < 1 || timestamp > maxInteger {
		r.refuse("ENC-7: the timestamp is not plain digits in range")
	}
	record.Timestamp, record.Payload = int64(timestamp), r.base64(r.unquote(members["payload"]))
	r.hex(record.Author[:], r.unquote(members["authorPubkey"]))
	r.hex(record.Signature[:], r.unquote(members["signature"]))
	return record
}

func (r *jsonReading) hex(into []byte, text string) {
	if len(text) != 2*len(into) {
		r.refuse("REC-1: the wrong length")
		return
	}
	for i := range into {
		n, err := strconv.ParseUint(text[2*i:2*i+2], 16, 8)
		into[i] = byte(n)
		if err != nil {
			r.refuse("ENC-7: not hex")
		}
	}
}

func (r *jsonReading) base64(text string) (out []byte) {
	if strings.ContainsAny(text, "\r\n") {
		r.may, text = true, strings.NewReplacer("\r", "", "\n", "").Replace(text)
	}
	digits := strings.TrimRight(text, "=")
	if padding := len(text) - len(digits); len(digits)%4 == 1 || padding != 0 && padding != (4-len(digits)%4)%4 {
		r.refuse("ENC-7: wrong padding")
	}
	alphabet := "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"
	if strings.ContainsAny(digits, "-_") {
		alphabet = alphabet[:62] + "-_"
	}
	bits, count := 0, 0
	for _, c := range []byte(digits) {
		n := strings.IndexByte(alphabet, c)
		if n < 0 {
			r.refuse("ENC-7: not in one base64 alphabet")
		}
		if bits, count = bits<<6|n, count+6; count >= 8 {
			count -= 8
			out = append(out, byte(bits>>count))
		}
	}
	return out
}
