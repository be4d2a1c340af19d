package config

import (
	"cmp"
	"encoding/json"

	"github.com/signeddir/signeddir/wire"
)

// unset stands for a reservedEntries that the file does not give. Its default
// depends on maxTotalEntries, which may come later. No number is read as this.
const unset = -1 << 63

// addPolicyReaders adds the keys of SPEC.md, section 15. Once they are read,
// call finishPolicy.
func addPolicyReaders(r map[string]reader, p *wire.Policy) {
	p.ReservedEntries = unset
	r["reservedEntries"] = scalarReader(&p.ReservedEntries)
	r["networkShare"] = scalarReader(&p.NetworkShare)
	r["pinnedAuthors"] = listReader(&p.PinnedAuthors, aKey, parsePublicKey)
	r["blockedAuthors"] = listReader(&p.BlockedAuthors, aKey, parsePublicKey)
	r["blockedSources"] = listReader(&p.BlockedSources, aPrefix, parsePrefix)
	r["allowedAuthors"] = func(name string, value json.RawMessage) error {
		p.AllowedAuthors = []wire.PublicKey{} // Taking out the last key must not let everyone in.
		return listReader(&p.AllowedAuthors, aKey, parsePublicKey)(name, value)
	}
}

func finishPolicy(p *wire.Policy, s wire.Settings, running *wire.Settings) error {
	inForce := *cmp.Or(running, &s)
	if p.ReservedEntries == unset {
		p.ReservedEntries = wire.DefaultPolicy(inForce).ReservedEntries
	} else if err := p.Validate(s); err != nil {
		return err
	}
	return p.Validate(inForce)
}

// ParsePolicy reads a JSON object that has only the keys of a policy, for a
// directory with the settings s.
func ParsePolicy(object json.RawMessage, s wire.Settings) (wire.Policy, error) {
	p, r := wire.DefaultPolicy(s), map[string]reader{}
	addPolicyReaders(r, &p)
	err := readObject("policy", object, r)
	if err == nil {
		err = finishPolicy(&p, s, nil)
	}
	return p, err
}
