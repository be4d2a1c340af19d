// Package convert carries values between package wire and the model, which shares
// no type with it.
package convert

import (
	"github.com/signeddir/signeddir/model"
	"github.com/signeddir/signeddir/wire"
)

// ModelSettings is s as the model takes it.
func ModelSettings(s wire.Settings) model.Settings {
	return model.Settings{
		Enabled: s.Enabled, MaxEntryBytes: s.MaxEntryBytes, TTLSeconds: s.TTLSeconds,
		MaxEntriesPerAuthor: s.MaxEntriesPerAuthor, PublishRatePerMinute: s.PublishRatePerMinute,
		MaxTotalEntries: s.MaxTotalEntries, ClockSkewToleranceSeconds: s.ClockSkewToleranceSeconds,
	}
}

// ModelPolicy is p as the model takes it.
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

// ModelRecord is r as the model takes it.
func ModelRecord(r wire.Record) model.Record {
	return model.Record{Author: r.Author[:], Timestamp: r.Timestamp, Payload: append([]byte{}, r.Payload...), Signature: r.Signature[:]}
}

// WireRecord is the reverse of ModelRecord.
func WireRecord(r model.Record) wire.Record {
	return wire.Record{Author: wire.PublicKey(r.Author), Timestamp: r.Timestamp, Payload: r.Payload, Signature: [64]byte(r.Signature)}
}

// WireResult is the model's answer as a Result with no message.
func WireResult(a model.Answer) wire.Result {
	return wire.Result{
		Status: wire.Status(a.Status), Now: a.Now, ToleranceSeconds: a.ToleranceSeconds,
		HeldTimestamp: a.HeldTimestamp, RetryAfterSeconds: a.RetryAfterSeconds,
	}
}
