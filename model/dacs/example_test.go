package dacs_test

import (
	"fmt"

	"github.com/signeddir/signeddir/model/dacs"
)

// A stranger queues two forged markers before the seller revokes a listing. Only
// one candidate is examined in a pass, and it is the seller's.
func Example() {
	forged := dacs.Marker{ListingHash: "hash", Signer: "seller"}
	valid := dacs.Marker{ListingHash: "hash", Signer: "seller", Valid: true}
	chain := dacs.Chain{
		Txs: []dacs.Tx{{ID: 1, Mentions: []string{"marker", "noise 2", "noise 1", "listing"}}},
		Programs: map[string]dacs.Program{
			"listing": {Owner: "seller", Name: "a", Data: dacs.Listing{Hash: "hash", Seller: "seller", Signer: "seller", Valid: true}},
			"noise 1": {Owner: "stranger", Name: "b", Data: forged},
			"noise 2": {Owner: "stranger", Name: "c", Data: forged},
			"marker":  {Owner: "seller", Name: "d", Data: valid},
		},
	}
	out := dacs.New(dacs.Bounds{Markers: 1, MaxTxs: 100, Patience: 16}).Pass(1, chain)

	for _, c := range out.Queues["hash"] {
		fmt.Printf("%s: %s\n", c.Locator, c.State)
	}
	fmt.Println("revoked by", out.Catalog.Listings[0].RevokedBy)
	// Output:
	// noise 1: pending
	// noise 2: pending
	// marker: verified
	// revoked by marker
}
