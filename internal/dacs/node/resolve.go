package node

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/signeddir/signeddir/wire/dacs"
)

const (
	searchLimit = 32
	// The other forms of the search may leave out private programs after they have
	// cut the list, so they are asked for the most that a node gives.
	widestSearch = 200
)

// ErrAbsent means that the owner has no program of that name.
var ErrAbsent = errors.New("the owner has no program of that name")

// Resolve finds an owner's one program of that name by searching the node, as a
// publisher must before it writes. Any error but ErrAbsent leaves the answer
// indeterminate: writing then could create a duplicate.
func (c *Client) Resolve(ctx context.Context, owner, name string) (locator string, err error) {
	if n := Length(name); n < 1 || n > 512 {
		return "", errors.New("a program name is 1 to 512 characters")
	}
	if strings.TrimFunc(name, func(r rune) bool { return unicode.IsSpace(r) || r == '\ufeff' }) != name {
		return "", errors.New("the node trims a query, so it cannot search for a name with white space at an end")
	}
	canon := CanonName(name)
	// The node matches bytes, so each spelling of the name needs its own search.
	spellings := []string{name, canon, strings.ReplaceAll(canon, ":", "%3A")}
	slices.Sort(spellings)
	var found []string
	for _, spelling := range slices.Compact(spellings) {
		locators, err := c.search(ctx, spelling)
		if err != nil {
			return "", err
		}
		found = append(found, locators...)
	}
	slices.Sort(found)
	for _, candidate := range slices.Compact(found) {
		switch p, code := c.Read(ctx, candidate); {
		case code != "":
			return "", fmt.Errorf("reading %s: %s", candidate, code)
		case p.Name != canon:
			return "", fmt.Errorf("%s does not have the name that the search reported", candidate)
		case p.Owner != dacs.CanonOwner(owner):
		case locator != "":
			return "", fmt.Errorf("the owner has several programs of that name: %s and %s", locator, candidate)
		default:
			locator = candidate
		}
	}
	if locator == "" {
		return "", ErrAbsent
	}
	return locator, nil
}

type searchResults []map[string]any

// errNoSuchForm means that the node does not know a form of the search.
var errNoSuchForm = errors.New("the node has no search by name")

// searchByCall makes a search in one of its two forms that are posted.
func (c *Client) searchByCall(ctx context.Context, request any) (results searchResults, err error) {
	var response json.RawMessage
	err = c.call(ctx, request, MaxBody, func(d *json.Decoder) error { return d.Decode(&response) })
	switch {
	case json.Unmarshal(response, &results) == nil && results != nil:
		return results, err
	case response != nil:
		// Nodes word their refusal in several ways. Whatever it was, another form's
		// answer is as good as this one's.
		return nil, errNoSuchForm
	}
	return nil, err
}

func (c *Client) searchByGet(ctx context.Context, name string) (searchResults, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	query := url.Values{"q": {name}, "exact": {"true"}, "limit": {strconv.Itoa(widestSearch)}}
	res, err := c.send(ctx, "/storage-program/search?"+query.Encode(), nil)
	if err != nil {
		return nil, err
	}
	defer res.Body.Close()
	var reply struct {
		Success  bool
		Programs searchResults
	}
	err = json.NewDecoder(io.LimitReader(res.Body, MaxBody)).Decode(&reply)
	if err != nil || res.StatusCode != http.StatusOK || !reply.Success || reply.Programs == nil {
		return nil, errNoSuchForm
	}
	return reply.Programs, nil
}

// search tries the node call, the GET route and the gcr_routine, of which a node
// may have any one.
func (c *Client) search(ctx context.Context, name string) (locators []string, err error) {
	const method = "searchStoragePrograms"
	options := func(limit int) any { return map[string]any{"exactMatch": true, "limit": limit, "offset": 0} }
	results, err := c.searchByCall(ctx, nodeCall(method, map[string]any{"query": name, "options": options(searchLimit)}))
	if errors.Is(err, errNoSuchForm) {
		results, err = c.searchByGet(ctx, name)
	}
	if errors.Is(err, errNoSuchForm) {
		routine := map[string]any{"method": method, "params": []any{name, options(widestSearch)}}
		results, err = c.searchByCall(ctx, map[string]any{"method": "gcr_routine", "params": []any{routine}})
	}
	switch {
	case err != nil:
		return nil, fmt.Errorf("%s: %w", method, err)
	case len(results) >= searchLimit:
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
