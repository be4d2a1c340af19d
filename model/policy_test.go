package model_test

import (
	"crypto/ed25519"
	"encoding/json"
	"fmt"
	"net/netip"
	"testing"

	"github.com/signeddir/signeddir/model"
	"github.com/signeddir/signeddir/wire"
)

// policy reads the member of an adapter's request.
func (r *replay) policy(text json.RawMessage) model.Policy {
	if text == nil {
		return model.Policy{}
	}
	given := struct {
		ReservedEntries, NetworkShare                 int64
		PinnedAuthors, BlockedAuthors, AllowedAuthors []hexBytes
		BlockedSources                                []string
	}{ReservedEntries: r.settings.MaxTotalEntries / 5, NetworkShare: 4}
	if err := json.Unmarshal(text, &given); err != nil {
		r.Fatal(err)
	}
	keys := func(list []hexBytes) (keys [][]byte) {
		if list != nil {
			keys = [][]byte{}
		}
		for _, key := range list {
			keys = append(keys, key)
		}
		return keys
	}
	p := model.Policy{
		ReservedEntries: given.ReservedEntries, NetworkShare: given.NetworkShare,
		PinnedAuthors: keys(given.PinnedAuthors), BlockedAuthors: keys(given.BlockedAuthors), AllowedAuthors: keys(given.AllowedAuthors),
	}
	for _, source := range given.BlockedSources {
		if a, err := netip.ParseAddr(source); err == nil {
			source = fmt.Sprint(source, "/", a.BitLen())
		}
		p.BlockedSources = append(p.BlockedSources, netip.MustParsePrefix(source))
	}
	return p
}

// policyBetweenSteps is POL-2, with PUB-19.
func policyBetweenSteps(t *testing.T) {
	d, r := model.New(small), fromWire(wire.Sign(ed25519.NewKeyFromSeed(make([]byte, 32)), 100, nil))
	_, admitted := d.Admit(100, "", r)
	d.SetPolicy(100, model.Policy{BlockedAuthors: [][]byte{r.Author}})
	if a := d.Store(100, "", r); !admitted || a.Rule != "POL-2" {
		t.Errorf("admitted: %v; then %+v", admitted, a)
	}
}

// addressesShareQuotas is RATE-2.
func addressesShareQuotas(t *testing.T) {
	for _, c := range []struct{ first, second, rule string }{
		{"2001:db8::1", "2001:db8::ffff:0:0:2", "PUB-5"}, {"2001:db8::1", "2001:db8:0:1::1", "PUB-6"},
		{"192.0.2.1", "::ffff:192.0.2.1", "PUB-5"}, {"192.0.2.1", "192.0.2.0", "PUB-6"},
	} {
		d := model.New(small)
		d.Publish(100, c.first, unsigned(100))
		d.Publish(100, c.first, unsigned(100))
		if a := d.Publish(100, c.second, unsigned(100)); a.Rule != c.rule {
			t.Errorf("%s after %s: %+v, and not %s", c.second, c.first, a, c.rule)
		}
	}
}
