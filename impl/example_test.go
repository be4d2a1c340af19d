package impl_test

import (
	"context"
	"crypto/ed25519"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/signeddir/signeddir/impl"
	"github.com/signeddir/signeddir/wire"
)

func Example() {
	folder, err := os.MkdirTemp("", "directory")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(folder)

	settings := wire.DefaultSettings()
	settings.Enabled = true
	d, err := impl.Open(folder, settings)
	if err != nil {
		log.Fatal(err)
	}
	defer d.Close()

	ctx := context.Background()
	subscription, _ := d.Subscribe(ctx, "")

	_, key, _ := ed25519.GenerateKey(nil)
	record := wire.Sign(key, time.Now().Unix(), []byte("apples, 3 a kilo"))
	for range 2 {
		result, _ := d.Publish(ctx, "my shop", record)
		fmt.Println(result.Status)
	}

	feed, _ := subscription.Next(ctx)
	fmt.Printf("%s\n", feed.Events[0].Record.Payload)
	// Output:
	// stored
	// duplicate
	// apples, 3 a kilo
}
