package client

import (
	"context"
	"crypto/ed25519"
	"fmt"
	"time"

	"github.com/signeddir/signeddir/wire"
)

// Publish sends a record that is already signed. The error is nil exactly when
// the status is OK. If no answer came, the status is [wire.Unavailable], and
// sending the record again is safe.
func (c *Client) Publish(ctx context.Context, record wire.Record) (wire.Result, error) {
	var err error
	switch size := len(record.Payload); {
	case size > wire.MaxPayloadBytes: // The relay might hang up on it.
		err = wire.Result{Status: wire.TooLarge, Message: fmt.Sprintf("the payload is %d bytes, and no relay takes more than %d", size, wire.MaxPayloadBytes)}.Err()
	default:
		var reply wire.Reply
		if reply, err = c.call(ctx, wire.Request{Type: wire.TypePublish, Record: record}, wire.TypeResult); err == nil {
			return reply.Result, nil
		}
	}
	return wire.ResultOf(err), err
}

// Update signs payload so that it supersedes what the relay holds of this
// author, and publishes it (CLI-3). It waits if updates come so fast that the
// timestamp would leave the relay's window.
func (c *Client) Update(ctx context.Context, key ed25519.PrivateKey, payload []byte) (wire.Record, wire.Result, error) {
	author := wire.PublicKey(key.Public().(ed25519.PublicKey))
	for tries := 1; ; tries++ {
		held, err := c.heldTimestamp(ctx, author)
		timestamp := max(c.options.Verifier.now().Unix(), held+1)
		if err == nil && timestamp == held+1 {
			err = c.awaitWindow(ctx, timestamp)
		}
		if err != nil {
			return wire.Record{}, wire.ResultOf(err), err
		}
		record := wire.Sign(key, timestamp, payload)
		// Stale means that the author published from elsewhere meanwhile.
		if result, err := c.Publish(ctx, record); result.Status != wire.Stale || tries == 2 {
			return record, result, err
		}
	}
}

// heldTimestamp returns the author's newest timestamp on the relay, or 0. Only a
// signed record counts: if a relay's word did, it could have the author sign
// for a time far ahead, and later outrank every update with that record.
func (c *Client) heldTimestamp(ctx context.Context, author wire.PublicKey) (held int64, err error) {
	reply, err := c.call(ctx, wire.Request{Type: wire.TypeGet, Author: author}, wire.TypeRecords)
	for _, r := range reply.Records {
		if r.Author == author && r.Timestamp > held && r.Verify() {
			held = r.Timestamp
		}
	}
	return held, err
}

// awaitWindow returns once timestamp is not ahead on the relay. The relay serves
// a record just one second older, so an honest one needs at most a second.
func (c *Client) awaitWindow(ctx context.Context, timestamp int64) error {
	status, err := c.Status(ctx)
	if err != nil || timestamp < status.Now+status.ClockSkewToleranceSeconds {
		return nil // The publish will show what is wrong, if anything is.
	}
	select {
	case <-time.After(time.Second):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
