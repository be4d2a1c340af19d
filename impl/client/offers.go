package client

import (
	"errors"

	"github.com/signeddir/signeddir/wire"
)

// Payloads are looked at here, and only after all records have been merged
// (CLI-5). Until then a record is just its author's word, offer or not.

// errWithdrawal is the verdict on a withdrawal that is its author's last word.
var errWithdrawal = errors.New("withdrawn")

// verdicts has nil for each record that is an offer, and otherwise why it is none.
func (v Verifier) verdicts(records []wire.Record) []error {
	verdicts := make([]error, len(records))
	ends := map[wire.PublicKey]int{} // each author's newest record that is no offer
	for i, r := range records {
		verdicts[i] = v.verdict(r)
		if end, ok := ends[r.Author]; verdicts[i] != nil && (!ok || precedence(r, records[end]) < 0) {
			ends[r.Author] = i
		}
	}
	for i, r := range records {
		switch end, ok := ends[r.Author]; {
		case !ok, i == end:
		case precedence(r, records[end]) >= 0:
			verdicts[i] = ErrSuperseded
		case errors.Is(verdicts[end], errWithdrawal):
			verdicts[end] = ErrSuperseded
		}
	}
	return verdicts
}

func (v Verifier) verdict(r wire.Record) error {
	if len(r.Payload) == 0 {
		return errWithdrawal // CLI-6
	}
	return v.validate(r)
}

// sorted returns l with each of its Records where the verdict puts it.
func (l Listing) sorted(verdicts []error) Listing {
	out := Listing{Dropped: l.Dropped, Cursor: l.Cursor}
	for i, r := range l.Records {
		switch err := verdicts[i]; {
		case err == nil:
			out.Records = append(out.Records, r)
		case errors.Is(err, errWithdrawal):
			out.Withdrawn = append(out.Withdrawn, r)
		default:
			out.Dropped = append(out.Dropped, Drop{r, err})
		}
	}
	return out
}

// offers leaves in l.Records only what is on offer.
func (c *Client) offers(l Listing) Listing { return l.sorted(c.options.Verifier.verdicts(l.Records)) }
