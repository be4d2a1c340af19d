package harness

import (
	"cmp"
	"encoding/binary"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/signeddir/signeddir/impl"
	"github.com/signeddir/signeddir/model"
	"github.com/signeddir/signeddir/wire"
	"github.com/signeddir/signeddir/wire/hiverelay"
)

// TestHiveRelayMachine sends the machine's publishes through /hiverelay, and adds
// lists by time, and NOTIFYs from a client and from a trusted relay. The protocol
// has no get and no cursors, so those go to the directory itself.
func TestHiveRelayMachine(t *testing.T) {
	runMachine(t, 50, machineKind{
		open:   openHiveRelay,
		narrow: func(r wire.Result) wire.Result { return wire.Result{Status: hiveStatusOfCode[hiveCodes[r.Status]]} },
		actions: map[string]func(*machine, *rapid.T){
			"list":           func(m *machine, t *rapid.T) { m.list(t); m.hiveList(t) },
			"notify":         (*machine).hiveNotify,
			"trusted notify": (*machine).hiveTrustedNotify,
		},
	})
}

// hiveCodes is HR-9.
var hiveCodes = map[wire.Status]int64{
	"stored": 0, "duplicate": 0, "disabled": 1, "malformed": 2, "bad_signature": 3, "too_large": 4,
	"bad_timestamp": 5, "rate_limited": 6, "full": 7, "unavailable": 7, "stale": 8,
}

var hiveStatusOfCode = []wire.Status{"stored", "disabled", "malformed", "bad_signature", "too_large", "bad_timestamp", "rate_limited", "full", "stale"}

type hiveFront struct {
	directFront
	url     string
	stop    func()
	sockets map[int]*hiveSocket // by source
}

const hiveTrustedSource = 9

func openHiveRelay(t *rapid.T, d *impl.Directory) frontEnd {
	f := &hiveFront{directFront: directFront{t, d}, sockets: map[int]*hiveSocket{}}
	f.url, f.stop = startRelay(t, d, hiveFleet())
	return f
}

func (f *hiveFront) socket(source int) *hiveSocket {
	if f.sockets[source] == nil {
		header := sourceHeader(source)
		if source == hiveTrustedSource {
			header = hiveVouch(hiveBridgeKey, hivePeerKey)
		}
		f.sockets[source] = hiveOpen(f.t, f.url, header)
	}
	return f.sockets[source]
}

// alone runs send, and checks that its record does not come back.
func (f *hiveFront) alone(source int, send func(*hiveSocket)) {
	s := f.socket(source)
	s.sync()
	send(s)
	same(f.t, "HR-12: records sent back to their sender", []wire.Record{}, s.sync())
}

func (f *hiveFront) publish(source int, r model.Record) (result wire.Result) {
	// The timestamp takes its longest form, which a reader must accept (HR-1).
	frame := binary.LittleEndian.AppendUint64(slices.Concat([]byte{1, 3}, r.Author, []byte{0xff}), uint64(r.Timestamp))
	frame = slices.Concat(frame, []byte{byte(len(r.Payload))}, r.Payload, r.Signature)
	if len(r.Author) != 32 || len(r.Signature) != 64 || r.Payload == nil {
		frame = hivePublish(signed(0, 1, "")).Item().Append(nil)
		frame = frame[:len(frame)-1] // With fixed widths, a record can be misshapen only so.
	}
	f.alone(source, func(s *hiveSocket) {
		s.write(frame)
		m := s.reply()
		same(f.t, "HR-8: the type of the reply", hiverelay.TypeStatus, m.Type)
		result.Status = hiveStatusOfCode[m.Code]
	})
	return result
}

func (f *hiveFront) subscribe(cursor string) (subscriber, string, error) {
	direct, start, err := f.directFront.subscribe(cursor)
	if err != nil || cursor != "" {
		return direct, start, err
	}
	return hiveSubscriber{f.t, direct, hiveOpen(f.t, f.url, nil)}, start, nil
}

func (f *hiveFront) close() {
	for _, s := range f.sockets {
		s.close()
	}
	f.stop()
}

// A hiveSubscriber gives the machine an open channel's NOTIFYs, with the cursors
// of a direct subscription beside it.
type hiveSubscriber struct {
	t      *rapid.T
	direct subscriber
	socket *hiveSocket
}

func (s hiveSubscriber) take(n int) []wire.Event {
	events, notified := s.direct.take(n), s.socket.sync()
	same(s.t, "HR-12: the number of NOTIFYs", len(events), len(notified))
	for i := range events {
		events[i].Record = notified[i]
	}
	return events
}

func (s hiveSubscriber) close() { s.socket.close() }

func (m *machine) hiveList(t *rapid.T) {
	since := pick(t, "since", 0, m.now()-1, m.now(), m.now()+1)
	page, _ := m.model.List(m.now(), max(since-1, 0), 0, 0)
	want := recordsOf(page.Entries)
	slices.SortStableFunc(want, func(a, b wire.Record) int { return cmp.Compare(a.Timestamp, b.Timestamp) })
	same(t, "HR-10", hiveListed(want...), m.front.(*hiveFront).socket(0).call(hiveList(since)))
}

// hiveNotify is HR-13. The machine then compares the directory with the model.
func (m *machine) hiveNotify(t *rapid.T) {
	r, source := m.drawRecord(t), pick(t, "source", 0, 1, 2)
	before := m.model.Held()
	m.notePublish(before, source, modelRecord(r), m.model.Publish(m.now(), string(rune('a'+source)), modelRecord(r)))
	m.front.(*hiveFront).alone(source, func(s *hiveSocket) { s.send(hiveNotify(r)) })
}

// hiveTrustedNotify is HR-19.
func (m *machine) hiveTrustedNotify(t *rapid.T) {
	r := m.drawRecord(t, -m.settings.TTLSeconds, -m.settings.TTLSeconds-1)
	m.noteReplicate(r, m.model.Replicate(m.now(), modelRecord(r)))
	m.front.(*hiveFront).alone(hiveTrustedSource, func(s *hiveSocket) { s.send(hiveNotify(r)) })
}
