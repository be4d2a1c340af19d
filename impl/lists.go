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
	sources                  []netip.Prefix // in order, and none inside another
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
	p := &policy{Policy: clonePolicy(given), sources: outermost(given.BlockedSources)}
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
	return p
}

// outermost sorts prefixes, and leaves out those that another contains.
func outermost(prefixes []netip.Prefix) (outer []netip.Prefix) {
	var all []netip.Prefix
	for _, p := range prefixes {
		if p.Addr().Is4In6() && p.Bits() >= 96 {
			p = netip.PrefixFrom(p.Addr().Unmap(), p.Bits()-96)
		}
		all = append(all, p.Masked())
	}
	slices.SortFunc(all, netip.Prefix.Compare)
	for _, p := range all {
		if len(outer) == 0 || !outer[len(outer)-1].Overlaps(p) {
			outer = append(outer, p)
		}
	}
	return outer
}

func (p *policy) blocksSource(a netip.Addr) bool {
	i, found := slices.BinarySearchFunc(p.sources, a, func(p netip.Prefix, a netip.Addr) int { return p.Addr().Compare(a) })
	return found || i > 0 && p.sources[i-1].Contains(a)
}

// screen is POL-2.
func (p *policy) screen(t *task) (refusal wire.Result, ok bool) {
	switch author := t.record.Author; {
	case p.blocked[author]:
		return wire.Result{Status: wire.Blocked, Message: "this relay's operator has blocked this author"}, false
	case p.AllowedAuthors != nil && !p.allowed[author]:
		return wire.Result{Status: wire.Blocked, Message: "this relay takes records only of the authors whom its operator has listed"}, false
	case p.blocksSource(t.address):
		return wire.Result{Status: wire.Blocked, Message: "this relay's operator has blocked publishes from this address"}, false
	}
	return wire.Result{}, true
}

// addressOf returns the IP address that a source stands for, or the zero Addr.
func addressOf(source string) netip.Addr {
	a, _ := netip.ParseAddr(source)
	return a.Unmap().WithZone("")
}
