package wire

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"errors"
	"strconv"
	"strings"

	"github.com/signeddir/signeddir/internal/text/jsonobject"
)

type recordJSON struct {
	Author    string `json:"authorPubkey"`
	Timestamp int64  `json:"timestamp"`
	Payload   []byte `json:"payload"`
	Signature string `json:"signature"`
}

func jsonForm(r *Record) recordJSON {
	payload := r.Payload
	if payload == nil {
		payload = []byte{}
	}
	return recordJSON{r.Author.String(), r.Timestamp, payload, hex.EncodeToString(r.Signature[:])}
}

// MarshalJSON writes the record as ENC-6 says.
func (r Record) MarshalJSON() ([]byte, error) { return json.Marshal(jsonForm(&r)) }

// UnmarshalJSON reads exactly one record (ENC-7). After an error, r is
// unchanged.
func (r *Record) UnmarshalJSON(data []byte) error {
	members, err := jsonMembers(data)
	if err != nil {
		return err
	}
	var record Record
	for _, field := range []struct {
		name string
		read func(raw json.RawMessage) error
	}{
		{"authorPubkey", func(raw json.RawMessage) error { return jsonHex("authorPubkey", raw, record.Author[:]) }},
		{"timestamp", func(raw json.RawMessage) error { return jsonTimestamp(raw, &record.Timestamp) }},
		{"payload", func(raw json.RawMessage) error { return jsonPayload(raw, &record.Payload) }},
		{"signature", func(raw json.RawMessage) error { return jsonHex("signature", raw, record.Signature[:]) }},
	} {
		raw, ok := members[field.name]
		if !ok {
			return malformed("%s is missing", field.name)
		}
		if err := field.read(raw); err != nil {
			return err
		}
	}
	*r = record
	return nil
}

func jsonMembers(data []byte) (map[string]json.RawMessage, error) {
	if !json.Valid(data) {
		err := json.Unmarshal(data, new(json.RawMessage))
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			if before := data[:max(syntax.Offset-1, 0)]; bytes.ContainsRune(before, '\n') {
				return nil, malformed("the record is not valid JSON: line %d: %v", 1+bytes.Count(before, []byte("\n")), err)
			}
		}
		return nil, malformed("the record is not valid JSON: %v", err)
	}
	all, ok := jsonobject.Split(data)
	if !ok {
		return nil, malformed("the record must be a JSON object")
	}
	members := map[string]json.RawMessage{}
	for _, m := range all {
		if _, seen := members[m.Name]; seen {
			return nil, malformed("the member %.32q is repeated", m.Name)
		}
		members[m.Name] = m.Value
	}
	return members, nil
}

func jsonString(name string, raw json.RawMessage) (text string, err error) {
	if raw[0] == '"' && bytes.IndexByte(raw, '\\') < 0 { // Spare a payload two more scans.
		return string(raw[1 : len(raw)-1]), nil
	}
	if raw[0] != '"' || json.Unmarshal(raw, &text) != nil {
		return "", malformed("%s must be a string", name)
	}
	return text, nil
}

func jsonHex(name string, raw json.RawMessage, into []byte) error {
	text, err := jsonString(name, raw)
	if err != nil {
		return err
	}
	return decodeHex(name, into, text)
}

func jsonTimestamp(raw json.RawMessage, into *int64) error {
	n, err := strconv.ParseUint(string(raw), 10, 53)
	if err != nil || n == 0 {
		return malformed("timestamp must be Unix seconds in plain digits, from 1 to 2^53-1, not %.32q", []byte(raw))
	}
	*into = int64(n)
	return nil
}

func jsonPayload(raw json.RawMessage, into *[]byte) error {
	text, err := jsonString("payload", raw)
	if err != nil {
		return err
	}
	enc := base64.StdEncoding
	if strings.ContainsAny(text, "-_") {
		enc = base64.URLEncoding
	}
	if !strings.Contains(text, "=") {
		enc = enc.WithPadding(base64.NoPadding)
	}
	if *into, err = enc.DecodeString(text); err != nil {
		return malformed("payload must be base64: %v", err)
	}
	return nil
}
