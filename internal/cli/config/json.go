package config

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/signeddir/signeddir/internal/text/jsonobject"
	"github.com/signeddir/signeddir/internal/text/printable"
)

// A reader stores the value of the member with this full name.
type reader func(name string, value json.RawMessage) error

// checkSyntax gives the line of a fault, and names the usual ones.
func checkSyntax(data []byte) error {
	if len(bytes.TrimSpace(data)) == 0 {
		return errors.New(`the file is empty; the least that enables a relay is {"signedDirectory":{"enabled":true}}`)
	}
	err := json.Unmarshal(data, new(json.RawMessage))
	syntax, ok := errors.AsType[*json.SyntaxError](err)
	if !ok {
		return err
	}
	at := max(syntax.Offset-1, 0)
	before, rest := data[:at], string(data[at:])
	cause := printable.String(err.Error())
	switch {
	case strings.HasPrefix(cause, "unexpected end"):
	case bytes.IndexByte(data, 0) >= 0:
		cause = "it has zero bytes; save it as UTF-8"
	case rest[0] == '/' || rest[0] == '#':
		cause = "JSON has no comments"
	case (rest[0] == '}' || rest[0] == ']') && bytes.HasSuffix(bytes.TrimSpace(before), []byte(",")):
		cause = "JSON allows no comma before " + rest[:1]
	case rest[0] == '\'' || strings.HasPrefix(rest, "“") || strings.HasPrefix(rest, "”"):
		cause = `JSON needs straight double quotes (")`
	}
	breaks := bytes.Count(before, []byte("\n")) + bytes.Count(before, []byte("\r")) - bytes.Count(before, []byte("\r\n"))
	return fmt.Errorf("line %d: not valid JSON: %s", 1+breaks, cause)
}

func mustBe(name, what string, value json.RawMessage) error {
	return fmt.Errorf("%s must be %s, not %s", name, what, printable.Cut(printable.WithoutSecrets(strings.Join(strings.Fields(string(value)), " ")), 80))
}

func readObject(name string, value json.RawMessage, readers map[string]reader) error {
	all, ok := jsonobject.Split(value)
	if !ok {
		return mustBe(name, "a JSON object", value)
	}
	seen := map[string]bool{}
	for _, m := range all {
		read, known := readers[m.Name]
		if !known {
			return fmt.Errorf("%s has an unknown key \"%s\"; %s", name, printable.Cut(m.Name, 80), suggest(m.Name, slices.Sorted(maps.Keys(readers))))
		}
		if seen[m.Name] {
			return fmt.Errorf("%s.%s is given twice", name, m.Name)
		}
		seen[m.Name] = true
		if err := read(name+"."+m.Name, m.Value); err != nil {
			return err
		}
	}
	return nil
}

func scalarReader(into any) reader {
	return func(name string, value json.RawMessage) error {
		switch into := into.(type) {
		case *bool:
			if *into = string(value) == "true"; !*into && string(value) != "false" {
				return mustBe(name, "true or false", value)
			}
		case *string:
			if value[0] != '"' || json.Unmarshal(value, into) != nil {
				return mustBe(name, "a string", value)
			}
		case *int64:
			// 1e4 and 10000.0 are whole too. Below 2^53 a float is exact.
			n, err := strconv.ParseFloat(string(value), 64)
			if err != nil || n != math.Trunc(n) || math.Abs(n) >= 1<<53 {
				return mustBe(name, "a whole number below 2^53", value)
			}
			*into = int64(n)
		}
		return nil
	}
}

func listReader[T any](into *[]T, what string, parse func(string) (T, bool)) reader {
	return func(name string, value json.RawMessage) error {
		var items []json.RawMessage
		if value[0] != '[' || json.Unmarshal(value, &items) != nil {
			return mustBe(name, "an array of strings", value)
		}
		for i, item := range items {
			var text string
			err := json.Unmarshal(item, &text)
			parsed, ok := parse(strings.TrimSpace(text))
			if err != nil || !ok {
				return mustBe(fmt.Sprintf("%s[%d]", name, i), what, item)
			}
			*into = append(*into, parsed)
		}
		return nil
	}
}

// suggest names the known key that was probably meant, or else all of them.
func suggest(typed string, known []string) string {
	best, least := "", 4
	for _, name := range known {
		if d := levenshtein.ComputeDistance(strings.ToLower(typed[:min(len(typed), 64)]), strings.ToLower(name)); d < least {
			best, least = name, d
		}
	}
	if best == "" {
		return "the keys are " + strings.Join(known, ", ")
	}
	return fmt.Sprintf("did you mean %q?", best)
}
