package relay

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/signeddir/signeddir/impl"
	"github.com/signeddir/signeddir/internal/directory/arena"
	"github.com/signeddir/signeddir/wire"
)

// This file holds what the front ends share.

// heartbeat is how often a quiet subscription shows a sign of life (SUB-4).
const heartbeat = 5 * time.Second

var errTooLong = wire.Result{
	Status:  wire.TooLarge,
	Message: fmt.Sprintf("a request may be at most %d bytes", wire.MaxRequestBytes),
}.Err()

// refusal is the reply for err. A disabled directory says that before all else
// (PUB-1, READ-1).
func (r *Relay) refusal(id int64, err error) wire.Reply {
	if !r.d.Settings().Enabled {
		_, err = r.d.List(context.Background(), wire.Query{})
	}
	return wire.Reply{ID: id, Type: wire.TypeResult, Result: wire.ResultOf(err)}
}

// read answers a list or a get, and hands the reply to send while its bytes are
// charged to source. encode may be called twice.
func (r *Relay) read(ctx context.Context, source string, req wire.Request, encode func(wire.Reply) []byte, send func([]byte) error) error {
	data, err := r.build(ctx, req, encode)
	if err == nil {
		err = r.buffers.take(source, int64(cap(data)))
	}
	if err != nil {
		return send(encode(r.refusal(req.ID, err)))
	}
	defer r.buffers.give(source, int64(cap(data)))
	return send(data)
}

func (r *Relay) build(ctx context.Context, req wire.Request, encode func(wire.Reply) []byte) (data []byte, err error) {
	select {
	case r.building <- struct{}{}:
		defer func() { <-r.building }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	reply := wire.Reply{ID: req.ID}
	if req.Type == wire.TypeList {
		ctx, release := arena.Lend(ctx)
		defer release() // once encode has copied the page
		reply.Type = wire.TypePage
		reply.Page, err = r.d.List(ctx, wire.Query{Since: req.Since, Cursor: req.Cursor, Limit: req.Limit})
	} else {
		reply.Type = wire.TypeRecords
		reply.Records, err = r.d.Get(ctx, req.Author)
	}
	if err != nil {
		return nil, err
	}
	return encode(reply), nil
}

// stream gives send each part of a subscription, and an empty one for each
// heartbeat, until either fails or ctx ends.
func stream(ctx context.Context, s *impl.Subscription, send func(wire.Feed) error) error {
	for {
		if err := streamUntilQuiet(ctx, s, send); err != nil {
			return err
		}
		if err := send(s.Mark()); err != nil {
			return err
		}
	}
}

// streamUntilQuiet returns nil once a heartbeat is due. It keeps one timer for
// all its messages, since there may be 100,000 of them a second.
func streamUntilQuiet(ctx context.Context, s *impl.Subscription, send func(wire.Feed) error) error {
	quiet, cancel := context.WithCancel(ctx)
	defer cancel()
	timer := time.AfterFunc(heartbeat, cancel)
	defer timer.Stop()
	for {
		feed, err := s.Next(quiet)
		if errors.Is(err, context.Canceled) && ctx.Err() == nil {
			return nil
		}
		if err == nil {
			err = send(feed)
		}
		if err != nil {
			return err
		}
		timer.Reset(heartbeat)
	}
}
