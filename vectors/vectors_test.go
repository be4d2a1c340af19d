package vectors

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"io/fs"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/fxamacker/cbor/v2"
	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/signeddir/signeddir/internal/testkit/fatal"
)

var caseFiles = slices.DeleteFunc(fatal.Must(fs.Glob(FS, "*.json")), func(name string) bool { return name == "schema.json" })

type testCase struct {
	Name  string
	Rules []string
	Steps []struct {
		Class, Diagnostic string
		Meaning           any
		Request           struct{ Op, Kind, Bytes string }
		Expect            struct {
			Bytes, Status string
			Malformed     bool
		}
	}
}

func casesOf(t *testing.T, names ...string) (all []testCase) {
	for _, name := range names {
		var file struct{ Cases []testCase }
		fatal.If(t, json.Unmarshal(fatal.Must(FS.ReadFile(name)), &file))
		all = append(all, file.Cases...)
	}
	return all
}

func TestFilesFitTheSchema(t *testing.T) {
	schema := fatal.Must(jsonschema.NewCompiler().Compile("schema.json"))
	validate := func(data []byte) error {
		return schema.Validate(fatal.Must(jsonschema.UnmarshalJSON(bytes.NewReader(data))))
	}
	for _, name := range caseFiles {
		if err := validate(fatal.Must(FS.ReadFile(name))); err != nil {
			t.Errorf("%s: %.2000v", name, err)
		}
	}
	for old, wrong := range map[string]string{
		`"version": 1`: `"version": 2`, `"digest":"`: `"digest":"0`, `"valid":true`: `"valid":1`, `"op":"verify"`: `"op":"clock"`,
		`"expect"`: `"expected"`, `"REC-3"`: `"rec3"`,
	} {
		if validate(bytes.Replace(fatal.Must(FS.ReadFile("records.json")), []byte(old), []byte(wrong), 1)) == nil {
			t.Errorf("the schema allows %s in place of %s", wrong, old)
		}
	}
}

// Every rule of these families is checked, but for those that no sequence of
// Annex A can show.
func TestRulesAndStatuses(t *testing.T) {
	families := strings.Fields("REC SET TIME PUB EVI RATE FEED READ LIST GET SUB RUN REP ENC WS")
	beyond := strings.Fields("TIME-3 ENC-8 TIME-4 RUN-4 PUB-15 PUB-16 PUB-19 RATE-3 RATE-4 GET-2 SUB-4 REP-6 REP-7 REP-8 REP-9 REP-11 WS-4")
	named := map[string]bool{"PUB-18": true} // by each step that expects one of its members
	statuses, names := map[string]bool{}, map[string]bool{}
	for _, c := range casesOf(t, caseFiles...) {
		if names[c.Name] {
			t.Errorf("two cases are named %q", c.Name)
		}
		names[c.Name] = true
		for _, rule := range c.Rules {
			named[rule] = true
		}
		for _, s := range c.Steps {
			statuses[s.Expect.Status] = true
		}
	}
	for _, m := range regexp.MustCompile(`\*\*(([A-Z]+)-\d+)\*\*`).FindAllStringSubmatch(string(fatal.Must(os.ReadFile("../SPEC.md"))), -1) {
		if rule := m[1]; !named[rule] && slices.Contains(families, m[2]) && !slices.Contains(beyond, rule) {
			t.Errorf("no vector checks %s", rule)
		}
		delete(named, m[1])
	}
	for rule := range named {
		t.Errorf("SPEC.md has no rule %s", rule)
	}
	for _, status := range strings.Fields("stored duplicate disabled malformed too_large bad_timestamp rate_limited bad_signature stale full") {
		if !statuses[status] {
			t.Errorf("no vector expects %s", status)
		}
	}
}

// The generator writes CBOR by hand, so a library reads it back.
func TestCanonicalMessagesByALibrary(t *testing.T) {
	encoding := fatal.Must(cbor.CoreDetEncOptions().EncMode())
	notation := fatal.Must(cbor.DiagOptions{}.DiagMode())
	var asJSON func(v any) any
	asJSON = func(v any) any {
		switch v := v.(type) {
		case []byte:
			return hex.EncodeToString(v)
		case []any:
			for i := range v {
				v[i] = asJSON(v[i])
			}
		case map[any]any:
			m := map[string]any{}
			for key, value := range v {
				m[key.(string)] = asJSON(value)
			}
			return m
		}
		return v
	}
	for _, c := range casesOf(t, "messages.json") {
		s := c.Steps[0]
		if s.Expect.Malformed != (s.Class != "") {
			t.Errorf("%s: exactly the malformed have a class", c.Name)
		}
		if s.Expect.Malformed {
			continue
		}
		var value any
		data := fatal.Must(hex.DecodeString(s.Expect.Bytes))
		if err := cbor.Unmarshal(data, &value); err != nil || !bytes.Equal(fatal.Must(encoding.Marshal(value)), data) {
			t.Errorf("%s: the expected bytes are not deterministic CBOR (%v)", c.Name, err)
		}
		if s.Meaning == nil {
			continue
		}
		if got, want := fatal.Must(json.Marshal(asJSON(value))), fatal.Must(json.Marshal(s.Meaning)); !bytes.Equal(got, want) {
			t.Errorf("%s: the bytes mean %s, not %s", c.Name, got, want)
		}
		// The library escapes what is not ASCII.
		if got := fatal.Must(notation.Diagnose(data)); got != s.Diagnostic && !strings.Contains(got, `\u`) {
			t.Errorf("%s: the notation is %s, not %s", c.Name, got, s.Diagnostic)
		}
	}
}
