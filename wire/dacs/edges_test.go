package dacs

import (
	"crypto/ed25519"
	"encoding/hex"
	"encoding/json"
	"testing"

	"github.com/signeddir/signeddir/internal/testkit/fatal"
	"github.com/signeddir/signeddir/vectors"
)

// Libraries differ on odd points and scalars, and the relay's vectors hold those.
func TestSignatureEdges(t *testing.T) {
	var file struct {
		Cases []struct {
			Name  string
			Steps []struct {
				Request struct{ Op, AuthorPubkey, Signature string }
				Expect  struct{ Digest string }
			}
		}
	}
	fatal.If(t, json.Unmarshal(fatal.Must(vectors.FS.ReadFile("records.json")), &file))
	unhex := func(s string) []byte { return fatal.Must(hex.DecodeString(s)) }
	verdicts := map[bool]int{}
	for _, c := range file.Cases {
		for _, step := range c.Steps {
			if step.Request.Op != "verify" {
				continue
			}
			key, message, signature := unhex(step.Request.AuthorPubkey), unhex(step.Expect.Digest), unhex(step.Request.Signature)
			want := ed25519.Verify(key, message, signature)
			if got := verify(key, string(message), signature); got != want {
				t.Errorf("DX-JSON-4: %s: got %v, and crypto/ed25519 says %v", c.Name, got, want)
			}
			verdicts[want]++
		}
	}
	if verdicts[true] == 0 || verdicts[false] == 0 {
		t.Errorf("the vectors gave only %v", verdicts)
	}
}
