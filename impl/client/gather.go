package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

// ErrSilent means that a [Group] went on without a relay, which sent nothing for
// [Options.Patience] after enough others had answered.
var ErrSilent = errors.New("it is silent")

// each calls fn for all the clients at once, and waits for them.
func each(clients []*Client, fn func(i int, c *Client)) {
	var others sync.WaitGroup
	for i := 1; i < len(clients); i++ {
		others.Go(func() { fn(i, clients[i]) })
	}
	fn(0, clients[0])
	others.Wait()
}

// gather is each, except that once enough relays have answered, it does not wait
// for one that is silent. It does wait for one that is slow but sending, or a
// liar's quick and empty answer would cut off an honest relay's long one.
func gather(ctx context.Context, clients []*Client, enough int, ask func(ctx context.Context, i int, c *Client) error) []error {
	if enough >= len(clients) {
		errs := make([]error, len(clients))
		each(clients, func(i int, c *Client) { errs[i] = ask(ctx, i, c) })
		return errs
	}
	var answers atomic.Int64
	errs, answered := make([]error, len(clients)), make(chan struct{})
	if enough == 0 {
		close(answered)
	}
	each(clients, func(i int, c *Client) {
		ctx, cancel := context.WithCancelCause(ctx)
		var guard sync.WaitGroup
		defer guard.Wait()
		defer cancel(nil)
		guard.Go(func() {
			if c.fallsSilent(ctx, answered) {
				cancel(c.failure(fmt.Errorf("%w: nothing came for %v after another relay had answered", ErrSilent, c.options.Patience)))
				c.hangUp()
			}
		})
		errs[i] = ask(ctx, i, c)
		switch cause := context.Cause(ctx); {
		case errs[i] != nil && errors.Is(cause, ErrSilent):
			errs[i] = cause
		case errs[i] == nil && answers.Add(1) == int64(enough):
			close(answered)
		}
	})
	return errs
}

// fallsSilent reports whether, after begin is closed and before ctx ends, the
// relay sends nothing for the time of Patience.
func (c *Client) fallsSilent(ctx context.Context, begin <-chan struct{}) bool {
	select {
	case <-begin:
	case <-ctx.Done():
		return false
	}
	for left := c.options.Patience; left > 0; left = c.options.Patience - c.ear.silence() {
		if pause(ctx, left) != nil {
			return false
		}
	}
	return true
}

// An ear is a transport that notes when a WebSocket last gave it any bytes, so
// that a long page on a slow link is told from no answer.
type ear struct {
	next  http.RoundTripper
	made  time.Time
	heard atomic.Int64 // as a Duration since made
}

func (e *ear) hear()                  { e.heard.Store(int64(time.Since(e.made))) }
func (e *ear) silence() time.Duration { return time.Since(e.made) - time.Duration(e.heard.Load()) }

func (e *ear) RoundTrip(r *http.Request) (*http.Response, error) {
	response, err := e.next.RoundTrip(r)
	if err != nil {
		return nil, err
	}
	if socket, ok := response.Body.(io.ReadWriteCloser); ok {
		e.hear()
		response.Body = overheard{socket, e}
	}
	return response, nil
}

type overheard struct {
	io.ReadWriteCloser
	ear *ear
}

func (o overheard) Read(p []byte) (int, error) {
	n, err := o.ReadWriteCloser.Read(p)
	if n > 0 {
		o.ear.hear()
	}
	return n, err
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
