package model_test

import (
	"crypto/ed25519"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/signeddir/signeddir/model"
	"github.com/signeddir/signeddir/vectors"
	"github.com/signeddir/signeddir/wire"
)

// TestDecisions is a quick test, which is run once for each mutant of the model
// (docs/mutants.md). It replays the committed vectors, which two other
// implementations pass, and adds what they have no means to ask.
func TestDecisions(t *testing.T) {
	t.Run("form", recordForm)
	t.Run("table", fullTable)
	t.Run("two steps", twoSteps)
	t.Run("policy between the steps", policyBetweenSteps)
	t.Run("addresses", addressesShareQuotas)
	for _, name := range []string{"scenarios.json", "records.json", "policy.json"} {
		t.Run(name, func(t *testing.T) { replayFile(t, name) })
	}
}

var small = model.Settings{
	Enabled: true, MaxEntryBytes: 1, TTLSeconds: 100, MaxEntriesPerAuthor: 1,
	PublishRatePerMinute: 2, MaxTotalEntries: 1, ClockSkewToleranceSeconds: 60, MaxSources: 2,
}

func unsigned(timestamp int64) model.Record {
	return model.Record{Author: make([]byte, 32), Timestamp: timestamp, Payload: []byte{}, Signature: make([]byte, 64)}
}

func recordForm(t *testing.T) {
	shortKey, noPayload, shortSignature := unsigned(1), unsigned(1), unsigned(1)
	shortKey.Author, noPayload.Payload, shortSignature.Signature = shortKey.Author[1:], nil, nil
	for i, r := range []model.Record{shortKey, noPayload, shortSignature, unsigned(0), unsigned(1 << 53)} {
		if a := model.New(small).Publish(r.Timestamp, "", r); a.Rule != "PUB-2" || r.Valid() {
			t.Errorf("malformed record %d: %+v", i, a)
		}
	}
	for _, timestamp := range []int64{1, 1<<53 - 1} {
		if a := model.New(small).Publish(timestamp, "", unsigned(timestamp)); a.Rule != "PUB-6" {
			t.Errorf("timestamp %d: %+v", timestamp, a)
		}
	}
}

// fullTable is RATE-4, with room for two sources and a quota of two.
func fullTable(t *testing.T) {
	d := model.New(small)
	for i, c := range []struct {
		now    int64
		source string
		wait   int64
	}{
		{100, "a", 0}, {100, "b", 0},
		{110, "c", 0}, {120, "d", 0}, {130, "e", 40}, // The untracked share one quota.
		{130, "a", 0}, {130, "a", 30},
		{160, "c", 10}, // b has left, and c would start with the shared attempts.
		{170, "c", 0}, {170, "c", 10}, {170, "d", 0}, {170, "e", 10},
	} {
		if a := d.Publish(c.now, c.source, unsigned(c.now)); a.RetryAfterSeconds != c.wait {
			t.Errorf("attempt %d, by %s: %+v, and not a wait of %d", i, c.source, a, c.wait)
		}
	}
}

// twoSteps is PUB-19.
func twoSteps(t *testing.T) {
	d, r := model.New(small), fromWire(wire.Sign(ed25519.NewKeyFromSeed(make([]byte, 32)), 100, nil))
	if late, timely := d.Store(201, "", r), d.Store(200, "", r); late.Rule != "PUB-19" || timely.Rule != "PUB-14" {
		t.Errorf("once expired: %+v; just before: %+v", late, timely)
	}
}

type hexBytes []byte

func (h *hexBytes) UnmarshalText(text []byte) (err error) {
	*h, err = hex.DecodeString(string(text))
	return err
}

// A step is the part of vectors/schema.json that the model has a say in.
type step struct {
	Rules                         []string
	Record, UseCursor, SaveCursor string
	Request                       struct {
		Op, Connection, Source                  string
		Settings                                model.Settings
		Policy                                  json.RawMessage
		Now, Timestamp                          int64
		Bytes, AuthorPubkey, Payload, Signature hexBytes
	}
	Expect struct {
		model.Answer
		Records     []string
		More, Valid *bool
		ErrorNames  string
		Digest      hexBytes
	}
}

// A replay is the state of one case.
type replay struct {
	*testing.T
	d             *model.Directory
	settings      model.Settings
	now           int64
	labels        map[string]string // by signature
	cursors       map[string]int64
	subscriptions map[string]int64
}

func replayFile(t *testing.T, name string) {
	var file struct {
		Cases []struct {
			Name  string
			Steps []step
		}
	}
	data, err := vectors.FS.ReadFile(name)
	if err != nil || json.Unmarshal(data, &file) != nil || len(file.Cases) == 0 {
		t.Fatal("no cases", err)
	}
	for _, c := range file.Cases {
		t.Run(c.Name, func(t *testing.T) {
			r := replay{T: t, labels: map[string]string{}}
			for _, s := range c.Steps {
				r.play(s)
			}
		})
	}
}

func fromWire(r wire.Record) model.Record {
	return model.Record{Author: r.Author[:], Timestamp: r.Timestamp, Payload: append([]byte{}, r.Payload...), Signature: r.Signature[:]}
}

func (r *replay) same(s step, got, want any) {
	if !reflect.DeepEqual(got, want) {
		r.Fatalf("%s: %s %s: got %+v, want %+v", strings.Join(s.Rules, " "), s.Request.Op, s.Record, got, want)
	}
}

func (r *replay) play(s step) {
	if s.Expect.ErrorNames != "" {
		return
	}
	switch q := s.Request; q.Op {
	case "reset":
		r.d, r.now, r.cursors, r.subscriptions = model.New(q.Settings), q.Now, map[string]int64{}, map[string]int64{}
		r.settings = q.Settings
		r.d.SetPolicy(r.now, r.policy(q.Policy))
	case "policy":
		r.d.SetPolicy(r.now, r.policy(q.Policy))
	case "clock":
		r.now = q.Now
	case "sweep":
		r.d.Sweep(r.now)
	case "restart":
		r.settings = q.Settings
		r.d.RestartWith(r.now, q.Settings, r.policy(q.Policy))
		clear(r.subscriptions)
	case "verify":
		record := model.Record{Author: q.AuthorPubkey, Timestamp: q.Timestamp, Payload: q.Payload, Signature: q.Signature}
		r.same(s, record.Digest(), []byte(s.Expect.Digest))
		if s.Expect.Valid != nil {
			r.same(s, record.Valid(), *s.Expect.Valid)
		}
	case "replicate":
		var record wire.Record
		if record.UnmarshalCBOR(q.Bytes) == nil {
			r.labels[string(record.Signature[:])] = s.Record
			a := r.d.Replicate(r.now, fromWire(record))
			r.same(s, a.Status, s.Expect.Status)
			r.same(s, a.Rule, s.Rules[0])
		}
	case "poll":
		r.poll(s)
	case "send":
		if request, err := wire.ParseRequest(q.Bytes); err == nil && len(q.Bytes) <= wire.MaxRequestBytes {
			r.send(s, request)
		}
	}
}

func (r *replay) send(s step, q wire.Request) {
	position, enabled := r.cursors[s.UseCursor], s.Expect.Status != "disabled"
	switch q.Type {
	case wire.TypePublish:
		a := r.d.Publish(r.now, s.Request.Source, fromWire(q.Record))
		if a.Status == "stored" {
			r.labels[string(q.Record.Signature[:])] = s.Record
		}
		s.Expect.Rule = s.Rules[0]
		r.same(s, a, s.Expect.Answer)
	case wire.TypeGet:
		records, ok := r.d.Get(r.now, q.Author[:])
		r.same(s, ok, enabled)
		r.sameRecords(s, records)
	case wire.TypeList:
		page, ok := r.d.List(r.now, q.Since, position, q.Limit)
		r.same(s, ok, enabled)
		if ok {
			r.sameRecords(s, recordsOf(page))
			r.same(s, &page.More, s.Expect.More)
			r.save(s.SaveCursor, page.Cursor)
		}
	case wire.TypeSubscribe:
		if q.Cursor == "" && s.UseCursor == "" {
			position = r.d.Head()
		}
		if enabled {
			r.subscriptions[s.Request.Connection] = position
			r.save(s.SaveCursor, position)
		}
	}
}

func (r *replay) poll(s step) {
	var records []model.Record
	for position, more := r.subscriptions[s.Request.Connection]; more && len(records) <= len(s.Expect.Records); {
		page, _ := r.d.List(r.now, 0, position, 1000)
		for i, e := range page.Entries {
			r.save(fmt.Sprint(s.SaveCursor, ".", len(records)+i), e.Position)
		}
		records, position, more = slices.Concat(records, recordsOf(page)), page.Cursor, page.More
		r.subscriptions[s.Request.Connection] = position
		r.save(s.SaveCursor, position)
	}
	r.sameRecords(s, records)
}

func (r *replay) save(name string, position int64) {
	if name != "" {
		r.cursors[name] = position
	}
}

func recordsOf(page model.Page) (records []model.Record) {
	for _, e := range page.Entries {
		records = append(records, e.Record)
	}
	return records
}

func (r *replay) sameRecords(s step, records []model.Record) {
	var labels []string
	for _, record := range records {
		labels = append(labels, r.labels[string(record.Signature)])
	}
	r.same(s, fmt.Sprint(labels), fmt.Sprint(s.Expect.Records))
}
