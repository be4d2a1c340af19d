package replica

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/coder/websocket"
	"golang.org/x/sync/semaphore"

	"github.com/signeddir/signeddir/impl/internal/link"
	"github.com/signeddir/signeddir/wire"
)

// What one peer can make a follower hold. Past these the link is not read, which
// slows the peer and loses nothing; only a message over the limit ends the link.
const (
	maxMessageBytes = 4 << 20 // this project's relay sends under 128 KiB
	inboxBytes      = 8 << 20 // of messages waiting or being judged
	inboxMessages   = 64
)

// A message is a reply, or the reason that it could not be read as one.
type message struct {
	wire.Reply
	fault error
	size  int64
}

// An inbox receives and parses a link's messages while earlier ones are judged.
type inbox struct {
	messages chan message // closed when the link ends
	err      error        // why it ended; read it only then
	room     *semaphore.Weighted
	close    func()
}

// receive takes over conn, and closes it when ctx ends or the inbox is closed.
func receive(ctx context.Context, conn *link.Conn) *inbox {
	in := &inbox{messages: make(chan message, inboxMessages), room: semaphore.NewWeighted(inboxBytes)}
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	running.Go(func() {
		in.err = in.fill(ctx, conn)
		close(in.messages)
	})
	running.Go(func() {
		<-ctx.Done()
		conn.Close()
	})
	in.close = func() {
		cancel()
		running.Wait()
	}
	return in
}

func (in *inbox) fill(ctx context.Context, conn *link.Conn) error {
	for {
		data, err := conn.Receive(link.Bounds{MaxBytes: maxMessageBytes})
		if err != nil && !errors.Is(err, link.ErrText) {
			return broken(err)
		}
		m := message{fault: err, size: int64(min(cap(data), inboxBytes))}
		if err := in.room.Acquire(ctx, m.size); err != nil {
			return err
		}
		if m.fault == nil {
			m.Reply, m.fault = wire.ParseReply(data)
		}
		select {
		case in.messages <- m:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// with returns first and the messages that are waiting behind it. Give them to
// release when they are done with.
func (in *inbox) with(first message) []message {
	batch := make([]message, 1+len(in.messages))
	batch[0] = first
	for i := range batch[1:] {
		batch[1+i] = <-in.messages
	}
	return batch
}

func (in *inbox) release(batch []message) {
	for i := range batch {
		in.room.Release(batch[i].size)
	}
}

// broken says why a link ended, without the layers of wording around the cause.
func broken(err error) error {
	if closing, ok := errors.AsType[websocket.CloseError](err); ok {
		return fmt.Errorf("the peer closed the link: %s (code %d)", closing.Reason, int(closing.Code))
	}
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return errors.New("the peer dropped the link")
	}
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	return fmt.Errorf("the link broke: %w", err)
}
