package conform

import (
	"fmt"
	"slices"

	"github.com/signeddir/signeddir/internal/testkit/convert"
	"github.com/signeddir/signeddir/model"
	"github.com/signeddir/signeddir/wire"
)

// An oracle says what the model answers to the steps of a random sequence.
type oracle struct {
	d        *model.Directory
	settings wire.Settings
	now      int64

	labels        map[string]string
	cursors       map[string]int64
	subscriptions map[string]*subscription
	unswept       []int64 // timestamps that a subject may still have on disk
}

type subscription struct{ id, position int64 }

// predict gives each step, the first of which is a reset, its Expect and Rules.
// It drops those that have no one right answer, so that what is left of any
// sequence after steps were cut from it is a fair test.
func predict(steps []Step) (kept []Step) {
	o := oracle{labels: map[string]string{}, cursors: map[string]int64{}, subscriptions: map[string]*subscription{}}
	for _, s := range steps {
		s.Expect, s.Rules = (Expect{}), nil
		if o.answer(&s) {
			kept = append(kept, s)
		}
	}
	return kept
}

func (o *oracle) answer(s *Step) (fair bool) {
	switch r := s.Request; r.Op {
	case "reset":
		o.settings, o.now, o.d, s.Rules = *r.Settings, *r.Now, model.New(convert.ModelSettings(*r.Settings)), []string{"SET-1"}
		o.d.SetPolicy(o.now, modelPolicy(r, o.settings))
	case "policy":
		o.d.SetPolicy(o.now, modelPolicy(r, o.settings))
	case "clock":
		if o.revives(*r.Now - o.settings.TTLSeconds) {
			return false
		}
		o.now = *r.Now
	case "restart":
		if o.revives(o.now - r.Settings.TTLSeconds) {
			return false
		}
		o.settings, s.Rules = *r.Settings, []string{"RUN-1"}
		o.d.RestartWith(o.now, convert.ModelSettings(o.settings), modelPolicy(r, o.settings))
		clear(o.subscriptions)
		o.sweep()
	case "sweep":
		o.sweep()
	case "replicate":
		var record wire.Record
		_ = record.UnmarshalCBOR(r.Bytes) // The generator wrote it.
		s.Expect.Status = o.judge(s, record, o.d.Replicate).Status
	case "poll":
		o.poll(s)
	case "send":
		return o.send(s)
	}
	return true
}

// revives reports whether an expired record may be live again (TIME-3) once
// horizon is the lowest live timestamp.
func (o *oracle) revives(horizon int64) bool {
	return slices.ContainsFunc(o.unswept, func(t int64) bool { return t < o.now-o.settings.TTLSeconds && t >= horizon })
}

func (o *oracle) sweep() {
	o.d.Sweep(o.now)
	if o.settings.Enabled {
		o.unswept = slices.DeleteFunc(o.unswept, func(t int64) bool { return t < o.now-o.settings.TTLSeconds })
	}
}

func (o *oracle) judge(s *Step, r wire.Record, decide func(int64, model.Record) model.Answer) model.Answer {
	a := decide(o.now, convert.ModelRecord(r))
	s.Rules = []string{a.Rule}
	if a.Status == string(wire.Stored) {
		o.labels[string(r.Signature[:])], o.unswept = s.Record, append(o.unswept, r.Timestamp)
	}
	return a
}

func (o *oracle) list(since, position, limit int64) (model.Page, []string) {
	page, _ := o.d.List(o.now, since, position, limit)
	labels := []string{}
	for _, e := range page.Entries {
		labels = append(labels, o.labels[string(e.Signature)])
	}
	return page, labels
}

func (o *oracle) send(s *Step) (fair bool) {
	request, _ := wire.ParseRequest(s.Request.Bytes) // The generator wrote it.
	position, saved := o.cursors[s.UseCursor]
	if s.UseCursor != "" && !saved {
		return false
	}
	e := &s.Expect
	e.ID = &request.ID
	switch {
	case request.Type == wire.TypePublish:
		a := o.judge(s, request.Record, func(now int64, r model.Record) model.Answer { return o.d.Publish(now, s.Request.Source, r) })
		e.Type, e.Status = "result", a.Status
		e.ToleranceSeconds, e.HeldTimestamp, e.RetryAfterSeconds = a.ToleranceSeconds, a.HeldTimestamp, a.RetryAfterSeconds
		if a.ToleranceSeconds != 0 {
			e.Now = &a.Now
		}
	case !o.settings.Enabled:
		e.Type, e.Status, s.Rules = "result", string(wire.Disabled), []string{"READ-1"}
		delete(o.cursors, s.SaveCursor)
	case request.Type == wire.TypeList:
		page, labels := o.list(request.Since, position, request.Limit)
		e.Type, e.Records, e.More, s.Rules = "page", labels, &page.More, []string{"LIST-1"}
		o.cursors[s.SaveCursor] = page.Cursor
		if s.UseCursor != "" {
			s.Rules = append(s.Rules, "LIST-3")
		}
	case request.Type == wire.TypeGet:
		records, _ := o.d.Get(o.now, request.Author[:])
		e.Type, e.Records, s.Rules = "records", []string{}, []string{"GET-1"}
		for _, r := range records {
			e.Records = append(e.Records, o.labels[string(r.Signature)])
		}
	default:
		if s.UseCursor == "" && request.Cursor == "" {
			position = o.d.Head()
		}
		_, waiting := o.list(0, position, 0)
		e.Type, e.Now, e.BehindAtLeast, s.Rules = "feed", new(o.now), int64(len(waiting)), []string{"SUB-1"}
		o.subscriptions[s.Request.Connection], o.cursors[s.SaveCursor] = &subscription{request.ID, position}, position
	}
	delete(o.cursors, "")
	return true
}

func (o *oracle) poll(s *Step) {
	sub := o.subscriptions[s.Request.Connection]
	s.Expect.Records, s.Rules = []string{}, []string{"SUB-3"}
	if sub == nil {
		return
	}
	page, labels := o.list(0, sub.position, 0) // A random directory is far smaller than a page.
	s.Expect, s.Rules, sub.position = Expect{ID: &sub.id, Now: new(o.now), Records: labels}, []string{"SUB-2"}, page.Cursor
	for i, e := range page.Entries {
		o.cursors[fmt.Sprint(s.SaveCursor, ".", i)] = e.Position
	}
}
