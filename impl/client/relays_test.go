package client_test

import (
	"cmp"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/signeddir/signeddir/impl"
	"github.com/signeddir/signeddir/impl/client"
	"github.com/signeddir/signeddir/impl/relay"
	"github.com/signeddir/signeddir/internal/testkit/fakerelay"
	"github.com/signeddir/signeddir/internal/testkit/fatal"
	"github.com/signeddir/signeddir/wire"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// now is the time on every clock, unless a test says otherwise.
const now = 1_800_000_000

func clockAt(t int64) func() time.Time { return func() time.Time { return time.Unix(t, 0) } }

func sign(author string, timestamp int64, payload string) wire.Record {
	return wire.Sign(fakerelay.Key(author), timestamp, []byte(payload))
}

func forge(r wire.Record) wire.Record {
	r.Payload = []byte("forged")
	return r
}

// tie returns two records of one author and timestamp, the winner first.
func tie(author string) (winner, loser wire.Record) {
	a, b := sign(author, now, "x"), sign(author, now, "y")
	if x, y := a.Digest(), b.Digest(); string(x[:]) > string(y[:]) {
		return b, a
	}
	return a, b
}

func wantPayloads(t *testing.T, what string, records []wire.Record, want ...string) {
	t.Helper()
	var got []string
	for _, r := range records {
		got = append(got, string(r.Payload))
	}
	if !slices.Equal(got, want) {
		t.Errorf("%s: got %q, want %q", what, got, want)
	}
}

func serve(t *testing.T, h http.Handler) string {
	server := httptest.NewServer(h)
	t.Cleanup(server.Close)
	return server.URL
}

func unreachable(t *testing.T) string {
	url, release, err := fakerelay.Unreachable()
	fatal.If(t, err)
	t.Cleanup(release)
	return url
}

// An honest is a real relay, whose front end can be taken down.
type honest struct {
	*impl.Directory
	url   string
	clock atomic.Int64
	front atomic.Pointer[relay.Relay]
}

func newHonest(t *testing.T, edit func(*wire.Settings), records ...wire.Record) *honest {
	s := wire.DefaultSettings()
	s.Enabled = true
	if edit != nil {
		edit(&s)
	}
	h := new(honest)
	h.clock.Store(now)
	h.Directory = fatal.Must(impl.Open(t.TempDir(), s, impl.WithLogger(slog.New(slog.DiscardHandler)),
		impl.WithClock(func() time.Time { return time.Unix(h.clock.Load(), 0) })))
	t.Cleanup(func() { _ = h.Close() })
	h.up()
	h.url = serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { h.front.Load().ServeHTTP(w, r) }))
	t.Cleanup(h.down)
	h.add(t, records...)
	return h
}

func (h *honest) up()   { h.front.Store(fatal.Must(relay.New(h.Directory, relay.Options{}))) }
func (h *honest) down() { h.front.Load().Close() }

func (h *honest) add(t *testing.T, records ...wire.Record) {
	t.Helper()
	for _, result := range fatal.Must(h.Replicate(t.Context(), records...)) {
		if result.Status != wire.Stored {
			t.Fatal(result)
		}
	}
}

func newGroup(t *testing.T, o client.Options, urls ...string) *client.Group {
	if o.Verifier.Now == nil {
		o.Verifier.Now = clockAt(now)
	}
	o.Patience = cmp.Or(o.Patience, time.Minute) // A loaded machine is no silent relay.
	g := fatal.Must(client.NewGroup(urls, o))
	t.Cleanup(g.Close)
	return g
}

func newClient(t *testing.T, o client.Options, url string) *client.Client {
	return newGroup(t, o, url).Relays()[0]
}
