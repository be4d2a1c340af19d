package blackbox

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/signeddir/signeddir/harness/internal/conform"
	"github.com/signeddir/signeddir/wire"
)

// A route is a way to make a request. Over HTTP, a subscription is server-sent events.
type route string

const (
	overSocket route = "WebSocket"
	overJSON   route = "HTTP/JSON"
	overCBOR   route = "HTTP/CBOR"
)

var (
	routes     = []route{overSocket, overJSON, overCBOR}
	feedRoutes = routes[:2]
)

// A client makes requests of one relay, each on a new connection unless it is
// [client.connected]. It checks the form of every reply.
type client struct {
	t         *trial
	base      *url.URL
	route     route
	local     net.IP   // the address to connect from
	forwarded []string // X-Forwarded-For, a header each
	socket    *socket
	silent    bool // it leaves no lines in the exchange
	eager     bool // it takes unavailable for an answer, and does not ask again
}

func (c client) over(r route) client { c.route = r; return c }

func (c client) quietly() client { c.silent = true; return c }

func (c client) eagerly() client { c.eager = true; return c }

func (c client) forwarding(headers ...string) client { c.forwarded = headers; return c }

// from connects from another loopback address, if the system has it.
func (c client) from(address string) (_ client, ok bool) {
	l, err := net.Listen("tcp", address+":0")
	if err != nil {
		return c, false
	}
	c.local = net.ParseIP(address)
	return c, l.Close() == nil
}

// connected keeps one WebSocket until the trial ends, if that is the route.
func (c client) connected() client {
	if c.route == overSocket {
		c.socket = c.dial()
	}
	return c
}

func (c client) note(format string, args ...any) {
	if c.silent {
		return
	}
	who := string(c.route)
	if c.local != nil {
		who += " from " + c.local.String()
	}
	if c.forwarded != nil {
		who += fmt.Sprintf(" with X-Forwarded-For %q", c.forwarded)
	}
	c.t.note("%s: %s", who, fmt.Sprintf(format, args...))
}

// persist calls ask until it reports something other than unavailable, which is
// no verdict. It reports whether that took more than once.
func (c client) persist(ask func() (unavailable bool)) (repeated bool) {
	for waited, pause := time.Duration(0), 20*time.Millisecond; ask() && !c.eager; pause = min(2*pause, time.Second) {
		if c.t.session == nil {
			c.t.postpone(noVerdict)
		}
		if waited += pause; waited > c.t.timeout {
			if held := c.t.held.Load(); held >= 4 {
				c.t.skip("the relay's limits leave one source no room beside %d connections", held)
			}
			c.t.fail("PUB-16 LIM-2", "the relay has answered unavailable for %v, with a sound disk and little to do", c.t.timeout)
		}
		c.t.sleep(pause)
		repeated = true
	}
	return repeated
}

var replyTypes = map[wire.Type]wire.Type{
	wire.TypePublish: wire.TypeResult, wire.TypeList: wire.TypePage, wire.TypeGet: wire.TypeRecords, wire.TypeSubscribe: wire.TypeFeed,
}

// call makes a request that is not a subscription, or that will be refused.
func (c client) call(r wire.Request) (reply wire.Reply) {
	asked := c.t.describe(r)
	once := c.eagerly().quietly()
	stopped := c.t.try(func() {
		repeated := c.persist(func() bool {
			if c.route == overSocket {
				reply = once.callSocket(r)
			} else {
				reply = once.callHTTP(r)
			}
			return reply.Result.Status == wire.Unavailable
		})
		if repeated && reply.Result.Status == wire.Duplicate {
			c.t.postpone("a publish was answered unavailable, and may have been stored")
		}
	})
	if stopped != nil {
		if f := stopped.failure; f != nil {
			f.Exchange = append(f.Exchange, fmt.Sprintf("%s: %s", c.route, asked))
		}
		panic(stopped)
	}
	c.note("%s → %s", asked, c.t.describeReply(reply))
	return reply
}

func (t *trial) describe(r wire.Request) string {
	text := string(r.Type)
	switch r.Type {
	case wire.TypePublish:
		return text + " " + t.label(r.Record)
	case wire.TypeGet:
		return fmt.Sprintf("%s %x…", text, r.Author[:4])
	}
	if r.Cursor != "" {
		text += " from " + r.Cursor
	}
	if r.Since != 0 {
		text += fmt.Sprintf(" since @%+d", r.Since-t.base)
	}
	if r.Limit != 0 {
		text += fmt.Sprint(" limit ", r.Limit)
	}
	if r.Authors != nil {
		text += fmt.Sprintf(" of %d authors", len(r.Authors))
	}
	return text
}

func (t *trial) describeReply(r wire.Reply) string {
	switch r.Type {
	case wire.TypePage:
		return fmt.Sprintf("%s, more %v, cursor %s", t.brief(r.Page.Records), r.Page.More, r.Page.Cursor)
	case wire.TypeRecords:
		return t.brief(r.Records)
	case wire.TypeFeed:
		return fmt.Sprintf("feed of %s, cursor %s", t.brief(recordsOf(r.Feed.Events)), r.Feed.Cursor)
	}
	return string(r.Result.Status)
}

func recordsOf(events []wire.Event) (records []wire.Record) {
	for _, e := range events {
		records = append(records, e.Record)
	}
	return records
}

// kind is a reply's type, and the status of a result.
func kind(r wire.Reply) string { return cmp.Or(string(r.Result.Status), string(r.Type)) }

// read makes a request that must not be refused.
func (c client) read(r wire.Request) wire.Reply {
	reply := c.call(r)
	c.t.expect("", "reply to "+string(r.Type), replyTypes[r.Type], kind(reply))
	return reply
}

func (c client) publish(r wire.Record) wire.Result {
	reply := c.call(wire.Request{Type: wire.TypePublish, Record: r})
	c.t.expect("WS-2", "type of the reply to publish", wire.TypeResult, reply.Type)
	return reply.Result
}

// want publishes r, and requires the status that the rules give.
func (c client) want(rules string, status wire.Status, r wire.Record) wire.Result {
	result := c.publish(r)
	c.t.expect(rules, "status", status, result.Status)
	return result
}

// store publishes records that the relay must store.
func (c client) store(records ...wire.Record) {
	if len(records) <= 8 {
		for _, r := range records {
			c.want("PUB-14", wire.Stored, r)
		}
		return
	}
	c.over(overSocket).note("publish %s", c.t.brief(records))
	s := c.dial()
	defer s.close()
	window := max(1, min(32, 256<<10/(len(records[0].Payload)+1)))
	if c.t.retry { // The relay may have refused so many requests at once (LIM-2).
		window = 1
	}
	for some := range slices.Chunk(records, window) {
		requests := make([]wire.Request, len(some))
		for i, r := range some {
			requests[i] = wire.Request{ID: int64(i + 1), Type: wire.TypePublish, Record: r}
		}
		for i, reply := range s.pipeline(requests) {
			c.t.expect("PUB-14", "status of "+c.t.label(some[i]), wire.Stored, kind(reply))
		}
	}
}

func (c client) get(author wire.PublicKey) []wire.Record {
	return c.read(wire.Request{Type: wire.TypeGet, Author: author}).Records
}

func (c client) list(q wire.Request) wire.Page {
	q.Type = wire.TypeList
	return c.read(q).Page
}

// rest follows the cursors to the end of the feed.
func (c client) rest(q wire.Request) (records []wire.Record, end string) {
	for range 200 {
		page := c.list(q)
		records, q.Cursor = append(records, page.Records...), page.Cursor
		if !page.More {
			return records, page.Cursor
		}
	}
	if c.t.session == nil {
		c.t.skip("records arrive faster than they can be listed")
	}
	c.t.fail("LIST-3", "after 200 pages, there is still more")
	return nil, ""
}

func (c client) after(cursor string) []wire.Record {
	records, _ := c.rest(wire.Request{Cursor: cursor})
	return records
}

// end returns the cursor at the end of the feed.
func (c client) end() string {
	_, cursor := c.rest(wire.Request{})
	return cursor
}

// holds requires that the whole feed is these records.
func (c client) holds(rules string, want ...wire.Record) {
	c.t.expectRecords(rules, "records listed", want, c.after(""))
}

// checkMembers is PUB-18.
func (t *trial) checkMembers(r wire.Result) {
	switch r.Status {
	case wire.BadTimestamp, wire.Full:
		t.between("PUB-18", "toleranceSeconds of "+string(r.Status), 1, wire.MaxInteger, r.ToleranceSeconds)
	case wire.Stale:
		t.between("PUB-18", "heldTimestamp of stale", 1, wire.MaxInteger, r.HeldTimestamp)
	case wire.RateLimited:
		t.between("PUB-18", "retryAfterSeconds of rate_limited", 1, 60, r.RetryAfterSeconds)
	}
}

// A status is the signedDirectory of HTTP-5.
type status struct {
	wire.Settings
	Now, Entries, AttachedChannels                               int64
	TotalPublished, TotalReplicated, TotalRejected, TotalEvicted int64

	Peers []struct {
		URL       *string
		Connected *bool
	}
	Limits   map[string]any
	Features []string
}

var statusMembers = strings.Fields(`enabled maxEntryBytes ttlSeconds maxEntriesPerAuthor publishRatePerMinute maxTotalEntries
	evictionPolicy clockSkewToleranceSeconds now entries totalPublished totalReplicated totalRejected totalEvicted attachedChannels peers`)

// status returns nil if the relay is disabled.
func (c client) status() *status {
	r := c.quietly().fetch("GET", "/status", nil)
	refuse := func(format string, args ...any) {
		c.t.reject(&conform.Failure{Rules: []string{"HTTP-5"}, Problem: "/status " + fmt.Sprintf(format, args...), Actual: string(r.body)})
	}
	var top, members map[string]json.RawMessage
	if r.code != 200 || json.Unmarshal(r.body, &top) != nil || top["signedDirectory"] == nil {
		refuse("has code %d, and must be 200 and an object with signedDirectory", r.code)
	}
	var s *status
	if err := cmp.Or(json.Unmarshal(top["signedDirectory"], &s), json.Unmarshal(top["signedDirectory"], &members)); err != nil {
		refuse("cannot be read: %v", err)
	}
	if s == nil {
		return nil
	}
	for _, name := range statusMembers {
		if members[name] == nil || string(members[name]) == "null" {
			refuse("lacks %s", name)
		}
	}
	for _, p := range s.Peers {
		if p.URL == nil || p.Connected == nil {
			refuse("has a peer without url or connected")
		}
	}
	if !s.Enabled {
		refuse("must have a signedDirectory of null while the relay is disabled")
	}
	return s
}

// running is the status of a relay that must be enabled.
func (c client) running() *status {
	s := c.status()
	if s == nil && c.t.session == nil {
		c.t.skip("the relay has been disabled")
	} else if s == nil {
		c.t.fail("HTTP-5", "signedDirectory is null, and the relay is enabled")
	}
	return s
}

// limit returns the lowest of the named limits that /status gives, or else or.
func (s *status) limit(or int, names ...string) int {
	for _, name := range names {
		if n, ok := s.Limits[name].(float64); ok && n >= 1 && n < float64(or) {
			or = int(n)
		}
	}
	return or
}
