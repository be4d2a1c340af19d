// Command artifacts writes the vector files into the working directory.
// It uses only the standard library: every expected value is stated
// here, and none is read back from an implementation.
package main

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"log"
	"os"
)

func main() {
	for name, text := range files() {
		if err := os.WriteFile(name, text, 0o644); err != nil {
			log.Fatal(err)
		}
	}
}

func files() map[string][]byte {
	var s suite
	for _, add := range []func(){s.listings, s.identities, s.legacyListings, s.markers, s.agreements, s.copies, s.pairs, s.bindings, s.registrations} {
		add()
	}
	return map[string][]byte{
		"canonical.json":  file("Reading JSON, its canonical form and its content hash.", canonicalCases()),
		"artifacts.json":  file("Signed DACS artifacts, each with its verdict.", s.cases),
		"graph.json":      file("Copies of bundles with all that they cite, each with its verdict.", graphCases()),
		"reputation.json": file("A seller's verified deals, and what they add up to.", reputationCases()),
	}
}

// file puts each case on a line of its own.
func file[T any](description string, cases []T) []byte {
	lines := make([][]byte, len(cases))
	for i, c := range cases {
		lines[i] = encode(c)
	}
	return fmt.Appendf(nil, "{\n\"version\": 1,\n\"description\": %q,\n\"cases\": [\n%s\n]\n}\n", description, bytes.Join(lines, []byte(",\n")))
}

// encode gives the canonical form too, of trees whose names are ASCII and whose
// strings are in NFC and hold no line or paragraph separator.
func encode(v any) []byte {
	var b bytes.Buffer
	e := json.NewEncoder(&b)
	e.SetEscapeHTML(false)
	if err := e.Encode(v); err != nil {
		log.Fatal(err)
	}
	return bytes.TrimSpace(b.Bytes())
}

func sha(text []byte) string { return fmt.Sprintf("%x", sha256.Sum256(text)) }
