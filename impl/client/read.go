package client

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/signeddir/signeddir/wire"
)

// ErrEndless means that a list passed a bound of [Options], or went in circles.
// The Listing that comes with it has what was read until then.
var ErrEndless = errors.New("the list does not end")

// List returns the verified records with a timestamp above since, in the order
// that the relay stored them, reading every page (CLI-2). With an error, the
// Listing has what was read before it.
func (c *Client) List(ctx context.Context, since int64) (Listing, error) {
	o := c.options
	tooSlow := c.failure(fmt.Errorf("%w: it took more than %v", ErrEndless, o.MaxListTime))
	ctx, cancel := context.WithTimeoutCause(ctx, o.MaxListTime, tooSlow)
	defer cancel()

	var l Listing
	err := c.pages(ctx, since, func(p wire.Page) {
		l.sift(o.Verifier, p.Records, func(r wire.Record) bool { return r.Timestamp > since })
		l.Cursor = p.Cursor
	})
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	// An author who published again during the list is in it twice.
	l.Records = newest(l.Records, func() int64 { return c.authorCap(ctx) })
	return l, err
}

// pages gives each page to the function, within the bounds of CLI-2.
func (c *Client) pages(ctx context.Context, since int64, take func(wire.Page)) error {
	const (
		limit = 1000
		// A page counts as at least this many records, or a relay could send
		// a very long list of very short pages.
		leastCharge = 100
	)
	var records int
	var payloads int64
	cursors := map[string]bool{}
	for cursor := ""; ; {
		reply, err := c.call(ctx, wire.Request{Type: wire.TypeList, Since: max(since, 0), Cursor: cursor, Limit: limit}, wire.TypePage)
		if err != nil {
			return err
		}
		page := reply.Page
		if len(page.Records) > limit {
			return c.failure(fmt.Errorf("it sent a page of %d records, when %d were asked for", len(page.Records), limit))
		}
		for i, r := range page.Records {
			// A copy, so that what is kept is what was counted.
			page.Records[i].Payload = bytes.Clone(r.Payload)
			payloads += int64(len(r.Payload))
		}
		take(page)
		records += max(len(page.Records), leastCharge)

		var fault string
		switch {
		case !page.More:
			return nil
		case len(page.Records) == 0:
			fault = "an empty page promises more"
		case cursors[page.Cursor]:
			fault = "its cursors go in a circle"
		case records >= c.options.MaxListRecords:
			fault = fmt.Sprintf("it passed the bound of %d records", c.options.MaxListRecords)
		case payloads >= c.options.MaxListBytes:
			fault = fmt.Sprintf("it passed the bound of %d bytes", c.options.MaxListBytes)
		}
		if fault != "" {
			return c.failure(fmt.Errorf("%w: %s", ErrEndless, fault))
		}
		cursor, cursors[page.Cursor] = page.Cursor, true
	}
}

// authorCap returns the relay's maxEntriesPerAuthor, or no limit if it will not say.
func (c *Client) authorCap(ctx context.Context) int64 {
	status, err := c.Status(ctx)
	if err != nil || status.MaxEntriesPerAuthor < 1 {
		return wire.MaxInteger
	}
	return status.MaxEntriesPerAuthor
}

// Get returns the author's verified records, newest first. If there are none,
// the error is nil.
func (c *Client) Get(ctx context.Context, author wire.PublicKey) (Listing, error) {
	reply, err := c.call(ctx, wire.Request{Type: wire.TypeGet, Author: author}, wire.TypeRecords)
	if err != nil {
		return Listing{}, err
	}
	var l Listing
	l.sift(c.options.Verifier, reply.Records, func(r wire.Record) bool { return r.Author == author })
	slices.SortFunc(l.Records, precedence)
	l.Records = slices.CompactFunc(l.Records, func(a, b wire.Record) bool { return a.Timestamp == b.Timestamp })
	return l, nil
}

// precedence orders one author's records as a directory does, the winner first
// (CLI-4).
func precedence(a, b wire.Record) int {
	if order := cmp.Compare(b.Timestamp, a.Timestamp); order != 0 {
		return order
	}
	if bytes.Equal(a.Payload, b.Payload) { // The usual tie, and cheaper than two digests.
		return 0
	}
	return markOf(a).compare(markOf(b))
}

// newest keeps, in their order, the records that a directory would: one for each
// author and timestamp, and each author's newest few. It asks how few only if
// some author has several timestamps.
func newest(records []wire.Record, few func() int64) []wire.Record {
	byAuthor := make(map[wire.PublicKey][]int, len(records))
	for i, r := range records {
		byAuthor[r.Author] = append(byAuthor[r.Author], i)
	}
	if len(byAuthor) == len(records) {
		return records
	}
	few = sync.OnceValue(few)
	keep := make([]bool, len(records))
	for _, own := range byAuthor {
		slices.SortStableFunc(own, func(i, j int) int { return precedence(records[i], records[j]) })
		own = slices.CompactFunc(own, func(i, j int) bool { return records[i].Timestamp == records[j].Timestamp })
		if len(own) > 1 {
			own = own[:min(int64(len(own)), few())]
		}
		for _, i := range own {
			keep[i] = true
		}
	}
	var kept []wire.Record
	for i, r := range records {
		if keep[i] {
			kept = append(kept, r)
		}
	}
	return kept
}
