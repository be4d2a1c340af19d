// Package jsonobject splits a JSON object into its members. Decoding into a
// struct would ignore the case of names, and let a repeated one or a null pass.
package jsonobject

import (
	"bytes"
	"encoding/json"
)

// A Member is a name, unescaped, and the text of its value.
type Member struct {
	Name  string
	Value json.RawMessage
}

// Split returns the members of data, which must be valid JSON, in their order
// and with any repeats. It reports whether data is an object.
func Split(data []byte) (members []Member, ok bool) {
	dec := json.NewDecoder(bytes.NewReader(data))
	if open, _ := dec.Token(); open != json.Delim('{') {
		return nil, false
	}
	for dec.More() {
		token, _ := dec.Token()
		var m Member
		if m.Name, ok = token.(string); !ok || dec.Decode(&m.Value) != nil {
			return nil, false
		}
		members = append(members, m)
	}
	return members, true
}
