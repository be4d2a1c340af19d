package fuzz

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"math/big"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"testing/iotest"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/signeddir/signeddir/internal/cli/config"
)

// FuzzFiles reads the same bytes as each kind of file that users bring: a
// configuration (SET-1), a key, and records as JSON Lines.
func FuzzFiles(f *testing.F) {
	seed, line := strings.Repeat("9d61b19deffd5a60", 4), jsonWrite(signed(1, t0, "an offer"))
	for _, text := range []string{
		`{}`, `{"other":[1],"signedDirectory":null}`, `{"signedDirectory":{"enabled":true,"ttlSeconds":1e4,"maxEntryBytes":65536}}`,
		`{"signedDirectory":{"maxTotalEntries":9007199254740991,"evictionPolicy":"ttl-oldest-then-lru","limits":{"maxSources":2.0}}}`,
		`{"signedDirectory":{"peers":["wss://relay.example"],"trustedProxies":["10.1.2.3/8","::ffff:10.0.0.1","fe80::1%eth0"],"trustedHiveRelays":["` + seed + `"]}}`,
		`{"signedDirectory":{"ttlSecond":0,}}`, "{\r\n// no\r\n}", `{"signedDirectory":{"publishRatePerMinute":2.5}}`,
		seed + "\n", "\ufeff0x" + strings.ToUpper(seed), seed + seed, seed[1:], "-----BEGIN PRIVATE KEY-----",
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
		if wantPrintable(t, err); keyPart.MatchString(err.Error()) {
			t.Fatalf("the error may quote the secret: %v", err)
		}
	}
	want := keySyntax.FindSubmatch(bytes.TrimSpace(data))
	if plainText(data) && (err == nil) != (want != nil) || want != nil && !strings.EqualFold(hex.EncodeToString(key.Seed()), string(want[1])) {
		t.Fatalf("the key is read as %x, %v; want the seed %s", key, err, want)
	}
}

// checkLines requires each line to be judged alone, however the reads fall.
func checkLines(t *testing.T, data []byte) {
	reader := config.NewRecordReader(iotest.HalfReader(iotest.DataErrReader(bytes.NewReader(data))))
	got := map[int]config.Line{}
	for line, err := reader.Next(); err == nil; line, err = reader.Next() {
		if got[line.Number] = line; line.Err != nil {
			wantPrintable(t, line.Err)
		}
	}
	if !plainText(data) {
		return
	}
	for i, text := range lineBreak.Split(string(data), -1) {
		reading := jsonReading{rest: strings.TrimSpace(text)}
		line, read := got[i+1]
		if read != (reading.rest != "") {
			t.Fatalf("line %d, %q: read is %v", i+1, text, read)
		}
		want := reading.record()
		if read && line.Err == nil && (reading.must != "" || !sameRecord(line.Record, want)) || line.Err != nil && reading.must == "" && !reading.may {
			t.Fatalf("ENC-7: line %d is read as %+v, want %+v %s", i+1, line, want, reading.must)
		}
	}
}
