package hiverelay

import (
	"crypto/ed25519"
	"fmt"
	"strings"

	"github.com/signeddir/signeddir/wire"
)

type file struct {
	About    []string      `json:"about"`
	Messages []messageCase `json:"messages"`
	Frames   []frameCase   `json:"frames"`
	Pairings []pairingCase `json:"pairings"`
}

var about = []string{
	"Cases for SPEC.md, annex B. Bytes are hex, and records are in the JSON form of ENC-6.",
	"messages: read body as a message of this type. That fails with the status in error, or gives message (a member left out is 0 or empty), which is written as shortest.",
	"frames: split frame. That gives items, and then a fatal error if fatal is true.",
	"pairings: on a new connection, send your own open as channel 1, and receive each step's frame. It has this event (ignored, opened, closed, delivered or fatal), and you send answer if there is one.",
}

type messageCase struct {
	Name     string   `json:"name"`
	Rule     string   `json:"rule"`
	Type     uint64   `json:"type"`
	Body     string   `json:"body"`
	Error    string   `json:"error,omitempty"`
	Message  *message `json:"message,omitempty"`
	Shortest string   `json:"shortest,omitempty"`
}

type message struct {
	Code    int64         `json:"code,omitempty"`
	Text    string        `json:"text,omitempty"`
	Records []wire.Record `json:"records,omitempty"`
	Record  wire.Record   `json:"record,omitzero"`
	Since   int64         `json:"since,omitempty"`
}

type frameCase struct {
	Name  string `json:"name"`
	Rule  string `json:"rule"`
	Frame string `json:"frame"`
	Items []item `json:"items"`
	Fatal bool   `json:"fatal,omitempty"`
}

type item struct {
	Channel uint64 `json:"channel"`
	Type    uint64 `json:"type"`
	Body    string `json:"body"`
}

type pairingCase struct {
	Name  string `json:"name"`
	Rule  string `json:"rule"`
	Steps []step `json:"steps"`
}

type step struct {
	Frame  string `json:"frame"`
	Event  string `json:"event"`
	Answer string `json:"answer,omitempty"`
}

func messageCases() (cases []messageCase) {
	good := func(name, rule string, kind uint64, body string, m message) {
		cases = append(cases, messageCase{name, rule, kind, body, "", &m, body})
	}
	loose := func(name, rule string, kind uint64, body, shortest string, m message) {
		cases = append(cases, messageCase{name, rule, kind, body, "", &m, shortest})
	}
	bad := func(name string, kind uint64, body string, status wire.Status) {
		cases = append(cases, messageCase{Name: name, Rule: "HR-7", Type: kind, Body: body, Error: string(status)})
	}
	key := ed25519.NewKeyFromSeed([]byte("signeddir vectors for annex B..."))
	record := func(timestamp int64, timestampHex string, size int, sizeHex string) (wire.Record, string) {
		r := wire.Sign(key, timestamp, []byte(strings.Repeat("p", size)))
		return r, fmt.Sprintf("%s%s%s%x%x", r.Author, timestampHex, sizeHex, r.Payload, r.Signature)
	}

	for _, n := range []struct {
		value int64
		hex   string
	}{
		{1, "01"}, {252, "fc"}, {253, "fdfd00"}, {65535, "fdffff"}, {65536, "fe00000100"},
		{1<<32 - 1, "feffffffff"}, {1 << 32, "ff0000000001000000"}, {1<<53 - 1, "ffffffffffffff1f00"},
	} {
		good(fmt.Sprint("since ", n.value), "HR-1", 4, n.hex, message{Since: n.value})
		r, body := record(n.value, n.hex, 1, "01")
		good(fmt.Sprint("timestamp ", n.value), "HR-1", 3, body, message{Record: r})
	}
	for _, wide := range []string{"fd0700", "fe07000000", "ff0700000000000000"} {
		loose(fmt.Sprintf("7 in %d bytes", len(wide)/2), "HR-1", 4, wide, "07", message{Since: 7})
		bad(fmt.Sprintf("a uint of %d bytes, cut short", len(wide)/2), 4, wide[:len(wide)-2], wire.Malformed)
	}
	good("since 0", "HR-7", 4, "00", message{})
	loose("bytes after the body", "HR-7", 4, "07aabb", "07", message{Since: 7})
	bad("no since", 4, "", wire.Malformed)
	bad("since 2^53", 4, "ff0000000000002000", wire.Malformed)

	empty, emptyHex := record(9, "09", 0, "00")
	long, longHex := record(9, "09", 253, "fdfd00")
	author := empty.Author.String()
	good("an empty payload", "HR-7", 2, emptyHex, message{Record: empty})
	good("a payload of 253 bytes", "HR-7", 2, longHex, message{Record: long})
	bad("a signature that is cut short", 3, emptyHex[:len(emptyHex)-2], wire.Malformed)
	bad("an author that is cut short", 3, author[:62], wire.Malformed)
	bad("timestamp 2^53", 3, author+"ff0000000000002000"+emptyHex[66:], wire.Malformed)
	bad("65,536 bytes of payload that do not follow", 3, author+"09fe00000100", wire.Malformed)
	bad("65,537 bytes of payload that do not follow", 3, author+"09fe01000100", wire.TooLarge)
	bad("a payload's length of 2^64-1", 3, author+"09ffffffffffffffffff", wire.Malformed)

	good("an empty list", "HR-7", 1, "00", message{})
	good("a list of two", "HR-7", 1, "02"+longHex+emptyHex, message{Records: []wire.Record{long, empty}})
	bad("a list with a record missing", 1, "02"+emptyHex, wire.Malformed)
	bad("a count of 513", 1, "fd0102"+emptyHex, wire.Malformed)

	good("stored", "HR-7", 0, "000673746f726564", message{Text: "stored"})
	good("a text beyond ASCII", "HR-7", 0, "0802c3a9", message{Code: 8, Text: "é"})
	good("a text of 512 bytes", "HR-7", 0, "07fd0002"+strings.Repeat("78", 512), message{Code: 7, Text: strings.Repeat("x", 512)})
	bad("a text of 513 bytes", 0, "07fd0102"+strings.Repeat("78", 513), wire.Malformed)
	bad("no text", 0, "00", wire.Malformed)
	return cases
}

func frameCases() []frameCase {
	none, list := []item{}, item{1, 4, "00"}
	nest := func(depth int) string {
		inner := "0001020400"
		for range depth - 1 {
			inner = fmt.Sprintf("0000%02x%s", len(inner)/2, inner)
		}
		return "00" + inner
	}
	return []frameCase{
		{"empty", "HR-2", "", none, false},
		{"a message", "HR-2", "010400", []item{list}, false},
		{"no body", "HR-2", "0109", []item{{1, 9, ""}}, false},
		{"a wide channel and type", "HR-2", "fd0001fe0400000000", []item{{256, 4, "00"}}, false},
		{"no type", "HR-6", "01", none, true},
		{"a channel that is cut short", "HR-6", "fd01", none, true},
		{"an empty batch", "HR-3", "000001", none, false},
		{"a batch of two", "HR-3", "000001020400020407", []item{list, {1, 4, "07"}}, false},
		{"a batch that changes channel", "HR-3", "0000000203020001020400", []item{{0, 3, "02"}, list}, false},
		{"a last item that claims more than is left", "HR-3", "000001090400", []item{list}, false},
		{"batches 8 deep", "HR-3", nest(8), []item{list}, false},
		{"batches 9 deep", "HR-6", nest(9), none, true},
		{"a batch with no channel", "HR-6", "0000", none, true},
		{"a change to no channel", "HR-6", "00000102040000", []item{list}, true},
		{"an item with no type", "HR-6", "00000102040001fd", []item{list}, true},
	}
}

func pairingCases() []pairingCase {
	open := func(n int) string { return fmt.Sprintf("0001%02x1a%x00", n, "hiverelay-signed-directory") }
	opened, ignored, fatal := step{open(1), "opened", ""}, func(frame string) step { return step{frame, "ignored", ""} },
		func(frame string) step { return step{frame, "fatal", ""} }
	other := step{"000101017800", "ignored", "000201"}
	return []pairingCase{
		{"only an open channel delivers", "HR-4", []step{ignored("010400"), opened, {"010400", "delivered", ""}, ignored("020400")}},
		{"unknown types", "HR-4", []step{opened, ignored("0105"), ignored("0004"), ignored("000302"), ignored("000300")}},
		{"a handshake is ignored", "HR-4", []step{{open(1) + "aa", "opened", ""}}},
		{"another protocol takes a number", "HR-4", []step{other, ignored("010400"), {open(2), "opened", ""}, {"020400", "delivered", ""}}},
		{"a rejected number is free", "HR-4", []step{other, opened}},
		{"the directory with an id", "HR-4", []step{{strings.TrimSuffix(open(1), "00") + "01aa", "ignored", "000201"}}},
		{"a second directory", "HR-4", []step{opened, {open(2), "ignored", "000202"}, {"010400", "delivered", ""}}},
		{"opened after a reject", "HR-5", []step{ignored("000201"), {open(1), "opened", open(1)}}},
		{"opened after a close", "HR-5", []step{opened, {"000301", "closed", ""}, ignored("010400"), {open(1), "opened", open(1)}}},
		{"number 0", "HR-6", []step{fatal(open(0))}},
		{"a number skipped", "HR-6", []step{fatal(open(2))}},
		{"a number in use", "HR-6", []step{opened, fatal(other.Frame)}},
		{"an open with no id", "HR-6", []step{fatal(strings.TrimSuffix(open(1), "00"))}},
		{"a close with no number", "HR-6", []step{fatal("0003")}},
		{"a reject of what was not offered", "HR-6", []step{fatal("000202")}},
		{"a reject of an open channel", "HR-6", []step{opened, fatal("000201")}},
		{"a second reject", "HR-6", []step{ignored("000201"), fatal("000201")}},
	}
}
