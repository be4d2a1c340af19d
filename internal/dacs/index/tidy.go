package index

import (
	"bytes"
	"cmp"
	"encoding/json"
	"slices"
	"strings"
	"unicode"
	"unicode/utf16"

	"golang.org/x/text/unicode/norm"

	"github.com/signeddir/signeddir/wire/dacs"
)

// tidy puts a summary in the form that the SDK's catalog client insists on
// (DX-SHOW-2). That client refuses a whole page for one untidy entry, so any
// seller could otherwise hide all the others. The signed listing is untouched.
func (l *Listing) tidy() {
	o, p := &l.Offering, &l.Pricing
	o.Title, o.Category = cmp.Or(label(o.Title, 200), l.ListingID), category(o.Category)
	tags := []string{}
	for _, tag := range o.Tags {
		if tag = label(tag, 32); tag != "" && len(tags) < 16 && !slices.Contains(tags, tag) {
			tags = append(tags, tag)
		}
	}
	o.Tags, p.PriceHint, p.Currency = tags, label(p.PriceHint, 16384), label(p.Currency, 200)
	for _, pct := range []*float64{p.MinPct, p.MaxPct} {
		if pct != nil && *pct == 0 {
			*pct = 0 // and not -0
		}
	}
	for _, member := range []*json.RawMessage{&o.Deliverable, &l.BuyerRequirement, &l.Terms} {
		if !portable(*member) {
			*member = nil
		}
	}
}

// label returns s in NFC and at most n UTF-16 code units long, with spaces for
// control characters, and no white space at either end.
func label(s string, n int) string {
	s = strings.Map(func(r rune) rune {
		if r < ' ' || r == 0x7f {
			return ' '
		}
		return r
	}, s)
	blank := func(r rune) bool { return unicode.IsSpace(r) || r == '\ufeff' }
	return strings.TrimFunc(cut(norm.NFC.String(strings.TrimFunc(s, blank)), n), blank)
}

// category returns a label of at most 32 parts, none of them empty.
func category(s string) string {
	var parts []string
	for part := range strings.SplitSeq(label(s, 200), ".") {
		if part = label(part, 200); part != "" && len(parts) < 32 {
			parts = append(parts, part)
		}
	}
	return cmp.Or(strings.Join(parts, "."), "services.other")
}

// cut shortens s to at most n UTF-16 code units.
func cut(s string, n int) string {
	for i, r := range s {
		if n -= utf16.RuneLen(r); n < 0 {
			return s[:i]
		}
	}
	return s
}

// portableDepth leaves room, within the client's 64 levels, for the page around
// a member.
const portableDepth = 56

// portable reports whether the client can read a member that a summary repeats:
// it is not nested too deeply, and no two names in it are the same in NFC.
func portable(member json.RawMessage) bool {
	if bytes.Count(member, []byte("["))+bytes.Count(member, []byte("{")) <= portableDepth && !bytes.ContainsFunc(member, func(r rune) bool { return r > unicode.MaxASCII }) {
		return true
	}
	var within func(v any, depth int) bool
	within = func(v any, depth int) bool {
		children, names := array(v), map[string]bool{}
		for name, child := range object(v) {
			children, names[norm.NFC.String(name)] = append(children, child), true
		}
		return depth >= 0 && len(names) == len(object(v)) && !slices.ContainsFunc(children, func(child any) bool { return !within(child, depth-1) })
	}
	v, err := dacs.Parse(member)
	return err == nil && within(v, portableDepth)
}
