// Package node reads a Demos node: pages of transactions, storage programs
// and searches by name. It trusts nothing about the size or shape of a reply,
// since anyone can write anything to the chain.
package node

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"
)

const (
	callTimeout = 30 * time.Second
	readTimeout = 15 * time.Second

	// MaxBody is the ceiling on the reply to a storage read or a search.
	MaxBody = 1 << 20
)

// Client talks to one node. It is safe for concurrent use.
type Client struct {
	// Now is the clock by which a pause ends. Set it before the first request.
	Now func() time.Time

	base        string
	secrets     *strings.Replacer // hides the parts of base that may hold a key
	http        *http.Client
	pausedUntil atomic.Int64 // in Unix milliseconds
}

// New returns a client of the node at baseURL. A nil transport is the network.
func New(baseURL string, transport http.RoundTripper) (*Client, error) {
	u, err := url.Parse(baseURL)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || u.RawQuery != "" || u.Fragment != "" {
		return nil, errors.New("the node's address must be an http:// or https:// URL without a query")
	}
	if transport == nil {
		transport = &http.Transport{Proxy: http.ProxyFromEnvironment, ForceAttemptHTTP2: true, MaxIdleConnsPerHost: 64, IdleConnTimeout: time.Minute}
	}
	var secrets []string
	if path := strings.Trim(u.EscapedPath(), "/"); path != "" {
		secrets = []string{"/" + path, "/..."}
	}
	return &Client{Now: time.Now, base: strings.TrimRight(baseURL, "/"), secrets: strings.NewReplacer(secrets...), http: &http.Client{
		Transport: transport,
		// A redirect would lead to a host that the operator did not name.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}, nil
}

// Close drops idle connections.
func (c *Client) Close() { c.http.CloseIdleConnections() }

// send is the only way to the node. It posts body, or with none makes a GET. Its
// errors never hold the URL's path or password, where providers put their keys.
func (c *Client) send(ctx context.Context, path string, header http.Header, body []byte) (*http.Response, error) {
	if c.Pause() > 0 {
		return nil, ErrThrottled
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, c.base+path, bytes.NewReader(body))
	if err != nil {
		return nil, errors.New("the node's address makes no valid request")
	}
	maps.Copy(req.Header, header)
	if body != nil {
		req.Method = http.MethodPost
		req.Header.Set("Content-Type", "application/json")
	}
	res, err := c.http.Do(req)
	if err != nil {
		cause := errors.Unwrap(err) // The *url.Error around it names the URL.
		return nil, cmp.Or(ctx.Err(), errors.New(c.secrets.Replace(cause.Error())))
	}
	c.noteQuota(res)
	if res.StatusCode == http.StatusTooManyRequests {
		res.Body.Close()
		return nil, ErrThrottled
	}
	return res, nil
}

// nodeCall returns the request for a message.
func nodeCall(message string, data any) any {
	return map[string]any{"method": "nodeCall", "params": []any{map[string]any{
		"type": "nodeCall", "message": message, "sender": nil, "receiver": nil, "timestamp": nil, "data": data, "extra": "",
	}}}
}

// call posts a request, and hands read the decoder at the reply's "response".
func (c *Client) call(ctx context.Context, header http.Header, request any, limit int64, read func(*json.Decoder) error) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	body, err := json.Marshal(request)
	if err != nil {
		return err
	}
	res, err := c.send(ctx, "/", header, body)
	if err != nil {
		return err
	}
	defer res.Body.Close()
	if res.StatusCode/100 != 2 {
		return fmt.Errorf("the node answered HTTP %d", res.StatusCode)
	}
	return readReply(http.MaxBytesReader(nil, res.Body, limit), read)
}

// errNoTransactions is the node's form of an empty page. An unknown call has the
// same result, so only its "extra" tells it.
var errNoTransactions = errors.New("the node has no transactions")

func readReply(r io.Reader, read func(*json.Decoder) error) error {
	d := newDecoder(r)
	var result, extra json.Token
	var answered bool
	err := members(d, func(name string) (err error) {
		switch name {
		case "response":
			answered = true
			return read(d)
		case "result":
			result, err = walk(d, 0, nil)
		case "extra":
			extra, err = walk(d, 0, nil)
		default:
			_, err = walk(d, 0, nil)
		}
		return err
	})
	code, isNumber := result.(json.Number)
	switch {
	case err == nil && code == "404" && extra == "No transactions found":
		return errNoTransactions
	case isNumber && code != "200":
		return fmt.Errorf("the node answered with result %.20s", code)
	case err != nil:
		return fmt.Errorf("unreadable reply: %w", err)
	case !isNumber || !answered:
		return errors.New("unreadable reply: it lacks a result or a response")
	}
	return nil
}
