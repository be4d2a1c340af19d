package pipeline

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"sync"

	"github.com/coder/websocket"

	"github.com/signeddir/signeddir/impl/internal/link"
	"github.com/signeddir/signeddir/internal/gate"
	"github.com/signeddir/signeddir/wire"
)

// depth is how many requests of one connection may be in progress. The relay then
// stops reading it, which slows the client and loses nothing.
const depth = 256

// A Conn is one WebSocket, whose requests take effect and are answered in the order
// sent (WS-4, HR-11).
//
// The receiver hands each message to the [Front], which submits records and queues
// a turn for whatever must follow. The answerer takes the turns, every one of them
// even after the connection fails. A third goroutine pushes the subscription.
type Conn struct {
	Caller
	Link *link.Conn

	front    Front
	turns    chan func() error
	shutdown context.Context
	cancel   context.CancelFunc
	closing  chan struct{} // not a mutex, which would stop the tests' virtual time

	messageBytes int // the receiver's own: the memory of the message at hand

	// The answerer's own. The receiver reads subscription, which only an awaited turn changes.
	subscription *Subscription
	lease        gate.Lease // of the subscription
	push         func(wire.Feed) error
	stopPushing  func() // nil unless the third goroutine runs
}

// A Front is a protocol.
type Front struct {
	// MaxBytes is the size of the longest message.
	MaxBytes int
	// Reserve claims the memory for a message that is not small. If it is nil, the
	// caller's visit takes MaxBytes of Buffers.
	Reserve func() (gate.Lease, error)
	// Receive takes a message, or the reason that one was skipped: [link.ErrText],
	// [link.ErrTooLong] or the error of Reserve. Its error ends the connection.
	Receive func(message []byte, skipped error) error
	// Ordered stops the pushing during each turn, so that the two may share state.
	// Turns must then call [Conn.CatchUp], or a busy client is pushed nothing.
	Ordered bool
	// Farewell sends what must come before a hang-up.
	Farewell func(*HangUp)
}

// A HangUp is an error that closes a connection with a code, after the replies
// that are owed.
type HangUp struct {
	Code   websocket.StatusCode
	Reason string
	Cause  error // not nil if the subscription failed
}

func (h *HangUp) Error() string { return h.Reason }

// SubscriptionFailed is the hang-up for a feed that cannot be read.
func SubscriptionFailed(cause error) error {
	return &HangUp{websocket.StatusTryAgainLater, "the subscription failed", cause}
}

// NewConn takes over conn, which lasts until the caller's context ends at most.
// Call [Conn.Run] next.
func NewConn(caller Caller, conn *link.Conn) *Conn {
	c := &Conn{Caller: caller, Link: conn, shutdown: caller.Context, closing: make(chan struct{}, 1)}
	c.Context, c.cancel = context.WithCancel(c.shutdown)
	c.turns = make(chan func() error, max(min(depth, c.Limits.MaxRequestsPerSource)-2, 0)) // Each end has one in hand.
	return c
}

// Run speaks front's protocol until the connection is closed and its goroutines
// have ended.
func (c *Conn) Run(front Front) {
	c.front = front
	defer context.AfterFunc(c.shutdown, func() { c.endIf(c.shutdown.Err()) })()
	defer context.AfterFunc(c.Visit.Dropped, func() { c.endIf(c.Visit.Dropped.Err()) })()
	var answering sync.WaitGroup
	answering.Go(c.answerAll)

	err := c.receiveAll()
	if _, told := errors.AsType[*HangUp](err); told {
		c.Then(func() error { return err })
	} else {
		c.endIf(err)
	}
	close(c.turns)
	answering.Wait()
}

// endIf closes the connection, and says why if there is a code for it. A second
// caller waits for the first, so as not to cut that off.
func (c *Conn) endIf(err error) {
	if err == nil {
		return
	}
	hangUp, told := errors.AsType[*HangUp](err)
	if told && c.Context.Err() == nil {
		c.front.Farewell(hangUp)
	}
	c.closing <- struct{}{}
	defer func() { <-c.closing }()
	if c.ShuttingDown() {
		c.Link.CloseWith(websocket.StatusGoingAway, "shutting down")
	} else if told {
		c.Link.CloseWith(hangUp.Code, hangUp.Reason)
	}
	c.Link.Close()
	c.cancel()
}

// ShuttingDown reports whether the connection is ended by the relay's shutdown.
func (c *Conn) ShuttingDown() bool { return c.shutdown.Err() != nil }

// receiveAll returns why the connection can be read no further.
func (c *Conn) receiveAll() error {
	var memory gate.Lease
	bounds := link.Bounds{MaxBytes: c.front.MaxBytes, Read: Seconds(c.Limits.ReadTimeoutSeconds)}
	bounds.Large = func() (err error) {
		if c.front.Reserve != nil {
			memory, err = c.front.Reserve()
		} else {
			memory, err = c.Visit.Take(c.Buffers, int64(bounds.MaxBytes))
		}
		return err
	}
	for {
		bounds.Idle = Seconds(c.Limits.IdleTimeoutSeconds)
		if c.subscription != nil {
			bounds.Idle = 0
		}
		message, err := c.Link.Receive(bounds)
		if _, noRoom := errors.AsType[gate.Refusal](err); err == nil || noRoom || errors.Is(err, link.ErrText) || errors.Is(err, link.ErrTooLong) {
			c.messageBytes = cap(message)
			err = c.front.Receive(message, err)
		}
		memory.Release()
		if err != nil {
			return err
		}
	}
}

func (c *Conn) answerAll() {
	for turn := range c.turns {
		if c.front.Ordered {
			c.pause()
		}
		c.endIf(turn())
		idle := len(c.turns) == 0
		if idle {
			c.endIf(c.Link.Flush())
		}
		if idle || !c.front.Ordered {
			c.resume()
		}
	}
	c.pause()
}

// Then queues a turn, whose error ends the connection. Like Await, Publish and
// Request, it is for [Front.Receive] to call.
func (c *Conn) Then(turn func() error) { c.turns <- turn }

// Await is Then that returns once the turn is taken, so that what is received later
// takes effect after it.
func (c *Conn) Await(turn func() error) {
	done := make(chan struct{})
	c.Then(func() error {
		defer close(done)
		return turn()
	})
	<-done
}

// Publish submits a record, unless it was read with a fault, and calls answer in
// its turn.
func (c *Conn) Publish(record wire.Record, fault error, answer func(wire.Result) error) {
	request, fault := c.count(fault)
	if fault != nil {
		result := c.RefusePublish(fault)
		c.Then(func() error { return answer(result) })
		return
	}
	if n := len(record.Payload); int64(n) <= c.Directory.Settings().MaxEntryBytes && c.messageBytes > n+n/8+1024 { // The allocator rounds up by an eighth.
		record.Payload = bytes.Clone(record.Payload) // so as not to hold on to the rest of the message
	}
	pending := c.Directory.Submit(c.Context, c.Visit.Client, record)
	c.Then(func() (err error) {
		request := request // A copy stays off the heap.
		defer request.Release()
		if !pending.Done() {
			err = c.Link.Flush()
		}
		result, _ := pending.Wait(c.Context)
		return cmp.Or(err, answer(result))
	})
}

// Request awaits the turn of anything but a publish. The turn is given the fault,
// or else a limit's refusal, or nil.
func (c *Conn) Request(fault error, turn func(refusal error) error) {
	request, fault := c.count(fault)
	c.Await(func() error {
		defer request.Release()
		return turn(fault)
	})
}

func (c *Conn) count(fault error) (gate.Lease, error) {
	if fault != nil {
		return gate.Lease{}, fault
	}
	return c.Visit.Take(c.Requests, 1)
}

// Follow replaces the connection's subscription, and returns where the new one
// starts. From the end of the turn, push is given each part of its feed, and an
// empty one for each heartbeat. Follow and Unfollow are for awaited turns.
func (c *Conn) Follow(cursor string, authors []wire.PublicKey, push func(wire.Feed) error) (wire.Feed, error) {
	s, err := c.Subscribe(cursor, authors)
	if err == nil && c.subscription == nil {
		c.lease, err = c.Visit.Take(c.Subscriptions, 1)
	}
	if err != nil {
		return wire.Feed{}, err
	}
	c.pause()
	c.subscription, c.push = s, push
	return s.Mark(), nil
}

// Unfollow ends the subscription, and reports whether there was one.
func (c *Conn) Unfollow() bool {
	c.pause()
	c.lease.Release()
	was := c.subscription
	c.subscription = nil
	return was != nil
}

// CatchUp pushes all that the feed has now, and perhaps a little that comes
// meanwhile. It is for the turns of an ordered front.
func (c *Conn) CatchUp() error {
	if c.subscription == nil {
		return nil
	}
	for left := c.subscription.Mark().Behind; left > 0; {
		feed, err := c.subscription.Poll(c.Context)
		if err != nil {
			return SubscriptionFailed(err)
		}
		if len(feed.Events) == 0 {
			return nil
		}
		if err := c.push(feed); err != nil {
			return err
		}
		left = min(left-int64(len(feed.Events)), feed.Behind)
	}
	return nil
}

func (c *Conn) resume() {
	if c.subscription == nil || c.stopPushing != nil {
		return
	}
	ctx, cancel := context.WithCancel(c.Context)
	var pushing sync.WaitGroup
	c.stopPushing = func() {
		cancel()
		pushing.Wait()
	}
	pushing.Go(func() {
		err := c.subscription.Stream(ctx, func(feed wire.Feed) error { return cmp.Or(c.push(feed), c.Link.Flush()) })
		if !errors.Is(err, context.Canceled) {
			c.endIf(SubscriptionFailed(err))
		}
	})
}

func (c *Conn) pause() {
	if c.stopPushing != nil {
		c.stopPushing()
		c.stopPushing = nil
	}
}
