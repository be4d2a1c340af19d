package fake

import (
	"encoding/json"
	"fmt"
	"net/http"

	"github.com/signeddir/signeddir/wire/dacs"
)

// Demo returns a small chain, and the registrations that go with it. It has two
// sellers with five listings, of which one is revoked; three deals, of which one
// verifies; and a stranger who tries to disturb them.
func Demo() (*Node, []dacs.Object) {
	n := new(Node)
	lingua, metrics := NewAgent("Demo Translations"), NewAgent("Demo Data")
	buyer, stranger := NewAgent("Demo Buyer"), NewAgent("Demo Stranger")
	offer := func(title, description, category string, tags ...string) Edit {
		return Set("offering", dacs.Object{"title": title, "description": description, "category": category, "tags": tags,
			"deliverable": dacs.Object{"kind": "storage-program"}})
	}

	translate := lingua.Listing("translate", offer("Translate a document", "English, français, 日本語. Keeps <markup> & layout.", "services.text.translation", "translation", "documents"),
		Set("pricing", dacs.Object{"kind": "metered", "unitPrice": Price("0.25"), "unit": "page", "minTotal": Price("1")}))
	proofread := lingua.Listing("proofread", offer("Proofread a manuscript", "No longer offered.", "services.text", "editing"))
	translateRef := n.AnchorListing(lingua, translate)
	n.AnchorListing(lingua, proofread)
	n.AnchorListing(metrics, metrics.Listing("forecast", offer("Hourly weather forecast", "Seven days ahead for any coordinates, as JSON.", "data.weather", "weather", "json")))
	n.AnchorListing(metrics, metrics.Listing("clean-table", offer("Clean a table", "Removes repeated rows and mends column types.", "data.cleaning", "csv"),
		Set("pipeline", Pipeline("rfq")), Set("pricing", dacs.Object{"kind": "negotiable", "bandCenter": Price("12"), "minPct": 20, "maxPct": 50})))
	n.AnchorListing(metrics, metrics.LegacyListing("geocode", Set("name", "Geocode addresses"), Set("description", "Street addresses in, coordinates out.")))

	// More forged markers than one pass examines come before the seller's own.
	for i := range 20 {
		n.Anchor(stranger.Owner, fmt.Sprint("noise-", i), stranger.Marker(proofread))
	}
	n.Anchor(lingua.Owner, "withdraw-proofread", lingua.Marker(proofread))
	n.Anchor(stranger.Owner, "withdraw-translate", stranger.Marker(translate))
	n.AnchorListing(stranger, translate)

	done := Job{"job-1001", buyer, lingua}
	n.AnchorDeal(done)
	n.Anchor(lingua.Owner, "dacsx:delivery:"+done.ID, dacs.Object{"jobId": done.ID, "pages": 8, "note": "Delivered in full."})
	n.Anchor(stranger.Owner, done.CopyName("buyer"), done.Copy("buyer"))
	n.AnchorDeal(Job{"job-1002", buyer, metrics}, Set("outcome", "failed-counterparty"))
	unbound := Job{"job-1003", buyer, metrics}
	n.Anchor(buyer.Owner, unbound.AgreementName(), unbound.Agreement())
	n.Anchor(buyer.Owner, unbound.CopyName("buyer"), unbound.Copy("buyer"))

	n.Anchor(stranger.Owner, "dacs1:listing:twice", json.RawMessage(`{"name":"a","name":"b"}`))
	n.Fail(n.Anchor(stranger.Owner, "private", nil), http.StatusForbidden)
	n.Pad(2)
	return n, []dacs.Object{
		lingua.SignRegistration(lingua.Registration(Set("listingAnchors", []any{translateRef})), Epoch),
		metrics.Registration(),
	}
}
