package linear

// The model as porcupine's sequential specification (G-6).

import (
	"encoding/binary"
	"fmt"
	"hash/maphash"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/signeddir/signeddir/harness/internal/rig"
	"github.com/signeddir/signeddir/internal/testkit/convert"
	"github.com/signeddir/signeddir/model"
	"github.com/signeddir/signeddir/wire"
)

// The kinds of call that are no request of the protocol.
const (
	replicate wire.Type = "replicate"
	Tick      wire.Type = "tick"
)

// clientCount bounds the client numbers of a history.
const clientCount = 8

// A Call is one call of a history, and its answer.
type Call struct {
	// A list's Cursor is empty, or the one from this client's last page.
	wire.Request
	Seconds int64 // of a tick
	client  int
	source  string
	// Follows is the call sent just before it in one pipeline (WS-4), or nil.
	Follows *Call

	Began, Ended int64
	Reply        wire.Reply
	// neverStored says that the store was never given this record. It only
	// narrows the search, for a call whose outcome is unknown.
	neverStored bool
	abandoned   bool // its client may have stopped waiting
}

// unknown reports whether the call may take effect at any later time, or never (PUB-16).
func (c *Call) unknown() bool { return c.Reply.Result.Status == wire.Unavailable }

func (c *Call) writes() bool { return c.Type == wire.TypePublish || c.Type == replicate }

// ordered reports whether the call is known to have met the held records. One
// that was refused before that may overtake those ahead of it (PUB-19).
func (c *Call) ordered() bool {
	return slices.Contains([]wire.Status{"", wire.Stored, wire.Duplicate, wire.Stale, wire.Full}, c.Reply.Result.Status)
}

// A step is an instant at which a call takes effect. A publish has two.
type step struct {
	*Call
	number int
	admit  bool
	after  []int // the steps that must come first; a publish's own admission leads
}

// open reports whether the step may come at any later time, or never. A publish
// that failed in the store, with its client waiting, had been admitted by then.
func (s *step) open() bool { return s.unknown() && (s.abandoned || !s.admit) }

// callSet has a bit for each step.
type callSet [4]uint64

func (s callSet) has(n int) bool { return s[n/64]>>(n%64)&1 == 1 }

func (s callSet) with(n int) callSet {
	s[n/64] |= 1 << (n % 64)
	return s
}

// A state is comparable, since equal directories are one pointer. Admit
// touches only the quotas and all else only the records, so they are kept apart.
type state struct {
	quotas, records *model.Directory
	now             int64
	cursors         [clientCount]int64 // the position of each client's last page
	done, admitted  callSet
	known           int // how many of the steps done have a known outcome
}

// A spec remembers each transition, since the model checks a signature
// every time that the search tries a publish.
type spec struct {
	directories map[string]*model.Directory
	transitions map[transition]outcome
	ample       bool // no source makes enough calls to reach its quota
	known       int  // how many steps have a known outcome
}

type transition struct {
	from      *model.Directory
	now       int64
	kind      wire.Type
	source    string // of an admission
	author    wire.PublicKey
	signature [64]byte // stands for the record
}

type outcome struct {
	to      *model.Directory
	result  wire.Result // zero for a get, and for a publish that is admitted
	records []model.Record
}

func (s *spec) intern(d *model.Directory, quotas bool) *model.Directory {
	key := binary.AppendVarint(nil, d.Head())
	for _, e := range d.Held() {
		key = append(binary.AppendVarint(key, e.Position), e.Signature...)
	}
	if quotas {
		key = fmt.Append(key, *d)
	}
	if s.directories[string(key)] == nil {
		s.directories[string(key)] = d
	}
	return s.directories[string(key)]
}

func (s *spec) apply(from *model.Directory, now int64, step *step) outcome {
	key := transition{from, now, step.Type, "", step.Author, step.Record.Signature}
	if step.admit {
		key.source = "from " + step.source
	}
	out, known := s.transitions[key]
	if known {
		return out
	}
	d := from.Clone()
	var answer model.Answer
	switch r := convert.ModelRecord(step.Record); {
	case step.admit:
		answer, _ = d.Admit(now, step.source, r)
		if s.ample {
			d = from
		}
	case step.Type == wire.TypePublish:
		answer = d.Store(now, step.source, r)
	case step.Type == replicate:
		answer = d.Replicate(now, r)
	default:
		out.records, _ = d.Get(now, step.Author[:])
	}
	out.to, out.result = s.intern(d, step.admit), convert.WireResult(answer)
	s.transitions[key] = out
	return out
}

func (c *Call) refusedAtOnce() bool {
	return c.Reply.Result.Status == wire.RateLimited || c.Reply.Result.Status == wire.TooLarge
}

func (s *spec) step(state state, step *step) (bool, state) {
	for _, earlier := range step.after {
		if !state.done.has(earlier) {
			return false, state
		}
	}
	state.done = state.done.with(step.number)
	if !step.open() {
		state.known++
	}
	switch step.Type {
	case Tick:
		state.now += step.Seconds
		return true, state
	case wire.TypeList:
		var cursor int64
		if step.Cursor != "" {
			cursor = state.cursors[step.client]
		}
		page, _ := state.records.List(state.now, step.Since, cursor, step.Limit)
		state.cursors[step.client] = page.Cursor
		return step.Reply.Result.Status == "" && page.More == step.Reply.Page.More &&
			slices.EqualFunc(page.Entries, step.Reply.Page.Records, func(a model.Entry, b wire.Record) bool { return rig.Same(convert.WireRecord(a.Record), b) }), state
	}

	got := step.Reply.Result
	got.Message = ""
	var ok, matters bool
	switch {
	case step.admit:
		out := s.apply(state.quotas, state.now, step)
		state.quotas, ok, matters = out.to, out.result == got, out.result.Status == ""
		if matters {
			state.admitted, ok = state.admitted.with(step.number), !step.refusedAtOnce()
		}
	case step.Type == wire.TypePublish && !state.admitted.has(step.after[0]):
		ok = true
	default:
		out := s.apply(state.records, state.now, step)
		ok = out.result == got && slices.EqualFunc(out.records, step.Reply.Records, func(a model.Record, b wire.Record) bool { return rig.Same(convert.WireRecord(a), b) })
		state.records, matters = out.to, out.to != state.records
	}
	if step.open() {
		// To change nothing here is the same as never to happen, so try only that.
		return matters || state.known == s.known, state
	}
	return ok, state
}

// operations splits calls into steps. A call with an unknown outcome never
// returns: placed after all else, it did not happen.
func operations(calls []*Call) (operations []porcupine.Operation) {
	first, last := map[*Call]int{}, map[*Call]int{}
	add := func(c *Call, admit bool, after []int) {
		for p := c.Follows; p != nil; p = p.Follows {
			switch {
			case admit && p.Type == wire.TypePublish && !p.unknown():
				after = append(after, first[p])
			case p.ordered() && (admit || c.ordered()):
				after = append(after, last[p])
			}
		}
		step := &step{c, len(operations), admit, after}
		op := porcupine.Operation{ClientId: c.client, Input: step, Call: c.Began, Return: c.Ended}
		if step.open() {
			op.Return = math.MaxInt32
		}
		last[c], operations = step.number, append(operations, op)
	}
	for _, c := range calls {
		first[c] = len(operations)
		idle := c.unknown() && (c.Type == wire.TypeList || c.writes() && c.neverStored)
		if c.Type == wire.TypePublish {
			add(c, true, nil)
			if !c.refusedAtOnce() && !idle {
				add(c, false, []int{first[c]})
			}
		} else if !idle {
			add(c, false, nil)
		}
	}
	return operations
}

// Check returns nil only if the history, which starts at t0 on an empty
// directory, is shown to be linearizable. Otherwise it draws it in the file
// that picture names.
func Check(settings model.Settings, calls []*Call, patience time.Duration, picture func() string) error {
	spec := spec{
		directories: map[string]*model.Directory{}, transitions: map[transition]outcome{},
		ample: settings.PublishRatePerMinute >= int64(len(calls)),
	}
	operations := operations(calls)
	for _, op := range operations {
		if !op.Input.(*step).open() {
			spec.known++
		}
	}
	empty, seed := spec.intern(model.New(settings), false), maphash.MakeSeed()
	m := porcupine.Model{
		Init: func() any { return state{quotas: empty, records: empty, now: rig.T0} },
		Step: func(before, input, _ any) (bool, any) { return spec.step(before.(state), input.(*step)) },
		Hash: func(before any) uint64 { return maphash.Comparable(seed, before.(state)) },
		DescribeOperation: func(input, _ any) string {
			if step := input.(*step); step.admit {
				return "admit " + step.String()
			}
			return input.(*step).String()
		},
		DescribeState: func(before any) string {
			return fmt.Sprintf("now %+d, held %s", before.(state).now-rig.T0, rig.DescribeHeld(before.(state).records))
		},
	}
	result, info := porcupine.CheckOperationsVerbose(m, operations, patience)
	switch result {
	case porcupine.Ok:
		return nil
	case porcupine.Unknown:
		return fmt.Errorf("G-6: the check of %d calls timed out after %v, which shows nothing", len(calls), patience)
	}
	var text strings.Builder
	for _, c := range calls {
		fmt.Fprintf(&text, "\n%3d-%3d client %d: %v", c.Began, c.Ended, c.client, c)
	}
	path := picture()
	if err := porcupine.VisualizePath(m, info, path); err != nil {
		path = err.Error()
	}
	return fmt.Errorf("G-6: no order of these calls gives their answers (picture: %s), under %+v:%s", path, settings, &text)
}

// Picture names a file that outlives the test.
func Picture() string {
	f, err := os.CreateTemp("", "signeddir-history-*.html")
	if err != nil {
		return ""
	}
	defer f.Close()
	return f.Name()
}

func Pick[T any](dice *rand.Rand, choices ...T) T { return choices[dice.IntN(len(choices))] }

func (c *Call) String() string {
	r := c.Reply.Result
	switch c.Type {
	case Tick:
		return fmt.Sprintf("tick %+d", c.Seconds)
	case wire.TypeGet:
		return fmt.Sprintf("get %x -> %s%v", c.Author[:2], r.Status, rig.NamesOf(c.Reply.Records))
	case wire.TypeList:
		return fmt.Sprintf("list since %d, cursor %q, limit %d -> %s%v more %v", c.Since, c.Cursor, c.Limit, r.Status, rig.NamesOf(c.Reply.Page.Records), c.Reply.Page.More)
	}
	details := ""
	for name, value := range map[string]int64{"now": r.Now, "held": r.HeldTimestamp} {
		if value != 0 {
			details += fmt.Sprintf(" %s %+d", name, value-rig.T0)
		}
	}
	if r.RetryAfterSeconds != 0 {
		details += fmt.Sprintf(" retry %d", r.RetryAfterSeconds)
	}
	return fmt.Sprintf("%s %s from %s -> %s%s", c.Type, rig.NameOf(c.Record), c.source, r.Status, details)
}
