package impl

import (
	"container/list"
	"context"
	"runtime"
	"sync"
	"time"
)

// A lobby is where subscriptions wait for the feed to change. It wakes them in
// turn, each as the one before it starts to run.
//
// Woken all at once, a thousand of them would fill the scheduler's queues, and
// every step of the next commit would wait behind them. In turn, they take only
// the cores that are free, and one whose turn comes late sends more in a message.
// None waits for another to finish, so one that stalls holds nobody up.
//
// Where other work fills the cores, a turn lasts a whole round of the scheduler.
// One more subscription is therefore woken for each longestTurn that it took.
type lobby struct {
	mu     sync.Mutex // guards the fields below, and the seats
	asleep list.List  // of *seat: up to date
	due    list.List  // of *seat: behind, in order of turn
	called *seat      // woken, and not yet running
	since  time.Time  // when it was called
}

// longestTurn wakes a thousand subscriptions within about a fifth of a second.
const longestTurn = 200 * time.Microsecond

// A seat is one subscription's place in the lobby.
type seat struct {
	turn  chan struct{} // closed when it is called
	queue *list.List    // nil once it is woken
	place *list.Element
}

// awaitTurn is await for a subscription, which is up to date until changed is
// closed.
func (d *Directory) awaitTurn(ctx context.Context, changed <-chan struct{}) error {
	s := d.lobby.enter(changed)
	defer d.lobby.leave(s)
	// A woken goroutine runs ahead of the scheduler's queue, so a chain of them
	// would keep a core from all else.
	defer runtime.Gosched()
	return d.await(ctx, s.turn)
}

func (l *lobby) enter(changed <-chan struct{}) *seat {
	s := &seat{turn: make(chan struct{})}
	l.mu.Lock()
	defer l.mu.Unlock()
	if closed(changed) {
		s.join(&l.due)
		l.callNext()
	} else {
		s.join(&l.asleep)
	}
	return s
}

// leave gives up a seat, whether or not its turn came.
func (l *lobby) leave(s *seat) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if s.queue != nil {
		s.queue.Remove(s.place)
	} else if l.called == s {
		for late := time.Since(l.since) / longestTurn; late > 0 && l.due.Len() > 1; late-- {
			l.wakeFirst()
		}
		l.called = nil
		l.callNext()
	}
}

// wake makes every subscription due. The caller has closed their channel.
func (l *lobby) wake() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for l.asleep.Len() > 0 {
		l.asleep.Remove(l.asleep.Front()).(*seat).join(&l.due)
	}
	l.callNext()
}

func (l *lobby) callNext() {
	if l.called == nil && l.due.Len() > 0 {
		l.called, l.since = l.wakeFirst(), time.Now()
	}
}

func (l *lobby) wakeFirst() *seat {
	s := l.due.Remove(l.due.Front()).(*seat)
	s.queue = nil
	close(s.turn)
	return s
}

func (s *seat) join(queue *list.List) { s.queue, s.place = queue, queue.PushBack(s) }
