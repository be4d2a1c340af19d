package machine

// What the state machine's runs have to meet, or they prove little.

import (
	"slices"

	"github.com/signeddir/signeddir/model"
	"github.com/signeddir/signeddir/wire"
)

var mustMeet = []string{
	// Every row of the table, and so every status that a sound store can give.
	"PUB-1", "PUB-2", "PUB-3", "PUB-4", "PUB-5", "PUB-6", "PUB-7",
	"PUB-8", "PUB-9", "PUB-10", "PUB-11", "PUB-12", "PUB-13", "PUB-14",
	"REP-3", "REP-4", "EVI-3",

	"empty payload stored", "longest payload stored",
	"earliest timestamp stored", "latest timestamp stored", "one second too early", "one second too late",
	"RATE-1: refused at 59 s", "RATE-1: admitted at 60 s", "RATE-4: refused for others' attempts",
	"tie with the victim", "EVI-2: victim chosen by use",
	"REP-2: replicated in its last second", "replicated one second too old", "replicated one second too far ahead",
	"served in its last second", "just expired and not swept", "hidden",
	"page with more", "full last page", "since at a record", "cursor from before a restart",
	"get of several", "push", "page of some authors", "push of some authors", "restart that drops records",
}

func (m *Machine) note(happened bool, what string) {
	if happened {
		m.met[what]++
	}
}

func (m *Machine) hidden(e model.Entry) bool {
	return e.Timestamp >= m.Now()+m.Settings.ClockSkewToleranceSeconds
}

func (m *Machine) NotePublish(before []model.Entry, source int, r model.Record, a model.Answer) {
	m.note(true, a.Rule)
	stored, offset, tolerance := a.Status == "stored", r.Timestamp-m.Now(), m.Settings.ClockSkewToleranceSeconds
	m.note(stored && len(r.Payload) == 0, "empty payload stored")
	m.note(stored && int64(len(r.Payload)) == m.Settings.MaxEntryBytes, "longest payload stored")
	m.note(stored && offset == 1-tolerance, "earliest timestamp stored")
	m.note(stored && offset == tolerance-1, "latest timestamp stored")
	m.note(a.Rule == "PUB-4" && offset == -tolerance && tolerance <= m.Settings.TTLSeconds, "one second too early")
	m.note(a.Rule == "PUB-4" && offset == tolerance, "one second too late")

	times, quota := m.attempts[source], int(m.Settings.PublishRatePerMinute)
	switch a.Rule {
	case "PUB-1", "PUB-2", "PUB-3", "PUB-4":
	case "PUB-5":
		m.note(a.RetryAfterSeconds == 1, "RATE-1: refused at 59 s")
		m.note(len(times) < quota, "RATE-4: refused for others' attempts")
	default:
		m.note(len(times) >= quota && times[len(times)-quota] == m.Now()-60, "RATE-1: admitted at 60 s")
		m.attempts[source] = append(times, m.Now())
	}

	if a.Rule == "PUB-13" {
		after := m.Model.Held()
		for _, victim := range before {
			if slices.ContainsFunc(after, func(e model.Entry) bool { return e.Position == victim.Position }) {
				continue
			}
			m.note(victim.Timestamp == r.Timestamp, "tie with the victim")
			m.note(slices.ContainsFunc(after, func(e model.Entry) bool {
				return e.Timestamp == victim.Timestamp && e.Position < victim.Position
			}), "EVI-2: victim chosen by use")
		}
	}
}

func (m *Machine) NoteReplicate(r wire.Record, a model.Answer) {
	m.note(a.Rule == "REP-3" || a.Rule == "REP-4" || a.Rule == "EVI-3", a.Rule)
	age := m.Now() - r.Timestamp
	m.note(a.Status == "stored" && age == m.Settings.TTLSeconds, "REP-2: replicated in its last second")
	m.note(a.Rule == "REP-3" && age == m.Settings.TTLSeconds+1, "replicated one second too old")
	m.note(a.Rule == "REP-3" && -age == m.Settings.ClockSkewToleranceSeconds, "replicated one second too far ahead")
}

func (m *Machine) noteList(q wire.Query, p model.Page) {
	m.note(p.More, "page with more")
	m.note(len(p.Entries) > 0 && len(m.Model.Held()) > 2*len(q.Authors) && q.Authors != nil, "page of some authors")
	m.note(!p.More && q.Limit > 0 && int64(len(p.Entries)) == q.Limit, "full last page")
	m.note(slices.ContainsFunc(m.Model.Held(), func(e model.Entry) bool {
		return e.Timestamp == q.Since && e.Position > m.positions[q.Cursor]
	}), "since at a record")
	m.note(m.positions[q.Cursor] > 0 && slices.Index(m.cursors, q.Cursor) < m.cursorsAtStart, "cursor from before a restart")
}

func (m *Machine) noteState() {
	for _, e := range m.Model.Held() {
		m.note(m.Now() == e.Timestamp+m.Settings.TTLSeconds, "served in its last second")
		m.note(m.Now() == e.Timestamp+m.Settings.TTLSeconds+1, "just expired and not swept")
		m.note(m.hidden(e), "hidden")
	}
}
