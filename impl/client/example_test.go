package client_test

import (
	"context"
	"crypto/ed25519"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"net/http/httptest"
	"os"
	"time"

	"github.com/signeddir/signeddir/impl"
	"github.com/signeddir/signeddir/impl/client"
	"github.com/signeddir/signeddir/impl/relay"
	"github.com/signeddir/signeddir/wire"
)

func Example() {
	url, stop := startRelay()
	defer stop()

	// Only the buyer knows what a real offer is.
	isOffer := func(r wire.Record) error {
		if !json.Valid(r.Payload) {
			return errors.New("not JSON")
		}
		return nil
	}
	c, err := client.New(url, client.Options{Verifier: client.Verifier{Validate: isOffer}})
	if err != nil {
		log.Fatal(err)
	}
	defer c.Close()

	ctx := context.Background()
	for _, payload := range []string{`{"sells":"apples"}`, "spam"} {
		_, key, _ := ed25519.GenerateKey(nil)
		if _, _, err := c.Update(ctx, key, []byte(payload)); err != nil {
			log.Fatal(err)
		}
	}

	listing, err := c.List(ctx, 0)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%s\n%v\n", listing.Records[0].Payload, listing.Dropped[0].Err)
	// Output:
	// {"sells":"apples"}
	// invalid payload: not JSON
}

func ExampleVerifier() {
	_, key, _ := ed25519.GenerateKey(nil)
	record := wire.Sign(key, time.Now().Unix(), []byte("3 a kilo"))
	fmt.Println(client.Verifier{}.Check(record))
	record.Payload = []byte("1 a kilo")
	fmt.Println(client.Verifier{}.Check(record))
	// Output:
	// <nil>
	// forged: the signature is not the author's
}

func startRelay() (url string, stop func()) {
	folder, _ := os.MkdirTemp("", "relay")
	settings := wire.DefaultSettings()
	settings.Enabled = true
	d, err := impl.Open(folder, settings)
	if err != nil {
		log.Fatal(err)
	}
	r, _ := relay.New(d, relay.Options{})
	server := httptest.NewServer(r)
	return server.URL, func() {
		r.Close()
		server.Close()
		_ = d.Close()
		_ = os.RemoveAll(folder)
	}
}
