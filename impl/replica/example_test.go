package replica_test

import (
	"context"
	"crypto/ed25519"
	"fmt"
	"log"
	"net/http/httptest"
	"os"
	"time"

	"github.com/signeddir/signeddir/impl"
	"github.com/signeddir/signeddir/impl/relay"
	"github.com/signeddir/signeddir/impl/replica"
	"github.com/signeddir/signeddir/wire"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

// A record that is published on one relay reaches a directory that follows it.
func Example() {
	ctx := context.Background()
	folder := must(os.MkdirTemp("", "relays"))
	defer os.RemoveAll(folder)
	settings := wire.DefaultSettings()
	settings.Enabled = true

	a := must(impl.Open(folder+"/a", settings))
	defer a.Close()
	handler := must(relay.New(a, relay.Options{}))
	defer handler.Close()
	server := httptest.NewServer(handler)
	defer server.Close()

	b := must(impl.Open(folder+"/b", settings))
	defer b.Close()
	following := must(replica.Start(b, []string{server.URL}, replica.Options{}))
	defer following.Close()

	key := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	must(a.Publish(ctx, "seller", wire.Sign(key, time.Now().Unix(), []byte("apples, 3 a kilo"))))

	feed := must(must(b.Subscribe(ctx, wire.Start)).Next(ctx))
	fmt.Printf("%s\n", feed.Events[0].Record.Payload)
	fmt.Println("connected:", following.Status()[0].Connected)
	// Output:
	// apples, 3 a kilo
	// connected: true
}
