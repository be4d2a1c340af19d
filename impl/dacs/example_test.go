package dacs_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"net/http/httptest"
	"os"

	"github.com/signeddir/signeddir/impl/dacs"
	"github.com/signeddir/signeddir/internal/dacs/fake"
)

func Example() {
	chain, _ := fake.Demo()
	node := httptest.NewServer(chain) // stands in for a Demos node
	defer node.Close()
	dir, err := os.MkdirTemp("", "dacs")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)

	indexer, err := dacs.Open(dacs.Config{Dir: dir, RPC: node.URL})
	if err != nil {
		log.Fatal(err)
	}
	defer indexer.Close()
	if _, err := indexer.Pass(context.Background()); err != nil {
		log.Fatal(err)
	}

	answer := httptest.NewRecorder()
	indexer.Handler().ServeHTTP(answer, httptest.NewRequest("GET", "/api/dacs/listings?category=data", nil))
	var page struct{ Listings []struct{ ListingID string } }
	if err := json.NewDecoder(answer.Body).Decode(&page); err != nil {
		log.Fatal(err)
	}
	fmt.Println(page.Listings)
	// Output: [{clean-table} {forecast}]
}
