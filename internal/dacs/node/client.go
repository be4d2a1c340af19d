// Package node reads a Demos node: pages of transactions, storage programs
// and searches by name. It trusts nothing about the size or shape of a reply,
// since anyone can write anything to the chain.
package node

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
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
	base string
	http *http.Client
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
	return &Client{strings.TrimRight(baseURL, "/"), &http.Client{
		Transport: transport,
		// A redirect would lead to a host that the operator did not name.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}, nil
}

// Close drops idle connections.
func (c *Client) Close() { c.http.CloseIdleConnections() }

// call makes a node call, and hands read the decoder at the reply's "response".
func (c *Client) call(ctx context.Context, message string, data any, limit int64, read func(*json.Decoder) error) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	body, err := json.Marshal(map[string]any{"method": "nodeCall", "params": []any{map[string]any{
		"type": "nodeCall", "message": message, "sender": nil, "receiver": nil, "timestamp": nil, "data": data, "extra": "",
	}}})
	if err != nil {
		return err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, c.base+"/", bytes.NewReader(body))
	if err != nil {
		return err
	}
	req.Header.Set("Content-Type", "application/json")
	res, err := c.http.Do(req)
	if err != nil {
		return fmt.Errorf("%s: %w", message, err)
	}
	defer res.Body.Close()
	if res.StatusCode/100 != 2 {
		return fmt.Errorf("%s: the node answered HTTP %d", message, res.StatusCode)
	}
	if err := readReply(http.MaxBytesReader(nil, res.Body, limit), read); err != nil {
		return fmt.Errorf("%s: %w", message, err)
	}
	return nil
}

func readReply(r io.Reader, read func(*json.Decoder) error) error {
	d := newDecoder(r)
	var result json.Token
	var answered bool
	err := members(d, func(name string) (err error) {
		switch name {
		case "response":
			answered = true
			return read(d)
		case "result":
			result, err = walk(d, 0, nil)
		default:
			_, err = walk(d, 0, nil)
		}
		return err
	})
	code, isNumber := result.(json.Number)
	switch {
	case isNumber && code != "200":
		return fmt.Errorf("the node answered with result %.20s", code)
	case err != nil:
		return fmt.Errorf("unreadable reply: %w", err)
	case !isNumber || !answered:
		return errors.New("unreadable reply: it lacks a result or a response")
	}
	return nil
}
