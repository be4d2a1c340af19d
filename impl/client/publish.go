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
	if size := len(record.Payload); size > wire.MaxPayloadBytes { // The relay might hang up on it.
		result := wire.Result{Status: wire.TooLarge, Message: fmt.Sprintf("the payload is %d bytes, and no relay takes more than %d", size, wire.MaxPayloadBytes)}
		return result, result.Err()
	}
	reply, err := c.call(ctx, wire.Request{Type: wire.TypePublish, Record: record}, wire.TypeResult)
	if err != nil {
		return wire.ResultOf(err), err
	}
	return reply.Result, nil
}

// Update signs payload so that it supersedes what the relay holds of this
// author, and publishes it (CLI-3). An empty payload withdraws the author's
// offer (CLI-6). Update waits if updates come so fast that the timestamp would
// leave the relay's window.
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

// update gives one record to all the relays that say what they hold.
func update(ctx context.Context, clients []*Client, key ed25519.PrivateKey, payload []byte) (record wire.Record, answers []Answer) {
	for range 2 {
		held, errs := survey(ctx, clients, key)
		above := slices.MinFunc(held, precedence).Timestamp + 1
		if above <= record.Timestamp {
			break // A relay said stale, and has no record to show for it.
		}
		record, answers = signAndPublish(ctx, clients, errs, key, above, payload)
		// Stale means that the author published from elsewhere meanwhile.
		if !slices.ContainsFunc(answers, func(a Answer) bool { return a.Result.Status == wire.Stale }) {
			break
		}
	}
	return record, answers
}

// survey returns the newest record of key's author on each relay, which is the
// zero Record if there is none.
//
// Only a signed record within the horizon counts. Otherwise a relay could have
// the author sign for a time far ahead, which honest relays refuse, and later
// outrank every update with that record.
func survey(ctx context.Context, clients []*Client, key ed25519.PrivateKey) ([]wire.Record, []error) {
	author, held := wire.PublicKey(key.Public().(ed25519.PublicKey)), make([]wire.Record, len(clients))
	return held, gather(ctx, clients, 1, func(ctx context.Context, i int, c *Client) error {
		reply, err := c.call(ctx, wire.Request{Type: wire.TypeGet, Author: author}, wire.TypeRecords)
		horizon := c.horizon()
		for _, r := range reply.Records {
			if r.Author == author && precedence(r, held[i]) < 0 && r.Timestamp < horizon && r.Verify() {
				held[i] = r
			}
		}
		return err
	})
}

// horizon is the first timestamp that the author will not sign above: its clock
// can be one tolerance behind the relay's, and a held record one ahead of that.
func (c *Client) horizon() int64 {
	v := c.options.Verifier
	return v.now().Unix() + 2*v.toleranceSeconds()
}

// signAndPublish signs with the clock or with least, whichever is later. The
// record is zero if every relay has failed already.
func signAndPublish(ctx context.Context, clients []*Client, failed []error, key ed25519.PrivateKey, least int64, payload []byte) (record wire.Record, answers []Answer) {
	if sound := without(clients, failed); len(sound) > 0 {
		now := sound[0].options.Verifier.now
		if least >= now().Unix() {
			gather(ctx, sound, 1, func(ctx context.Context, _ int, c *Client) error { return c.awaitWindow(ctx, least) })
		}
		record = wire.Sign(key, max(now().Unix(), least), payload)
	}
	return record, publish(ctx, clients, failed, record)
}

// without returns the clients that have no error.
func without(clients []*Client, errs []error) (sound []*Client) {
	for i, c := range clients {
		if errs[i] == nil {
			sound = append(sound, c)
		}
	}
	return sound
}

// publish sends the record to each relay that has not failed already.
func publish(ctx context.Context, clients []*Client, failed []error, record wire.Record) []Answer {
	answers := make([]Answer, len(clients))
	errs := gather(ctx, clients, 1, func(ctx context.Context, i int, c *Client) (err error) {
		if failed[i] != nil {
			answers[i].Result = wire.ResultOf(failed[i])
			return failed[i]
		}
		answers[i].Result, err = c.Publish(ctx, record)
		return err
	})
	for i, c := range clients {
		answers[i].Relay, answers[i].Err = c.URL(), errs[i]
	}
	return answers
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
