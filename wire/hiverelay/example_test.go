package hiverelay_test

import (
	"fmt"
	"log"

	"github.com/signeddir/signeddir/wire/hiverelay"
)

// A client opens the channel and asks for a list in one frame, and a relay reads it.
func Example() {
	var client, relay hiverelay.Mux
	request := hiverelay.Message{Type: hiverelay.TypeListRequest, Since: 1_800_000_000}
	frame := hiverelay.AppendBatch(nil, client.Open(), request.Item())

	relay.Open() // A real relay sends this.
	for item, err := range hiverelay.Items(frame) {
		if err != nil {
			log.Fatal(err)
		}
		switch event, _, err := relay.Receive(item); {
		case err != nil:
			log.Fatal(err)
		case event == hiverelay.Opened:
			fmt.Println("open")
		case event == hiverelay.Delivered:
			message, err := hiverelay.ParseMessage(item)
			fmt.Println("list since", message.Since, err)
		}
	}
	// Output:
	// open
	// list since 1800000000 <nil>
}
