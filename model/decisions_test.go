package model_test

import (
	"crypto/ed25519"
	"testing"

	"github.com/signeddir/signeddir/model"
	"github.com/signeddir/signeddir/wire"
)

// TestDecisions asks the model what the vectors have no means to ask. For the rest,
// the tests of vectors/internal/generate hold it to the committed vectors, which
// other implementations pass.
func TestDecisions(t *testing.T) {
	t.Run("form", recordForm)
	t.Run("table", fullTable)
	t.Run("two steps", twoSteps)
	t.Run("policy between the steps", policyBetweenSteps)
	t.Run("addresses", addressesShareQuotas)
}

var small = model.Settings{
	Enabled: true, MaxEntryBytes: 1, TTLSeconds: 100, MaxEntriesPerAuthor: 1,
	PublishRatePerMinute: 2, MaxTotalEntries: 1, ClockSkewToleranceSeconds: 60, MaxSources: 2,
}

func unsigned(timestamp int64) model.Record {
	return model.Record{Author: make([]byte, 32), Timestamp: timestamp, Payload: []byte{}, Signature: make([]byte, 64)}
}

func recordForm(t *testing.T) {
	shortKey, noPayload, shortSignature := unsigned(1), unsigned(1), unsigned(1)
	shortKey.Author, noPayload.Payload, shortSignature.Signature = shortKey.Author[1:], nil, nil
	for i, r := range []model.Record{shortKey, noPayload, shortSignature, unsigned(0), unsigned(1 << 53)} {
		if a := model.New(small).Publish(r.Timestamp, "", r); a.Rule != "PUB-2" || r.Valid() {
			t.Errorf("malformed record %d: %+v", i, a)
		}
	}
	for _, timestamp := range []int64{1, 1<<53 - 1} {
		if a := model.New(small).Publish(timestamp, "", unsigned(timestamp)); a.Rule != "PUB-6" {
			t.Errorf("timestamp %d: %+v", timestamp, a)
		}
	}
}

// fullTable is RATE-4, with room for two sources and a quota of two.
func fullTable(t *testing.T) {
	d := model.New(small)
	for i, c := range []struct {
		now    int64
		source string
		wait   int64
	}{
		{100, "a", 0}, {100, "b", 0},
		{110, "c", 0}, {120, "d", 0}, {130, "e", 40}, // The untracked share one quota.
		{130, "a", 0}, {130, "a", 30},
		{160, "c", 10}, // b has left, and c would start with the shared attempts.
		{170, "c", 0}, {170, "c", 10}, {170, "d", 0}, {170, "e", 10},
	} {
		if a := d.Publish(c.now, c.source, unsigned(c.now)); a.RetryAfterSeconds != c.wait {
			t.Errorf("attempt %d, by %s: %+v, and not a wait of %d", i, c.source, a, c.wait)
		}
	}
}

// twoSteps is PUB-19.
func twoSteps(t *testing.T) {
	d, r := model.New(small), fromWire(wire.Sign(ed25519.NewKeyFromSeed(make([]byte, 32)), 100, nil))
	if late, timely := d.Store(201, "", r), d.Store(200, "", r); late.Rule != "PUB-19" || timely.Rule != "PUB-14" {
		t.Errorf("once expired: %+v; just before: %+v", late, timely)
	}
}

func fromWire(r wire.Record) model.Record {
	return model.Record{Author: r.Author[:], Timestamp: r.Timestamp, Payload: append([]byte{}, r.Payload...), Signature: r.Signature[:]}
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
