package blackbox

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"encoding/base64"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/signeddir/signeddir/harness/internal/conform"
	"github.com/signeddir/signeddir/internal/testkit/convert"
	"github.com/signeddir/signeddir/wire"
)

// A prober checks a relay that others may be using. It signs with a key of its
// own, and demands nothing of others' records that their arrival or loss could change.
type prober struct {
	status   *status // as last read; nil if the relay is disabled
	key      ed25519.PrivateKey
	attempts int64     // that used quota
	began    time.Time // before the first of them
	written  int       // records stored
	first    *wire.Record
	before   string // a cursor from just before first was stored
}

func (p *prober) checks() []form {
	if p.status == nil {
		return []form{{"a disabled relay says so", "PUB-1 READ-1", disabled}, forms[1]}
	}
	return slices.Concat(forms, []form{
		{"a record is stored and pushed", "PUB-14 SUB-1 SUB-2 SUB-3 WS-5", p.store},
		{"get returns it", "GET-1 ENC-6", p.get},
		{"list returns it", "LIST-1 LIST-3 FEED-1", p.list},
		{"server-sent events return it", "HTTP-3", p.events},
		{"the first page is authentic, and an unknown cursor is not refused", "LIST-2 FEED-4 G-1", p.firstPage},
		{"sending it again is a duplicate", "PUB-7 ENC-7", p.duplicate},
		{"its signature does not do for another record", "PUB-6 HTTP-2", p.forgery},
		{"a newer record replaces it, and it is then stale", "PUB-10 PUB-11", p.replace},
		{"the lower digest wins", "PUB-8 PUB-9", p.rivals},
		{"the quota holds", "PUB-5 RATE-1", p.quota},
		{"a subscription shows signs of life", "SUB-4", func(c client) { heartbeat(c, 1) }},
	})
}

// Probe checks the relay at a base URL, as far as is possible without its clock,
// and waits timeout for each answer. It stores up to four short records under a
// new key, and can use up a minute's quota.
func Probe(ctx context.Context, base string, timeout time.Duration) (*conform.Report, error) {
	u, err := url.Parse(base)
	if err == nil {
		u.Scheme = map[string]string{"http": "http", "https": "https", "ws": "http", "wss": "https"}[u.Scheme]
	}
	if err != nil || u.Scheme == "" || u.Host == "" || u.RawQuery != "" {
		return nil, errors.New("a relay's base URL looks like http://127.0.0.1:8770")
	}
	p, r, labels := &prober{}, &conform.Report{Mode: conform.URL}, map[string]string{}
	_, p.key, _ = ed25519.GenerateKey(nil) // It cannot fail.
	run := func(f form) conform.Outcome {
		t := newTrial(ctx, timeout, nil)
		t.labels = labels
		return t.outcome(check{name: f.name, rules: f.rules, run: func(t *trial) { f.run(client{t: t, base: u, route: overSocket}) }})
	}

	first := run(form{"/status has its members", "HTTP-5", p.readSettings})
	if first.Skipped != "" {
		return nil, fmt.Errorf("nothing could be checked: %s", first.Skipped)
	}
	r.Add("relay", first)
	if first.Failure != nil {
		r.Notes = append(r.Notes, "Nothing else can be checked without the settings that /status gives.")
		return r, nil
	}
	r.Whole = true
	silences := 0
	for _, f := range p.checks() {
		o, began := conform.Outcome{Name: f.name, Unreached: strings.Fields(f.rules), NotRun: true}, time.Now()
		if silences < 2 {
			o = run(f)
		}
		r.Add("relay", o)
		if o.Failure != nil && time.Since(began) >= timeout {
			silences++
		}
	}
	if p.status == nil {
		r.Notes = append(r.Notes, "Nothing else can be checked, since the relay is disabled.")
		return r, nil
	}
	r.Features = p.status.Features
	if p.written == 0 {
		r.Caveat = ", but no record could be stored, so publishing was not checked"
	}
	r.Notes = append(r.Notes, fmt.Sprintf("Test records written: %d, by the author %x. Attempts used: %d.", p.written, p.key[32:], p.attempts))
	return r, nil
}

func (p *prober) readSettings(c client) {
	if p.status = c.status(); p.status == nil {
		return
	}
	if err := p.status.Validate(); err != nil {
		c.t.fail("SET-1", "%v", err)
	}
	c.t.credit("SET-1")
}

// testPayload says what it is to whoever finds it. Its start makes the two
// alphabets of base64 differ.
const testPayload = "???>>> test record of signeddir-conform."

func (p *prober) sign(c client, label string, timestamp int64, payload []byte) wire.Record {
	return c.t.named(label, wire.Sign(p.key, timestamp, payload))
}

// signNow returns a test record with the relay's time, if the relay can take n
// more attempts and a new author at no cost to others.
func (p *prober) signNow(c client, n int64) wire.Record {
	p.room(c, n)
	p.status = c.running()
	switch s := p.status; {
	case s.Entries >= s.MaxTotalEntries:
		c.t.skip("the directory is full, and a test record would evict another")
	case min(s.ClockSkewToleranceSeconds, s.TTLSeconds) < 30:
		c.t.skip("with a tolerance or TTL under 30 s, a test record could go out of date during the checks")
	}
	return p.sign(c, "the test record", p.status.Now, []byte(testPayload[:min(int64(len(testPayload)), p.status.MaxEntryBytes)]))
}

func (p *prober) room(c client, n int64) {
	if quota := p.status.PublishRatePerMinute; p.attempts+n > quota {
		c.t.skip("the relay allows %d publishes a minute, and this would make %d", quota, p.attempts+n)
	}
}

func (p *prober) stored(c client) wire.Record {
	if p.first == nil {
		c.t.skip("no test record could be stored")
	}
	return *p.first
}

// attempt makes a publish that uses quota, and requires the status that rule gives.
func (p *prober) attempt(c client, publish func(wire.Record) wire.Result, r wire.Record, want wire.Status, rule string) wire.Result {
	p.room(c, 1)
	if p.attempts == 0 {
		p.began = time.Now()
	}
	result := publish(r)
	switch result.Status {
	case wire.RateLimited:
		c.t.skip("this address has used its quota; run again in %d s", result.RetryAfterSeconds)
	case wire.Blocked:
		c.t.skip("the relay's policy refuses the test record")
	case wire.BadTimestamp:
		if max(result.Now-r.Timestamp, r.Timestamp-result.Now) >= p.status.ClockSkewToleranceSeconds {
			c.t.skip("the test record has left the relay's window")
		}
	case wire.Stored:
		p.written++
	}
	p.attempts++
	if result.Status == wire.Full || result.Status == wire.OverShare {
		c.t.skip("the directory has no room for the test record")
	}
	c.t.expect(rule, "status", want, result.Status)
	return result
}

func (p *prober) store(c client) {
	record := p.signNow(c, 1)
	subscriber, publisher := c.subscribe(""), c.connected()
	p.attempt(c, publisher.publish, record, wire.Stored, "PUB-14")
	p.first, p.before = &record, subscriber.first.Cursor
	subscriber.until("SUB-2", record)
	publisher.get(nobody)
}

func (p *prober) get(c client) {
	record := p.stored(c)
	for _, route := range routes {
		c.t.expectRecords("GET-1", "records", []wire.Record{record}, c.over(route).get(record.Author))
	}
}

func (p *prober) list(c client) {
	record := p.stored(c)
	count := func(rule string, q wire.Request, want int) (end string) {
		records, end := c.rest(q)
		c.t.expect(rule, "number of times that the test record is listed", want, len(slices.DeleteFunc(records, func(r wire.Record) bool { return !same(r, record) })))
		return end
	}
	end := count("LIST-1", wire.Request{Cursor: p.before, Since: record.Timestamp - 1}, 1)
	count("LIST-1", wire.Request{Cursor: p.before, Since: record.Timestamp}, 0)
	count("LIST-3", wire.Request{Cursor: end}, 0)
}

func (p *prober) events(c client) {
	record := p.stored(c)
	// The parameter is malformed, so only a header that overrides it can work.
	c.over(overJSON).subscribe("!", "Last-Event-ID", p.before).until("", record)
}

func (p *prober) firstPage(c client) {
	for rule, q := range map[string]wire.Request{"LIST-1": {}, "FEED-4": {Cursor: "never-issued", Limit: 1}} {
		records := c.list(q).Records
		c.t.between("LIST-2", "number of records", 0, map[int64]int64{0: 500, 1: 1}[q.Limit], int64(len(records)))
		if len(records) == 0 && p.first != nil {
			c.t.expect(rule, "page", "at least one record", "none")
		}
		if i := slices.IndexFunc(records, func(r wire.Record) bool { return !convert.ModelRecord(r).Valid() }); i >= 0 {
			c.t.reject(&conform.Failure{Rules: []string{"G-1"}, Problem: "the relay serves a forged record", Actual: string(conform.JSONRecord(records[i]))})
		}
	}
}

// publishLoosely posts a record in the forms that ENC-7 and HTTP-2 let a client use.
func (c client) publishLoosely(r wire.Record) wire.Result {
	c.t.note("the next body has %s with upper-case hex, URL-safe base64 and an unknown member", c.t.label(r))
	body := fmt.Appendf(nil, `{"x":1,"authorPubkey":"%X","timestamp":%d,"payload":%q,"signature":"%X"}`,
		r.Author[:], r.Timestamp, base64.RawURLEncoding.EncodeToString(r.Payload), r.Signature)
	result := c.fetch("POST", "/v1/records", body, "Content-Type", "text/plain").reply(wire.TypeResult).Result
	if result.Status == wire.Malformed {
		c.t.fail("ENC-7 HTTP-2", "the record was refused as malformed")
	}
	return result
}

func (p *prober) duplicate(c client) {
	p.attempt(c, c.publishLoosely, p.stored(c), wire.Duplicate, "PUB-7")
}

func (p *prober) forgery(c client) {
	record := p.signNow(c, 1)
	if p.first != nil {
		record = *p.first
	}
	record.Timestamp, record.Payload = record.Timestamp-1, record.Payload[1:]
	p.attempt(c, c.over(overCBOR).publish, c.t.named("the test record's signature, with another timestamp and payload", record), wire.BadSignature, "PUB-6")
}

func (p *prober) replace(c client) {
	older := p.stored(c)
	if n := p.status.MaxEntriesPerAuthor; n > 1 {
		c.t.skip("this would take %d test records; use --serve", n+1)
	}
	p.room(c, 2)
	newer := p.sign(c, "a newer test record", older.Timestamp+1, older.Payload)
	p.attempt(c, c.over(overJSON).publish, newer, wire.Stored, "PUB-10")
	result := p.attempt(c, c.over(overJSON).publish, older, wire.Stale, "PUB-11")
	c.t.expect("PUB-18", "heldTimestamp", newer.Timestamp, result.HeldTimestamp)
	c.t.expectRecords("PUB-10", "records", []wire.Record{newer}, c.get(newer.Author))
}

func (p *prober) rivals(c client) {
	now := p.signNow(c, 3)
	timestamp := now.Timestamp + 2 // above the earlier test records
	low, high := wire.Sign(p.key, timestamp, now.Payload), wire.Sign(p.key, timestamp, now.Payload[1:])
	if bytes.Compare(convert.ModelRecord(low).Digest(), convert.ModelRecord(high).Digest()) > 0 {
		low, high = high, low
	}
	p.attempt(c, c.publish, c.t.named("the higher digest", high), wire.Stored, "PUB-14")
	p.attempt(c, c.publish, c.t.named("the lower digest", low), wire.Stored, "PUB-8")
	p.attempt(c, c.publish, high, wire.Stale, "PUB-9")
}

// quota spends what is left of a small quota on forgeries, which store nothing,
// and then asks once more.
func (p *prober) quota(c client) {
	if left := p.status.PublishRatePerMinute - p.attempts; left > 20 {
		c.t.skip("this would take %d more publishes; use --serve", left)
	}
	record := c.t.forged(p.signNow(c, 0))
	for p.attempts < p.status.PublishRatePerMinute {
		p.attempt(c, c.publish, record, wire.BadSignature, "PUB-6")
	}
	result := c.over(overJSON).publish(record)
	if result.Status != wire.RateLimited && time.Since(p.began) > 55*time.Second {
		c.t.skip("the checks took so long that the first attempt no longer counts")
	}
	if result.Status == wire.BadTimestamp {
		c.t.skip("the test record has left the relay's window")
	}
	c.t.expect("", "status once the quota is used", wire.RateLimited, result.Status)
}
