package harness

import (
	"cmp"
	"encoding/binary"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/signeddir/signeddir/harness/internal/hive"
	"github.com/signeddir/signeddir/harness/internal/machine"
	"github.com/signeddir/signeddir/harness/internal/rig"
	"github.com/signeddir/signeddir/impl"
	"github.com/signeddir/signeddir/internal/testkit/convert"
	"github.com/signeddir/signeddir/model"
	"github.com/signeddir/signeddir/wire"
	"github.com/signeddir/signeddir/wire/hiverelay"
)

// TestHiveRelayMachine sends the machine's publishes through /hiverelay, and adds
// lists by time, and NOTIFYs from a client and from a trusted relay. The protocol
// has no get and no cursors, so those go to the directory itself.
func TestHiveRelayMachine(t *testing.T) {
	machine.Run(t, 50, machine.Kind{
		Open:   openHiveRelay,
		Narrow: func(r wire.Result) wire.Result { return wire.Result{Status: hiveStatusOfCode[hiveCodes[r.Status]]} },
		Actions: map[string]func(*machine.Machine, *rapid.T){
			"list":           func(m *machine.Machine, t *rapid.T) { m.List(t); hiveList(m, t) },
			"notify":         hiveNotify,
			"trusted notify": hiveTrustedNotify,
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
	machine.DirectFront
	url     string
	stop    func()
	sockets map[int]*hive.Socket // by source
}

const hiveTrustedSource = 9

func openHiveRelay(t *rapid.T, d *impl.Directory) machine.FrontEnd {
	f := &hiveFront{DirectFront: machine.DirectFront{T: t, Directory: d}, sockets: map[int]*hive.Socket{}}
	f.url, f.stop = rig.StartRelay(t, d, hive.Fleet())
	return f
}

func (f *hiveFront) socket(source int) *hive.Socket {
	if f.sockets[source] == nil {
		header := rig.SourceHeader(source)
		if source == hiveTrustedSource {
			header = hive.Vouch(hive.BridgeKey, hive.PeerKey)
		}
		f.sockets[source] = hive.Open(f.T, f.url, header)
	}
	return f.sockets[source]
}

// alone runs send, and checks that its record does not come back.
func (f *hiveFront) alone(source int, send func(*hive.Socket)) {
	s := f.socket(source)
	s.Sync()
	send(s)
	machine.Same(f.T, "HR-12: records sent back to their sender", []wire.Record{}, s.Sync())
}

func (f *hiveFront) Publish(source int, r model.Record) (result wire.Result) {
	// The timestamp takes its longest form, which a reader must accept (HR-1).
	frame := binary.LittleEndian.AppendUint64(slices.Concat([]byte{1, 3}, r.Author, []byte{0xff}), uint64(r.Timestamp))
	frame = slices.Concat(frame, []byte{byte(len(r.Payload))}, r.Payload, r.Signature)
	if len(r.Author) != 32 || len(r.Signature) != 64 || r.Payload == nil {
		frame = hive.Publish(rig.Signed(0, 1, "")).Item().Append(nil)
		frame = frame[:len(frame)-1] // With fixed widths, a record can be misshapen only so.
	}
	f.alone(source, func(s *hive.Socket) {
		s.Write(frame)
		m := s.Reply()
		machine.Same(f.T, "HR-8: the type of the reply", hiverelay.TypeStatus, m.Type)
		result.Status = hiveStatusOfCode[m.Code]
	})
	return result
}

func (f *hiveFront) Subscribe(cursor string, authors ...wire.PublicKey) (machine.Subscriber, string, error) {
	direct, start, err := f.DirectFront.Subscribe(cursor, authors...)
	if err != nil || cursor != "" || len(authors) > 0 {
		return direct, start, err
	}
	return hiveSubscriber{f.T, direct, hive.Open(f.T, f.url, nil)}, start, nil
}

func (f *hiveFront) Close() {
	for _, s := range f.sockets {
		s.Close()
	}
	f.stop()
}

// A hiveSubscriber gives the machine an open channel's NOTIFYs, with the cursors
// of a direct subscription beside it.
type hiveSubscriber struct {
	t      *rapid.T
	direct machine.Subscriber
	socket *hive.Socket
}

func (s hiveSubscriber) Take(n int) []wire.Event {
	events, notified := s.direct.Take(n), s.socket.Sync()
	machine.Same(s.t, "HR-12: the number of NOTIFYs", len(events), len(notified))
	for i := range events {
		events[i].Record = notified[i]
	}
	return events
}

func (s hiveSubscriber) Close() { s.socket.Close() }

func hiveList(m *machine.Machine, t *rapid.T) {
	since := rig.Pick(t, "since", 0, m.Now()-1, m.Now(), m.Now()+1)
	page, _ := m.Model.List(m.Now(), max(since-1, 0), 0, 0)
	want := machine.RecordsOf(page.Entries)
	slices.SortStableFunc(want, func(a, b wire.Record) int { return cmp.Compare(a.Timestamp, b.Timestamp) })
	machine.Same(t, "HR-10", hive.Listed(want...), m.Front.(*hiveFront).socket(0).Call(hive.List(since)))
}

// hiveNotify is HR-13. The machine then compares the directory with the model.
func hiveNotify(m *machine.Machine, t *rapid.T) {
	r, source := m.DrawRecord(t), rig.Pick(t, "source", 0, 1, 2)
	before := m.Model.Held()
	m.NotePublish(before, source, convert.ModelRecord(r), m.Model.Publish(m.Now(), rig.Source(source), convert.ModelRecord(r)))
	m.Front.(*hiveFront).alone(source, func(s *hive.Socket) { s.Send(hive.Notify(r)) })
}

// hiveTrustedNotify is HR-19.
func hiveTrustedNotify(m *machine.Machine, t *rapid.T) {
	r := m.DrawRecord(t, -m.Settings.TTLSeconds, -m.Settings.TTLSeconds-1)
	m.NoteReplicate(r, m.Model.Replicate(m.Now(), convert.ModelRecord(r)))
	m.Front.(*hiveFront).alone(hiveTrustedSource, func(s *hive.Socket) { s.Send(hive.Notify(r)) })
}
