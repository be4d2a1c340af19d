package conform

import (
	"bufio"
	"bytes"
	"context"
	"crypto/ed25519"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"sync/atomic"
	"time"

	"github.com/signeddir/signeddir/impl"
	"github.com/signeddir/signeddir/internal/cli/config"
	"github.com/signeddir/signeddir/internal/directory/store"
	"github.com/signeddir/signeddir/internal/directory/tuning"
	"github.com/signeddir/signeddir/wire"
)

// An Adapter is Annex A for package impl. Messages go through package relay, on
// WebSockets in memory, to a directory in a temporary folder. Only
// subscriptions pass the relay by, since it would read them without a poll.
//
// The zero Adapter is ready to use. Call Close.
type Adapter struct {
	// NewStore, if not nil, gives a store in place of a folder: a copy of
	// original, or an empty one if that is nil.
	NewStore func(original store.Store) store.Store

	now           atomic.Int64
	folder        string
	store         store.Store
	backup        backup
	d             *impl.Directory
	front         *front
	subscriptions map[string]*adapterSubscription
}

type adapterSubscription struct {
	*impl.Subscription
	id int64
}

// adapterFeatures are the optional features that an Adapter declares.
var adapterFeatures = []string{"authors", "policy"}

var silent = slog.New(slog.DiscardHandler)

// Serve answers each line of in on out, until in ends.
func (a *Adapter) Serve(ctx context.Context, in io.Reader, out io.Writer) error {
	lines := bufio.NewScanner(in)
	lines.Buffer(make([]byte, 64<<10), maxLine)
	for lines.Scan() {
		answer, _ := a.Ask(ctx, lines.Bytes())
		if _, err := out.Write(append(answer, '\n')); err != nil {
			return err
		}
	}
	return lines.Err()
}

// Ask implements [Subject], and never fails: a fault is an answer with an error.
func (a *Adapter) Ask(ctx context.Context, line []byte) ([]byte, error) {
	var r Request
	var answer Answer
	err := json.Unmarshal(line, &r)
	if err == nil {
		answer, err = a.do(ctx, r)
	}
	if err != nil {
		answer = Answer{Error: new(err.Error())}
	}
	return []byte(compact(answer)), nil
}

func (a *Adapter) do(ctx context.Context, r Request) (answer Answer, err error) {
	switch {
	case r.Op == "features":
		return Answer{Features: adapterFeatures}, nil
	case r.Op == "sign" || r.Op == "verify":
		return signature(r)
	case r.Op == "recode":
		return recode(r.Kind, r.Bytes)
	case (r.Op == "reset" || r.Op == "clock") && r.Now == nil:
		return answer, errors.New("now is missing")
	case (r.Op == "reset" || r.Op == "restart" || r.Op == "restore") && r.Settings == nil:
		return answer, errors.New("settings is missing")
	case r.Op == "reset":
		a.now.Store(*r.Now)
		return answer, a.reset(r)
	case a.d == nil:
		return answer, fmt.Errorf("%.32q is no op that can come before a reset", r.Op)
	}

	switch r.Op {
	case "clock":
		a.now.Store(*r.Now)
	case "restart":
		if err = a.stop(); err == nil {
			err = a.start(r)
		}
	case "backup":
		err = a.takeBackup()
	case "restore":
		if err = errors.Join(a.stop(), a.restore()); err == nil {
			err = a.start(r)
		}
	case "policy":
		var p wire.Policy
		if p, err = policyOf(r, a.d.Settings()); err == nil {
			err = a.d.SetPolicy(ctx, p)
		}
	case "sweep":
		if a.d.Settings().Enabled {
			err = a.d.Sweep(ctx)
		}
	case "send":
		answer.Reply, err = a.send(ctx, r)
	case "poll":
		answer.Messages, err = a.poll(ctx, r.Connection)
	case "replicate":
		answer.Status = string(a.replicate(ctx, r.Bytes))
	default:
		err = fmt.Errorf("unknown op %.32q", r.Op)
	}
	return answer, err
}

func (a *Adapter) reset(r Request) (err error) {
	if err = a.Close(); err != nil {
		return err
	}
	if a.NewStore != nil {
		a.store = a.NewStore(nil)
	} else if a.folder, err = os.MkdirTemp("", "signeddir-adapter"); err != nil {
		return err
	}
	return a.start(r)
}

// policyOf returns the request's policy, or none at all if it has none.
func policyOf(r Request, s wire.Settings) (wire.Policy, error) {
	if r.Policy == nil {
		return wire.Policy{}, nil
	}
	return config.ParsePolicy(r.Policy, s)
}

func (a *Adapter) start(r Request) error {
	p, err := policyOf(r, *r.Settings)
	if err != nil {
		return err
	}
	options := []impl.Option{
		// Late in the second, and with the shortest pages allowed, so that a slip at either edge shows.
		impl.WithClock(func() time.Time { return time.Unix(a.now.Load(), 999_000_000) }),
		impl.WithMaxPageBytes(wire.MaxPayloadBytes),
		impl.WithLogger(silent), impl.WithPolicy(p), tuning.ManualSweep,
	}
	if a.store != nil {
		options = append(options, tuning.Store(a.store))
	}
	d, err := impl.Open(a.folder, *r.Settings, options...)
	if err != nil {
		return err
	}
	if a.front, err = newFront(d); err != nil {
		return errors.Join(err, d.Close())
	}
	a.d, a.subscriptions = d, map[string]*adapterSubscription{}
	return nil
}

func (a *Adapter) stop() error {
	d := a.d
	a.d = nil
	if d == nil {
		return nil
	}
	a.front.close()
	return d.Close()
}

// Close stops the directory and deletes its folders.
func (a *Adapter) Close() error { return errors.Join(a.stop(), os.RemoveAll(a.folder), a.dropBackup()) }

func (a *Adapter) send(ctx context.Context, r Request) ([]byte, error) {
	if request, err := wire.ParseRequest(r.Bytes); err == nil && request.Type == wire.TypeSubscribe {
		if s, err := a.d.Subscribe(ctx, request.Cursor, request.Authors...); err == nil {
			a.subscriptions[r.Connection] = &adapterSubscription{s, request.ID}
			return wire.Reply{ID: request.ID, Type: wire.TypeFeed, Feed: s.Mark()}.Append(nil), nil
		}
	}
	return a.front.exchange(ctx, r.Connection, r.Source, r.Bytes)
}

func (a *Adapter) poll(ctx context.Context, connection string) ([]Hex, error) {
	messages := []Hex{}
	for s := a.subscriptions[connection]; s != nil; {
		feed, err := s.Poll(ctx)
		if err != nil || len(feed.Events) == 0 {
			return messages, err
		}
		if len(messages) > 100_000 {
			return nil, errors.New("the feed does not end")
		}
		messages = append(messages, wire.Reply{ID: s.id, Type: wire.TypeFeed, Feed: feed}.Append(nil))
	}
	return messages, nil
}

func (a *Adapter) replicate(ctx context.Context, data []byte) wire.Status {
	var record wire.Record
	if err := record.UnmarshalCBOR(data); err != nil && a.d.Settings().Enabled {
		return wire.ResultOf(err).Status
	}
	results, _ := a.d.Replicate(ctx, record) // The result says it all.
	return results[0].Status
}

func signature(r Request) (Answer, error) {
	if r.Op == "sign" {
		if len(r.Seed) != ed25519.SeedSize {
			return Answer{}, errors.New("seed must be 32 bytes")
		}
		record := wire.Sign(ed25519.NewKeyFromSeed(r.Seed), r.Timestamp, r.Payload)
		return Answer{AuthorPubkey: record.Author[:], Signature: record.Signature[:]}, nil
	}
	if len(r.AuthorPubkey) != 32 || len(r.Signature) != 64 {
		return Answer{}, errors.New("authorPubkey must be 32 bytes, and signature 64")
	}
	record := wire.Record{Author: wire.PublicKey(r.AuthorPubkey), Timestamp: r.Timestamp, Payload: r.Payload, Signature: [64]byte(r.Signature)}
	digest := record.Digest()
	return Answer{Digest: digest[:], Valid: new(record.Verify())}, nil
}

func recode(kind string, data []byte) (a Answer, err error) {
	var record wire.Record
	switch kind {
	case "request":
		var r wire.Request
		r, err = wire.ParseRequest(data)
		a.Bytes = r.Append(nil)
	case "reply":
		var r wire.Reply
		r, err = wire.ParseReply(data)
		a.Bytes = r.Append(nil)
	case "record":
		err = record.UnmarshalCBOR(data)
		a.Bytes, _ = record.MarshalCBOR()
	case "record-json":
		if err = record.UnmarshalJSON(data); err == nil {
			// Annex A has no op for the JSON writer, so it is checked on the way.
			if written, _ := record.MarshalJSON(); !bytes.Equal(written, JSONRecord(record)) {
				return Answer{}, fmt.Errorf("the record is written as %s, against ENC-6", written)
			}
		}
		a.Bytes, _ = record.MarshalCBOR()
	default:
		return Answer{}, fmt.Errorf("unknown kind %.32q", kind)
	}
	if err != nil {
		return Answer{Malformed: true}, nil
	}
	return a, nil
}
