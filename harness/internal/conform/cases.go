// Package conform holds an implementation of the signed directory, the subject,
// against SPEC.md.
//
// [Run] drives a subject through the adapter protocol of Annex A: first the
// vectors, then random sequences that the model answers. It fills a [Report],
// as package blackbox does for a whole relay. [Adapter] makes a subject of
// package impl.
package conform

import (
	"bytes"
	"crypto/ed25519"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/signeddir/signeddir/internal/text/printable"
	"github.com/signeddir/signeddir/internal/text/textfile"
	"github.com/signeddir/signeddir/vectors"
	"github.com/signeddir/signeddir/wire"
)

// formatVersion is the version of vectors/schema.json that this package reads.
const formatVersion = 1

// A File is a vector file. vectors/schema.json describes its parts.
type File struct {
	Name        string `json:"-"`
	Version     int    `json:"version"`
	Description string `json:"description"`
	Cases       []Case `json:"cases"`
}

// A Case passes if each of its steps does.
type Case struct {
	Name     string   `json:"name"`
	Rules    []string `json:"rules"`
	Features []string `json:"features,omitempty"` // the optional ones that it needs
	Steps    []Step   `json:"steps"`
}

// A Step is one request to the adapter, and what its answer must mean.
type Step struct {
	Rules        []string `json:"rules,omitempty"`
	Note         string   `json:"note,omitempty"`
	Diagnostic   string   `json:"diagnostic,omitempty"`
	Record       string   `json:"record,omitempty"`
	UseCursor    string   `json:"useCursor,omitempty"`
	CursorSuffix string   `json:"cursorSuffix,omitempty"`
	SaveCursor   string   `json:"saveCursor,omitempty"`
	Expect       Expect   `json:"expect"`
	Request      Request  `json:"request"`
}

// A Request is a line of the adapter's input.
type Request struct {
	Op           string          `json:"op"`
	Settings     *wire.Settings  `json:"settings,omitempty"`
	Policy       json.RawMessage `json:"policy,omitempty"`
	Now          *int64          `json:"now,omitempty"`
	Connection   string          `json:"connection,omitempty"`
	Source       string          `json:"source,omitempty"`
	Kind         string          `json:"kind,omitempty"`
	Bytes        Hex             `json:"bytes,omitzero"`
	Seed         Hex             `json:"seed,omitzero"`
	AuthorPubkey Hex             `json:"authorPubkey,omitzero"`
	Timestamp    int64           `json:"timestamp,omitempty"`
	Payload      Hex             `json:"payload,omitzero"`
	Signature    Hex             `json:"signature,omitzero"`
}

// An Answer is a line of the adapter's output.
type Answer struct {
	Error        *string  `json:"error,omitempty"`
	Features     []string `json:"features,omitzero"`
	Reply        Hex      `json:"reply,omitzero"`
	Messages     []Hex    `json:"messages,omitzero"`
	Status       string   `json:"status,omitempty"`
	AuthorPubkey Hex      `json:"authorPubkey,omitzero"`
	Signature    Hex      `json:"signature,omitzero"`
	Digest       Hex      `json:"digest,omitzero"`
	Valid        *bool    `json:"valid,omitempty"`
	Bytes        Hex      `json:"bytes,omitzero"`
	Malformed    bool     `json:"malformed,omitempty"`
}

// Expect is the meaning of an answer. An absent member is not compared.
type Expect struct {
	ID                *int64   `json:"id,omitempty"`
	OrID              *int64   `json:"orId,omitempty"`
	Type              string   `json:"type,omitempty"`
	Status            string   `json:"status,omitempty"`
	Now               *int64   `json:"now,omitempty"`
	ToleranceSeconds  int64    `json:"toleranceSeconds,omitempty"`
	HeldTimestamp     int64    `json:"heldTimestamp,omitempty"`
	RetryAfterSeconds int64    `json:"retryAfterSeconds,omitempty"`
	Records           []string `json:"records,omitzero"`
	More              *bool    `json:"more,omitempty"`
	BehindAtLeast     int64    `json:"behindAtLeast,omitempty"`

	ErrorNames   string `json:"errorNames,omitempty"`
	AuthorPubkey Hex    `json:"authorPubkey,omitzero"`
	Signature    Hex    `json:"signature,omitzero"`
	Digest       Hex    `json:"digest,omitzero"`
	Valid        *bool  `json:"valid,omitempty"`
	Bytes        Hex    `json:"bytes,omitzero"`
	Malformed    bool   `json:"malformed,omitempty"`
}

// Hex is bytes that JSON holds as lower-case hex. It is nil only if absent.
type Hex []byte

// MarshalText implements [encoding.TextMarshaler].
func (h Hex) MarshalText() ([]byte, error) { return hex.AppendEncode(nil, h), nil }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (h *Hex) UnmarshalText(text []byte) (err error) {
	if *h, err = hex.AppendDecode(Hex{}, text); err != nil || bytes.ContainsAny(text, "ABCDEF") {
		return fmt.Errorf("%.24q is not lower-case hex", text)
	}
	return nil
}

// KeyOf returns the key of an author of the vectors.
func KeyOf(author string) ed25519.PrivateKey {
	seed := sha256.Sum256([]byte("signeddir vectors: " + author))
	return ed25519.NewKeyFromSeed(seed[:])
}

// Vectors returns the files of package vectors.
func Vectors() (files []File, err error) {
	names := []string{"records.json", "messages.json", "scenarios.json", "large.json"}
	all, _ := fs.Glob(vectors.FS, "*.json") // The pattern is valid.
	optional := slices.DeleteFunc(all, func(name string) bool { return name == "schema.json" || slices.Contains(names, name) })
	for _, name := range append(names, optional...) {
		f := File{Name: name}
		data, err := vectors.FS.ReadFile(name)
		if err == nil {
			err = json.Unmarshal(data, &f)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		files = append(files, f)
	}
	return files, nil
}

var schema = sync.OnceValues(func() (*jsonschema.Schema, error) {
	data, _ := vectors.FS.ReadFile("schema.json") // It is embedded.
	doc, err := jsonschema.UnmarshalJSON(bytes.NewReader(data))
	c := jsonschema.NewCompiler()
	if err = errors.Join(err, c.AddResource("signeddir:schema.json", doc)); err != nil {
		return nil, err
	}
	return c.Compile("signeddir:schema.json")
})

// ReadFile reads a user's file of cases, and says what is wrong with it.
func ReadFile(path string) (File, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return File{}, err
	}
	f := File{Name: filepath.Base(path)}
	if err := f.parse(textfile.Decode(data)); err != nil {
		return File{}, fmt.Errorf("%s: %w", path, err)
	}
	return f, nil
}

func (f *File) parse(data []byte) error {
	var head struct{ Version int }
	err := json.Unmarshal(data, &head)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return fmt.Errorf("line %d: not JSON: %w", 1+bytes.Count(data[:syntax.Offset], []byte("\n")), err)
	}
	if head.Version > formatVersion {
		return fmt.Errorf("the file has version %d, and this release reads version %d", head.Version, formatVersion)
	}
	s, err := schema()
	if err != nil {
		return err
	}
	doc, _ := jsonschema.UnmarshalJSON(bytes.NewReader(data)) // It is JSON.
	if invalid, ok := errors.AsType[*jsonschema.ValidationError](s.Validate(doc)); ok {
		for len(invalid.Causes) > 0 {
			invalid = invalid.Causes[0]
		}
		return fmt.Errorf("not a file of cases: %s", printable.Cut(invalid.Error(), 300))
	}
	if err := json.Unmarshal(data, f); err != nil {
		return err
	}
	for _, c := range f.Cases {
		if err := c.check(); err != nil {
			return fmt.Errorf("case %q: %w", c.Name, err)
		}
	}
	return nil
}

// check finds the faults that a schema cannot, which would be blamed on the subject.
func (c Case) check() error {
	var started bool
	var cursors, records []string
	for i, s := range c.Steps {
		op, name := s.Request.Op, strings.Split(s.UseCursor, ".")[0]
		started, records = started || op == "reset", append(records, s.Record)
		unknown := slices.IndexFunc(s.Expect.Records, func(label string) bool { return !slices.Contains(records, label) })
		switch b := s.Request.Bytes; {
		case !started && op != "sign" && op != "verify" && op != "recode":
			return fmt.Errorf("step %d: %s comes before any reset", i+1, op)
		case name != "" && !slices.Contains(cursors, name):
			return fmt.Errorf("step %d: no earlier step saves the cursor %q", i+1, name)
		case name != "" && (len(b) == 0 || b[0] < 0xa0 || b[0] > 0xb6):
			return fmt.Errorf("step %d: useCursor needs bytes that are a short CBOR map", i+1)
		case unknown >= 0:
			return fmt.Errorf("step %d: no earlier step has the record %q", i+1, s.Expect.Records[unknown])
		}
		cursors = append(cursors, s.SaveCursor)
	}
	return nil
}

// encode returns a file of the one case, with a step to a line.
func (c Case) encode(description string) []byte {
	var rules, lines []string
	for _, s := range c.Steps {
		rules, lines = append(rules, s.Rules...), append(lines, compact(s))
	}
	return fmt.Appendf(nil, "{\"version\":%d,\"description\":%s,\"cases\":[\n{\"name\":%s,\"rules\":%s,\"steps\":[\n  %s\n]}]}\n",
		formatVersion, compact(description), compact(c.Name), compact(sortRules(rules)), strings.Join(lines, ",\n  "))
}

func compact(v any) string {
	data, _ := json.Marshal(v) // The types of this file always encode.
	return string(data)
}
