package main

import (
	"encoding/hex"
	"strings"
	"unicode/utf8"
)

type canonicalCase struct {
	Name        string   `json:"name"`
	Rules       []string `json:"rules"`
	Input       *string  `json:"input,omitempty"`
	InputHex    string   `json:"inputHex,omitempty"`
	Canonical   string   `json:"canonical,omitempty"`
	ContentHash string   `json:"contentHash,omitempty"`
	Failure     string   `json:"failure,omitempty"`
}

func canonicalCases() (all []canonicalCase) {
	form := func(name, input, canonical string) {
		all = append(all, canonicalCase{Name: name, Rules: []string{"DX-JSON-2"}, Input: &input, Canonical: canonical})
	}
	hashed := func(name, input, canonical, covered string) {
		all = append(all, canonicalCase{Name: name, Rules: []string{"DX-JSON-3"}, Input: &input, Canonical: canonical, ContentHash: sha([]byte(covered))})
	}
	refused := func(failure, rule, name, input string) {
		c := canonicalCase{Name: name, Rules: []string{rule}, Input: &input, Failure: failure}
		if !utf8.ValidString(input) {
			c.Input, c.InputHex = nil, hex.EncodeToString([]byte(input))
		}
		all = append(all, c)
	}

	form("white space goes", " {\t\"a\" :\r\n[ true , false , null ] , \"b\" : { } , \"c\" : [ ] } ", `{"a":[true,false,null],"b":{},"c":[]}`)
	form("an array keeps its order", `[3,1,2,1]`, `[3,1,2,1]`)
	form("members are sorted at every depth", `{"b":[{"z":0,"y":0}],"a":{"d":0,"c":0}}`, `{"a":{"c":0,"d":0},"b":[{"y":0,"z":0}]}`)
	form("names sort as code units, not as words or numbers", `{"a":0,"B":0,"9":0,"10":0,"":0,"aa":0,"_":0}`, `{"":0,"10":0,"9":0,"B":0,"_":0,"a":0,"aa":0}`)
	form("names sort before they are escaped", `{"A":0,"\"":0,"\n":0," ":0}`, `{"\n":0," ":0,"\"":0,"A":0}`)
	form("a surrogate pair sorts between U+D7FF and U+E000", `{"\uff5e":0,"\ue000":0,"\ud83d\ude00":0,"\ud7ff":0}`, "{\"\ud7ff\":0,\"\U0001f600\":0,\"\ue000\":0,\"\uff5e\":0}")
	form("__proto__ is a name like any other", `{"a":1,"__proto__":{"b":2}}`, `{"__proto__":{"b":2},"a":1}`)
	form("names are not normalised", `{"\u00e9":1,"e\u0301":2}`, "{\"e\u0301\":2,\"\u00e9\":1}")

	form("short escapes", `"\u0022\u005c\u0008\u000c\u000a\u000d\u0009"`, `"\"\\\b\f\n\r\t"`)
	form("other controls are escaped in lowercase", `"\u0000\u000B\u001F"`, `"\u0000\u000b\u001f"`)
	form("nothing else is escaped", `"\/\u003c\u003e\u0026\u0027\u007f\u0080\u2028\u2029\ufeff\ufffd"`, "\"/<>&'\u007f\u0080\u2028\u2029\ufeff\ufffd\"")
	form("an escaped backslash does not start an escape", `"\\ud800"`, `"\\ud800"`)
	form("NFC composes values", `{"a":["e\u0301"]}`, "{\"a\":[\"\u00e9\"]}")
	form("NFC replaces singletons", `"\u212a\u212b\u2126"`, "\"K\u00c5\u03a9\"")
	form("NFC orders marks", `"s\u0307\u0323"`, "\"\u1e69\"")
	form("NFC composes Hangul", `"\u1112\u1161\u11ab"`, "\"\ud55c\"")
	form("NFC takes an excluded composite apart", `"\u0958"`, "\"\u0915\u093c\"")
	form("NFC keeps compatibility characters", `"\ufb01\u00b2"`, "\"\ufb01\u00b2\"")
	form("NFC puts no joiner into a long run of marks", `"a`+strings.Repeat(`\u0301`, 40)+`"`, "\"\u00e1"+strings.Repeat("\u0301", 39)+`"`)
	form("NFC orders a long run of marks", `"a`+strings.Repeat(`\u0301`, 35)+`\u0323"`, "\"\u1ea1"+strings.Repeat("\u0301", 35)+`"`)

	for _, n := range [][2]string{
		{"-0", "0"}, {"-0.0e5", "0"}, {"1.0", "1"}, {"1E+3", "1000"}, {"-12.500", "-12.5"}, {"125e-2", "1.25"},
		{"1e-6", "0.000001"}, {"0.0000001", "1e-7"}, {"15e-10", "1.5e-9"}, {"-1e-10", "-1e-10"}, {"1e-100", "1e-100"},
		{"4.9406564584124654e-324", "5e-324"}, {"1e-400", "0"}, {"0.10000000000000001", "0.1"}, {"0.30000000000000004", "0.30000000000000004"},
		{"1e15", "1000000000000000"}, {"9007199254740991", "9007199254740991"}, {"-9007199254740991.4", "-9007199254740991"},
	} {
		form("the number "+n[0], n[0], n[1])
	}
	for _, n := range []string{"9007199254740992", "-9007199254740992", "9007199254740991.5", "1e21", `{"a":[1e300]}`} {
		refused("no-canonical-form", "DX-JSON-2", "too large: "+n, n)
	}

	hashed("the hash of an empty object", `{}`, `{}`, `{}`)
	hashed("top-level signatures are not hashed", `{"signatures":[1],"a":1,"signature":"x"}`, `{"a":1,"signature":"x","signatures":[1]}`, `{"a":1}`)
	hashed("inner signatures are hashed", `{"a":{"signature":1}}`, `{"a":{"signature":1}}`, `{"a":{"signature":1}}`)
	hashed("names are case-sensitive", `{"Signature":1}`, `{"Signature":1}`, `{"Signature":1}`)
	hashed("a null member is hashed", `{"a":null}`, `{"a":null}`, `{"a":null}`)
	hashed("the hash is of the canonical form", `{"b":1.0, "a":"e\u0301"}`, "{\"a\":\"\u00e9\",\"b\":1}", "{\"a\":\"\u00e9\",\"b\":1}")

	for _, c := range [][2]string{
		{"a repeated name", `{"a":1,"a":1}`}, {"a repeated name, spelled with an escape", `{"a":1,"\u0061":2}`}, {"a repeated name, nested", `[{"b":{"a":1,"c":2,"a":3}}]`},
		{"a lone high surrogate", `"\ud83d"`}, {"a lone low surrogate", `"\ude00"`}, {"surrogates in the wrong order", `"\ude00\ud83d"`},
		{"a high surrogate before a letter", `"\ud83d\u0041"`}, {"a lone surrogate in a name", `{"\ud800":1}`},
		{"a byte that is not UTF-8", "\"\xff\""}, {"overlong UTF-8", "\"\xc0\xaf\""}, {"a surrogate in UTF-8", "\"\xed\xa0\x80\""}, {"UTF-8 cut short", "\"\xe2\x82\""},
		{"overflow", `1e400`}, {"negative overflow", `[-1e309]`},
		{"nothing", ``}, {"two values", `{} {}`}, {"a trailing comma", `[1,]`}, {"a trailing comma in an object", `{"a":1,}`}, {"a comment", `[/**/]`},
		{"a leading zero", `01`}, {"a plus sign", `+1`}, {"a bare point", `1.`}, {"NaN", `NaN`}, {"single quotes", `'a'`},
		{"a raw line feed in a string", "\"a\nb\""}, {"an unknown escape", `"\x41"`}, {"a short escape", `"\u41"`}, {"an open string", `"a`},
	} {
		refused("unreadable", "DX-JSON-1", "refused: "+c[0], c[1])
	}
	return all
}
