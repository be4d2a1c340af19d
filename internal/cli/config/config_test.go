package config

import (
	"encoding/binary"
	"fmt"
	"net/netip"
	"reflect"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/signeddir/signeddir/wire"
)

// saved returns text as editors and shells save it.
func saved(text string) map[string][]byte {
	wide := func(order binary.AppendByteOrder, text string) (data []byte) {
		for _, unit := range utf16.Encode([]rune(text)) {
			data = order.AppendUint16(data, unit)
		}
		return data
	}
	crlf := strings.ReplaceAll(text, "\n", "\r\n")
	return map[string][]byte{
		"plain":        []byte(text),
		"BOM and CRLF": []byte("\ufeff" + crlf),
		"CR":           []byte(strings.ReplaceAll(text, "\n", "\r")),
		"UTF-16LE":     wide(binary.LittleEndian, "\ufeff"+crlf),
		"UTF-16BE":     wide(binary.BigEndian, "\ufeff"+text),
	}
}

func wantError(t *testing.T, input string, err error, says string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), says) {
		t.Errorf("%q: got %v, want an error with %q", input, err, says)
	}
}

func TestParseReadsEveryKey(t *testing.T) {
	want := Default()
	want.Settings = wire.Settings{Enabled: true, MaxEntryBytes: 1, TTLSeconds: wire.MaxInteger, MaxEntriesPerAuthor: 3,
		PublishRatePerMinute: 4, MaxTotalEntries: 50000, EvictionPolicy: "ttl-oldest-then-lru", ClockSkewToleranceSeconds: 6}
	want.Policy.ReservedEntries = 10000
	want.Limits.MaxSources = 7
	want.Peers = []string{"wss://a.example"}
	for _, p := range []string{"10.0.0.0/8", "::1/128", "127.0.0.1/32", "192.0.2.0/24"} {
		want.TrustedProxies = append(want.TrustedProxies, netip.MustParsePrefix(p))
	}
	want.TrustedHiveRelays, want.TrustedBridges = []wire.PublicKey{{0xab}}, []wire.PublicKey{{0xcd}}
	for form, data := range saved(`
{"storage": {"ttlSeconds": 0}, "signedDirectory": {
  "enabled": true, "maxEntryBytes": 1, "ttlSeconds": 9007199254740991, "maxEntriesPerAuthor": 3.0,
  "publishRatePerMinute": 4, "maxTotalEntries": 5e4, "evictionPolicy": "ttl-oldest-then-lru",
  "clockSkewToleranceSeconds": 6, "limits": {"maxSources": 7}, "peers": [" wss://a.example "],
  "trustedProxies": ["10.1.2.3/8", "::1", "::ffff:127.0.0.1", "::ffff:192.0.2.0/120"],
  "trustedBridges": [" cd` + strings.Repeat("0", 62) + `"],
  "trustedHiveRelays": ["AB` + strings.Repeat("0", 62) + `"]}}
`) {
		if got, err := Parse(data); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, %v", form, got, err)
		}
	}
	for _, text := range []string{`{}`, `{"signedDirectory": null}`, `{"enabled": true}`} {
		if got, err := Parse([]byte(text)); err != nil || !reflect.DeepEqual(got, Default()) {
			t.Errorf("%s: got %+v, %v", text, got, err)
		}
	}
}

func TestSET1EveryBadSettingIsNamed(t *testing.T) {
	c := Default()
	for shape, names := range map[string]map[string]reader{
		`{"signedDirectory": {%q: %s}}`:             c.readers(),
		`{"signedDirectory": {"limits": {%q: %s}}}`: fieldReaders(&c.Limits),
	} {
		for name := range names {
			for _, value := range []string{"0", "-1", "1.5", `"5"`, "null", "9007199254740992", "1e999", "[1]"} {
				if name == "reservedEntries" && value == "0" {
					continue
				}
				text := fmt.Sprintf(shape, name, value)
				_, err := Parse([]byte(text))
				wantError(t, text, err, "."+name)
			}
			for _, misspelt := range []string{name[:len(name)-1], strings.ToUpper(name)} {
				text := fmt.Sprintf(shape, misspelt, "1")
				_, err := Parse([]byte(text))
				wantError(t, text, err, fmt.Sprintf("unknown key %q; did you mean %q?", misspelt, name))
			}
		}
	}
}

func TestParseNamesTheFault(t *testing.T) {
	for text, says := range map[string]string{
		" \n":                      "the file is empty",
		"[]":                       "the file must be a JSON object",
		"{\n\n // note\n}":         "line 3: not valid JSON: JSON has no comments",
		"{\n'a': 1}":               "line 2: not valid JSON: JSON needs straight",
		"{\n\"a\": [1,\n]}":        "line 3: not valid JSON: JSON allows no comma before ]",
		"{\"a\": 1\n\"b\": 2}":     "line 2: ",
		"{\x00}\x00":               "save it as UTF-8",
		"{}\n{}":                   "line 2: ",
		"{\n\"a\":":                "line 2: not valid JSON: unexpected end",
		`{"signedDirectory":true}`: "signedDirectory must be a JSON object",
		`{"signedDirectory":{},"signedDirectory":{}}`:          "signedDirectory is given twice",
		`{"signedDirectory":{"enabled":true,"enabled":false}}`: "enabled is given twice",
		`{"signedDirectory":{"maxEntryBytes":65537}}`:          "maxEntryBytes must be a whole number from 1 to 65536",
		`{"signedDirectory":{"\u001b[2Jcolours":1}}`:           `"\x1b[2Jcolours"; the keys are allowedAuthors`,
		`{"signedDirectory":{"peers":["a.example"]}}`:          "peers[0] must be a relay's base URL",
		`{"signedDirectory":{"trustedProxies":["::1","lb"]}}`:  "trustedProxies[1] must be an address",
	} {
		for _, data := range saved(text) {
			_, err := Parse(data)
			wantError(t, string(data), err, says)
		}
	}
}

func TestTimes(t *testing.T) {
	now := time.Unix(1_800_000_000, 0)
	for text, want := range map[string]int64{
		"0": 0, " 1700000000 ": 1700000000, "1970-01-01T01:00:05+01:00": 5, "1970-01-01 00:00:05.9z": 5, "1900-01-01T00:00:00Z": 0,
		"90m": now.Unix() - 5400, "1.5d": now.Unix() - 129600, "1d12h": now.Unix() - 129600, "999999999999d": 0,
	} {
		if got, err := ParseSince(text, now); err != nil || got != want {
			t.Errorf("%q: got %d, %v; want %d", text, got, err, want)
		}
	}
	for text, says := range map[string]string{
		"": "want", "-5m": "want", "1d-1h": "want", "5ms": "want", "01/02/2026": "want", "1700000000000": "milliseconds",
		"2026-01-02": "2026-01-02T00:00:00Z", "2026-01-02 09:30": "2026-01-02T09:30:00Z",
	} {
		_, err := ParseSince(text, now)
		wantError(t, text, err, says)
	}
	if d, err := ParseDuration("9007199254740991s"); err != nil || d < 290*365*24*time.Hour {
		t.Errorf("the highest ttlSeconds: got %v, %v", d, err)
	}
}
