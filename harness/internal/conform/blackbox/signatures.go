package blackbox

import (
	"fmt"
	"strings"

	"github.com/coder/websocket"

	"github.com/signeddir/signeddir/harness/internal/conform"
	"github.com/signeddir/signeddir/internal/testkit/convert"
	"github.com/signeddir/signeddir/wire"
)

// The checks that every route reads and verifies a record as the vectors say.

var signatureChecks = []check{
	{name: "a signature that was seen does not do for another record", rules: "PUB-6 REC-2 G-1", run: seenSignatures},
	{name: "every route verifies by the strict rule", rules: "PUB-6 REC-2 REC-3 REC-4 REC-5", run: edgeSignatures},
	{name: "every form that a reader must accept is accepted", rules: "ENC-2 ENC-7 HTTP-2 WS-2", run: acceptedForms},
}

// misuses returns forgeries that share with a genuine record whatever a cache of verdicts might go by.
func (t *trial) misuses(genuine wire.Record) []wire.Record {
	change := func(what string, f func(*wire.Record)) wire.Record {
		r := genuine
		f(&r)
		return t.named(fmt.Sprintf("%s with %s", t.label(genuine), what), r)
	}
	return []wire.Record{
		change("another timestamp and payload", func(r *wire.Record) { r.Timestamp, r.Payload = r.Timestamp+1, []byte("forged") }),
		change("another timestamp", func(r *wire.Record) { r.Timestamp += 2 }),
		change("another payload", func(r *wire.Record) { r.Payload = []byte("forged") }),
		change("another author", func(r *wire.Record) { r.Author = authorOf("victim") }),
		change("another signature", func(r *wire.Record) { r.Signature[40] ^= 1 }),
	}
}

func seenSignatures(t *trial) {
	r, genuine := t.start(), t.record("a", 0)
	r.store(genuine)
	for range 2 { // A refusal must not be remembered as a pass, nor a stored record trusted later.
		for _, route := range routes {
			for _, forgery := range t.misuses(genuine) {
				t.alone(func() { r.over(route).want("PUB-6", wire.BadSignature, forgery) })
			}
		}
		r.holds("G-1", genuine)
		r.restart()
	}
	later := t.record("b", 0)
	r.want("PUB-6", wire.BadSignature, t.forged(later))
	r.want("PUB-6", wire.Stored, later)
}

// verdicts returns the records of the vectors on signatures that have this verdict.
func (t *trial) verdicts(valid bool) (records []wire.Record, rules []string) {
	for _, s := range t.vectors(func(s conform.Step) bool { return s.Request.Op == "verify" && *s.Expect.Valid == valid }) {
		v := s.Request
		r := wire.Record{Author: wire.PublicKey(v.AuthorPubkey), Timestamp: v.Timestamp, Payload: v.Payload, Signature: [64]byte(v.Signature)}
		records, rules = append(records, t.named(fmt.Sprintf("the vector %q", s.Note), r)), append(rules, strings.Join(s.Rules, " "))
	}
	return records, rules
}

func edgeSignatures(t *trial) {
	r := t.start(anyTime, config{perAuthor: 1000})
	for _, route := range routes {
		c := r.over(route).connected()
		for _, valid := range []bool{true, false} {
			records, rules := t.verdicts(valid)
			for i, record := range records {
				t.alone(func() {
					status := c.publish(record).Status
					if valid && !status.OK() && status != wire.Stale {
						t.expect(rules[i], "status", wire.Stored, status)
					} else if !valid {
						t.expect(rules[i]+" PUB-6", "status", wire.BadSignature, status)
					}
				})
			}
		}
	}
}

func acceptedForms(t *trial) {
	r := t.start(anyTime)
	for _, s := range t.vectors(func(s conform.Step) bool { return s.Expect.Bytes != nil && s.Request.Kind != "reply" }) {
		rules := strings.Join(s.Rules, " ")
		t.alone(func() {
			t.note("%s", s.Note)
			if s.Request.Kind == "request" {
				request, err := wire.ParseRequest(s.Expect.Bytes) // It is the vector's, not the subject's.
				t.must(err)
				socket := r.dial()
				defer socket.close()
				reply := socket.exchange(websocket.MessageBinary, s.Request.Bytes)
				if reply.Type != replyTypes[request.Type] || reply.Result.Status == wire.Malformed {
					t.expect(rules, "answer", replyTypes[request.Type], kind(reply))
				}
				t.expect("WS-1", "id", request.ID, reply.ID)
				return
			}
			var record wire.Record
			t.must(record.UnmarshalCBOR(s.Expect.Bytes))
			status := r.fetch("POST", "/v1/records", s.Request.Bytes, "Content-Type", bodyTypes[s.Request.Kind]).reply(wire.TypeResult).Result.Status
			if convert.ModelRecord(record).Valid() && !status.OK() && status != wire.Stale {
				t.expect(rules, "status", "stored, duplicate or stale", status)
			}
		})
	}

	record := t.record("a", 0)
	t.expect("ENC-7", "status", wire.Stored, r.publishLoosely(record).Status)
	for _, header := range [][]string{nil, {"Content-Type", "application/x-www-form-urlencoded"}, {"Content-Type", jsonType + "; charset=utf-8"}} {
		t.alone(func() {
			answer := r.fetch("POST", "/v1/records", conform.JSONRecord(record), header...)
			t.expect("HTTP-2", "answer", wire.Duplicate, kind(answer.reply(wire.TypeResult)))
		})
	}
	for _, route := range routes { // It must be served in the writer's form, not as it came.
		t.expectRecords("ENC-5 ENC-6", "records", []wire.Record{record}, r.over(route).get(record.Author))
	}
	upper := r.fetch("GET", fmt.Sprintf("/v1/records/%X", record.Author[:]), nil).reply(wire.TypeRecords)
	t.expectRecords("HTTP-1", "records of a key in upper-case hex", []wire.Record{record}, upper.Records)
}
