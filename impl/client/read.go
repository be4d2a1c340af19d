package client

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/signeddir/signeddir/wire"
)

// ErrEndless means that a list passed a bound of [Options], or went in circles.
// The Listing that comes with it has what was read until then.
var ErrEndless = errors.New("the list does not end")

// List returns the verified offers with a timestamp above since, in the order
// that the relay stored them, reading every page (CLI-2). With an error, the
// Listing has what was read before it.
func (c *Client) List(ctx context.Context, since int64) (Listing, error) {
	l, err := c.list(ctx, since)
	return c.offers(l), err
}

func (c *Client) list(ctx context.Context, since int64) (Listing, error) {
	o := c.options
	tooSlow := c.failure(fmt.Errorf("%w: it took more than %v", ErrEndless, o.MaxListTime))
	ctx, cancel := context.WithTimeoutCause(ctx, o.MaxListTime, tooSlow)
	defer cancel()

	var l Listing
	err := c.pages(ctx, since, c.authors.asked, func(p wire.Page) {
		l.sift(o.Verifier, c.authors.keep(p.Records), func(r wire.Record) bool { return r.Timestamp > since })
		l.Cursor = p.Cursor
	})
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	// An author who published again during the list is in it twice.
	l.Records = newest(l.Records, func() int64 { return authorCap(ctx, c) })
	return l, err
}

// pages gives each page to the function, within the bounds of CLI-2.
func (c *Client) pages(ctx context.Context, since int64, authors []wire.PublicKey, take func(wire.Page)) error {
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
		reply, err := c.callInTurn(ctx, wire.Request{Type: wire.TypeList, Since: max(since, 0), Cursor: cursor, Limit: limit, Authors: authors}, wire.TypePage)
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

// callInTurn is call for a read, which a relay may ask to come again later (LIM-6).
func (c *Client) callInTurn(ctx context.Context, req wire.Request, want wire.Type) (wire.Reply, error) {
	for tries := 1; ; tries++ {
		reply, err := c.call(ctx, req, want)
		wait := time.Duration(min(reply.Result.RetryAfterSeconds, 60)) * time.Second
		if err == nil || tries > 3 || wait == 0 || wait > c.options.Timeout || pause(ctx, wait) != nil {
			return reply, err
		}
	}
}

// authorCap returns the lowest maxEntriesPerAuthor of the relays. One that will
// not say counts as keeping one record, since a higher guess could bring back an
// offer that was replaced.
func authorCap(ctx context.Context, clients ...*Client) int64 {
	if len(clients) == 0 {
		return 1
	}
	caps := make([]int64, len(clients))
	gather(ctx, clients, 1, func(ctx context.Context, i int, c *Client) error {
		status, err := c.Status(ctx)
		caps[i] = max(status.MaxEntriesPerAuthor, 1)
		return err
	})
	return slices.Min(caps)
}

// An authorFilter is [Options.Authors]. The zero value keeps everyone's records.
type authorFilter struct {
	wanted map[wire.PublicKey]bool
	asked  []wire.PublicKey // nil if there are too many for a request
}

func newAuthorFilter(authors []wire.PublicKey) authorFilter {
	f := authorFilter{wanted: map[wire.PublicKey]bool{}}
	for _, author := range authors {
		f.wanted[author] = true
	}
	if len(f.wanted) <= wire.MaxAuthors {
		f.asked = slices.Collect(maps.Keys(f.wanted))
	}
	return f
}

// keep leaves out other authors' records without a report: a relay that lacks
// the feature sends them in good faith.
func (f authorFilter) keep(records []wire.Record) []wire.Record {
	return slices.DeleteFunc(records, func(r wire.Record) bool { return len(f.wanted) > 0 && !f.wanted[r.Author] })
}

// Get returns the author's verified offers, newest first. If there are none,
// the error is nil.
func (c *Client) Get(ctx context.Context, author wire.PublicKey) (Listing, error) {
	l, err := c.get(ctx, author)
	return c.offers(l), err
}

func (c *Client) get(ctx context.Context, author wire.PublicKey) (Listing, error) {
	reply, err := c.callInTurn(ctx, wire.Request{Type: wire.TypeGet, Author: author}, wire.TypeRecords)
	if err != nil {
		return Listing{}, err
	}
	var l Listing
	byAuthor := func(r wire.Record) bool { return r.Author == author }
	l.sift(c.options.Verifier, reply.Records, byAuthor)
	if reply.More { // GET-2
		ctx, cancel := context.WithTimeout(ctx, c.options.MaxListTime)
		defer cancel()
		only := newAuthorFilter([]wire.PublicKey{author})
		var all Listing
		err = c.pages(ctx, 0, only.asked, func(p wire.Page) { all.sift(c.options.Verifier, only.keep(p.Records), byAuthor) })
		if err == nil { // Otherwise the newest records still count against another relay's old ones.
			l = all
		}
	}
	slices.SortFunc(l.Records, precedence)
	l.Records = slices.CompactFunc(l.Records, func(a, b wire.Record) bool { return a.Timestamp == b.Timestamp })
	return l, err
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
