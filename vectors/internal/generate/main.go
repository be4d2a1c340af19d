// Generate writes the vector files into the current folder. It uses no clock
// and no randomness, so it writes the same bytes each time.
//
// Verdicts and answers come from package model, and each must be the one that
// its case was written to show, or the generator panics. CBOR is built here, by
// hand, from SPEC.md: no expected result is read back from the code under test.
package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"slices"
)

// version changes when a reader of the old format would misread the new.
const version = 1

// An object is a JSON object. Its members are written in the order of their names.
type object = map[string]any

type testCase struct {
	Name     string
	Features []string // the optional ones that it needs
	Steps    []step
}

// A step is described in schema.json.
type step struct {
	Rules        []string `json:"rules,omitempty"`
	Note         string   `json:"note,omitempty"`
	Class        string   `json:"class,omitempty"`
	Diagnostic   string   `json:"diagnostic,omitempty"`
	Meaning      any      `json:"meaning,omitempty"`
	Record       string   `json:"record,omitempty"`
	UseCursor    string   `json:"useCursor,omitempty"`
	CursorSuffix string   `json:"cursorSuffix,omitempty"`
	SaveCursor   string   `json:"saveCursor,omitempty"`
	Expect       object   `json:"expect"`
	Request      object   `json:"request"`
}

type suite struct{ cases []*testCase }

func (s *suite) add(name string, steps ...step) *testCase {
	c := &testCase{Name: name, Steps: steps}
	s.cases = append(s.cases, c)
	return c
}

func main() {
	for name, data := range files() {
		if err := os.WriteFile(name, data, 0o644); err != nil {
			log.Fatal(err)
		}
	}
}

func files() map[string][]byte {
	build := func(description string, parts ...func(*suite)) []byte {
		var s suite
		for _, part := range parts {
			part(&s)
		}
		return s.encode(description)
	}
	return map[string][]byte{
		"records.json":  build("Digests and signatures, with the edge cases of Ed25519.", signing, forgeries, edgePoints, edgeScalars),
		"messages.json": build("Messages as writers produce them, other forms that readers accept, and malformed ones.", canonical, accepted, malformed, jsonRecords),
		"scenarios.json": build("A directory with state, step by step.",
			settingRanges, screening, checkOrder, conflicts, authorCap, eviction, hiddenRecords, rateLimit,
			expiry, listing, cursors, subscriptions, restarts, replication, framing),
		"large.json":   build("Scenarios that need long payloads or many records.", longPayloads, manyRecords),
		"authors.json": build("The optional feature authors: lists and subscriptions of some authors only.", authorFilter),
		"policy.json": build("The optional feature policy: blocking, pinning and the reserve rule.",
			policyRanges, blocking, pinning, reserve, inheritance, grace),
	}
}

// encode writes one step to a line, so that a change shows well in a diff.
func (s *suite) encode(description string) []byte {
	var b bytes.Buffer
	fmt.Fprintf(&b, "{\n\"version\": %d,\n\"description\": %s,\n\"cases\": [", version, compact(description))
	for i, c := range s.cases {
		var rules []string
		var lines [][]byte
		for _, st := range c.Steps {
			for _, rule := range st.Rules {
				if !slices.Contains(rules, rule) {
					rules = append(rules, rule)
				}
			}
			lines = append(lines, compact(st))
		}
		if i > 0 {
			b.WriteByte(',')
		}
		fmt.Fprintf(&b, "\n{\"name\":%s,\"rules\":%s,", compact(c.Name), compact(rules))
		if c.Features != nil {
			fmt.Fprintf(&b, "\"features\":%s,", compact(c.Features))
		}
		fmt.Fprintf(&b, "\"steps\":[\n  %s\n]}", bytes.Join(lines, []byte(",\n  ")))
	}
	b.WriteString("\n]\n}\n")
	return b.Bytes()
}

func compact(v any) []byte {
	var b bytes.Buffer
	e := json.NewEncoder(&b)
	e.SetEscapeHTML(false)
	if err := e.Encode(v); err != nil {
		panic(err)
	}
	return bytes.TrimSpace(b.Bytes())
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}
