package client

import (
	"context"
	"crypto/ed25519"
	"iter"
	"slices"
	"time"

	"github.com/signeddir/signeddir/internal/backoff"
	"github.com/signeddir/signeddir/wire"
)

// KeepAlive is Update now, and again whenever a relay is due, until the context
// or the loop ends. It yields each round's record and the answers of the relays
// that were due.
//
// A relay is due after half of the TTL that it advertises, and after an hour at
// most, in case it lost the record. After a failure it is due sooner. So a relay
// that fails, or claims a tiny TTL, uses up no quota on the others.
func (g *Group) KeepAlive(ctx context.Context, key ed25519.PrivateKey, payload []byte) iter.Seq2[wire.Record, []Answer] {
	return func(yield func(wire.Record, []Answer) bool) {
		// The wall clock, unlike the monotonic one, runs while a laptop sleeps.
		now := func() time.Time { return time.Now().Round(0) }
		due, retries := map[*Client]time.Time{}, map[*Client]backoff.Delay{}
		for {
			began, next := now(), time.Minute
			round := slices.DeleteFunc(g.Relays(), func(c *Client) bool {
				wait := due[c].Sub(began)
				if wait <= 0 || wait > longestRest { // or else the clock went back
					return false
				}
				next = min(next, wait)
				return true
			})
			if len(round) == 0 {
				if pause(ctx, next) != nil {
					return
				}
				continue
			}
			record, answers := update(ctx, round, key, payload)
			if ctx.Err() != nil || !yield(record, slices.Clone(answers)) {
				return
			}
			rests := make([]time.Duration, len(round))
			each(round, func(i int, c *Client) {
				if answers[i].Err == nil {
					rests[i] = c.rest(ctx)
				}
			})
			for i, c := range round {
				var retry backoff.Delay
				if due[c] = began.Add(rests[i]); answers[i].Err != nil {
					retry = retries[c]
					asked := time.Duration(min(answers[i].Result.RetryAfterSeconds, 60)) * time.Second
					due[c] = now().Add(max(retry.Next(time.Second, time.Minute), asked))
				}
				retries[c] = retry
			}
		}
	}
}

const longestRest = time.Hour

// rest returns how long a fresh record can be left alone on the relay.
func (c *Client) rest(ctx context.Context) time.Duration {
	status, err := c.Status(ctx)
	if err != nil || status.TTLSeconds < 1 {
		return time.Minute
	}
	return min(time.Duration(min(status.TTLSeconds, 1<<32))*time.Second/2, longestRest)
}
