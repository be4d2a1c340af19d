package client_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/signeddir/signeddir/impl/client"
	"github.com/signeddir/signeddir/internal/testkit/fakerelay"
	"github.com/signeddir/signeddir/wire"
)

func TestKeepAliveGivesEachRelayItsOwnPace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		brief, limited, broken := fakerelay.Holding(), fakerelay.Holding(), http.NotFoundHandler()
		brief.Edit = func(s *wire.RelayStatus) { s.TTLSeconds = 600 }
		limited.Answer = func(req wire.Request) [][]byte {
			return fakerelay.Say(req, fakerelay.Result(wire.Result{Status: wire.RateLimited, RetryAfterSeconds: wire.MaxInteger}))
		}
		hosts := map[string]http.Handler{"brief": brief, "usual": fakerelay.Holding(), "limited": limited, "broken": broken}
		g := inMemory(t, client.Options{}, hosts, "brief", "usual", "limited", "broken")

		ctx, cancel := context.WithTimeout(t.Context(), time.Hour+time.Second)
		defer cancel()
		rounds := map[string]int{}
		for record, answers := range g.KeepAlive(ctx, fakerelay.Key("a"), []byte("offer")) {
			for _, a := range answers {
				rounds[a.Relay]++
				if a.Err == nil && record.Timestamp != time.Now().Unix() {
					t.Errorf("%s got an old record", a.Relay)
				}
			}
		}
		// Every 5 minutes, every hour, every minute, and every 30 to 60 s.
		if n := rounds["http://broken"]; rounds["http://brief"] != 13 || rounds["http://usual"] != 2 || rounds["http://limited"] != 61 || n < 61 || n > 130 {
			t.Errorf("rounds in an hour: %v", rounds)
		}
	})
}

// A shelf is a relay that keeps one author's newest record, for use in a bubble.
type shelf struct {
	fakerelay.Relay
	mu    sync.Mutex
	held  []wire.Record
	given []string // each payload that it was sent, once for a run of them
}

func newShelf(ttl int64) *shelf {
	s := new(shelf)
	s.Edit = func(status *wire.RelayStatus) { status.TTLSeconds = ttl }
	s.Answer = func(req wire.Request) [][]byte {
		if req.Type == wire.TypePublish {
			s.put(req.Record)
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		return fakerelay.Holding(s.held...).Answer(req)
	}
	return s
}

func (s *shelf) put(r wire.Record) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.held, s.given = []wire.Record{r}, slices.Compact(append(s.given, string(r.Payload)))
}

func (s *shelf) want(t *testing.T, given ...string) {
	t.Helper()
	s.mu.Lock()
	defer s.mu.Unlock()
	if !slices.Equal(s.given, given) {
		t.Errorf("the relay was given %q, want %q", s.given, given)
	}
}

// lastOf runs the rounds for a day at most, and returns the last.
func lastOf(t *testing.T, g *client.Group, payload string, changes <-chan []byte) (record wire.Record, err error) {
	ctx, cancel := context.WithTimeout(t.Context(), 24*time.Hour+time.Minute)
	defer cancel()
	for r, answers := range g.KeepCurrent(ctx, fakerelay.Key("a"), []byte(payload), changes) {
		record, err = r, answers[0].Err
	}
	return record, err
}

func TestCLI7KeepAliveYields(t *testing.T) {
	for _, newer := range []string{"new", ""} {
		t.Run(fmt.Sprintf("to %q on a relay that is not due", newer), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				brief, usual := newShelf(600), newShelf(86400)
				g := inMemory(t, client.Options{}, map[string]http.Handler{"brief": brief, "usual": usual}, "brief", "usual")
				time.AfterFunc(7*time.Minute, func() { usual.put(sign("a", time.Now().Unix(), newer)) })
				began := time.Now()
				record, err := lastOf(t, g, "old", nil)
				if !errors.Is(err, client.ErrSuperseded) || string(record.Payload) != newer || time.Since(began) != 10*time.Minute {
					t.Errorf("it ended after %v with %q: %v", time.Since(began), record.Payload, err)
				}
				brief.want(t, "old")
				usual.want(t, "old", newer)
			})
		})
	}
	t.Run("to what comes while it waits for a silent relay", func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			s := newShelf(86400)
			g := inMemory(t, client.Options{}, map[string]http.Handler{"sound": s, "silent": silent()}, "sound", "silent")
			answer, gets := s.Answer, 0
			s.Answer = func(req wire.Request) [][]byte {
				gets++
				if gets == 4 { // The first round has two gets and a publish.
					time.AfterFunc(time.Second, func() { s.put(sign("a", time.Now().Unix(), "new")) })
				}
				return answer(req)
			}
			began := time.Now()
			if _, err := lastOf(t, g, "old", nil); !errors.Is(err, client.ErrSuperseded) || time.Since(began) > 7*time.Second {
				t.Errorf("it ended after %v with %v", time.Since(began), err)
			}
			s.want(t, "old", "new")
		})
	})
	t.Run("to what comes while it waits for a slow relay", func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			s, slow := newShelf(86400), &fakerelay.Relay{Answer: func(req wire.Request) [][]byte {
				time.Sleep(2500 * time.Millisecond)
				return fakerelay.Holding().Answer(req)
			}}
			g := inMemory(t, client.Options{}, map[string]http.Handler{"sound": s, "slow": slow}, "sound", "slow")
			time.AfterFunc(time.Hour+time.Second, func() { s.put(sign("a", time.Now().Unix(), "new")) })
			if _, err := lastOf(t, g, "old", nil); !errors.Is(err, client.ErrSuperseded) {
				t.Errorf("it ended with %v", err)
			}
			s.want(t, "old", "new")
		})
	})
}

func TestKeepAliveGoesOnPastItsOwnPayloads(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, changes := newShelf(86400), make(chan []byte, 2)
		s.put(sign("a", time.Now().Unix()+5, "before the start"))
		g := inMemory(t, client.Options{}, map[string]http.Handler{"relay": s}, "relay")
		time.AfterFunc(10*time.Minute, func() { s.put(sign("a", time.Now().Unix(), "first")) }) // a second renewer
		time.AfterFunc(90*time.Minute, func() {
			changes <- []byte("second")
			changes <- []byte("third")
			close(changes)
		})
		if record, err := lastOf(t, g, "first", changes); err != nil || time.Now().Unix()-record.Timestamp > 3600 {
			t.Errorf("its last round was at %d: %v", record.Timestamp, err)
		}
		s.want(t, "before the start", "first", "second", "third")
	})
}
