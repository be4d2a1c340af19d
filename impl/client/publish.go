package client

import (
	"context"
	"crypto/ed25519"
	"fmt"
	"slices"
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
	record, answers := update(ctx, []*Client{c}, key, payload)
	return record, answers[0].Result, answers[0].Err
}

// An Answer is what [Client.Publish] returned for one relay of a [Group].
type Answer struct {
	Relay  string // its base URL
	Result wire.Result
	Err    error
}

func (c *Client) answer(ctx context.Context, record wire.Record) Answer {
	result, err := c.Publish(ctx, record)
	return Answer{c.URL(), result, err}
}

// update gives one record to all the relays that say what they hold.
func update(ctx context.Context, clients []*Client, key ed25519.PrivateKey, payload []byte) (record wire.Record, answers []Answer) {
	author := wire.PublicKey(key.Public().(ed25519.PublicKey))
	now := func() int64 { return clients[0].options.Verifier.now().Unix() }
	for range 2 {
		held, errs := make([]int64, len(clients)), make([]error, len(clients))
		each(clients, func(i int, c *Client) { held[i], errs[i] = c.heldTimestamp(ctx, author) })
		above := slices.Max(held) + 1
		if above <= record.Timestamp {
			break // A relay said stale, and has no record to show for it.
		}
		if above >= now() {
			each(clients, func(i int, c *Client) {
				if errs[i] == nil {
					errs[i] = c.awaitWindow(ctx, above)
				}
			})
		}
		record, answers = wire.Record{}, make([]Answer, len(clients))
		if slices.Contains(errs, nil) {
			record = wire.Sign(key, max(now(), above), payload)
		}
		each(clients, func(i int, c *Client) {
			if answers[i] = (Answer{c.URL(), wire.ResultOf(errs[i]), errs[i]}); errs[i] == nil {
				answers[i] = c.answer(ctx, record)
			}
		})
		// Stale means that the author published from elsewhere meanwhile.
		if !slices.ContainsFunc(answers, func(a Answer) bool { return a.Result.Status == wire.Stale }) {
			break
		}
	}
	return record, answers
}

// horizon is the first timestamp that the author will not sign above: its clock
// can be one tolerance behind the relay's, and a held record one ahead of that.
func (c *Client) horizon() int64 {
	v := c.options.Verifier
	return v.now().Unix() + 2*v.toleranceSeconds()
}

// heldTimestamp returns the author's newest timestamp on the relay, or 0. Only a
// signed record within the horizon counts. Otherwise a relay could have the
// author sign for a time far ahead, which honest relays refuse, and later
// outrank every update with that record.
func (c *Client) heldTimestamp(ctx context.Context, author wire.PublicKey) (held int64, err error) {
	reply, err := c.call(ctx, wire.Request{Type: wire.TypeGet, Author: author}, wire.TypeRecords)
	horizon := c.horizon()
	for _, r := range reply.Records {
		if r.Author == author && r.Timestamp > held && r.Timestamp < horizon && r.Verify() {
			held = r.Timestamp
		}
	}
	return held, err
}

// awaitWindow returns once timestamp is not ahead on the relay. The relay serves
// a record just one second older, so an honest one needs at most a second.
func (c *Client) awaitWindow(ctx context.Context, timestamp int64) error {
	if timestamp < c.horizon() {
		status, err := c.Status(ctx)
		if err != nil || timestamp < status.Now+status.ClockSkewToleranceSeconds {
			return nil // The publish will show what is wrong, if anything is.
		}
	}
	return pause(ctx, time.Second)
}

// pause returns after d, or with the context's error.
func pause(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
