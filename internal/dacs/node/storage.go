package node

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"regexp"
	"strings"
	"unicode/utf16"

	"github.com/signeddir/signeddir/wire/dacs"
)

// Code says why a storage read failed. It is empty for a successful one.
type Code string

// The verdicts: the node's own word that a program is not there, is private, or
// holds what breaks a limit.
const (
	NotFound  Code = "STORAGE_NOT_FOUND"
	NotPublic Code = "STORAGE_NOT_PUBLIC"
	Rejected  Code = "ARTIFACT_REJECTED"
)

// The outages, which say nothing about the program.
const (
	Unavailable     Code = "STORAGE_RPC_UNAVAILABLE"
	InvalidResponse Code = "STORAGE_INVALID_RESPONSE"
	Throttled       Code = "STORAGE_RATE_LIMITED"
)

// Outage reports whether the read brought no word from the node.
func (c Code) Outage() bool { return c == Unavailable || c == InvalidResponse || c == Throttled }

// The preflight's limits on a program's data.
const (
	maxDataNesting = 128
	maxDataBytes   = 262144
)

// Program is the current value of a storage program.
type Program struct {
	Owner string      // in canonical form
	Name  string      // in canonical form
	Data  dacs.Object // nil unless the data is an object
	Hash  string      // the content hash of Data
	Text  []byte      // Data as compact JSON
}

var dacsName = regexp.MustCompile(`^dacs[0-9]+[:-]`)

// CanonName returns the form in which program names are compared.
func CanonName(name string) string { return strings.ReplaceAll(name, "%3A", ":") }

// Length counts UTF-16 code units, as the limits on strings do.
func Length(s string) (n int) {
	for _, r := range s {
		n += utf16.RuneLen(r)
	}
	return n
}

// Read reads a storage program, once. A cancelled ctx gives Unavailable.
func (c *Client) Read(ctx context.Context, locator string) (Program, Code) {
	if !dacs.IsLocator(locator) {
		return Program{}, NotFound
	}
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	res, err := c.send(ctx, "/storage-program/"+locator, nil, nil)
	if errors.Is(err, ErrThrottled) {
		return Program{}, Throttled
	} else if err != nil {
		return Program{}, Unavailable
	}
	defer res.Body.Close()
	return Classify(locator, res.StatusCode, res.Body)
}

// Classify turns the reply to a storage read into a program, a verdict or an
// outage (DX-SCAN-4). Proxies send every status, so only the body can make a
// verdict. It reads at most one byte beyond MaxBody.
func Classify(locator string, status int, r io.Reader) (Program, Code) {
	body, err := io.ReadAll(io.LimitReader(r, MaxBody+1))
	switch {
	case len(body) > MaxBody && status/100 == 2 && bytes.HasPrefix(bytes.TrimSpace(body), []byte("{")):
		return Program{}, Rejected
	case len(body) > MaxBody || err != nil || status >= 500:
		return Program{}, Unavailable
	}

	reply, repeated := parseEnvelope(body)
	errorCode, _ := reply["errorCode"].(string)
	switch strings.ToUpper(strings.TrimSpace(errorCode)) {
	case "NOT_FOUND", "STORAGE_NOT_FOUND", "PROGRAM_NOT_FOUND", "DELETED":
		return Program{}, NotFound
	case "PERMISSION_DENIED":
		return Program{}, NotPublic
	}
	address, addressed := reply["storageAddress"].(string)
	owner, _ := reply["owner"].(string)
	name, _ := reply["programName"].(string)
	switch {
	case status/100 != 2:
		return Program{}, Unavailable
	case reply["success"] != true || owner == "" || name == "" || addressed && address != locator:
		return Program{}, InvalidResponse
	case repeated || Length(owner) > 512 || Length(name) > 1024:
		return Program{}, Rejected
	}

	p := Program{Owner: dacs.CanonOwner(owner), Name: CanonName(name)}
	switch data := reply["data"].(type) {
	case nil:
	case dacs.Object:
		if p.Text, err = dacs.Compact(data); err != nil || len(p.Text) > maxDataBytes || nesting(data) > maxDataNesting {
			return Program{}, Rejected
		}
		if p.Hash, err = dacs.ContentHash(data); err != nil {
			return Program{}, Rejected
		}
		p.Data = data
	default:
		if data == (refused{object: true}) || dacsName.MatchString(p.Name) {
			return Program{}, Rejected
		}
	}
	return p, ""
}

// refused stands for a member that is JSON, but that dacs.Parse will not take.
type refused struct{ object bool }

// parseEnvelope returns nil unless body is a JSON object. It tells bad content,
// which is the writer's doing, from a bad reply, which is the node's.
func parseEnvelope(body []byte) (reply dacs.Object, repeated bool) {
	if v, err := dacs.Parse(body); err == nil {
		reply, _ = v.(dacs.Object)
		return reply, false
	}
	reply = dacs.Object{}
	d := newDecoder(bytes.NewReader(body))
	err := members(d, func(name string) error {
		start := d.InputOffset()
		first, err := walk(d, 0, nil)
		if err != nil {
			return err
		}
		if _, ok := reply[name]; ok {
			repeated = true
		}
		if reply[name], err = dacs.Parse(bytes.TrimLeft(body[start:d.InputOffset()], ": \t\r\n")); err != nil {
			reply[name] = refused{object: first == json.Delim('{')}
		}
		return nil
	})
	if _, end := d.Token(); err != nil || !errors.Is(end, io.EOF) {
		return nil, false
	}
	return reply, repeated
}

func nesting(v any) (deepest int) {
	switch v := v.(type) {
	case dacs.Object:
		for _, item := range v {
			deepest = max(deepest, nesting(item))
		}
	case []any:
		for _, item := range v {
			deepest = max(deepest, nesting(item))
		}
	default:
		return 0
	}
	return deepest + 1
}
