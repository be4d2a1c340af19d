package node

import (
	"encoding/json"
	"errors"
	"io"
)

// Replies are read as streams of tokens. That has no limit on nesting, so no
// transaction can make the page that holds it unreadable.

func newDecoder(r io.Reader) *json.Decoder {
	d := json.NewDecoder(r)
	d.UseNumber()
	return d
}

// walk consumes one value, which lies at the given depth, and returns its first
// token. If visit is not nil, it is given each string value with its depth.
func walk(d *json.Decoder, depth int, visit func(s string, depth int)) (json.Token, error) {
	first, err := d.Token()
	if err != nil {
		return nil, err
	}
	return first, walkFrom(d, first, depth, visit)
}

// walkFrom is walk for a value whose first token has been read.
func walkFrom(d *json.Decoder, token json.Token, depth int, visit func(string, int)) (err error) {
	var inObject []bool // for each open container
	for isName := false; ; {
		switch token {
		case json.Delim('{'), json.Delim('['):
			inObject = append(inObject, token == json.Delim('{'))
		case json.Delim('}'), json.Delim(']'):
			inObject, isName = inObject[:len(inObject)-1], false
		default:
			if s, ok := token.(string); ok && !isName && visit != nil {
				visit(s, depth+len(inObject))
			}
		}
		if len(inObject) == 0 {
			return nil
		}
		isName = inObject[len(inObject)-1] && !isName
		if token, err = d.Token(); err != nil {
			return err
		}
	}
}

// members consumes an object. The function each must consume a member's value.
func members(d *json.Decoder, each func(name string) error) error {
	if token, err := d.Token(); err != nil {
		return err
	} else if token != json.Delim('{') {
		return errors.New("expected an object")
	}
	return remainingMembers(d, each)
}

func remainingMembers(d *json.Decoder, each func(name string) error) error {
	for d.More() {
		token, err := d.Token()
		if err != nil {
			return err
		}
		name, _ := token.(string)
		if err := each(name); err != nil {
			return err
		}
	}
	_, err := d.Token()
	return err
}
