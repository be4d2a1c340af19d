package wire

import (
	"fmt"
	"net/netip"
)

// A Policy is what an operator lets into a directory (SPEC.md, section 15).
// Start from [DefaultPolicy]. The zero Policy is valid, and refuses nothing.
type Policy struct {
	// ReservedEntries is how many of the last places under MaxTotalEntries are
	// kept for networks that hold few records. 0 turns the reserve rule off.
	ReservedEntries int64 `json:"reservedEntries"`
	// NetworkShare is how many records one network, an IPv4 /24 or an IPv6 /48,
	// may hold once the reserve is reached.
	NetworkShare int64 `json:"networkShare"`
	// PinnedAuthors stand outside MaxTotalEntries and the reserve, and are never
	// evicted for room. Their records still expire.
	PinnedAuthors []PublicKey `json:"pinnedAuthors,omitzero"`
	// BlockedAuthors are refused by every route, even if they are also pinned or
	// allowed, and what is held of them is deleted.
	BlockedAuthors []PublicKey `json:"blockedAuthors,omitzero"`
	// AllowedAuthors, unless it is nil, are the only ones whose records are
	// taken. An empty list allows nobody. Nothing that is held is deleted.
	AllowedAuthors []PublicKey `json:"allowedAuthors,omitzero"`
	// BlockedSources may not publish. They may still read.
	BlockedSources []netip.Prefix `json:"blockedSources,omitzero"`
}

// DefaultPolicy returns the policy of a directory whose operator has set none:
// a fifth of the places are reserved, and each network's share is 4.
func DefaultPolicy(s Settings) Policy {
	return Policy{ReservedEntries: s.MaxTotalEntries / 5, NetworkShare: 4}
}

// Validate names the first key that is out of range for a directory with the
// settings s (POL-1).
func (p Policy) Validate(s Settings) error {
	if p.ReservedEntries < 0 || p.ReservedEntries > s.MaxTotalEntries {
		return fmt.Errorf("reservedEntries must be a whole number from 0 to maxTotalEntries (%d), not %d", s.MaxTotalEntries, p.ReservedEntries)
	}
	if p.NetworkShare < min(p.ReservedEntries, 1) || p.NetworkShare > MaxInteger {
		return fmt.Errorf("networkShare must be a whole number from 1 to %d, not %d", int64(MaxInteger), p.NetworkShare)
	}
	for i, prefix := range p.BlockedSources {
		if !prefix.IsValid() {
			return fmt.Errorf("blockedSources[%d] is not a valid prefix", i)
		}
	}
	return nil
}
