package client

import (
	"context"
	"fmt"

	"github.com/signeddir/signeddir/wire"
)

// Export gives a function every record that the relay serves, a page at a time
// and in the order stored, for a backup. It checks signatures, but neither times
// nor payloads, and passes on withdrawals and older records too. A forged record
// ends it with [ErrForged]. The bounds on a list's size in [Options] apply.
func (c *Client) Export(ctx context.Context, each func([]wire.Record) error) error {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	err := c.pages(ctx, 0, c.authors.asked, func(p wire.Page) {
		records := c.authors.keep(p.Records)
		for i, signed := range verifyAll(records) {
			if !signed {
				stop(c.failure(fmt.Errorf("the record of %s at %d is %w", records[i].Author, records[i].Timestamp, ErrForged)))
			}
		}
		if ctx.Err() != nil {
			return
		}
		if err := each(records); err != nil {
			stop(err)
		}
	})
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}
