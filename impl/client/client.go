// Package client publishes to and reads from relays, and trusts none of them.
//
// Call [New] with a relay's URL. A seller then calls [Client.Update]; a buyer
// calls [Client.List], [Client.Get] or [Client.Subscribe]. Every record that
// they return has passed the [Verifier], which also works offline. A relay can
// still omit or delay records, so a [Group] does the same on several at once.
//
// An author's newer record supersedes its older ones whatever its payload, and
// an empty payload is a withdrawal: reads give no offer for that author.
//
// A relay's refusal is a [*wire.Refusal], and its text is safe to print.
package client

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/signeddir/signeddir/impl/internal/link"
	"github.com/signeddir/signeddir/wire"
)

// Options configure a Client. The zero value is ready to use.
type Options struct {
	// Verifier judges each record that the relay sends.
	Verifier Verifier
	// Authors, unless it is empty, leaves everyone else's records out of lists,
	// subscriptions and watches. For up to [wire.MaxAuthors] keys, a relay with
	// the feature "authors" does not even send them.
	Authors []wire.PublicKey
	// Transport is [http.DefaultTransport] if nil. Redirects are not followed.
	Transport http.RoundTripper
	// Timeout bounds connecting, each reply, and a subscription's silence (for
	// which it is at least 20 seconds). It is 30 seconds if zero.
	Timeout time.Duration

	// The most that one List will take before it gives up with [ErrEndless]:
	// if zero, 2,000,000 records, 1 GiB of payloads, and 10 minutes.
	MaxListRecords int
	MaxListBytes   int64
	MaxListTime    time.Duration

	// MinRelays is how many relays of a [Group] must answer a read. With fewer, it
	// gives no records and [ErrTooFewRelays]. If zero, one is enough, and a read
	// that fails everywhere still gives what came before the failures.
	MinRelays int
	// Patience is how long a Group waits for a relay that sends nothing, once
	// enough others have answered. It is 3 seconds if zero.
	Patience time.Duration
	// Grace is how long [Group.Watch] gives each relay to have a record that
	// another sent. It is 5 seconds if zero.
	Grace time.Duration
}

// A Client talks to one relay. It connects when it first needs to, and again
// after a failure. It is safe for concurrent use, and concurrent calls share
// one pipelined connection.
type Client struct {
	// The relay, twice: for calls, which ear listens to, and for subscriptions.
	calls, feeds link.Endpoint
	ear          *ear
	options      Options
	authors      authorFilter

	closed context.Context
	close  context.CancelFunc

	dialing chan struct{} // held while connecting
	mu      sync.Mutex
	line    *line // guarded by mu
}

var errClosed = errors.New("the client is closed")

// New checks the relay's base URL, which may be http, https, ws or wss. It
// contacts nothing.
func New(url string, o Options) (*Client, error) {
	if o.MinRelays < 0 {
		return nil, errors.New("MinRelays is negative")
	}
	if o.Transport == nil {
		o.Transport = http.DefaultTransport
	}
	o.Timeout = cmp.Or(o.Timeout, 30*time.Second)
	o.MaxListRecords = cmp.Or(o.MaxListRecords, 2_000_000)
	o.MaxListBytes = cmp.Or(o.MaxListBytes, 1<<30)
	o.MaxListTime = cmp.Or(o.MaxListTime, 10*time.Minute)
	o.Grace = cmp.Or(o.Grace, 5*time.Second)
	o.Patience = cmp.Or(o.Patience, 3*time.Second)
	c := &Client{ear: &ear{next: o.Transport, made: time.Now()}, options: o, authors: newAuthorFilter(o.Authors), dialing: make(chan struct{}, 1)}
	var err error
	if c.feeds, err = link.NewEndpoint(url, o.Transport); err != nil {
		return nil, err
	}
	c.calls, _ = link.NewEndpoint(url, c.ear) // The same URL has just passed.
	c.closed, c.close = context.WithCancel(context.Background())
	return c, nil
}

// URL returns the relay's base URL.
func (c *Client) URL() string { return c.calls.String() }

// Close ends the calls in progress, and makes later ones fail. A Subscription
// that is already open has its own Close.
func (c *Client) Close() {
	c.mu.Lock()
	l := c.line
	c.close()
	c.mu.Unlock()
	if l != nil {
		l.close()
	}
}

// untilClosed returns a context that also ends with Close.
func (c *Client) untilClosed(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	forget := context.AfterFunc(c.closed, cancel)
	return ctx, func() {
		forget()
		cancel()
	}
}

// hangUp drops a connection that may be dead, so that the next call makes another.
func (c *Client) hangUp() {
	if l, _ := c.current(); l != nil {
		l.fail(errLost)
	}
}

// failure names the relay in an error.
func (c *Client) failure(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("relay %s: %w", c.URL(), err)
}

// Status returns what the relay says of itself, none of which is verified. Its
// texts are the relay's own: escape them before they reach a terminal.
func (c *Client) Status(ctx context.Context) (wire.RelayStatus, error) {
	if c.closed.Err() != nil {
		return wire.RelayStatus{}, c.failure(errClosed)
	}
	ctx, cancel := c.bounded(ctx)
	defer cancel()
	body, err := c.calls.Get(ctx, "status")
	if err != nil {
		return wire.RelayStatus{}, c.failure(err)
	}
	var members map[string]json.RawMessage
	var status wire.RelayStatus
	if json.Unmarshal(body, &members) != nil || json.Unmarshal(members["signedDirectory"], &status) != nil {
		return wire.RelayStatus{}, c.failure(errors.New("its /status is not that of a signed directory"))
	}
	if !status.Enabled {
		return status, c.failure(wire.Result{Status: wire.Disabled, Message: "the directory is not enabled on this relay"}.Err())
	}
	return status, nil
}

// call sends a request and returns its reply, which is of the wanted type.
func (c *Client) call(ctx context.Context, req wire.Request, want wire.Type) (wire.Reply, error) {
	for first := true; ; first = false {
		l, fresh, err := c.connect(ctx)
		if err != nil {
			return wire.Reply{}, c.failure(err)
		}
		reply, err := l.call(ctx, req, c.options.Timeout)
		// The relay may have closed an old connection as idle just now. Every
		// request is safe to send twice.
		if errors.Is(err, errLost) && first && !fresh && ctx.Err() == nil {
			continue
		}
		if err == nil {
			err = checkType(reply, want)
		}
		return reply, c.failure(err)
	}
}

func checkType(reply wire.Reply, want wire.Type) error {
	if reply.Type == wire.TypeResult && !reply.Result.Status.OK() {
		return reply.Result.Err()
	}
	if reply.Type != want {
		return fmt.Errorf("it answered with a %s instead of a %s", reply.Type, want)
	}
	return nil
}

// connect returns a working line, and whether it is one that this call waited for.
func (c *Client) connect(ctx context.Context) (l *line, fresh bool, err error) {
	if l, err := c.current(); l != nil || err != nil {
		return l, false, err
	}
	select {
	case c.dialing <- struct{}{}:
		defer func() { <-c.dialing }()
	case <-ctx.Done():
		return nil, false, ctx.Err()
	}
	if l, err := c.current(); l != nil || err != nil {
		return l, true, err
	}
	conn, err := c.dial(ctx, c.calls)
	if err != nil {
		return nil, false, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed.Err() != nil {
		conn.Close()
		return nil, false, errClosed
	}
	c.line = newLine(conn)
	return c.line, true, nil
}

func (c *Client) current() (*line, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed.Err() != nil {
		return nil, errClosed
	}
	if c.line == nil || c.line.ended.Err() != nil {
		return nil, nil
	}
	return c.line, nil
}

func (c *Client) dial(ctx context.Context, to link.Endpoint) (*link.Conn, error) {
	ctx, cancel := c.bounded(ctx)
	defer cancel()
	return to.Dial(ctx, c.options.Timeout)
}

// bounded returns a context that also ends with Close, and after the Timeout.
func (c *Client) bounded(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := c.untilClosed(ctx)
	ctx, stop := context.WithTimeout(ctx, c.options.Timeout)
	return ctx, func() {
		stop()
		cancel()
	}
}
