package blackbox

import (
	"bufio"
	"fmt"
	"net/http"
	"os"
	"time"

	"github.com/signeddir/signeddir/harness/internal/conform"
	"github.com/signeddir/signeddir/wire"
)

// The checks of section 5. The addresses in X-Forwarded-For are only text.

var quotaChecks = []check{
	{name: "an attempt counts for 60 seconds", rules: "PUB-5 RATE-1 PUB-18 G-2", run: slidingWindow, waits: true},
	{name: "one quota covers every route, and only attempts use it", rules: "PUB-5 RATE-1 RATE-2 RATE-3 RUN-2", run: oneQuota},
	{name: "a trusted proxy names the client", rules: "RATE-2 RATE-3", run: forwardedClients},
	{name: "each request on a proxy's connection has its own client", rules: "RATE-2 RATE-3", run: sharedConnection},
	{name: "many sources do not free one of its attempts", rules: "RATE-4", run: manySources, waits: true},
}

// spend makes an attempt that stores nothing, and requires that there is quota for it.
func (c client) spend(rules string) {
	c.want(rules, wire.BadSignature, c.t.forged(c.t.record("a", 0)))
}

// spent requires that the source, whose first attempt came after since, has no quota.
func (c client) spent(rules string, since int64) wire.Result {
	result := c.publish(c.t.forged(c.t.record("a", 0)))
	if result.Status != wire.RateLimited && clock() >= since+60 {
		c.t.postpone("the relay is so slow that the first attempt no longer counts")
	}
	c.t.expect(rules, "status", wire.RateLimited, result.Status)
	return result
}

func slidingWindow(t *trial) {
	r := t.start(config{rate: 2})
	attempt := func() (from, to int64) {
		from = clock()
		r.spend("RATE-1")
		return from, clock()
	}
	refused := func(from, to int64) {
		before := clock()
		wait := r.spent("PUB-5 RATE-1", from).RetryAfterSeconds
		t.between("PUB-18 RATE-1", "retryAfterSeconds", from+60-clock(), to+60-before, wait)
	}
	from, to := attempt()
	t.sleep(20 * time.Second)
	t.note("wait 20 s")
	secondFrom, secondTo := attempt()
	for _, at := range []int64{22, 35, 50} { // A refusal uses no quota, and nothing trickles back.
		t.sleepUntil(from+at, 0)
		t.note("wait until %d s after the first attempt", at)
		refused(from, to)
	}
	t.sleepUntil(from+59, 0)
	t.note("wait until 59 s after the first attempt")
	result := r.publish(t.forged(t.record("a", 0)))
	if clock() < from+60 {
		t.expect("RATE-1", "status", wire.RateLimited, result.Status)
	}
	if result.Status == wire.RateLimited {
		t.sleepUntil(to+60, 0)
		t.note("wait until 60 s after the first attempt")
		r.spend("RATE-1")
	}
	refused(secondFrom, secondTo)
}

func oneQuota(t *trial) {
	r, began := t.start(config{rate: 4, maxBytes: 20}), clock()
	for _, route := range routes {
		t.alone(func() {
			c := r.over(route)
			c.want("PUB-3", wire.TooLarge, t.sized("a", 0, 21))
			c.want("PUB-4", wire.BadTimestamp, t.record("a", 9000))
			c.want("PUB-2", wire.Malformed, t.named("a record with timestamp 0", wire.Record{}))
			c.get(nobody)
			c.list(wire.Request{})
		})
	}
	t.note("by each route: a long payload, a bad timestamp, a malformed record, a get and a list")
	r.over(overSocket).want("RATE-1", wire.Stored, t.record("a", 0))
	r.over(overJSON).want("RATE-1", wire.Duplicate, t.record("a", 0))
	r.over(overCBOR).want("RATE-1", wire.Stale, t.record("a", -1))
	r.spend("RATE-1")
	for _, route := range routes {
		r.over(route).spent("PUB-5 RATE-1 RATE-2", began)
		r.over(route).forwarding("192.0.2.1").spent("RATE-3", began)
	}
	result := r.publish(t.record("b", 0))
	if clock() < began+60 {
		t.expect("RATE-2", "status for another key", wire.RateLimited, result.Status)
	}
	r.holds("PUB-5 PUB-17", t.record("a", 0))
	if other, ok := r.from("127.0.0.2"); ok {
		other.spend("RATE-2")
		other.over(overJSON).spend("RATE-2")
	}
	r.restart()
	r.spend("RUN-2")
}

func forwardedClients(t *trial) {
	r := t.start(config{rate: 1, proxies: []string{"127.0.0.1", "10.8.0.0/16", "2001:db8:ffff::/48"}})
	// In each row, the first request uses the quota of the source that all have.
	rows := []struct {
		rules   string
		headers [][]string
	}{
		{"RATE-2", [][]string{{"192.0.2.1"}, {"::ffff:192.0.2.1"}, {"::FFFF:c000:201"}}},
		{"RATE-2", [][]string{{"192.0.2.2"}, {"192.0.2.2"}}},
		{"RATE-2", [][]string{{"::ffff:192.0.2.3"}, {"192.0.2.3"}}},
		{"RATE-2", [][]string{{"2001:db8::1"}, {"2001:db8::8000:0:0:2"}, {"2001:DB8:0:0:1:2:3:4"}, {"2001:0db8:0000:0000::5"}}},
		{"RATE-2", [][]string{{"2001:db8:0:1::1"}, {"2001:db8::1:2:3:4:5"}}},
		{"RATE-3", [][]string{{"192.0.2.1, 192.0.2.4"}, {"192.0.2.4"}, {"192.0.2.5,192.0.2.4"}, {"junk, 192.0.2.4"}}},
		{"RATE-3", [][]string{{"192.0.2.6, 10.8.1.1"}, {"192.0.2.6"}, {"192.0.2.7, 192.0.2.6, 2001:db8:ffff::1, 10.8.2.2, 127.0.0.1"}}},
		{"RATE-3", [][]string{{"192.0.2.1", "192.0.2.8"}, {"192.0.2.8"}, {"192.0.2.8", "10.8.1.1"}}},
		{"RATE-3", [][]string{{"192.0.2.1, 10.9.0.1"}, {"10.9.0.1"}}},
		{"RATE-3", [][]string{{"10.8.3.3, 10.8.1.1"}, {"10.8.3.3"}, {"192.0.2.9, junk, 10.8.3.3"}}},
		{"RATE-3", [][]string{nil, {"unknown"}, {"192.0.2.10, unknown"}, {"192.0.2.999"}}},
	}
	for n, row := range rows {
		began := clock()
		r.over(feedRoutes[n%2]).forwarding(row.headers[0]...).spend(row.rules)
		for _, headers := range row.headers[1:] {
			for _, route := range feedRoutes {
				t.alone(func() { r.over(route).forwarding(headers...).spent(row.rules, began) })
			}
		}
	}
	if stranger, ok := r.from("127.0.0.2"); ok {
		began := clock()
		stranger.forwarding("192.0.2.20").spend("RATE-3")
		for _, route := range feedRoutes {
			stranger.over(route).forwarding("192.0.2.21").spent("RATE-3", began)
		}
	}
}

func sharedConnection(t *trial) {
	r, body := t.start(config{rate: 1, proxies: []string{"127.0.0.1"}}), conform.JSONRecord(t.forged(t.record("a", 0)))
	conn := r.raw("")
	t.must(conn.SetDeadline(time.Now().Add(t.timeout)))
	answers := bufio.NewReader(conn)
	for i, address := range []string{"192.0.2.1", "192.0.2.2"} {
		t.note("on one connection: POST a forgery with X-Forwarded-For: %s", address)
		_, _ = fmt.Fprintf(conn, "POST /v1/records HTTP/1.1\r\nHost: %s\r\nX-Forwarded-For: %s\r\nContent-Length: %d\r\n\r\n%s", r.base.Host, address, len(body), body)
		resp, err := http.ReadResponse(answers, nil)
		if i > 0 && err != nil && !os.IsTimeout(err) {
			return // A relay may close each connection after one answer.
		}
		t.answered(err)
		t.expect("", "status", wire.BadSignature, kind(t.readResponse(resp).reply(wire.TypeResult)))
	}
}

func manySources(t *trial) {
	r, began := t.start(config{rate: 1, proxies: []string{"127.0.0.1"}}), clock()
	r.forwarding("192.0.2.1").spend("RATE-1")
	const sources, senders = 1100, 4
	cheap := t.named("a forgery", wire.Record{Timestamp: t.base})
	t.together(senders, func(first int) {
		for n := first; n < sources; n += senders {
			if clock() >= began+60 {
				t.postpone("the relay is too slow to hear from %d sources in a minute", sources)
			}
			status := r.over(overJSON).quietly().forwarding(fmt.Sprintf("2001:db8:%x::1", n+1)).publish(cheap).Status
			if status != wire.RateLimited {
				t.expect("", "status", wire.BadSignature, status)
			}
		}
	})
	t.note("a forgery from each of %d other sources", sources)
	r.forwarding("192.0.2.1").spent("RATE-4", began)
}
