package node

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/signeddir/signeddir/wire/dacs"
)

const searchLimit = 32

// ErrAbsent means that the owner has no program of that name.
var ErrAbsent = errors.New("the owner has no program of that name")

// Resolve finds an owner's one program of that name by searching the node, as a
// publisher must before it writes. Any error but ErrAbsent leaves the answer
// indeterminate: writing then could create a duplicate.
func (c *Client) Resolve(ctx context.Context, owner, name string) (locator string, err error) {
	if n := Length(name); n < 1 || n > 512 {
		return "", errors.New("a program name is 1 to 512 characters")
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

func (c *Client) search(ctx context.Context, name string) (locators []string, err error) {
	var results []map[string]any
	query := map[string]any{"query": name, "options": map[string]any{"exactMatch": true, "limit": searchLimit, "offset": 0}}
	err = c.call(ctx, "searchStoragePrograms", query, MaxBody, func(d *json.Decoder) error { return d.Decode(&results) })
	switch {
	case err != nil:
		return nil, err
	case results == nil:
		return nil, errors.New("the search did not return a list")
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
