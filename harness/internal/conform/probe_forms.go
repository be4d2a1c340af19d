package conform

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/coder/websocket"

	"github.com/signeddir/signeddir/wire"
)

// The checks of a running relay that store nothing and use no quota.

var statusMembers = strings.Fields(`enabled maxEntryBytes ttlSeconds maxEntriesPerAuthor publishRatePerMinute maxTotalEntries
	evictionPolicy clockSkewToleranceSeconds now entries totalPublished totalReplicated totalRejected totalEvicted attachedChannels peers`)

func (p *prober) readStatus(ctx context.Context) error {
	fault := func(format string, args ...any) error {
		return &Failure{Rules: []string{"HTTP-5"}, Problem: fmt.Sprintf(format, args...)}
	}
	r, err := p.fetch(ctx, "GET", "/status", nil)
	if errors.Is(err, busy) {
		return err
	} else if err != nil {
		return fault("%v", err)
	}
	var top map[string]json.RawMessage
	if r.code != 200 || json.Unmarshal(r.body, &top) != nil || top["signedDirectory"] == nil {
		return fault("/status has code %d and no object with signedDirectory: %.100q", r.code, r.body)
	}
	var status *wire.RelayStatus
	var members map[string]json.RawMessage
	if err := errors.Join(json.Unmarshal(top["signedDirectory"], &status), json.Unmarshal(top["signedDirectory"], &members)); err != nil {
		return fault("signedDirectory cannot be read: %v", err)
	}
	if status == nil && p.status != nil {
		return skip("the relay has been disabled")
	}
	if p.status = status; status == nil {
		return nil
	}
	for _, name := range statusMembers {
		if members[name] == nil || string(members[name]) == "null" {
			return fault("signedDirectory lacks %s", name)
		}
	}
	if err := status.Validate(); err != nil {
		return &Failure{Rules: []string{"SET-1"}, Problem: err.Error()}
	}
	return expect("enabled, in a signedDirectory that is not null", true, status.Enabled, "HTTP-5")
}

func (p *prober) author() wire.PublicKey { return wire.PublicKey(p.key[32:]) }

func (p *prober) disabled(ctx context.Context) error {
	record := wire.Sign(p.key, 1, nil)
	err := p.refusal(ctx, wire.Disabled, "POST", "/v1/records", jsonRecord(record))
	return cmp.Or(err, p.withSocket(ctx, func(s socket) error {
		for _, kind := range []wire.Type{wire.TypePublish, wire.TypeList, wire.TypeGet, wire.TypeSubscribe, "unknown"} {
			reply, err := s.call(ctx, wire.Request{Type: kind, Record: record}, wire.TypeResult)
			if err = cmp.Or(err, expect("status of "+string(kind), wire.Disabled, reply.Result.Status)); err != nil {
				return err
			}
		}
		return nil
	}))
}

func (p *prober) health(ctx context.Context) error {
	r, err := p.fetch(ctx, "GET", "/healthz", nil)
	return cmp.Or(err, expect("code", 200, r.code))
}

func (p *prober) origins(ctx context.Context) error {
	const origin = "https://origin.invalid"
	for _, route := range []string{"GET /status", "GET /healthz", "GET /v1/records?limit=1", "GET /v1/records/" + p.author().String(), "POST /v1/records", "OPTIONS /v1/records"} {
		method, target, _ := strings.Cut(route, " ")
		r, err := p.fetch(ctx, method, target, nil, "Origin", origin, "Access-Control-Request-Method", "POST", "Access-Control-Request-Headers", "content-type")
		if err != nil {
			return err
		}
		if allowed := r.header.Get("Access-Control-Allow-Origin"); allowed != origin && allowed != "*" {
			return expect("Access-Control-Allow-Origin of "+route, "*", allowed)
		}
		headers := strings.ToLower(strings.Join(r.header.Values("Access-Control-Allow-Headers"), ","))
		if method == "OPTIONS" && (r.code/100 != 2 || !strings.Contains(headers, "content-type") && !strings.Contains(headers, "*")) {
			return expect("answer to a preflight", "code 2xx, allowing content-type", fmt.Sprintf("code %d, allowing %q", r.code, headers))
		}
	}
	return nil
}

// malformedMessages sends those of the vectors, all on one connection.
func (p *prober) malformedMessages(ctx context.Context) error {
	files, err := Vectors()
	if err != nil {
		return err
	}
	var steps []Step
	for _, f := range files {
		for _, c := range f.Cases {
			steps = append(steps, c.Steps...)
		}
	}
	steps = slices.DeleteFunc(steps, func(s Step) bool { return s.Request.Op != "send" || s.Expect.Status != string(wire.Malformed) })
	return p.withSocket(ctx, func(s socket) error {
		judge := player{cursors: map[string]string{}}
		for _, step := range steps {
			reply, err := s.exchange(ctx, step.Request.Bytes)
			if err != nil {
				return fmt.Errorf("%s: %w", step.describe(), err)
			}
			if f := judge.judgeReply(step, reply.Append(nil)); f != nil {
				f.Problem, f.Expected = step.describe()+": "+f.Problem, compact(step.Expect)
				if len(f.Rules) == 0 {
					f.Rules = step.Rules
				}
				return f
			}
		}
		return nil
	})
}

func (p *prober) textMessage(ctx context.Context) error {
	return p.withSocket(ctx, func(s socket) error {
		if err := s.write(ctx, websocket.MessageText, []byte(`{"id":1,"type":"list"}`)); err != nil {
			return err
		}
		reply, err := s.read(ctx)
		if err = cmp.Or(err, expect("status", wire.Malformed, reply.Result.Status), expect("id", 0, reply.ID)); err == nil {
			_, err = s.call(ctx, wire.Request{Type: wire.TypeGet}, wire.TypeRecords)
		}
		return err
	})
}

func (p *prober) pipeline(ctx context.Context) error {
	ids := []int64{9, 3, 3, wire.MaxInteger, 1, 2}
	ids = ids[:min(int64(len(ids)), max(cmp.Or(p.status.Limits.MaxRequestsPerSource, 6), 1))]
	return p.withSocket(ctx, func(s socket) error {
		var want, got []string
		for i, id := range ids {
			want = append(want, fmt.Sprint([]string{"page", "result", "records"}[i%3], ":", id))
			// The publish is malformed, by its timestamp of 0.
			r := wire.Request{ID: id, Type: []wire.Type{wire.TypeList, wire.TypePublish, wire.TypeGet}[i%3], Limit: 1}
			if err := s.write(ctx, websocket.MessageBinary, r.Append(nil)); err != nil {
				return err
			}
		}
		for range ids {
			reply, err := s.read(ctx)
			if err != nil {
				return err
			}
			got = append(got, fmt.Sprint(reply.Type, ":", reply.ID))
		}
		return expect("replies", want, got)
	})
}

func (p *prober) malformedRequests(ctx context.Context) error {
	good := string(jsonRecord(wire.Sign(p.key, 1, nil)))
	for _, body := range []string{"", "{}", good + "x", strings.Replace(good, ":1,", ":1.0,", 1), strings.Replace(good, ":1,", `:1,"timestamp":1,`, 1)} {
		if err := p.refusal(ctx, wire.Malformed, "POST", "/v1/records", []byte(body)); err != nil {
			return err
		}
	}
	for _, target := range []string{"?cursor=a!b", "?since=-1", "?since=1e3", "?limit=x", "/abc"} {
		if err := p.refusal(ctx, wire.Malformed, "GET", "/v1/records"+target, nil); err != nil {
			return err
		}
	}
	return nil
}

func (p *prober) negotiation(ctx context.Context) error {
	for _, accept := range [][2]string{
		{"*/*", jsonType}, {"text/html", jsonType}, {cborType, cborType},
		{cborType + ";q=0.5, " + jsonType, jsonType}, {jsonType + ";q=0.5, " + cborType, cborType},
	} {
		r, err := p.fetch(ctx, "GET", "/v1/records?since=&cursor=&limit=1", nil, "Accept", accept[0])
		if err != nil {
			return err
		}
		var page struct {
			Records []wire.Record
			Cursor  string
			More    *bool
		}
		kind, _, _ := strings.Cut(r.header.Get("Content-Type"), ";")
		if err := cmp.Or(expect("code", 200, r.code, "HTTP-1"), expect("Content-Type for Accept: "+accept[0], accept[1], kind), r.decode(&page)); err != nil {
			return err
		}
		if page.Records == nil || page.Cursor == "" || page.More == nil {
			return &Failure{Rules: []string{"HTTP-1"}, Problem: "the page lacks records, cursor or more", Actual: string(r.body)}
		}
		if r.isCBOR() && !bytes.Equal(r.body, deterministic(r.body)) {
			return &Failure{Rules: []string{"ENC-1"}, Problem: "the body is not in the deterministic encoding", Actual: fmt.Sprintf("%x", r.body)}
		}
	}
	return nil
}

func (p *prober) unknownAuthor(ctx context.Context) error {
	r, err := p.fetch(ctx, "GET", "/v1/records/"+p.author().String(), nil)
	var body struct{ Records []wire.Record }
	return cmp.Or(err, expect("code", 404, r.code), r.decode(&body), expect("records", "[]", compact(body.Records)))
}

func (p *prober) longPayload(ctx context.Context) error {
	record := wire.Sign(p.key, 1, make([]byte, p.status.MaxEntryBytes+1)) // PUB-3 comes before the timestamp.
	for _, send := range []route{p.viaSocket, p.viaJSON} {
		result, err := send(ctx, record)
		if err = cmp.Or(err, expect("status", wire.TooLarge, result.Status)); err != nil {
			return err
		}
	}
	return nil
}

func (p *prober) window(ctx context.Context) error {
	if err := p.readStatus(ctx); err != nil {
		return err
	}
	const margin = 120 // seconds that may pass on the relay's clock meanwhile
	s := p.status
	var outcome error = skip("the window takes in every timestamp")
	for i, timestamp := range []int64{s.Now - s.ClockSkewToleranceSeconds, s.Now + s.ClockSkewToleranceSeconds + margin} {
		if timestamp < 1 || timestamp > wire.MaxInteger {
			continue
		}
		// The payload is as long as can be, so this is the other side of PUB-3.
		result, err := []route{p.viaSocket, p.viaJSON}[i](ctx, wire.Sign(p.key, timestamp, make([]byte, s.MaxEntryBytes)))
		if result.Status == wire.TooLarge {
			return expect("status of a payload of maxEntryBytes", wire.BadTimestamp, result.Status, "PUB-3")
		}
		if outcome = cmp.Or(err,
			expect("status", wire.BadTimestamp, result.Status, "PUB-4"),
			expect("toleranceSeconds", s.ClockSkewToleranceSeconds, result.ToleranceSeconds, "PUB-18"),
			expect("now", min(max(result.Now, s.Now), s.Now+margin), result.Now, "PUB-18"),
		); outcome != nil {
			break
		}
	}
	return outcome
}

// padded is a get, with an ignored member that makes it size bytes long.
func padded(size int) []byte {
	m := append(wire.Request{ID: 1, Type: wire.TypeGet}.Append(nil), 0x61, 'x', 0x5a)
	m[0]++
	n := size - len(m) - 4
	return append(binary.BigEndian.AppendUint32(m, uint32(n)), make([]byte, n)...)
}

func (p *prober) longestMessage(ctx context.Context) error {
	return p.withSocket(ctx, func(s socket) error {
		reply, err := s.exchange(ctx, padded(wire.MaxRequestBytes))
		if err = cmp.Or(err, expect("reply to 131,072 bytes", wire.TypeRecords, reply.Type)); err != nil {
			return err
		}
		_ = s.write(ctx, websocket.MessageBinary, padded(wire.MaxRequestBytes+1)) // The relay need not read it all.
		reply, err = s.read(ctx)
		if err = cmp.Or(err, expect("status of 131,073 bytes", wire.TooLarge, reply.Result.Status), expect("id", 0, reply.ID)); err != nil {
			return err
		}
		_, err = s.read(ctx)
		return expect("close code", 1009, int(websocket.CloseStatus(err)))
	})
}

func (p *prober) longestBody(ctx context.Context) error {
	body := append(bytes.Repeat([]byte(" "), wire.MaxRequestBytes-1), "{}"...)
	if err := p.refusal(ctx, wire.Malformed, "POST", "/v1/records", body[1:]); err != nil {
		return err
	}
	return p.refusal(ctx, wire.TooLarge, "POST", "/v1/records", body)
}

func (p *prober) firstPage(ctx context.Context) error {
	return p.withSocket(ctx, func(s socket) error {
		for _, r := range []wire.Request{{}, {Cursor: "never-issued", Limit: 1}} {
			r.Type = wire.TypeList
			reply, err := s.call(ctx, r, wire.TypePage)
			if err != nil {
				return err
			}
			n := int64(len(reply.Page.Records))
			if err := expect("number of records", min(n, cmp.Or(r.Limit, 500)), n, "LIST-2"); err != nil {
				return err
			}
			if n == 0 && p.first != nil {
				return expect("page from "+cmp.Or(r.Cursor, "start"), "at least one record", "none", map[bool]string{true: "LIST-1", false: "FEED-4"}[r.Cursor == ""])
			}
			if i := slices.IndexFunc(reply.Page.Records, func(r wire.Record) bool { return !r.Verify() }); i >= 0 {
				return &Failure{Rules: []string{"G-1"}, Problem: "the relay serves a forged record", Actual: string(jsonRecord(reply.Page.Records[i]))}
			}
		}
		return nil
	})
}
