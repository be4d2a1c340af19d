package node

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/signeddir/signeddir/wire/dacs"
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
