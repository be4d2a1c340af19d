package dacs_test

import (
	"fmt"
	"log"

	"github.com/signeddir/signeddir/wire/dacs"
)

func Example() {
	v, err := dacs.Parse([]byte(`{"listingId": "translate", "listingVersion": 1.0, "dacsVersion": "2"}`))
	if err != nil {
		log.Fatal(err)
	}
	canonical, err := dacs.Canonical(v)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%s\n", canonical)

	artifact, _ := v.(dacs.Object)
	_, err = dacs.VerifyListing(artifact)
	fmt.Println(err)
	// Output:
	// {"dacsVersion":"2","listingId":"translate","listingVersion":1}
	// invalid listing: dacsVersion is not "1"
}
