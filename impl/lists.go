package impl

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"net/netip"
	"slices"

	"github.com/signeddir/signeddir/wire"
)

// A policy is a wire.Policy with its lists in a form that is quick to ask. It
// never changes.
type policy struct {
	wire.Policy
	pinned, blocked, allowed authorSet
	sources                  map[netip.Prefix]bool
	sourceBits               []int // the lengths of those
	summary                  summary
}

type authorSet map[wire.PublicKey]bool

// A summary is what the folder keeps of a policy: enough to tell whether its
// lists of authors have changed. With no such list, it is zero.
type summary struct {
	Digest string `json:"digest"`
	Pinned int    `json:"pinned"`
}

func (s summary) encode() []byte {
	b, _ := json.Marshal(s) // A plain struct always encodes.
	return b
}

func clonePolicy(p wire.Policy) wire.Policy {
	p.PinnedAuthors, p.BlockedAuthors = slices.Clone(p.PinnedAuthors), slices.Clone(p.BlockedAuthors)
	p.AllowedAuthors, p.BlockedSources = slices.Clone(p.AllowedAuthors), slices.Clone(p.BlockedSources)
	return p
}

func newPolicy(given wire.Policy) *policy {
	p := &policy{Policy: clonePolicy(given), sources: map[netip.Prefix]bool{}}
	digest := sha256.New()
	read := func(authors []wire.PublicKey) authorSet {
		set := make(authorSet, len(authors))
		for _, author := range authors {
			set[author] = true
		}
		fmt.Fprintln(digest, len(set))
		for _, author := range slices.SortedFunc(maps.Keys(set), func(a, b wire.PublicKey) int { return bytes.Compare(a[:], b[:]) }) {
			digest.Write(author[:])
		}
		return set
	}
	p.pinned, p.blocked, p.allowed = read(p.PinnedAuthors), read(p.BlockedAuthors), read(p.AllowedAuthors)
	if closed := p.AllowedAuthors != nil; closed || len(p.pinned)+len(p.blocked) > 0 {
		p.summary = summary{fmt.Sprintf("%x %t", digest.Sum(nil), closed), len(p.pinned)}
	}

	for _, prefix := range p.BlockedSources {
		if prefix.Addr().Is4In6() && prefix.Bits() >= 96 {
			prefix = netip.PrefixFrom(prefix.Addr().Unmap(), prefix.Bits()-96)
		}
		p.sources[prefix.Masked()] = true
		if !slices.Contains(p.sourceBits, prefix.Bits()) {
			p.sourceBits = append(p.sourceBits, prefix.Bits())
		}
	}
	return p
}

// screen is POL-2.
func (p *policy) screen(t *task) (refusal wire.Result, ok bool) {
	switch author := t.record.Author; {
	case p.blocked[author]:
		return wire.Result{Status: wire.Blocked, Message: "this relay's operator has blocked this author"}, false
	case p.AllowedAuthors != nil && !p.allowed[author]:
		return wire.Result{Status: wire.Blocked, Message: "this relay takes records only of the authors whom its operator has listed"}, false
	}
	for _, bits := range p.sourceBits {
		// A length that does not suit the address gives the zero Prefix, which is not listed.
		if prefix, _ := t.address.Prefix(bits); p.sources[prefix] {
			return wire.Result{Status: wire.Blocked, Message: "this relay's operator has blocked publishes from this address"}, false
		}
	}
	return wire.Result{}, true
}

// addressOf returns the IP address that a source stands for, or the zero Addr.
func addressOf(source string) netip.Addr {
	a, _ := netip.ParseAddr(source)
	return a.Unmap().WithZone("")
}
