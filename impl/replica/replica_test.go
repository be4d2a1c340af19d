package replica_test

import (
	"context"
	"crypto/ed25519"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/signeddir/signeddir/impl"
	"github.com/signeddir/signeddir/impl/relay"
	"github.com/signeddir/signeddir/impl/replica"
	"github.com/signeddir/signeddir/internal/testkit/fatal"
	"github.com/signeddir/signeddir/wire"
)

func openDirectory(t *testing.T) *impl.Directory {
	settings := wire.DefaultSettings()
	settings.Enabled = true
	d := fatal.Must(impl.Open(t.TempDir(), settings))
	t.Cleanup(func() { _ = d.Close() })
	return d
}

// A peer is a relay that holds one record.
type peer struct {
	url   string
	dials atomic.Int64
}

func newPeer(t *testing.T) *peer {
	d, p := openDirectory(t), new(peer)
	_, key, _ := ed25519.GenerateKey(nil)
	fatal.Must(d.Publish(context.Background(), "seller", wire.Sign(key, time.Now().Unix(), nil)))
	r := fatal.Must(relay.New(d, relay.Options{}))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		p.dials.Add(1)
		r.ServeHTTP(w, req)
	}))
	t.Cleanup(server.Close)
	t.Cleanup(r.Close)
	p.url = server.URL
	return p
}

func TestChangesWhileRunning(t *testing.T) {
	a, b, d := newPeer(t), newPeer(t), openDirectory(t)
	r := fatal.Must(replica.Start(d, []string{a.url}, replica.Options{Logger: slog.New(slog.DiscardHandler)}))
	defer r.Close()
	await := func(what string, done func([]wire.PeerStatus) bool) {
		t.Helper()
		for deadline := time.Now().Add(time.Minute); !done(r.Status()); time.Sleep(5 * time.Millisecond) {
			if time.Now().After(deadline) {
				t.Fatalf("%s: %+v", what, r.Status())
			}
		}
	}
	set := func(peers ...string) {
		t.Helper()
		fatal.If(t, r.SetPeers(peers))
	}
	await("the first peer", func(s []wire.PeerStatus) bool { return s[0].Stored == 1 })

	if r.SetPeers([]string{b.url, "nonsense"}) == nil || r.Status()[0].URL != a.url {
		t.Fatalf("a bad list was taken: %+v", r.Status())
	}
	set(b.url, a.url+"/")
	await("an added peer", func(s []wire.PeerStatus) bool { return s[0].URL == b.url && s[0].Stored == 1 })
	if n := a.dials.Load(); n != 1 {
		t.Errorf("a peer that stayed was dialled %d times", n)
	}

	r.ReadAgain()
	await("reading again", func(s []wire.PeerStatus) bool { return s[0].Received == 2 && s[1].Received == 2 })

	set(strings.Replace(a.url, "//", "//user:new@", 1))
	await("a new password", func(s []wire.PeerStatus) bool { return len(s) == 1 && s[0].Connected && a.dials.Load() == 3 })

	r.Close()
	if r.SetPeers([]string{b.url}) == nil {
		t.Error("a closed replica took a peer")
	}
}
