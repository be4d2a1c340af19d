package client

import (
	"context"
	"crypto/ed25519"
	"errors"
	"slices"
	"sync"

	"github.com/signeddir/signeddir/wire"
)

// A Group talks to several relays at once, so that no one of them can hide a
// record or pass off an old one while another that is honest has the newer. It
// is safe for concurrent use. Answers and reports are in the order of Relays.
type Group struct {
	clients []*Client
}

// NewGroup is [New] for one or more relays. One that is named twice counts once.
func NewGroup(urls []string, o Options) (*Group, error) {
	if len(urls) == 0 {
		return nil, errors.New("no relay was named")
	}
	if validate := o.Verifier.Validate; validate != nil {
		var alone sync.Mutex
		o.Verifier.Validate = func(r wire.Record) error {
			alone.Lock()
			defer alone.Unlock()
			return validate(r)
		}
	}
	g := new(Group)
	for _, url := range urls {
		c, err := New(url, o)
		if err != nil {
			return nil, err
		}
		if !slices.ContainsFunc(g.clients, func(other *Client) bool { return other.URL() == c.URL() }) {
			g.clients = append(g.clients, c)
		}
	}
	return g, nil
}

// Relays returns a Client for each relay. They are closed with the Group.
func (g *Group) Relays() []*Client { return slices.Clone(g.clients) }

// Close ends the calls in progress. A Watch or a KeepAlive ends with its context.
func (g *Group) Close() { each(g.clients, func(_ int, c *Client) { c.Close() }) }

// each calls fn for all the clients at once, and waits for them.
func each(clients []*Client, fn func(i int, c *Client)) {
	var others sync.WaitGroup
	for i := 1; i < len(clients); i++ {
		others.Go(func() { fn(i, clients[i]) })
	}
	fn(0, clients[0])
	others.Wait()
}

// Publish sends a record that is already signed to every relay.
func (g *Group) Publish(ctx context.Context, record wire.Record) []Answer {
	answers := make([]Answer, len(g.clients))
	each(g.clients, func(i int, c *Client) { answers[i] = c.answer(ctx, record) })
	return answers
}

// Update is [Client.Update] with one record for all the relays, signed above
// what any of them holds.
func (g *Group) Update(ctx context.Context, key ed25519.PrivateKey, payload []byte) (wire.Record, []Answer) {
	return update(ctx, g.clients, key, payload)
}

// Merged is what the relays sent, as one directory would hold it (CLI-4).
//
// Of each author it has as many records as the relay that says it keeps fewest.
// A relay that lies about that can hide an author's older records, but not the
// newest, and cannot bring back one that the others have let go.
type Merged struct {
	Records []wire.Record
	Reports []Report
}

// A Report says how one relay's answer differs from the merged records.
type Report struct {
	Relay string // its base URL
	// Err is why its answer is missing or cut short. What it sent until then
	// was merged, and Lacked and Lagged are empty.
	Err     error
	Dropped []Drop
	// Lacked and Lagged are the merged records that it did not send. For those
	// in Lagged, it sent one of the same author that they supersede.
	Lacked, Lagged []wire.Record
	// Superseded are the records that it sent and the merge left out.
	Superseded []wire.Record
}

// List merges [Client.List] of every relay, in the order first seen. The error
// is nil if any relay answered in full.
func (g *Group) List(ctx context.Context, since int64) (Merged, error) {
	return g.merge(ctx, func(c *Client) (Listing, error) { return c.List(ctx, since) })
}

// Get merges [Client.Get] of every relay, newest first. The error is nil if any
// relay answered.
func (g *Group) Get(ctx context.Context, author wire.PublicKey) (Merged, error) {
	m, err := g.merge(ctx, func(c *Client) (Listing, error) { return c.Get(ctx, author) })
	slices.SortFunc(m.Records, precedence)
	return m, err
}

func (g *Group) merge(ctx context.Context, read func(*Client) (Listing, error)) (Merged, error) {
	m := Merged{Reports: make([]Report, len(g.clients))}
	sent, errs := make([][]wire.Record, len(g.clients)), make([]error, len(g.clients))
	each(g.clients, func(i int, c *Client) {
		l, err := read(c)
		sent[i], errs[i], m.Reports[i] = l.Records, err, Report{Relay: c.URL(), Err: err, Dropped: l.Dropped}
	})
	if len(g.clients) == 1 {
		m.Records = sent[0]
		return m, errs[0]
	}

	m.Records = newest(slices.Concat(sent...), func() int64 {
		caps := make([]int64, len(g.clients))
		each(g.clients, func(i int, c *Client) {
			if caps[i] = wire.MaxInteger; errs[i] == nil {
				caps[i] = c.authorCap(ctx)
			}
		})
		return slices.Min(caps)
	})
	places := make(map[place]int, len(m.Records))
	for i, r := range m.Records {
		places[place{r.Author, r.Timestamp}] = i
	}
	for i := range m.Reports {
		m.Reports[i].compare(sent[i], m.Records, places)
	}
	if slices.Contains(errs, nil) {
		return m, nil
	}
	return m, errors.Join(errs...)
}

// A place is what only one record of a directory can have.
type place struct {
	author    wire.PublicKey
	timestamp int64
}

func (report *Report) compare(sent, merged []wire.Record, places map[place]int) {
	has, behind := make([]bool, len(merged)), map[wire.PublicKey]bool{}
	for _, r := range sent {
		if i, ok := places[place{r.Author, r.Timestamp}]; ok && precedence(r, merged[i]) == 0 {
			has[i] = true
		} else {
			behind[r.Author] = true
			report.Superseded = append(report.Superseded, r)
		}
	}
	for i, r := range merged {
		switch {
		case has[i] || report.Err != nil:
		case behind[r.Author]:
			report.Lagged = append(report.Lagged, r)
		default:
			report.Lacked = append(report.Lacked, r)
		}
	}
}
