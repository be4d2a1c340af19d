package rig

import (
	"github.com/signeddir/signeddir/model"
	"github.com/signeddir/signeddir/wire"
)

// ModelPolicy is p in the model's types.
func ModelPolicy(p wire.Policy) model.Policy {
	keys := func(authors []wire.PublicKey) (keys [][]byte) {
		if authors != nil {
			keys = [][]byte{}
		}
		for _, author := range authors {
			keys = append(keys, author[:])
		}
		return keys
	}
	return model.Policy{
		ReservedEntries: p.ReservedEntries, NetworkShare: p.NetworkShare, BlockedSources: p.BlockedSources,
		PinnedAuthors: keys(p.PinnedAuthors), BlockedAuthors: keys(p.BlockedAuthors), AllowedAuthors: keys(p.AllowedAuthors),
	}
}
