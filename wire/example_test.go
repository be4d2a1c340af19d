package wire_test

import (
	"crypto/ed25519"
	"encoding/json"
	"fmt"

	"github.com/signeddir/signeddir/wire"
)

func Example() {
	_, key, _ := ed25519.GenerateKey(nil)
	text, _ := json.Marshal(wire.Sign(key, 1_800_000_000, []byte("apples")))

	var received wire.Record
	err := json.Unmarshal(text, &received)
	fmt.Println(string(received.Payload), received.Verify(), err)

	fmt.Println(json.Unmarshal([]byte(`{"authorPubkey":"abc"}`), &received))
	// Output:
	// apples true <nil>
	// malformed: authorPubkey must be 64 hex digits (32 bytes), not 3 characters
}
