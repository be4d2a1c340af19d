package link

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/coder/websocket"

	"github.com/signeddir/signeddir/internal/text/printable"
	"github.com/signeddir/signeddir/wire"
)

// An Endpoint is a relay to dial.
type Endpoint struct {
	base      *url.URL // with scheme http or https
	transport http.RoundTripper
}

// NewEndpoint checks a relay's base URL: http, https, ws or wss, a host, and
// perhaps a path. A nil transport is [http.DefaultTransport].
func NewEndpoint(base string, transport http.RoundTripper) (Endpoint, error) {
	u, err := url.Parse(strings.TrimSpace(base))
	schemes := map[string]string{"http": "http", "https": "https", "ws": "http", "wss": "https"}
	// An @ in the path is a password that a typing slip has put there.
	if err != nil || strings.Contains(u.Path, "@") || schemes[u.Scheme] == "" || u.Hostname() == "" || u.RawQuery != "" || u.Fragment != "" {
		return Endpoint{}, fmt.Errorf("%q is not a relay's base URL, such as http://127.0.0.1:8770 (http, https, ws or wss)", printable.WithoutSecrets(base))
	}
	u.Scheme, u.Path, u.RawPath = schemes[u.Scheme], strings.TrimRight(u.Path, "/"), ""
	if transport == nil {
		transport = http.DefaultTransport
	}
	return Endpoint{u, transport}, nil
}

// String returns the base URL in one spelling, without any credentials.
func (e Endpoint) String() string {
	u := *e.base
	u.User = nil
	return u.String()
}

// Equal reports whether both name one relay, with the same credentials.
func (e Endpoint) Equal(other Endpoint) bool { return e.base.String() == other.base.String() }

// client follows no redirect: that would contact a host that nobody named.
func client(t http.RoundTripper) *http.Client {
	return &http.Client{Transport: t, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
}

// Dial opens /v1/ws. The context bounds only the dialling. If the relay refuses,
// the error is a [*wire.Refusal].
func (e Endpoint) Dial(ctx context.Context, writeTimeout time.Duration) (*Conn, error) {
	t := &corkingTransport{next: e.transport}
	ws, response, err := websocket.Dial(ctx, e.base.JoinPath("v1/ws").String(), &websocket.DialOptions{HTTPClient: client(t)})
	switch {
	case err == nil:
		return newConn(ws, t.raw, writeTimeout), nil
	case response != nil && (response.StatusCode == http.StatusUpgradeRequired || response.StatusCode == http.StatusBadRequest):
		return nil, fmt.Errorf("it refused the WebSocket upgrade with HTTP %d; a proxy in front of a relay must pass on the headers Upgrade and Connection", response.StatusCode)
	case response != nil && response.Body != nil:
		return nil, unexpected(response)
	}
	return nil, unreachable(err)
}

// Get fetches a small document.
func (e Endpoint) Get(ctx context.Context, path string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, e.base.JoinPath(path).String(), nil)
	if err != nil {
		return nil, err
	}
	request.Close = true // Leave nothing open that the caller cannot close.
	response, err := client(e.transport).Do(request)
	if err != nil {
		return nil, unreachable(err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, unexpected(response)
	}
	return io.ReadAll(io.LimitReader(response.Body, 1<<20))
}

// unexpected explains an HTTP answer that was not the one asked for.
func unexpected(response *http.Response) error {
	var r wire.Result
	if json.NewDecoder(io.LimitReader(response.Body, 1024)).Decode(&r) == nil && r.Status == wire.Unavailable {
		r.Message = printable.String(r.Message)
		return r.Err()
	}
	if to := response.Header.Get("Location"); to != "" {
		return fmt.Errorf("it redirects to %s; name that relay if you mean it", printable.Cut(to, 200))
	}
	return fmt.Errorf("it answered HTTP %d; is this the base URL of a relay?", response.StatusCode)
}

// unreachable drops the layers of wording around the cause.
func unreachable(err error) error {
	if e, ok := errors.AsType[*url.Error](err); ok {
		err = e.Err
	}
	if e, ok := errors.AsType[*net.OpError](err); ok {
		err = e.Err
	}
	if e, ok := errors.AsType[*os.SyscallError](err); ok {
		err = e.Err
	}
	return fmt.Errorf("cannot connect: %w", err)
}

// A corkingTransport puts a cork under the WebSocket library.
type corkingTransport struct {
	next http.RoundTripper
	raw  *cork
}

func (t *corkingTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	response, err := t.next.RoundTrip(r)
	if err != nil {
		return nil, err
	}
	if stream, ok := response.Body.(io.ReadWriteCloser); ok {
		t.raw = &cork{ReadWriteCloser: stream}
		response.Body = t.raw
	}
	return response, nil
}
