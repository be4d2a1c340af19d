package fuzz

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"math/big"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/signeddir/signeddir/internal/cli/config"
)

// FuzzFiles reads the same bytes as each kind of file that users bring: a
// configuration (SET-1), a key, and saved records.
func FuzzFiles(f *testing.F) {
	seed, line := strings.Repeat("9d61b19deffd5a60", 4), jsonWrite(signed(1, t0, "an offer"))
	for _, text := range []string{
		`{}`, `{"other":[1],"signedDirectory":null}`, `{"signedDirectory":{"enabled":true,"ttlSeconds":1e4,"maxEntryBytes":65536}}`,
		`{"signedDirectory":{"maxTotalEntries":9007199254740991,"evictionPolicy":"ttl-oldest-then-lru","limits":{"maxSources":2.0}}}`,
		`{"signedDirectory":{"peers":["wss://relay.example"],"trustedProxies":["10.1.2.3/8","::ffff:10.0.0.1","fe80::1%eth0"],"trustedHiveRelays":["` + seed + `"]}}`,
		`{"signedDirectory":{"ttlSecond":0,}}`, "{\r\n// no\r\n}", `{"signedDirectory":{"publishRatePerMinute":2.5}}`,
		seed + "\n", "\ufeff0x" + strings.ToUpper(seed), seed + seed, seed[1:], "-----BEGIN PRIVATE KEY-----",
		`{"records":[` + line + `],"more":true}`, "[\n" + line + ",\n{\n",
		line + "\r\n\n[1]\r\ufeff" + line,
	} {
		f.Add([]byte(text))
	}
	f.Add(asUTF16(seed))

	f.Fuzz(func(t *testing.T, data []byte) {
		checkConfig(t, data)
		checkKey(t, data)
		checkLines(t, data)
	})
}

func asUTF16(text string) (data []byte) {
	for _, unit := range utf16.Encode([]rune("\ufeff" + text)) {
		data = binary.LittleEndian.AppendUint16(data, unit)
	}
	return data
}

// plainText reports whether data is UTF-8 that cannot be taken for another encoding.
func plainText(data []byte) bool {
	return utf8.Valid(data) && !bytes.Contains(data, []byte{0}) && !bytes.Contains(data, []byte("\ufeff"))
}

func wantPrintable(t *testing.T, err error) {
	t.Helper()
	if text := err.Error(); text == "" || len(text) > 2000 || !utf8.ValidString(text) || strings.IndexFunc(text, func(r rune) bool { return !unicode.IsGraphic(r) }) >= 0 {
		t.Fatalf("the error is not one short line that is safe to print: %q", text)
	}
}

func checkConfig(t *testing.T, data []byte) {
	c, err := config.Parse(data)
	if plainText(data) {
		if wide, wideErr := config.Parse(asUTF16(string(data))); !reflect.DeepEqual(wide, c) || fmt.Sprint(wideErr) != fmt.Sprint(err) {
			t.Fatalf("as UTF-8 it is %+v, %v; as UTF-16 it is %+v, %v", c, err, wide, wideErr)
		}
	}
	if err != nil {
		wantPrintable(t, err)
		return
	}
	if c.Settings.Validate() != nil || c.Limits.Validate() != nil {
		t.Fatalf("SET-1: accepted %+v", c)
	}

	section := jsonObject(c.Settings)
	var top map[string]json.RawMessage
	if plainText(data) && json.Unmarshal(data, &top) != nil {
		t.Fatal("accepted what is not a JSON object")
	} else if top != nil {
		given := jsonObject(top["signedDirectory"])
		wantAsGiven(t, section, given, jsonObject(config.Default().Settings))
		wantAsGiven(t, jsonObject(c.Limits), jsonObject(given["limits"]), jsonObject(config.Default().Limits))
	}

	section["limits"], section["peers"] = c.Limits, append([]string{}, c.Peers...)
	section["trustedProxies"], section["trustedHiveRelays"] = texts(c.TrustedProxies), texts(c.TrustedHiveRelays)
	section["trustedBridges"] = texts(c.TrustedBridges)
	written, _ := json.Marshal(map[string]any{"signedDirectory": section})
	if again, err := config.Parse(written); err != nil || !reflect.DeepEqual(again, c) {
		t.Fatalf("%+v, written as %s, reads back as %+v: %v", c, written, again, err)
	}
}

// wantAsGiven requires each value to be exactly the file's, or else the default.
func wantAsGiven(t *testing.T, got, given, defaults map[string]any) {
	for name, value := range got {
		want, ok := given[name]
		if !ok {
			want = defaults[name]
		}
		a, _ := new(big.Rat).SetString(fmt.Sprint(value))
		b, _ := new(big.Rat).SetString(fmt.Sprint(want))
		if value != want && (a == nil || b == nil || a.Cmp(b) != 0) {
			t.Fatalf("SET-1: %s is %v in the file, but is read as %v", name, want, value)
		}
	}
}

func jsonObject(value any) (members map[string]any) {
	text, _ := json.Marshal(value)
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	_ = decoder.Decode(&members)
	return members
}

func texts[T fmt.Stringer](values []T) []string {
	out := []string{}
	for _, v := range values {
		out = append(out, v.String())
	}
	return out
}

var (
	keySyntax = regexp.MustCompile(`^(?:0[xX])?([0-9a-fA-F]{64})$`)
	keyPart   = regexp.MustCompile(`[0-9a-fA-F]{8}`)
	lineBreak = regexp.MustCompile(`\r\n|\r|\n`)
)

func checkKey(t *testing.T, data []byte) {
	key, err := config.ParseKey(data)
	if err != nil {
		wantPrintable(t, err)
		if keyPart.MatchString(err.Error()) {
			t.Fatalf("the error may quote the secret: %v", err)
		}
	}
	want := keySyntax.FindSubmatch(bytes.TrimSpace(data))
	text := strings.ToLower(string(data))
	otherForm := err == nil && (strings.Contains(text, hex.EncodeToString(key)) || strings.Contains(text, "-----begin private key-----"))
	if plainText(data) && !otherForm && (err == nil) != (want != nil) || want != nil && !strings.EqualFold(hex.EncodeToString(key.Seed()), string(want[1])) {
		t.Fatalf("the key is read as %x, %v; want the seed %s", key, err, want)
	}
}

func readLines(t *testing.T, input io.Reader) (lines []config.Line) {
	reader := config.NewRecordReader(input)
	for line, err := reader.Next(); err == nil; line, err = reader.Next() {
		lines = append(lines, line)
		if line.Err != nil {
			wantPrintable(t, line.Err)
		}
	}
	return lines
}

// checkLines requires that it makes no difference how the reads fall, that a lone
// record is read by ENC-7, and that nothing costs the record on the next line.
func checkLines(t *testing.T, data []byte) {
	got := readLines(t, bytes.NewReader(data))
	if !plainText(data) {
		return
	}
	if slowly := readLines(t, iotest.OneByteReader(bytes.NewReader(data))); fmt.Sprint(slowly) != fmt.Sprint(got) {
		t.Fatalf("read at once it is %v, and byte by byte %v", got, slowly)
	}
	reading := jsonReading{rest: strings.Trim(string(data), " \t\r\n")}
	if want := reading.record(); reading.must == "" && !reading.may && (len(got) != 1 || got[0].Err != nil || !sameRecord(got[0].Record, want)) {
		t.Fatalf("ENC-7: it is read as %+v, want %+v", got, want)
	}

	next := signed(7, t0, "on the next line")
	text := string(data) + "\n" + jsonWrite(next)
	if !slices.ContainsFunc(readLines(t, strings.NewReader(text)), func(l config.Line) bool {
		return sameRecord(l.Record, next) && l.Number == len(lineBreak.Split(text, -1))
	}) {
		t.Fatal("the record on the next line was lost, or has another line's number")
	}
}
