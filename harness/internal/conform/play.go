package conform

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/fxamacker/cbor/v2"

	"github.com/signeddir/signeddir/internal/text/printable"
	"github.com/signeddir/signeddir/wire"
)

// adapterRule stands in a report for the adapter protocol itself.
const adapterRule = "Annex A"

// noBackup is no failure, since Annex A lets an adapter decline that request.
var noBackup = &Failure{}

// A player takes a subject through one case.
type player struct {
	subject Subject
	cursors map[string]string
	labels  map[string]string // by identity
}

// play runs c up to its first failure, after which the subject's state would
// explain nothing.
func play(ctx context.Context, subject Subject, c Case) Outcome {
	p := player{subject, map[string]string{}, map[string]string{}}
	o := Outcome{Name: c.Name}
	for i, s := range c.Steps {
		if o.Failure != nil {
			o.Unreached = append(o.Unreached, s.Rules...)
		} else if o.Failure = p.step(ctx, s); o.Failure == noBackup {
			return Outcome{Name: c.Name, Unreached: []string{"FEED-4"}, Skipped: "the adapter has no backup; add it and restore, or use --serve"}
		} else if o.Failure != nil {
			o.Failure.Step, o.Failure.Doing = i+1, s.Describe()
			o.Unreached = append(o.Unreached, s.Rules...)
		} else {
			o.Passed = append(o.Passed, s.Rules...)
			if s.checksMembers() {
				o.Passed = append(o.Passed, "PUB-18")
			}
		}
	}
	return o
}

// checksMembers reports whether the step checks PUB-18, which the vectors do not name.
func (s Step) checksMembers() bool {
	return s.Expect.ToleranceSeconds+s.Expect.HeldTimestamp+s.Expect.RetryAfterSeconds > 0
}

func (c Case) checkedRules() []string {
	if slices.ContainsFunc(c.Steps, Step.checksMembers) {
		return append(slices.Clip(c.Rules), "PUB-18")
	}
	return c.Rules
}

// Describe says what the step does.
func (s Step) Describe() string {
	r := s.Request
	parts := []string{r.Op, r.Kind, s.Note, s.Record, s.Diagnostic}
	if r.Op == "recode" && s.Diagnostic == "" && s.Note == "" {
		parts = append(parts, fmt.Sprintf("%x", r.Bytes))
	}
	if r.Now != nil {
		parts = append(parts, fmt.Sprint("at ", *r.Now))
	}
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), " ")
}

func (p *player) step(ctx context.Context, s Step) *Failure {
	request := s.Request
	if s.UseCursor != "" {
		request.Bytes = withCursor(request.Bytes, p.cursors[s.UseCursor], s.CursorSuffix)
	}
	if s.Record != "" {
		p.learn(s)
	}
	a, line, f := ask(ctx, p.subject, request)
	if f != nil {
		return f
	}
	if request.Op == "backup" && a.Error != nil {
		return noBackup
	}
	if f = p.judge(s, a); f != nil {
		f.Expected, f.Actual = cmp.Or(f.Expected, compact(s.Expect)), cmp.Or(f.Actual, string(line))
		if len(f.Rules) == 0 {
			f.Rules = s.Rules
		}
		if len(f.Rules) == 0 {
			f.Rules = []string{adapterRule}
		}
	}
	return f
}

// ask returns the subject's answer and its line, or how it broke Annex A.
func ask(ctx context.Context, subject Subject, request Request) (a Answer, line []byte, _ *Failure) {
	line, err := subject.Ask(ctx, []byte(compact(request)))
	if err != nil {
		return a, nil, &Failure{Rules: []string{adapterRule}, Problem: err.Error(), Fatal: true}
	}
	if err := readAnswer(line, request.Op, &a); err != nil {
		return a, line, &Failure{
			Rules: []string{adapterRule}, Actual: string(line), Fatal: true,
			Problem: fmt.Sprintf("the subject wrote a line that is no answer to %s (%s); logs belong on standard error", request.Op, printable.Cut(err.Error(), 200)),
		}
	}
	return a, line, nil
}

// withCursor adds the member "cursor" to a short map, whose last key it is.
func withCursor(message []byte, cursor, suffix string) []byte {
	if len(cursor+suffix) <= 128 {
		cursor += suffix
	}
	text, _ := cbor.Marshal(cursor)
	return slices.Concat([]byte{message[0] + 1}, message[1:], []byte("\x66cursor"), text)
}

// learn notes the label of the record that s carries, unless that is malformed.
func (p *player) learn(s Step) {
	var r wire.Record
	if request, err := wire.ParseRequest(s.Request.Bytes); err == nil {
		p.labels[Identity(request.Record)] = s.Record
	} else if r.UnmarshalCBOR(s.Request.Bytes) == nil {
		p.labels[Identity(r)] = s.Record
	}
}

func (p *player) label(r wire.Record) string {
	return cmp.Or(p.labels[Identity(r)], fmt.Sprintf("never sent: %x… at %d", r.Author[:4], r.Timestamp))
}

// readAnswer refuses a line that Annex A does not allow in answer to op.
func readAnswer(line []byte, op string, a *Answer) error {
	if !bytes.HasPrefix(bytes.TrimSpace(line), []byte("{")) {
		return fmt.Errorf("it is not a JSON object")
	}
	if err := json.Unmarshal(line, a); err != nil {
		return err
	}
	need := func(present bool, members string) error {
		if present || a.Error != nil {
			return nil
		}
		return fmt.Errorf("it lacks %s", members)
	}
	switch op {
	case "send":
		return need(a.Reply != nil, "reply")
	case "poll":
		return need(a.Messages != nil, "messages")
	case "replicate":
		return need(a.Status != "", "status")
	case "sign":
		return need(a.AuthorPubkey != nil && a.Signature != nil, "authorPubkey or signature")
	case "verify":
		return need(a.Digest != nil && a.Valid != nil, "digest or valid")
	case "recode":
		return need(a.Bytes != nil != a.Malformed, "exactly one of bytes and malformed")
	}
	return nil
}

// judge compares an answer with its step. Whatever it leaves empty in the
// Failure is filled in from those two.
func (p *player) judge(s Step, a Answer) *Failure {
	want := s.Expect
	switch {
	case want.ErrorNames != "":
		return unless(a.Error != nil && strings.Contains(*a.Error, want.ErrorNames), "the start must fail, with an error that names the setting")
	case a.Error != nil:
		return &Failure{Problem: "the adapter answered with an error"}
	}
	switch s.Request.Op {
	case "send":
		return p.judgeReply(s, a.Reply)
	case "poll":
		return p.judgePoll(s, a.Messages)
	case "replicate":
		return unless(a.Status == want.Status, "wrong status")
	case "sign":
		return unless(bytes.Equal(a.AuthorPubkey, want.AuthorPubkey) && bytes.Equal(a.Signature, want.Signature), "wrong key or signature")
	case "verify":
		return cmp.Or(
			unless(bytes.Equal(a.Digest, want.Digest), "wrong digest", "REC-2"),
			unless(want.Valid == nil || *a.Valid == *want.Valid, "wrong verdict"))
	case "recode":
		return judgeRecode(want, a)
	}
	return nil
}

func unless(ok bool, problem string, rules ...string) *Failure {
	if ok {
		return nil
	}
	return &Failure{Problem: problem, Rules: rules}
}

func judgeRecode(want Expect, a Answer) *Failure {
	show := func(b []byte) string {
		if b == nil {
			return "malformed"
		}
		return Diagnose(b)
	}
	f := &Failure{Problem: "what was written is not what was read", Expected: show(want.Bytes), Actual: show(a.Bytes)}
	switch {
	case want.Malformed == a.Malformed && bytes.Equal(want.Bytes, a.Bytes):
		return nil
	case want.Malformed:
		f.Problem = "malformed input was accepted"
	case a.Malformed:
		f.Problem = "valid input was refused"
	case bytes.Equal(deterministic(a.Bytes), want.Bytes):
		f.Problem, f.Rules = "the right value was written, but not in the deterministic encoding", []string{"ENC-1"}
		f.Expected, f.Actual = fmt.Sprintf("%x", want.Bytes), fmt.Sprintf("%x", a.Bytes)
	}
	return f
}
