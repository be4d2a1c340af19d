package client_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/signeddir/signeddir/impl/client"
	"github.com/signeddir/signeddir/internal/testkit/fakerelay"
	"github.com/signeddir/signeddir/internal/testkit/fatal"
	"github.com/signeddir/signeddir/wire"
)

// pipes is a listener in memory, which a synctest bubble can wait on.
type pipes chan net.Conn

func (p pipes) Addr() net.Addr { return &net.UnixAddr{} }
func (p pipes) Close() error   { close(p); return nil }

func (p pipes) Accept() (net.Conn, error) {
	if conn, ok := <-p; ok {
		return conn, nil
	}
	return nil, net.ErrClosed
}

func (p pipes) dial(_ context.Context, _, address string) (net.Conn, error) {
	near, far := net.Pipe()
	if address == "slow:80" {
		near = trickle{near}
	}
	p <- far
	return near, nil
}

// A trickle reads 100 bytes a second.
type trickle struct{ net.Conn }

func (t trickle) Read(p []byte) (int, error) {
	time.Sleep(time.Second)
	return t.Conn.Read(p[:min(len(p), 100)])
}

// inMemory returns a group of the named hosts, on the bubble's clock.
func inMemory(t *testing.T, o client.Options, hosts map[string]http.Handler, names ...string) *client.Group {
	network := make(pipes)
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { hosts[r.Host].ServeHTTP(w, r) })}
	go func() { _ = server.Serve(network) }()
	transport := &http.Transport{DialContext: network.dial}
	o.Transport = transport
	var urls []string
	for _, name := range names {
		urls = append(urls, "http://"+name)
	}
	g := fatal.Must(client.NewGroup(urls, o))
	t.Cleanup(func() {
		g.Close()
		transport.CloseIdleConnections()
		_ = server.Close()
		time.Sleep(time.Minute)
	})
	return g
}

// silent takes requests, and answers none.
func silent() http.Handler {
	return &fakerelay.Relay{Answer: func(wire.Request) [][]byte { return nil }}
}

// stuck does not even answer the upgrade.
func stuck() http.Handler {
	return http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
}

func TestASilentRelayCostsItsPatience(t *testing.T) {
	for name, bad := range map[string]http.Handler{"silent": silent(), "stuck": stuck()} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				offer := sign("a", time.Now().Unix(), "offer")
				g := inMemory(t, client.Options{}, map[string]http.Handler{"bad": bad, "sound": fakerelay.Holding(offer)}, "bad", "sound")
				for call, do := range map[string]func() (sound bool, err error){
					"list": func() (bool, error) {
						m := fatal.Must(g.List(t.Context(), 0))
						return len(m.Records) == 1, m.Reports[0].Err
					},
					"get": func() (bool, error) {
						m := fatal.Must(g.Get(t.Context(), offer.Author))
						return len(m.Records) == 1, m.Reports[0].Err
					},
					"update": func() (bool, error) {
						_, answers := g.Update(t.Context(), fakerelay.Key("b"), []byte("x"))
						return answers[1].Err == nil, answers[0].Err
					},
					"publish": func() (bool, error) {
						answers := g.Publish(t.Context(), offer)
						return answers[1].Err == nil, answers[0].Err
					},
				} {
					began := time.Now()
					if sound, err := do(); !sound || !errors.Is(err, client.ErrSilent) || time.Since(began) != 3*time.Second {
						t.Errorf("%s took %v; the sound relay served: %v; the other: %v", call, time.Since(began), sound, err)
					}
				}
			})
		})
	}
}

func TestASilentRelayHoldsUpAWatchOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		sound := &fakerelay.Relay{Answer: func(req wire.Request) [][]byte {
			return fakerelay.Say(req, fakerelay.Feed("0"), fakerelay.Feed("1", sign("a", began.Unix(), "one")), fakerelay.Feed("2", sign("b", began.Unix(), "two")))
		}}
		g := inMemory(t, client.Options{}, map[string]http.Handler{"silent": silent(), "sound": sound}, "silent", "sound")
		watching(t, g, true)("up 1", "one", "two")
		if took := time.Since(began); took != 3*time.Second {
			t.Errorf("it took %v", took)
		}
	})
}

func TestAQuickLiarDoesNotCutOffASlowRelay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		slow := fakerelay.Holding(sign("a", began.Unix(), fmt.Sprintf("%1000s", "long")))
		g := inMemory(t, client.Options{Patience: 4 * time.Second}, map[string]http.Handler{"liar": fakerelay.Holding(), "slow": slow}, "liar", "slow")
		if m := fatal.Must(g.List(t.Context(), 0)); len(m.Records) != 1 || time.Since(began) < 10*time.Second {
			t.Errorf("after %v: %+v", time.Since(began), m)
		}
	})
}

func TestMinRelays(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		offer := sign("a", time.Now().Unix(), "offer")
		late := &fakerelay.Relay{Answer: func(req wire.Request) [][]byte {
			time.Sleep(20 * time.Second)
			return fakerelay.Holding(offer).Answer(req)
		}}
		hosts := map[string]http.Handler{"sound": fakerelay.Holding(offer), "late": late, "broken": http.NotFoundHandler()}
		m, err := inMemory(t, client.Options{MinRelays: 2}, hosts, "sound", "broken").List(t.Context(), 0)
		if !errors.Is(err, client.ErrTooFewRelays) || len(m.Records) > 0 || m.Reports[1].Err == nil {
			t.Errorf("with one answer: %+v, %v", m, err)
		}
		m = fatal.Must(inMemory(t, client.Options{MinRelays: 2}, hosts, "sound", "late", "broken").Get(t.Context(), offer.Author))
		wantPayloads(t, "with a late second answer", m.Records, "offer")

		if _, err := client.NewGroup([]string{"http://a", "ws://a/"}, client.Options{MinRelays: 2}); !errors.Is(err, client.ErrTooFewRelays) {
			t.Errorf("one relay named twice: %v", err)
		}
	})
}

// LIM-6.
func TestAReadComesAgainWhenItIsAskedTo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		r := &fakerelay.Relay{Answer: func(req wire.Request) [][]byte {
			if time.Since(began) < 2*time.Second || req.Type == wire.TypeGet {
				return fakerelay.Say(req, fakerelay.Result(wire.Result{Status: wire.Unavailable, RetryAfterSeconds: 2}))
			}
			return fakerelay.Holding(sign("a", began.Unix(), "offer")).Answer(req)
		}}
		g := inMemory(t, client.Options{}, map[string]http.Handler{"relay": r}, "relay")
		wantPayloads(t, "list", fatal.Must(g.List(t.Context(), 0)).Records, "offer")
		if _, err := g.Get(t.Context(), wire.PublicKey{}); err == nil || time.Since(began) != 8*time.Second {
			t.Errorf("a relay that always says so: %v after %v", err, time.Since(began))
		}
	})
}

func TestAFloodDoesNotStopAWatchFromAskingASoundRelay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now().Unix()
		old, ended := sign("seller", began-20, "old"), sign("seller", began-10, "")
		var flood []wire.Record
		for i := range 600 {
			flood = append(flood, sign(fmt.Sprint(i), began, "noise"))
		}
		sound := &fakerelay.Relay{Answer: func(req wire.Request) [][]byte {
			time.Sleep(2 * time.Millisecond) // The whole flood takes longer than the Timeout.
			if req.Author == ended.Author {
				return fakerelay.Holding(ended).Answer(req)
			}
			return fakerelay.Holding().Answer(req)
		}}
		hosts := map[string]http.Handler{"liar": fakerelay.Holding(append(flood, old)...), "sound": sound}
		for e := range inMemory(t, client.Options{Timeout: time.Second}, hosts, "liar", "sound").Watch(t.Context(), false) {
			if e.Record.Author == old.Author && e.Kind != client.Lagged {
				if e.Kind != client.Withdrawn {
					t.Errorf("the seller's first event has kind %d and payload %q", e.Kind, e.Record.Payload)
				}
				break
			}
		}
	})
}

func TestAGetKeepsItsNewestRecordIfTheRestFails(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		old, ended := sign("a", time.Now().Unix()-20, "old"), sign("a", time.Now().Unix()-10, "")
		cut := &fakerelay.Relay{Answer: func(req wire.Request) [][]byte {
			if req.Type != wire.TypeGet {
				return nil
			}
			return fakerelay.Say(req, wire.Reply{Type: wire.TypeRecords, Records: []wire.Record{ended}, More: true})
		}}
		g := inMemory(t, client.Options{}, map[string]http.Handler{"lagging": fakerelay.Holding(old), "cut": cut}, "lagging", "cut")
		if m := fatal.Must(g.Get(t.Context(), old.Author)); len(m.Records) > 0 || len(m.Withdrawn) != 1 || m.Reports[1].Err == nil {
			t.Errorf("got %+v", m)
		}
	})
}
