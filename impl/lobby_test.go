package impl

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

// G-7: whoever is behind gets a turn, whatever those before it do.
func TestLobby(t *testing.T) { synctest.Test(t, testLobby) }

func testLobby(t *testing.T) {
	var l lobby
	var seats []*seat
	changed := make(chan struct{})
	enter := func(changed <-chan struct{}) { seats = append(seats, l.enter(changed)) }
	called := func(when string, want ...int) {
		t.Helper()
		var got []int
		for i, s := range seats {
			if closed(s.turn) {
				got = append(got, i)
			}
		}
		if !slices.Equal(got, want) {
			t.Fatalf("%s: %v have been called, want %v", when, got, want)
		}
	}

	for range 4 {
		enter(changed)
	}
	called("with no change")
	l.leave(seats[0])
	close(changed)
	l.wake()
	called("after a change", 1)
	l.wake()
	called("before the first has run", 1)

	enter(changed)             // 4 read the feed before the change,
	enter(make(chan struct{})) // and 5 after it.
	l.leave(seats[2])
	called("after one gave up its wait", 1)
	l.leave(seats[1])
	called("once the first runs", 1, 3)
	l.leave(seats[3])
	l.leave(seats[4])
	called("once all that were behind have run", 1, 3, 4)

	enter(changed)
	called("when one is behind and nobody is before it", 1, 3, 4, 6)
	for range 5 {
		enter(changed)
	}
	time.Sleep(2 * longestTurn)
	l.leave(seats[6])
	called("after a slow turn", 1, 3, 4, 6, 7, 8, 9)
	l.leave(seats[7])
	l.leave(seats[8])
	called("while the last of those has not run", 1, 3, 4, 6, 7, 8, 9)
	for _, i := range []int{5, 9, 10, 11} {
		l.leave(seats[i])
	}
	if l.asleep.Len()+l.due.Len() > 0 || l.called != nil {
		t.Error("a seat was kept")
	}
}
