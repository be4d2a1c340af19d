package client

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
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
//
// KeepAlive never undoes what the author has published from elsewhere (CLI-7).
// If a round finds a newer record with another payload on any relay, KeepAlive
// yields that record, with one Answer whose Err wraps [ErrSuperseded], and ends.
func (g *Group) KeepAlive(ctx context.Context, key ed25519.PrivateKey, payload []byte) iter.Seq2[wire.Record, []Answer] {
	return g.KeepCurrent(ctx, key, payload, nil)
}

// KeepCurrent is [Group.KeepAlive] for a payload that changes. Each one that
// comes from changes takes the place of the last, and is published at once.
func (g *Group) KeepCurrent(ctx context.Context, key ed25519.PrivateKey, payload []byte, changes <-chan []byte) iter.Seq2[wire.Record, []Answer] {
	return func(yield func(wire.Record, []Answer) bool) {
		ctx, cancel := g.clients[0].untilClosed(ctx)
		defer cancel()
		k, plan := keeper{clients: g.clients, key: key, payload: payload}, schedule{}
		for changes := changes; ; {
			began := wallClock()
			due, wait := plan.due(g.clients, began)
			if len(due) == 0 {
				select {
				case changed, open := <-changes:
					if open {
						k.payload, plan = changed, schedule{}
					} else {
						changes = nil
					}
				case <-time.After(wait):
				case <-ctx.Done():
					return
				}
				continue
			}
			record, answers := k.renew(ctx, due)
			if ctx.Err() != nil || !yield(record, slices.Clone(answers)) || errors.Is(answers[0].Err, ErrSuperseded) {
				return
			}
			plan.note(ctx, due, answers, began)
		}
	}
}

// A keeper tells its own records from those that the author signs elsewhere.
type keeper struct {
	clients []*Client
	key     ed25519.PrivateKey
	payload []byte

	last wire.Record // the last that it signed
	// first is the first record with last's payload. Whatever beats it and has
	// another payload is newer news than the keeper's, even if a renewal for
	// another relay has been signed since. It is zero before the first round.
	first mark
}

// renew publishes the payload to the relays that are due, unless it is superseded.
func (k *keeper) renew(ctx context.Context, due []*Client) (wire.Record, []Answer) {
	held, errs := k.survey(ctx)
	least := k.last.Timestamp
	for i, r := range append(held, k.last) {
		if r.Timestamp == 0 || bytes.Equal(r.Payload, k.payload) {
			continue
		}
		if k.isForeign(r) {
			stale := wire.Result{Status: wire.Stale, Message: ErrSuperseded.Error(), HeldTimestamp: r.Timestamp}
			return r, []Answer{{k.clients[i].URL(), stale, k.clients[i].failure(fmt.Errorf("%w, which was signed elsewhere", ErrSuperseded))}}
		}
		least = max(least, r.Timestamp+1)
	}
	failed := make([]error, len(due))
	for i, c := range due {
		at := slices.Index(k.clients, c)
		failed[i], least = errs[at], max(least, held[at].Timestamp)
	}

	record, answers := signAndPublish(ctx, due, failed, k.key, least, k.payload)
	switch {
	case record.Timestamp == 0 && k.first == mark{}:
		k.first.timestamp = due[0].options.Verifier.now().Unix()
	case record.Timestamp == 0:
	case k.last.Timestamp == 0 || !bytes.Equal(k.last.Payload, k.payload):
		k.first, k.last = markOf(record), record
	default:
		k.last = record
	}
	return record, answers
}

func (k *keeper) isForeign(r wire.Record) bool {
	own := k.last.Timestamp != 0 && bytes.Equal(r.Payload, k.last.Payload)
	return !own && k.first != mark{} && markOf(r).compare(k.first) < 0
}

// survey asks again if it had to wait for some relay, since the author may have
// published to the others meanwhile. It does not wait long a second time.
func (k *keeper) survey(ctx context.Context) ([]wire.Record, []error) {
	began := time.Now()
	held, errs := survey(ctx, k.clients, k.key)
	sound := without(k.clients, errs)
	if len(sound) == 0 || len(k.clients) == 1 || time.Since(began) < 100*time.Millisecond {
		return held, errs
	}
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	again, _ := survey(ctx, sound, k.key) // A relay's first answer stands if no second comes.
	for i, c := range sound {
		at := slices.Index(k.clients, c)
		held[at] = slices.MinFunc([]wire.Record{held[at], again[i]}, precedence)
	}
	return held, errs
}

const longestRest = time.Hour

// wallClock, unlike the monotonic one, runs while a laptop sleeps.
func wallClock() time.Time { return time.Now().Round(0) }

// A schedule says when each relay is due. One that it lacks is due now.
type schedule map[*Client]turn

type turn struct {
	at    time.Time
	retry backoff.Delay
}

// due returns the relays that are due, and how long to wait if there are none.
func (s schedule) due(clients []*Client, now time.Time) (due []*Client, wait time.Duration) {
	wait = time.Minute
	for _, c := range clients {
		if left := s[c].at.Sub(now); left > 0 && left <= longestRest { // or else the clock went back
			wait = min(wait, left)
		} else {
			due = append(due, c)
		}
	}
	return due, wait
}

// note sets the next turns of the relays of a round.
func (s schedule) note(ctx context.Context, round []*Client, answers []Answer, began time.Time) {
	turns := make([]turn, len(round))
	gather(ctx, round, 0, func(ctx context.Context, i int, c *Client) error {
		if answers[i].Err == nil {
			turns[i].at = began.Add(c.rest(ctx))
			return nil
		}
		asked := time.Duration(min(answers[i].Result.RetryAfterSeconds, 60)) * time.Second
		turns[i].retry = s[c].retry
		turns[i].at = wallClock().Add(max(turns[i].retry.Next(time.Second, time.Minute), asked))
		return nil
	})
	for i, c := range round {
		s[c] = turns[i]
	}
}

// rest returns how long a fresh record can be left alone on the relay.
func (c *Client) rest(ctx context.Context) time.Duration {
	status, err := c.Status(ctx)
	if err != nil || status.TTLSeconds < 1 {
		return time.Minute
	}
	return min(time.Duration(min(status.TTLSeconds, 1<<32))*time.Second/2, longestRest)
}
