package dacs_test

import (
	"strings"
	"testing"

	"github.com/signeddir/signeddir/internal/testkit/fatal"
	"github.com/signeddir/signeddir/wire/dacs"
)

// DX-JSON-2
func TestCanonical(t *testing.T) {
	marks := strings.Repeat("\u0301", 40)
	for in, want := range map[string]string{
		` { "b" : [ ] , "a" : { } } `:                `{"a":{},"b":[]}`,
		`{"\ue000":1,"\ud800\udc00":2,"\ud7ff":3}`:   "{\"\ud7ff\":3,\"\U00010000\":2,\"\ue000\":1}",
		`{"e\u0301":"e\u0301","\u00e9":0}`:           "{\"e\u0301\":\"\u00e9\",\"\u00e9\":0}",
		`[-0.0,1E2,1e-6,9.9e-7,1e-10,5e-324,1e-400]`: `[0,100,0.000001,9.9e-7,1e-10,5e-324,0]`,
		`"\/\u0001\u007f\ufffd"`:                     "\"/\\u0001\x7f\ufffd\"",
		// Runs of more than 30 marks are reordered and composed like any other.
		`"a` + marks + `\u0323"`:             "\"\u1ea1" + marks + `"`,
		`"e` + marks + `\u1100\u1161\u034f"`: "\"\u00e9" + marks[2:] + "\uac00\u034f\"",
	} {
		equal(t, string(fatal.Must(dacs.Canonical(fatal.Must(dacs.Parse([]byte(in)))))), want)
	}
}

// DX-JSON-1
func TestParseRefuses(t *testing.T) {
	for in, want := range map[string]string{
		`{"a":1,"\u0061":2}`:      "repeated member name",
		`[{"x":{"a":1,"a":1}}]`:   "repeated member name",
		`"\udc00"`:                "unpaired surrogate",
		`{"\ud800x":1}`:           "unpaired surrogate",
		"\"\xed\xa0\x80\"":        "not UTF-8",
		"\"a\nb\"":                "control character",
		`"\x41"`:                  "invalid escape",
		`"\u+041"`:                "invalid escape",
		`-1e999`:                  "out of range",
		`01`:                      "text after",
		`[1.]`:                    "expected a digit",
		"[\n1,\nNaN]":             `line 3, at "NaN]"`,
		`[1,]`:                    "expected a value",
		`{"a":1,}`:                "expected a member name",
		`{"a" 1}`:                 "expected :",
		`[1 2]`:                   "expected , or ]",
		`{"a":`:                   "ends too soon",
		``:                        "ends too soon",
		strings.Repeat("[", 1000): "nested too deeply",
	} {
		if _, err := dacs.Parse([]byte(in)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("Parse(%.30q): error %v, want %q", in, err, want)
		}
	}
}

// DX-JSON-2
func TestCompactKeepsWhatCanonicalChanges(t *testing.T) {
	v := []any{"e\u0301", 1e21, 1e20}
	equal(t, string(fatal.Must(dacs.Compact(v))), "[\"e\u0301\",1e+21,100000000000000000000]")
	for _, bad := range []any{v, 1, "\xff"} {
		if text, err := dacs.Canonical(bad); err == nil {
			t.Errorf("%#v has the canonical form %s", bad, text)
		}
	}
}
