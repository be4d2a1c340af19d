package relay_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"

	"github.com/signeddir/signeddir/impl"
	"github.com/signeddir/signeddir/impl/relay"
	"github.com/signeddir/signeddir/wire"
)

func Example() {
	folder, _ := os.MkdirTemp("", "relay")
	defer os.RemoveAll(folder)
	settings := wire.DefaultSettings()
	settings.Enabled = true
	d, err := impl.Open(folder, settings)
	if err != nil {
		log.Fatal(err)
	}
	defer d.Close()

	r, err := relay.New(d, relay.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer r.Close()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	go func() { _ = r.Serve(context.Background(), listener, nil) }()

	response, err := http.Get("http://" + listener.Addr().String() + "/healthz")
	if err != nil {
		log.Fatal(err)
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	fmt.Print(string(body))
	// Output: ok
}
