package client_test

import (
	"context"
	"net"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/signeddir/signeddir/impl/client"
	"github.com/signeddir/signeddir/internal/testkit/fakerelay"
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

func (p pipes) dial(context.Context, string, string) (net.Conn, error) {
	near, far := net.Pipe()
	p <- far
	return near, nil
}

func TestKeepAliveGivesEachRelayItsOwnPace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		brief, limited, broken := fakerelay.Holding(), fakerelay.Holding(), http.NotFoundHandler()
		brief.Edit = func(s *wire.RelayStatus) { s.TTLSeconds = 600 }
		limited.Answer = func(req wire.Request) [][]byte {
			return fakerelay.Say(req, fakerelay.Result(wire.Result{Status: wire.RateLimited, RetryAfterSeconds: wire.MaxInteger}))
		}
		hosts := map[string]http.Handler{"brief": brief, "usual": fakerelay.Holding(), "limited": limited, "broken": broken}
		network := make(pipes)
		server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { hosts[r.Host].ServeHTTP(w, r) })}
		go func() { _ = server.Serve(network) }()
		defer server.Close()
		transport := &http.Transport{DialContext: network.dial}
		defer transport.CloseIdleConnections()
		g := must(client.NewGroup([]string{"http://brief", "http://usual", "http://limited", "http://broken"}, client.Options{Transport: transport}))
		defer g.Close()

		ctx, cancel := context.WithTimeout(t.Context(), time.Hour+time.Second)
		defer cancel()
		rounds := map[string]int{}
		for record, answers := range g.KeepAlive(ctx, fakerelay.Key("a"), []byte("offer")) {
			for _, a := range answers {
				if rounds[a.Relay]++; a.Err == nil && record.Timestamp != time.Now().Unix() {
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
