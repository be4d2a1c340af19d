// Package client publishes to and reads from relays, and trusts none of them.
//
// Call [New] with a relay's URL. A seller then calls [Client.Update]; a buyer
// calls [Client.List], [Client.Get] or [Client.Subscribe]. Every record that
// they return has passed the [Verifier], which also works offline. A relay can
// still omit or delay records, so a [Group] does the same on several at once.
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

	// Grace is how long [Group.Watch] gives each relay to have a record that
	// another sent. It is 5 seconds if zero.
	Grace time.Duration
}

// A Client talks to one relay. It connects when it first needs to, and again
// after a failure. It is safe for concurrent use, and concurrent calls share
// one pipelined connection.
type Client struct {
	endpoint link.Endpoint
	options  Options

	dialing chan struct{} // held while connecting
	mu      sync.Mutex
	line    *line
	closed  bool
}

var errClosed = errors.New("the client is closed")

// New checks the relay's base URL, which may be http, https, ws or wss. It
// contacts nothing.
func New(url string, o Options) (*Client, error) {
	endpoint, err := link.NewEndpoint(url, o.Transport)
	if err != nil {
		return nil, err
	}
	o.Timeout = cmp.Or(o.Timeout, 30*time.Second)
	o.MaxListRecords = cmp.Or(o.MaxListRecords, 2_000_000)
	o.MaxListBytes = cmp.Or(o.MaxListBytes, 1<<30)
	o.MaxListTime = cmp.Or(o.MaxListTime, 10*time.Minute)
	o.Grace = cmp.Or(o.Grace, 5*time.Second)
	return &Client{endpoint: endpoint, options: o, dialing: make(chan struct{}, 1)}, nil
}

// URL returns the relay's base URL.
func (c *Client) URL() string { return c.endpoint.String() }

// Close ends the calls in progress. Each Subscription has its own Close.
func (c *Client) Close() {
	c.mu.Lock()
	l := c.line
	c.closed = true
	c.mu.Unlock()
	if l != nil {
		l.close()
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
	ctx, cancel := context.WithTimeout(ctx, c.options.Timeout)
	defer cancel()
	body, err := c.endpoint.Get(ctx, "status")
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
	conn, err := c.dial(ctx)
	if err != nil {
		return nil, false, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		conn.Close()
		return nil, false, errClosed
	}
	c.line = newLine(conn)
	return c.line, true, nil
}

func (c *Client) current() (*line, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return nil, errClosed
	}
	if c.line == nil || c.line.ended.Err() != nil {
		return nil, nil
	}
	return c.line, nil
}

func (c *Client) dial(ctx context.Context) (*link.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, c.options.Timeout)
	defer cancel()
	return c.endpoint.Dial(ctx, c.options.Timeout)
}
