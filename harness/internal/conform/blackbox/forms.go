package blackbox

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/coder/websocket"

	"github.com/signeddir/signeddir/harness/internal/conform"
	"github.com/signeddir/signeddir/wire"
)

// A form is a check that stores nothing and uses no quota, so any relay will do.
type form struct {
	name, rules string
	run         func(client)
}

var forms = []form{
	{"/healthz answers", "HTTP-1", health},
	{"every route allows any origin", "HTTP-4", origins},
	{"malformed messages are answered", "WS-6 PUB-2 ENC-3 ENC-4", malformedMessages},
	{"a text message is answered", "WS-6", textMessage},
	{"requests are answered in order", "WS-4 WS-1 WS-2 WS-3 ENC-1", answersInOrder},
	{"malformed bodies are refused", "HTTP-1 PUB-2 REC-1 ENC-3 ENC-4 ENC-5 ENC-7", malformedBodies},
	{"malformed parameters are refused", "HTTP-1 FEED-2", malformedParameters},
	{"the answer is in the encoding that Accept prefers", "HTTP-2", negotiation},
	{"an unknown author has no records", "GET-1 HTTP-1", unknownAuthor},
	{"a long payload is refused", "PUB-3", longPayload},
	{"timestamps outside the window are refused", "PUB-4 PUB-18", window},
	{"the longest message", "LIM-1", longestMessage},
	{"the longest body", "LIM-1", longestBody},
}

// vectorSteps are those of the cases that need no optional feature.
var vectorSteps = sync.OnceValues(func() (steps []conform.Step, err error) {
	files, err := conform.Vectors()
	for _, f := range files {
		for _, c := range f.Cases {
			for _, s := range c.Steps {
				if s.Request.Op != "send" {
					s.Note = c.Name
				}
				if c.Features == nil {
					steps = append(steps, s)
				}
			}
		}
	}
	return steps, err
})

func (t *trial) vectors(keep func(conform.Step) bool) []conform.Step {
	steps, err := vectorSteps()
	t.must(err)
	return slices.DeleteFunc(slices.Clone(steps), func(s conform.Step) bool { return !keep(s) })
}

// nobody is a key that signs nothing.
var nobody = wire.PublicKey{1, 2, 3}

// ancient is a record that no relay stores, unless its window takes in all of time.
func (t *trial) ancient(size int64) wire.Record {
	return t.named(fmt.Sprintf("a record of 1970 with %d bytes", size), wire.Sign(conform.KeyOf("ancient"), 1, make([]byte, size)))
}

func health(c client) { c.t.expect("", "code", 200, c.fetch("GET", "/healthz", nil).code) }

func origins(c client) {
	const origin = "https://origin.invalid"
	allows := func(r response) {
		if allowed := r.header.Values("Access-Control-Allow-Origin"); !slices.Equal(allowed, []string{origin}) {
			c.t.expect("", "Access-Control-Allow-Origin", "[*]", allowed)
		}
	}
	for _, route := range []string{
		"GET /status", "GET /healthz", "GET /v1/records?limit=1", "GET /v1/records?limit=x", "GET /v1/records/" + nobody.String(),
		"GET /v1/subscribe", "POST /v1/records",
	} {
		method, target, _ := strings.Cut(route, " ")
		c.t.alone(func() { allows(c.fetch(method, target, nil, "Origin", origin)) })
		c.t.alone(func() {
			r := c.fetch("OPTIONS", target, nil, "Origin", origin, "Access-Control-Request-Method", method, "Access-Control-Request-Headers", "content-type")
			allows(r)
			headers := strings.ToLower(strings.Join(r.header.Values("Access-Control-Allow-Headers"), ","))
			if r.code/100 != 2 || method == "POST" && !strings.Contains(headers, "content-type") && !strings.Contains(headers, "*") {
				c.t.expect("", "answer to a preflight", "code 2xx, allowing content-type", fmt.Sprintf("code %d, allowing %q", r.code, headers))
			}
		})
	}
	c.t.note("WebSocket: connect with Origin: %s", origin)
	c.dial("Origin", origin).close()
}

// malformedMessages sends those of the vectors, all on one connection.
func malformedMessages(c client) {
	steps := c.t.vectors(func(s conform.Step) bool { return s.Request.Op == "send" && s.Expect.Status == string(wire.Malformed) })
	steps = append(steps, conform.Step{
		Note: "60,000 arrays inside one another", Rules: []string{"ENC-3", "WS-6"}, Expect: conform.Expect{ID: new(int64(0))},
		Request: conform.Request{Bytes: append(bytes.Repeat([]byte{0x81}, 60_000), 0)},
	})
	s := c.dial()
	defer s.close()
	for _, step := range steps {
		c.t.alone(func() {
			c.t.note("WebSocket: %s: %.200s", step.Note, conform.Diagnose(step.Request.Bytes))
			reply := s.exchange(websocket.MessageBinary, step.Request.Bytes)
			c.t.expect(strings.Join(step.Rules, " "), "answer", wire.Malformed, kind(reply))
			if or := step.Expect.OrID; or == nil || *or != reply.ID {
				c.t.expect("WS-6", "id", *step.Expect.ID, reply.ID)
			}
		})
	}
}

func textMessage(c client) {
	s := c.dial()
	defer s.close()
	for _, text := range []string{`{"id":1,"type":"list"}`, ""} {
		c.t.note("WebSocket: the text message %q", text)
		reply := s.exchange(websocket.MessageText, []byte(text))
		c.t.expect("", "answer and id", "malformed 0", fmt.Sprint(kind(reply), " ", reply.ID))
	}
	c.socket = s
	c.get(nobody)
}

func answersInOrder(c client) {
	ids := []int64{9, 3, 3, wire.MaxInteger, 1, 2}
	var requests []wire.Request
	var want, got []string
	for i, id := range ids[:c.running().limit(len(ids), "maxRequestsPerSource")] {
		// The publish is malformed, by its timestamp of 0.
		requests = append(requests, wire.Request{ID: id, Type: []wire.Type{wire.TypeList, wire.TypePublish, wire.TypeGet}[i%3], Limit: 1})
		want = append(want, []string{"page", "malformed", "records"}[i%3])
	}
	c.t.note("WebSocket: list, publish, get, list, publish and get, without waiting")
	s := c.dial()
	defer s.close()
	for _, reply := range s.pipeline(requests) {
		got = append(got, kind(reply))
	}
	c.t.expect("", "replies", want, got)
}

var bodyTypes = map[string]string{"record": cborType, "record-json": jsonType}

func malformedBodies(c client) {
	for _, s := range c.t.vectors(func(s conform.Step) bool { return s.Expect.Malformed && bodyTypes[s.Request.Kind] != "" }) {
		c.t.alone(func() {
			c.t.note("%s", s.Note)
			c.refused(strings.Join(s.Rules, " ")+" PUB-2", wire.Malformed, "POST", "/v1/records", s.Request.Bytes, "Content-Type", bodyTypes[s.Request.Kind])
		})
	}
	record := c.t.ancient(0)
	inCBOR, _ := record.MarshalCBOR() // It cannot fail.
	for _, wrong := range []struct {
		what, rules, contentType string
		body                     []byte
	}{
		{"JSON that is said to be CBOR", "HTTP-2", cborType, conform.JSONRecord(record)},
		{"CBOR that is said to be JSON", "HTTP-2", jsonType, inCBOR},
		{"CBOR that is said to be bytes", "HTTP-2", "application/octet-stream", inCBOR},
		{"CBOR that is said to be of another type", "HTTP-2", "application/cbor-seq", inCBOR},
		{"60,000 opening brackets", "PUB-2", jsonType, bytes.Repeat([]byte("["), 60_000)},
		{"bytes that are no UTF-8", "PUB-2", jsonType, []byte("{\xff\xfe}")},
	} {
		c.t.alone(func() {
			c.t.note("%s", wrong.what)
			c.refused(wrong.rules, wire.Malformed, "POST", "/v1/records", wrong.body, "Content-Type", wrong.contentType)
		})
	}
}

// malformedParameters has what the number and hex parsers of common languages let pass.
func malformedParameters(c client) {
	for _, name := range []string{"since", "limit"} {
		for _, value := range strings.Fields("x -1 %2B1 1e3 1.0 0x10 1_0 12abc %201 1%20 1%0A %D9%A1 %C2%B2 NaN Infinity") {
			c.refused("HTTP-1", wire.Malformed, "GET", "/v1/records?"+name+"="+value, nil)
		}
	}
	for _, cursor := range []string{"a!b", "a%20b", "a%0A", "a%2Fb", "%C3%A9", "%FF", strings.Repeat("z", 129)} {
		c.refused("FEED-2", wire.Malformed, "GET", "/v1/records?cursor="+cursor, nil)
		c.refused("FEED-2", wire.Malformed, "GET", "/v1/subscribe?cursor="+cursor, nil)
	}
	c.refused("FEED-2 HTTP-3", wire.Malformed, "GET", "/v1/subscribe?cursor=start", nil, "Last-Event-ID", "a!b")
	key := nobody.String()
	for _, wrong := range []string{"abc", key[2:], key + "0", key + "00", key + "zz", key[:62] + "zz", "0x" + key[2:], key[:62] + "%20" + key[62:], key + "%0A"} {
		c.refused("HTTP-1", wire.Malformed, "GET", "/v1/records/"+wrong, nil)
	}
}

func negotiation(c client) {
	for _, accept := range [][2]string{
		{"", jsonType}, {"*/*", jsonType}, {"text/html", jsonType}, {cborType, cborType}, {jsonType + ", " + cborType, jsonType},
		{cborType + ";q=0.5, " + jsonType, jsonType}, {jsonType + ";q=0.5, " + cborType, cborType},
		{cborType + ";q=0.5, */*", jsonType}, {jsonType + ";q=0.5, application/*", cborType},
		{cborType + ";q=0, " + jsonType + ";q=0.1", jsonType}, {"text/html, " + cborType + "; q=0.9, " + jsonType + "; q=0.8", cborType},
	} {
		header := []string{"Accept", accept[0]}
		if accept[0] == "" {
			header = nil
		}
		for _, r := range []struct {
			method, target string
			reply          wire.Type
			kind           string
		}{
			{"GET", "/v1/records?since=&cursor=&limit=1", wire.TypePage, "page"},
			{"GET", "/v1/records/" + nobody.String(), wire.TypeRecords, "records"},
			{"GET", "/v1/records?since=x", wire.TypePage, "malformed"},
			{"POST", "/v1/records", wire.TypeResult, "malformed"},
		} {
			c.t.alone(func() {
				header := header
				if r.method == "POST" { // The encoding of the body has no say.
					header = append(header, "Content-Type", map[string]string{jsonType: cborType, cborType: jsonType}[accept[1]])
				}
				answer := c.fetch(r.method, r.target, nil, header...)
				c.t.expect("", "Content-Type", accept[1], answer.mediaType())
				c.t.expect("HTTP-1", "answer", r.kind, kind(answer.reply(r.reply)))
			})
		}
	}
}

func unknownAuthor(c client) {
	for _, route := range routes {
		c.t.expectRecords("", "records", nil, c.over(route).get(nobody))
	}
}

func longPayload(c client) {
	record := c.t.ancient(c.running().MaxEntryBytes + 1) // PUB-3 comes before the timestamp.
	for _, route := range routes {
		c.t.alone(func() { c.over(route).want("", wire.TooLarge, record) })
	}
}

func window(c client) {
	const margin = 200 // seconds that may pass on the relay's clock meanwhile
	s, checked := c.running(), false
	for _, timestamp := range []int64{s.Now - s.ClockSkewToleranceSeconds, s.Now + s.ClockSkewToleranceSeconds + margin} {
		if timestamp < 1 || timestamp > wire.MaxInteger {
			continue
		}
		// The payload is as long as can be, so this is the other side of PUB-3.
		record := c.t.named(fmt.Sprintf("a record at now%+d with maxEntryBytes", timestamp-s.Now), wire.Sign(conform.KeyOf("a"), timestamp, make([]byte, s.MaxEntryBytes)))
		for _, route := range routes {
			c.t.alone(func() {
				result, rule := c.over(route).publish(record), "PUB-4"
				if result.Status == wire.TooLarge {
					rule = "PUB-3"
				}
				c.t.expect(rule, "status", wire.BadTimestamp, result.Status)
				c.t.expect("PUB-18", "toleranceSeconds", s.ClockSkewToleranceSeconds, result.ToleranceSeconds)
				c.t.between("PUB-18", "now", s.Now, s.Now+margin, result.Now)
			})
		}
		checked = true
	}
	if !checked {
		c.t.skip("the window takes in every timestamp")
	}
}

const maxMessage = 131_072 // LIM-1

// padded is a get, with an ignored member that makes it size bytes long.
func padded(size int) []byte {
	m := append(wire.Request{ID: 1, Type: wire.TypeGet}.Append(nil), 0x61, 'x', 0x5a)
	m[0]++
	n := size - len(m) - 4
	return append(binary.BigEndian.AppendUint32(m, uint32(n)), make([]byte, n)...)
}

// writeFrames sends a message in frames of that size. The relay need not read it all.
func (s *socket) writeFrames(message []byte, size int) {
	if size >= len(message) {
		_ = s.write(websocket.MessageBinary, message)
		return
	}
	ctx, cancel := context.WithTimeout(s.t.ctx, s.t.timeout)
	defer cancel()
	w, err := s.conn.Writer(ctx, websocket.MessageBinary)
	s.t.answered(err)
	for frame := range slices.Chunk(message, size) {
		_, _ = w.Write(frame)
	}
	_ = w.Close()
}

// despiteResets repeats f if it gets no answer. A relay that closes a connection
// with input unread resets it, which can overtake the refusal that it sent.
func (t *trial) despiteResets(f func()) {
	began := time.Now()
	for range 4 {
		s := t.try(func() { t.alone(f) })
		if s == nil {
			return
		} else if !s.unanswered || time.Since(began) > t.timeout {
			panic(s)
		}
	}
	f()
}

func longestMessage(c client) {
	for _, frame := range []int{maxMessage + 1, 50_000} {
		c.t.despiteResets(func() {
			s := c.dial()
			defer s.close()
			c.t.note("WebSocket: a get of 131,072 bytes, in frames of up to %d", frame)
			s.writeFrames(padded(maxMessage), frame)
			c.t.expect("", "answer", wire.TypeRecords, kind(s.reply()))
			c.t.note("WebSocket: the same with one byte more")
			s.writeFrames(padded(maxMessage+1), frame)
			reply := s.reply()
			c.t.expect("", "answer and id", "too_large 0", fmt.Sprint(kind(reply), " ", reply.ID))
			c.t.expect("", "close code", 1009, int(s.closeCode()))
		})
	}
}

func longestBody(c client) {
	// It has half as many characters as bytes, and a timestamp of 0.
	body := func(size int) []byte {
		record := conform.JSONRecord(wire.Record{})
		room := size - len(record) - len(`"x":"",`)
		return slices.Concat([]byte(`{"x":"`+strings.Repeat("é", room/2)+strings.Repeat("e", room%2)+`",`), record[1:])
	}
	for _, header := range [][]string{{"Content-Type", jsonType}, {"Content-Type", cborType}, {"Transfer-Encoding", "chunked"}} {
		if header[1] == "chunked" && c.quietly().fetch("POST", "/v1/records", []byte("{}"), header...).code == 411 {
			continue // HTTP lets a server insist on a length.
		}
		c.refused("", wire.Malformed, "POST", "/v1/records", body(maxMessage), header...)
		c.t.despiteResets(func() { c.refused("", wire.TooLarge, "POST", "/v1/records", body(maxMessage+1), header...) })
	}
}

// disabled holds a relay that is not enabled to PUB-1 and READ-1.
func disabled(c client) {
	record := c.t.ancient(0)
	for _, route := range routes {
		for _, request := range []wire.Type{wire.TypePublish, wire.TypeList, wire.TypeGet, wire.TypeSubscribe} {
			c.t.alone(func() {
				c.t.expect("", "answer", wire.Disabled, kind(c.over(route).call(wire.Request{Type: request, Record: record})))
			})
		}
	}
	c.t.alone(func() { c.t.expect("READ-1", "answer", wire.Disabled, kind(c.call(wire.Request{Type: "unknown"}))) })
	c.refused("PUB-1", wire.Disabled, "POST", "/v1/records", []byte("{"))
	c.t.alone(func() {
		s := c.dial()
		defer s.close()
		c.t.note("WebSocket: a text message")
		c.t.expect("READ-1", "answer", wire.Disabled, kind(s.exchange(websocket.MessageText, []byte("x"))))
	})
	c.t.expect("HTTP-1", "code", 503, c.eagerly().fetch("GET", "/healthz", nil).code)
}

// heartbeat holds idle subscriptions on both routes to SUB-4, that many times over.
func heartbeat(c client, times int) {
	const slack = 3 * time.Second
	c.t.together(len(feedRoutes), func(i int) {
		s := c.over(feedRoutes[i]).subscribe("")
		defer s.close()
		for range times {
			c.pause(time.Second) // for the rest of the last one
			before, open := s.signs.Load(), true
			heard := c.within(14*time.Second+slack, func() bool {
				_, open = s.drain()
				return s.signs.Load() > before || !open
			})
			if !open {
				s.failed()
			}
			if !heard {
				c.t.fail("SUB-4", "the %s subscription was silent for %v", s.c.route, 15*time.Second+slack)
			}
		}
	})
}
