package relay_test

import (
	"crypto/ed25519"
	"io"
	"maps"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/signeddir/signeddir/impl/relay"
	"github.com/signeddir/signeddir/internal/testkit/fatal"
	"github.com/signeddir/signeddir/wire"
)

// A disguised listener's connections all seem to come from one address.
type disguised struct {
	net.Listener
	from net.Addr
}

type disguisedConn struct {
	net.Conn
	from net.Addr
}

func (l disguised) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	return disguisedConn{conn, l.from}, err
}

func (c disguisedConn) RemoteAddr() net.Addr { return c.from }

// POL-9
func TestNetworksAreNamedOnlyToTheOperator(t *testing.T) {
	d := mount(t, wire.Limits{}, plain).d
	for range d.Policy().NetworkShare {
		_, key, _ := ed25519.GenerateKey(nil)
		_, err := d.Publish(t.Context(), "198.51.100.7", wire.Sign(key, time.Now().Unix(), nil))
		fatal.If(t, err)
	}
	trusting := relay.Options{TrustedProxies: []netip.Prefix{netip.MustParsePrefix("192.0.2.1/32")}}
	for name, c := range map[string]struct {
		from   string
		header http.Header
		named  bool
	}{
		"loopback":                    {"127.0.0.1:1", nil, true},
		"loopback of IPv6":            {"[::1]:1", nil, true},
		"a stranger":                  {"203.0.113.1:1", nil, false},
		"a proxy that is not trusted": {"127.0.0.1:1", http.Header{"X-Forwarded-For": {"203.0.113.1"}}, false},
		"a proxy with another header": {"127.0.0.1:1", http.Header{"X-Real-Ip": {"203.0.113.1"}}, false},
		"a proxy as in RFC 7239":      {"127.0.0.1:1", http.Header{"Forwarded": {"for=203.0.113.1"}}, false},
		"a proxy that names itself":   {"127.0.0.1:1", http.Header{"Via": {"1.1 proxy"}}, false},
		"a claim to be loopback":      {"192.0.2.1:1", http.Header{"X-Forwarded-For": {"127.0.0.1"}}, false},
	} {
		t.Run(name, func(t *testing.T) {
			r, err := relay.New(d, trusting)
			fatal.If(t, err)
			defer r.Close()
			listener, err := net.Listen("tcp", "127.0.0.1:0")
			fatal.If(t, err)
			from := net.TCPAddrFromAddrPort(netip.MustParseAddrPort(c.from))
			go func() { _ = r.Serve(t.Context(), disguised{listener, from}, nil) }()

			req, err := http.NewRequest(http.MethodGet, "http://"+listener.Addr().String()+"/metrics", nil)
			fatal.If(t, err)
			maps.Copy(req.Header, c.header)
			response, err := http.DefaultClient.Do(req)
			fatal.If(t, err)
			defer response.Body.Close()
			body, err := io.ReadAll(response.Body)
			fatal.If(t, err)
			if text := string(body); strings.Contains(text, "198.51.100") != c.named || !strings.Contains(text, "\nsigneddir_places 4\n") {
				t.Errorf("want the network named: %t\n%s", c.named, text)
			}
		})
	}
}
