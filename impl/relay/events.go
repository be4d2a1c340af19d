package relay

import (
	"cmp"
	"context"
	"fmt"
	"net/http"

	"github.com/signeddir/signeddir/impl"
	"github.com/signeddir/signeddir/wire"
)

// serveEvents is HTTP-3.
func (r *Relay) serveEvents(w http.ResponseWriter, req *http.Request, source string) {
	ctx, cancel := context.WithCancel(req.Context())
	defer cancel()
	defer context.AfterFunc(r.closing, cancel)()

	var subscription *impl.Subscription
	query, err := parseQuery(req)
	if err == nil {
		subscription, err = r.d.Subscribe(ctx, cmp.Or(req.Header.Get("Last-Event-ID"), query.Get("cursor")))
	}
	if err == nil {
		err = r.subscriptions.take(source, 1)
	}
	if err != nil {
		r.refuse(w, req, err)
		return
	}
	defer r.subscriptions.give(source, 1)

	w.Header().Set("Content-Type", "text/event-stream")
	w.Header().Set("X-Accel-Buffering", "no") // nginx would otherwise hold events back
	write := func(text []byte) error {
		r.allowWriting(w)
		if _, err := w.Write(text); err != nil {
			return err
		}
		return http.NewResponseController(w).Flush()
	}
	if write(fmt.Appendf(nil, "id: %s\n\n", subscription.Mark().Cursor)) != nil || req.Method == http.MethodHead {
		return
	}
	_ = stream(ctx, subscription, func(feed wire.Feed) error {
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
