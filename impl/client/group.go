package client

import (
	"cmp"
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/signeddir/signeddir/wire"
)

// ErrTooFewRelays means that fewer than [Options.MinRelays] answered in full.
var ErrTooFewRelays = errors.New("too few relays answer")

// A Group talks to several relays at once, so that no one of them can hide a
// record or pass off an old one while another that is honest has the newer. It
// is safe for concurrent use. Answers and reports are in the order of Relays.
type Group struct {
	clients []*Client
	options Options // those of each client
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
			g.clients, g.options = append(g.clients, c), c.options
		}
	}
	if o.MinRelays > len(g.clients) {
		return nil, fmt.Errorf("%w: %d must, out of only %d named", ErrTooFewRelays, o.MinRelays, len(g.clients))
	}
	return g, nil
}

// Relays returns a Client for each relay. They are closed with the Group.
func (g *Group) Relays() []*Client { return slices.Clone(g.clients) }

// Close ends the calls in progress, and each Watch and KeepAlive.
func (g *Group) Close() { each(g.clients, func(_ int, c *Client) { c.Close() }) }

// Publish sends a record that is already signed to every relay.
func (g *Group) Publish(ctx context.Context, record wire.Record) []Answer {
	return publish(ctx, g.clients, make([]error, len(g.clients)), record)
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
	Records, Withdrawn []wire.Record // as in a [Listing]
	Reports            []Report
}

// A Report says how one relay's answer differs from the merged records, whether
// those are offers or not.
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
// is nil if [Options.MinRelays] relays answered in full.
func (g *Group) List(ctx context.Context, since int64) (Merged, error) {
	return g.merge(ctx, func(ctx context.Context, c *Client) (Listing, error) { return c.list(ctx, since) })
}

// Get merges [Client.Get] of every relay, newest first. The error is nil if
// [Options.MinRelays] relays answered.
func (g *Group) Get(ctx context.Context, author wire.PublicKey) (Merged, error) {
	m, err := g.merge(ctx, func(ctx context.Context, c *Client) (Listing, error) { return c.get(ctx, author) })
	slices.SortFunc(m.Records, precedence)
	return m, err
}

func (g *Group) merge(ctx context.Context, read func(context.Context, *Client) (Listing, error)) (Merged, error) {
	needed := cmp.Or(g.options.MinRelays, 1)
	sent, reports := make([][]wire.Record, len(g.clients)), make([]Report, len(g.clients))
	errs := gather(ctx, g.clients, needed, func(ctx context.Context, i int, c *Client) error {
		l, err := read(ctx, c)
		sent[i], reports[i] = l.Records, Report{Relay: c.URL(), Dropped: l.Dropped}
		return err
	})
	var answered []*Client
	for i, err := range errs {
		reports[i].Err = err
		if err == nil {
			answered = append(answered, g.clients[i])
		}
	}
	var err error
	if len(answered) < needed {
		err = errors.Join(errs...)
		if g.options.MinRelays > 0 {
			tooFew := fmt.Errorf("%w: %d of the %d that must", ErrTooFewRelays, len(answered), needed)
			return Merged{Reports: reports}, errors.Join(tooFew, err)
		}
	}

	held := sent[0]
	if len(sent) > 1 {
		held = newest(slices.Concat(sent...), func() int64 { return authorCap(ctx, answered...) })
	}
	verdicts, places := g.options.Verifier.verdicts(held), make(map[place]int, len(held))
	for i, r := range held {
		places[place{r.Author, r.Timestamp}] = i
	}
	for i := range reports {
		reports[i].compare(sent[i], held, verdicts, places)
	}
	l := Listing{Records: held}.sorted(verdicts)
	return Merged{Records: l.Records, Withdrawn: l.Withdrawn, Reports: reports}, err
}

// A place is what only one record of a directory can have.
type place struct {
	author    wire.PublicKey
	timestamp int64
}

func (report *Report) compare(sent, held []wire.Record, verdicts []error, places map[place]int) {
	has, behind := make([]bool, len(held)), map[wire.PublicKey]bool{}
	for _, r := range sent {
		if i, ok := places[place{r.Author, r.Timestamp}]; ok && precedence(r, held[i]) == 0 {
			has[i] = true
		} else {
			behind[r.Author] = true
			report.Superseded = append(report.Superseded, r)
		}
	}
	for i, r := range held {
		switch why := verdicts[i]; {
		case has[i] && why != nil && !errors.Is(why, errWithdrawal):
			report.Dropped = append(report.Dropped, Drop{r, why})
		case has[i] || report.Err != nil:
		case behind[r.Author]:
			report.Lagged = append(report.Lagged, r)
		default:
			report.Lacked = append(report.Lacked, r)
		}
	}
}
