package harness

// Behaviours of spec/relay.pml, replayed step by step on model and on impl. The
// three share no code, so this is what ties the searched model to the programs.

import (
	"bytes"
	"crypto/ed25519"
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/signeddir/signeddir/model"
)

const (
	// traceTick is a tick of the Promela model in seconds. Its minute is two.
	traceTick = 30
	// traceEpoch is the time of tick 0.
	traceEpoch = 1_700_000_000
	// tracePayloadBytes is maxEntryBytes, and the length of each good payload.
	tracePayloadBytes = 8
)

// A traceStep is a line that a Promela model prints: an operation, its outcome,
// and the clock and the visible records after it. Times are in ticks.
type traceStep struct {
	Op string

	PerAuthor, Total, TTL, Tolerance, Rate, Sources, Table int64 // of "open"

	Source, Author, Limit, Enabled int64
	Record                         traceRecord

	Status, Rule                    string
	HeldTimestamp, RetryAfter, More int64
	Records                         []traceRecord

	Now  int64
	Feed []traceRecord
}

func traceParse(t *testing.T, text string) (steps []traceStep) {
	t.Helper()
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.DisallowUnknownFields()
	for decoder.More() {
		var step traceStep
		if err := decoder.Decode(&step); err != nil {
			t.Fatalf("line %d: %v", len(steps)+1, err)
		}
		steps = append(steps, step)
	}
	if len(steps) < 2 {
		t.Fatalf("this is no trace: %q", text)
	}
	return steps
}

func traceTime(ticks int64) int64 { return traceEpoch + ticks*traceTick }

// A traceRecord is a record as spec/directory.pml numbers it: the timestamp, a
// digit for the author, and a digit for the kind.
type traceRecord int64

func traceKey(author int64) ed25519.PrivateKey {
	return ed25519.NewKeyFromSeed(bytes.Repeat([]byte{byte(author)}, ed25519.SeedSize))
}

// traceSigner makes the real record for each number, once.
type traceSigner map[traceRecord]model.Record

func (s traceSigner) record(n traceRecord) model.Record {
	if r, ok := s[n]; ok {
		return r
	}
	key, kind := traceKey(int64(n/10%10)), n%10
	r := model.Record{Author: key[ed25519.SeedSize:], Timestamp: traceTime(int64(n / 100))}
	other := r
	r.Payload, other.Payload = bytes.Repeat([]byte("a"), tracePayloadBytes), bytes.Repeat([]byte("b"), tracePayloadBytes)
	if lower := bytes.Compare(r.Digest(), other.Digest()) < 0; lower != (kind%2 == 0) {
		r = other
	}
	switch kind {
	case 2, 3: // forged
		key = traceKey(10)
	case 4: // malformed
		r.Timestamp = 0
	case 5: // too large
		r.Payload = append(r.Payload, 0)
	}
	r.Signature = ed25519.Sign(key, r.Digest())
	s[n] = r
	return r
}

func (s traceSigner) records(numbers []traceRecord) (records []model.Record) {
	for _, n := range numbers {
		records = append(records, s.record(n))
	}
	return records
}

// A traceOutcome is all that a step shows of a relay.
type traceOutcome struct {
	Answer   model.Answer
	Records  []model.Record
	More     bool
	Feed     []model.Record
	Disabled bool
}

func (s traceStep) settings() model.Settings {
	settings := model.Settings{
		Enabled:                   true,
		MaxEntryBytes:             tracePayloadBytes,
		TTLSeconds:                s.TTL * traceTick,
		MaxEntriesPerAuthor:       s.PerAuthor,
		PublishRatePerMinute:      s.Rate,
		MaxTotalEntries:           s.Total,
		ClockSkewToleranceSeconds: s.Tolerance * traceTick,
		MaxSources:                s.Table,
	}
	if s.Rate == 0 {
		settings.PublishRatePerMinute = 1 << 30
	}
	return settings
}

// answer is the step's status and rule as SPEC.md spells them, with the members
// of PUB-18.
func (s traceStep) answer(settings model.Settings) model.Answer {
	a := model.Answer{
		Status:            strings.ToLower(s.Status),
		Rule:              strings.ReplaceAll(s.Rule, "_", "-"),
		RetryAfterSeconds: s.RetryAfter * traceTick,
	}
	switch a.Status {
	case "stale":
		a.HeldTimestamp = traceTime(s.HeldTimestamp)
	case "bad_timestamp", "full":
		a.Now, a.ToleranceSeconds = traceTime(s.Now), settings.ClockSkewToleranceSeconds
	}
	return a
}

// traceReplay returns an error for the first step at which the subject differs
// from the trace.
func traceReplay(steps []traceStep, subject traceSubject) error {
	signer, settings := traceSigner{}, steps[0].settings()
	subject.start(traceTime(steps[0].Now), settings)
	var admitted traceStep
	for i, step := range steps[1:] {
		now := traceTime(step.Now)
		var got traceOutcome
		switch step.Op {
		case "publish":
			got.Answer = subject.publish(now, now, fmt.Sprint(step.Source), signer.record(step.Record))
		case "admit":
			// Only the clock and sweeps come before the "store", and the first
			// step touches no record, so it can wait until then.
			admitted = step
		case "store":
			got.Answer = subject.publish(traceTime(admitted.Now), now, fmt.Sprint(admitted.Source), signer.record(step.Record))
		case "replicate":
			got.Answer = subject.replicate(now, signer.record(step.Record))
		case "get":
			got.Records = subject.get(now, traceKey(step.Author)[ed25519.SeedSize:])
		case "list":
			got.Records, got.More = subject.next(now, step.Limit)
		case "sweep":
			subject.sweep(now)
		case "restart":
			settings.Enabled = step.Enabled == 1
			subject.start(now, settings)
		case "clock":
		default:
			return fmt.Errorf("line %d: unknown operation %q", i+2, step.Op)
		}
		got.Feed, got.Disabled = subject.feed(now)

		want := traceOutcome{step.answer(settings), signer.records(step.Records), step.More == 1, signer.records(step.Feed), !settings.Enabled}
		if !subject.namesRules() {
			want.Answer.Rule = ""
		}
		if !reflect.DeepEqual(want, got) {
			return fmt.Errorf("line %d, %s %s (-Promela +Go):\n%s", i+2, step.Op, step.answer(settings).Rule, cmp.Diff(want, got))
		}
	}
	return nil
}

func traceReplayOnBoth(t *testing.T, steps []traceStep) {
	t.Helper()
	if err := traceReplay(steps, &traceModel{}); err != nil {
		t.Errorf("model: %v", err)
	}
	if err := traceReplay(steps, traceNewImpl(t)); err != nil {
		t.Errorf("impl: %v", err)
	}
}

// TestTraceReplay checks PUB-1 to PUB-14, PUB-17 to PUB-19, TIME-1, TIME-2, EVI-1
// to EVI-3, RATE-1, RATE-4, RATE-5, FEED-1, FEED-3, READ-1, LIST-3, GET-1, RUN-1,
// RUN-2 and REP-1 to REP-4 against the committed traces.
func TestTraceReplay(t *testing.T) {
	for _, source := range traceSources {
		t.Run(source.name, func(t *testing.T) { traceReplayOnBoth(t, traceLoad(t, source.name)) })
	}
}

// A relay that is set up a little differently from the model must be noticed.
func TestTraceReplayCanFail(t *testing.T) {
	for name, change := range map[string]func(*traceStep){
		"ttl":       func(s *traceStep) { s.TTL++ },
		"tolerance": func(s *traceStep) { s.Tolerance++ },
		"perAuthor": func(s *traceStep) { s.PerAuthor++ },
		"total":     func(s *traceStep) { s.Total++ },
		"rate":      func(s *traceStep) { s.Rate++ },
		"table":     func(s *traceStep) { s.Table++ },
	} {
		t.Run(name, func(t *testing.T) {
			steps := traceLoad(t, "quota")
			change(&steps[0])
			if traceReplay(steps, &traceModel{}) == nil {
				t.Error("model still matches the trace")
			}
			if traceReplay(steps, traceNewImpl(t)) == nil {
				t.Error("impl still matches the trace")
			}
		})
	}
}
