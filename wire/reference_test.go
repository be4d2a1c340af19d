package wire_test

import (
	"crypto/ed25519"
	"encoding/hex"
	"encoding/json"
	"os"
	"testing"

	"github.com/signeddir/signeddir/internal/testkit/need"
	"github.com/signeddir/signeddir/model"
	"github.com/signeddir/signeddir/wire"
)

type hexBytes []byte

func (b *hexBytes) UnmarshalText(text []byte) (err error) {
	*b, err = hex.AppendDecode([]byte{}, text)
	return err
}

// REC-2 to REC-5: wire and model give the digests and verdicts that were
// recorded from HiveRelay.
func TestHiveRelayRecords(t *testing.T) {
	type recorded struct {
		Name                                           string
		Seed, AuthorPubkey, Payload, Digest, Signature hexBytes
		Timestamp                                      int64
		Accepted                                       *bool
	}
	for _, name := range []string{"records.json", "ed25519-edge.json"} {
		data, err := os.ReadFile(need.Shared(t, "hiverelay/data/"+name))
		var file struct{ Records, Cases []recorded }
		if err == nil {
			err = json.Unmarshal(data, &file)
		}
		cases := append(file.Records, file.Cases...)
		if err != nil || len(cases) == 0 {
			t.Fatalf("%s: %d cases: %v", name, len(cases), err)
		}
		for _, c := range cases {
			r := wire.Record{Author: wire.PublicKey(c.AuthorPubkey), Timestamp: c.Timestamp, Payload: c.Payload, Signature: [64]byte(c.Signature)}
			m := model.Record{Author: c.AuthorPubkey, Timestamp: c.Timestamp, Payload: c.Payload, Signature: c.Signature}
			if want := wire.Digest(c.Digest); r.Digest() != want || wire.Digest(m.Digest()) != want {
				t.Errorf("%s: the digest differs", c.Name)
			}
			if want := c.Accepted == nil || *c.Accepted; r.Verify() != want || m.Valid() != want {
				t.Errorf("%s: wire says %v and model %v, want %v", c.Name, r.Verify(), m.Valid(), want)
			}
			if c.Seed != nil && wire.Sign(ed25519.NewKeyFromSeed(c.Seed), c.Timestamp, c.Payload).Signature != r.Signature {
				t.Errorf("%s: the signature differs", c.Name)
			}
		}
		t.Logf("%s: %d cases", name, len(cases))
	}
}
