package relay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/signeddir/signeddir/impl/relay/internal/pipeline"
	"github.com/signeddir/signeddir/wire"
)

// serveEvents is HTTP-3.
func (r *Relay) serveEvents(x *exchange) {
	ctx, cancel := context.WithCancel(x.Context)
	defer cancel()
	defer context.AfterFunc(x.shutdown, func() {
		cancel()
		time.AfterFunc(time.Second, x.Visit.Drop) // in case the client has stopped reading
	})()

	var subscription *pipeline.Subscription
	query, err := parseQuery(x.req)
	authors, authorsErr := authorsParameter(query)
	if err = cmp.Or(err, authorsErr); err == nil {
		subscription, err = x.Subscribe(cmp.Or(x.req.Header.Get("Last-Event-ID"), query.Get("cursor")), authors)
	}
	if err == nil {
		_, err = x.Visit.Take(x.Subscriptions, 1)
	}
	if err != nil {
		x.refuse(err)
		return
	}

	x.w.Header().Set("Content-Type", "text/event-stream")
	x.w.Header().Set("X-Accel-Buffering", "no") // nginx would otherwise hold events back
	if err := x.control.Flush(); errors.Is(err, http.ErrNotSupported) {
		x.refuse(r.outOfReach("event streams", err))
		return
	}
	write := func(text []byte) error {
		x.allowWriting()
		if _, err := x.w.Write(text); err != nil {
			return err
		}
		return x.control.Flush()
	}
	if write(fmt.Appendf(nil, "id: %s\n\n", subscription.Mark().Cursor)) != nil || x.req.Method == http.MethodHead {
		return
	}
	_ = subscription.Stream(ctx, func(feed wire.Feed) error {
		if len(feed.Events) == 0 {
			return write([]byte(":\n\n"))
		}
		var text []byte
		for _, e := range feed.Events {
			record, _ := e.Record.MarshalJSON() // It cannot fail.
			text = fmt.Appendf(text, "id: %s\ndata: %s\n\n", e.Cursor, record)
		}
		return write(text)
	})
}
