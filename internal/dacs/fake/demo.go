package fake

import (
	"encoding/json"
	"fmt"
	"time"

	"github.com/signeddir/signeddir/wire/dacs"
)

type demo struct {
	*Node
	lingua, metrics, scans   Agent // sellers; the last has no registration
	buyer, regular, stranger Agent

	translate, forecast, ocr dacs.Object // the listings that have deals
}

// Demo returns a small chain, and the registrations that go with it. Its
// listings and deals show each state that the pages can, and a stranger tries to
// disturb them.
func Demo() (*Node, []dacs.Object) {
	d := &demo{
		Node:   new(Node),
		lingua: NewAgent("Demo Translations"), metrics: NewAgent("Demo Data"), scans: NewAgent("Demo Scans"),
		buyer: NewAgent("Demo Buyer"), regular: NewAgent("Demo Regular"), stranger: NewAgent("Demo Stranger"),
	}
	translateRef := d.listings()
	d.deals()
	d.Anchor(d.stranger.Owner, "dacs1:listing:twice", json.RawMessage(`{"name":"a","name":"b"}`))
	d.Reply(d.Anchor(d.stranger.Owner, "private", nil), 403, `{"success":false,"errorCode":"PERMISSION_DENIED"}`)
	d.Pad(2)
	return d.Node, []dacs.Object{
		d.lingua.SignRegistration(d.lingua.Registration(Set("listingAnchors", []any{translateRef})), Epoch),
		d.metrics.Registration(),
	}
}

// Offer returns an Edit that sets what a listing sells.
func Offer(title, description, category string, tags ...string) Edit {
	return Set("offering", dacs.Object{
		"title": title, "description": description, "category": category, "tags": append([]string{}, tags...), "deliverable": dacs.Object{"kind": "storage-program"},
	})
}

// Endpoint returns an Edit that says where a listing's seller is reached.
func Endpoint(url string) Edit {
	return func(o dacs.Object) { o["seller"].(dacs.Object)["publicEndpoint"] = url }
}

// PaidOn returns an Edit that gives a listing a fixed price and another rail.
func PaidOn(step, rail, amount, currency string) Edit {
	return func(o dacs.Object) {
		o["pipeline"].([]any)[2] = dacs.Object{"kind": step, "parameters": dacs.Object{"rail": rail}}
		o["acceptedRails"] = []any{dacs.Object{"railId": rail}}
		o["pricing"] = dacs.Object{"kind": "fixed", "price": dacs.Object{"amount": amount, "currency": currency}}
	}
}

const demoRail = "evm-erc20:8453:USDC"

func (d *demo) listings() (translateRef string) {
	d.translate = d.lingua.Listing("translate", Endpoint("https://translations.example/dacs"),
		Offer("Translate a document", "English, français, 日本語. Keeps <markup> & layout.", "services.text.translation", "translation", "documents"),
		Set("pricing", dacs.Object{"kind": "metered", "unitPrice": Price("0.25"), "unit": "page", "minTotal": Price("1")}),
		Set("terms", dacs.Object{"cancellationPolicy": "pre-commit", "deadlineSecAfterCommit": 86400}))
	translateRef = d.AnchorListing(d.lingua, d.translate)
	proofread := d.lingua.Listing("proofread", Offer("Proofread a manuscript", "Spelling and grammar, overnight.", "services.text", "editing"),
		Endpoint("https://old.translations.example/dacs"))
	d.AnchorListing(d.lingua, proofread)
	d.AnchorListing(d.lingua, d.lingua.Listing("interpret", Offer("Live interpreting", "Speech to speech, in calls.", "services.speech"),
		Set("validity", dacs.Object{"notBefore": time.Date(2040, 1, 1, 0, 0, 0, 0, time.UTC).UnixMilli()})))

	d.forecast = d.metrics.Listing("forecast", Endpoint("https://data.example/dacs"),
		Offer("Hourly weather forecast", "Seven days ahead for any coordinates, as JSON.", "data.weather", "weather", "json"))
	d.AnchorListing(d.metrics, d.forecast)
	d.AnchorListing(d.metrics, d.metrics.Listing("clean-table", Offer("Clean a table", "Removes repeated rows and mends column types.", "data.cleaning", "csv"),
		Set("pipeline", Pipeline("rfq")), Set("pricing", dacs.Object{"kind": "negotiable", "bandCenter": Price("12"), "minPct": 20, "maxPct": 50})))
	d.AnchorListing(d.metrics, d.metrics.LegacyListing("geocode", Set("name", "Geocode addresses"), Set("description", "Street addresses in, coordinates out.")))
	d.AnchorListing(d.metrics, d.metrics.Listing("tides", PaidOn("pay-dem", "pay-dem", "1.50", "DEM"))) // refused for its needless zero

	d.ocr = d.scans.Listing("ocr", Offer("OCR for scanned invoices", "Totals, dates and line items from a PDF, as JSON.", "services.documents", "documents", "json"),
		PaidOn("pay-evm-erc20", demoRail, "0.4", "USDC"), Endpoint("https://scans.example/dacs"),
		Set("buyerRequirement", dacs.Object{"requirementVersion": "1", "required": []any{dacs.Object{"scheme": "domain", "verificationRequired": true}}}),
		Set("terms", dacs.Object{"termsOfServiceUrl": "https://scans.example/terms", "jurisdictions": []string{"DE", "FR"}, "cancellationPolicy": "none"}))
	d.AnchorListing(d.scans, d.ocr)
	redact := Offer("Redact a scan", "Blacks out names and account numbers.", "services.documents", "documents")
	d.AnchorListing(d.scans, d.scans.Listing("redact", redact, PaidOn("pay-dem", "pay-dem", "4", "DEM")))
	d.AnchorListing(d.scans, d.scans.Listing("redact", redact, PaidOn("pay-dem", "pay-dem", "3", "DEM"), Set("listingVersion", 2), Endpoint("https://scans.example/dacs")))

	// More forged markers than one pass examines come before the seller's own.
	for i := range 20 {
		d.Anchor(d.stranger.Owner, fmt.Sprint("noise-", i), d.stranger.Marker(proofread))
	}
	d.Anchor(d.lingua.Owner, "withdraw-proofread", d.lingua.Marker(proofread, Set("reason", "Key compromised, do not pay")))
	d.Anchor(d.stranger.Owner, "withdraw-translate", d.stranger.Marker(d.translate))
	d.AnchorListing(d.stranger, d.translate)
	return translateRef
}

func (d *demo) deals() {
	dem := func(amount string) Edit {
		return Set("terms", dacs.Object{"price": Price(amount), "rail": dacs.Object{"railId": "pay-dem"}})
	}
	paid := func(j Job, txHash string) Edit {
		return Set("settlementEvidence", []any{d.Cite(j.Buyer, j.Payment(dacs.Object{"kind": "demos", "txHash": txHash}))})
	}
	rated := func(j Job, stars int, words string) Edit {
		return Set("ratingRefs", []any{d.Cite(j.Buyer, j.Rating(j.Buyer, stars, Set("freeText", words)))})
	}

	j := Job{"job-1001", d.buyer, d.lingua}
	payment := d.Cite(j.Buyer, j.Payment(dacs.Object{"kind": "demos", "txHash": "0xa1"}))
	delivery := d.Cite(j.Seller, j.Evidence(j.Seller, Set("attestationRef", d.Cite(j.Seller, dacs.Object{"pages": 8}))))
	checked := d.Cite(j.Seller, j.Seller.VerifyResult(d.Cite(j.Seller, dacs.Object{"dns": "buyer.example"})))
	d.AnchorDealUnder(j, d.translate, dem("2"), Set("settlementEvidence", []any{payment, delivery}), rated(j, 5, "Fast, and the layout survived."),
		Set("vetRecords", []any{d.Cite(j.Seller, j.Vetting(j.Seller, []any{checked}))}), Set("amendments", []any{d.Cite(j.Seller, j.Refund(j.Seller, payment))}))
	d.Anchor(j.Seller.Owner, "dacsx:delivery:"+j.ID, dacs.Object{"jobId": j.ID, "pages": 8, "note": "Delivered in full."})
	d.Anchor(d.stranger.Owner, j.CopyName("buyer"), j.Copy("buyer"))

	j = Job{"job-1002", d.buyer, d.metrics} // each party tells it differently
	d.AnchorDealUnder(j, d.forecast, dem("2"), func(o dacs.Object) {
		if o["anchoredByRole"] == "buyer" {
			o["outcome"] = "failed-counterparty"
		}
	})
	j = Job{"job-1003", d.buyer, d.metrics} // nobody binds a copy
	d.Anchor(j.Buyer.Owner, j.AgreementName(), j.Agreement())
	d.Anchor(j.Buyer.Owner, j.CopyName("buyer"), j.Copy("buyer"))
	j = Job{"job-1004", d.regular, d.lingua}
	d.AnchorDealUnder(j, d.translate, dem("2"), paid(j, "0xa4"), rated(j, 4, "Good."))
	j = Job{"job-1005", d.regular, d.lingua} // with the payment of the last
	d.AnchorDealUnder(j, d.translate, dem("2"), paid(j, "A4"), rated(j, 5, "Perfect."))
	j = Job{"job-1006", d.regular, d.metrics}
	d.AnchorDealUnder(j, d.forecast, dem("2"), Ends("failed-counterparty", "failed-perm"), paid(j, "0xa6"), rated(j, 1, "Paid, and nothing came."))
	j = Job{"job-1007", d.buyer, d.metrics}
	d.AnchorDealUnder(j, d.forecast, dem("2"), paid(j, "0xa7"), rated(j, 4, ""))
	j = Job{"job-1008", d.buyer, d.metrics}
	d.AnchorDealUnder(j, d.forecast, dem("2"), Set("settlementEvidence", []any{d.Cite(j.Seller, Forge(j.Payment("0xa8")))}))
	j = Job{"job-1001", d.regular, d.scans} // another buyer has chosen the same id
	d.AnchorDealUnder(j, d.ocr, Set("terms", dacs.Object{"price": d.ocr["pricing"].(dacs.Object)["price"], "rail": dacs.Object{"railId": demoRail}}), rated(j, 5, ""))
}
