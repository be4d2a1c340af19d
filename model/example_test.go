package model_test

import (
	"crypto/ed25519"
	"fmt"

	"github.com/signeddir/signeddir/model"
)

func Example() {
	author, key, _ := ed25519.GenerateKey(nil)
	d := model.New(model.Settings{
		Enabled: true, MaxEntryBytes: 8192, TTLSeconds: 86400, MaxEntriesPerAuthor: 1,
		PublishRatePerMinute: 5, MaxTotalEntries: 10000, ClockSkewToleranceSeconds: 60,
	})
	const now = 1000
	for _, timestamp := range []int64{1000, 1001, 1000, 1060} {
		r := model.Record{Author: author, Timestamp: timestamp, Payload: []byte("apples")}
		r.Signature = ed25519.Sign(key, r.Digest())
		answer := d.Publish(now, "a source", r)
		fmt.Println(answer.Rule, answer.Status)
	}
	// Output:
	// PUB-14 stored
	// PUB-10 stored
	// PUB-11 stale
	// PUB-4 bad_timestamp
}
