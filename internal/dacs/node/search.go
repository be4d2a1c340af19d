package node

import (
	"context"
	"crypto/ed25519"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"

	"github.com/signeddir/signeddir/wire/dacs"
)

const (
	searchLimit = 32
	// The other forms of the search may leave out private programs after they have
	// cut the list, so they are asked for the most that a node gives.
	widestSearch = 200
)

type searchResults []map[string]any

// search returns the locators of the programs with a name.
func (c *Client) search(ctx context.Context, name string) (locators []string, err error) {
	results, err := c.searchInAnyForm(ctx, name)
	if err != nil {
		return nil, err
	}
	if len(results) >= searchLimit {
		return nil, fmt.Errorf("the search gave %d results, so there may be more", len(results))
	}
	for _, r := range results {
		got, named := r["programName"].(string)
		if named && CanonName(got) != CanonName(name) {
			continue
		}
		locator, _ := r["storageAddress"].(string)
		if !named || !dacs.IsLocator(locator) {
			return nil, errors.New("a search result lacks a name or a locator")
		}
		locators = append(locators, locator)
	}
	return locators, nil
}

// searchInAnyForm tries the three forms, of which a node may have any one. Nodes word
// their refusal in several ways, and any form's answer is as good as another's.
func (c *Client) searchInAnyForm(ctx context.Context, name string) (searchResults, error) {
	const method = "searchStoragePrograms"
	options := func(limit int) any { return map[string]any{"exactMatch": true, "limit": limit, "offset": 0} }
	results, byCall := c.searchByPost(ctx, nil, nodeCall(method, map[string]any{"query": name, "options": options(searchLimit)}))
	if byCall == nil {
		return results, nil
	}
	results, byGet := c.searchByGet(ctx, name)
	if byGet == nil {
		return results, nil
	}
	routine := map[string]any{"method": method, "params": []any{name, options(widestSearch)}}
	results, byRoutine := c.searchByPost(ctx, c.anyIdentity(), map[string]any{"method": "gcr_routine", "params": []any{routine}})
	if byRoutine == nil {
		return results, nil
	}
	return nil, fmt.Errorf("the search failed as a node call (%w), as a GET (%w) and as a gcr_routine (%w)", byCall, byGet, byRoutine)
}

var errNoList = errors.New("the answer is not a list")

func (c *Client) searchByPost(ctx context.Context, header http.Header, request any) (results searchResults, err error) {
	var response json.RawMessage
	if err := c.call(ctx, header, request, MaxBody, func(d *json.Decoder) error { return d.Decode(&response) }); err != nil {
		return nil, err
	}
	if json.Unmarshal(response, &results) != nil || results == nil {
		return nil, errNoList
	}
	return results, nil
}

func (c *Client) searchByGet(ctx context.Context, name string) (searchResults, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	query := url.Values{"q": {name}, "exact": {"true"}, "limit": {strconv.Itoa(widestSearch)}}
	res, err := c.send(ctx, "/storage-program/search?"+query.Encode(), nil, nil)
	if err != nil {
		return nil, err
	}
	defer res.Body.Close()
	if res.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("the node answered HTTP %d", res.StatusCode)
	}
	var reply struct {
		Success  bool
		Programs searchResults
	}
	if json.NewDecoder(io.LimitReader(res.Body, MaxBody)).Decode(&reply) != nil || !reply.Success || reply.Programs == nil {
		return nil, errNoList
	}
	return reply.Programs, nil
}

// anyIdentity returns the headers that a gcr_routine needs. The node wants the time
// signed by some key, which has no rights or funds, so each request gets a new one.
func (c *Client) anyIdentity() http.Header {
	public, private, _ := ed25519.GenerateKey(nil) // The system's source does not fail.
	identity, timestamp := fmt.Sprintf("ed25519:0x%x", public), strconv.FormatInt(c.Now().UnixMilli(), 10)
	message := fmt.Appendf(nil, "%x", sha256.Sum256([]byte(identity+":"+timestamp)))
	return http.Header{"Identity": {identity}, "Timestamp": {timestamp}, "Signature": {fmt.Sprintf("0x%x", ed25519.Sign(private, message))}}
}
