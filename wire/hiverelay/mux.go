package hiverelay

import "github.com/signeddir/signeddir/wire"

const protocol = "hiverelay-signed-directory"

// ownChannel is this side's number for the directory. It opens nothing else.
const ownChannel = 1

// A Mux is one side of a Protomux connection that speaks only the directory's
// protocol, and rejects all others (HR-4 to HR-6). Clients and relays use the
// same. The zero value is a new connection.
type Mux struct {
	offered bool   // this side's open awaits its pair
	remote  uint64 // the other side's number for the directory; 0 unless it is open
	highest uint64 // of the numbers that the other side has used
}

// An Event is what an item means for the directory's channel.
type Event int

// The events.
const (
	Ignored   Event = iota // Nothing changed.
	Opened                 // Both sides have now opened the channel.
	Closed                 // The other side closed it. It may open it again.
	Delivered              // The item is one of the five messages.
)

// Open returns the item that offers the channel. Call it at most once, before
// Receive. Messages may be sent right behind it.
func (m *Mux) Open() Item {
	m.offered = true
	return openItem()
}

func openItem() Item {
	return Item{Type: controlOpen, Body: appendBytes(appendBytes([]byte{ownChannel}, protocol), "")}
}

// Receive takes the other side's next item. If answer is not nil, send it
// before any later message. An error is fatal to the connection.
func (m *Mux) Receive(it Item) (event Event, answer *Item, err error) {
	if it.Channel != 0 {
		if it.Channel == m.remote && it.Type <= uint64(TypeListRequest) {
			event = Delivered
		}
		return event, nil, nil
	}
	r := &reader{rest: it.Body}
	switch it.Type {
	case controlOpen:
		event, answer = m.receiveOpen(r)
	case controlReject:
		if n := r.uint("reject"); n != ownChannel || !m.offered {
			r.fail(wire.Malformed, "channel %d is rejected, but awaits no answer", n)
		}
		m.offered = false
	case controlClose:
		if n := r.uint("close"); n != 0 && n == m.remote {
			event, m.remote = Closed, 0
		}
	}
	return event, answer, r.err
}

func (m *Mux) receiveOpen(r *reader) (Event, *Item) {
	n, name, id := r.uint("open"), r.bytes("open's protocol"), r.bytes("open's id")
	if n == 0 || n == m.remote || n > m.highest+1 {
		r.fail(wire.Malformed, "channel %d cannot be opened: it is 0, is in use, or skips a number", n)
	}
	if r.err != nil {
		return Ignored, nil
	}
	m.highest = max(m.highest, n)
	if string(name) != protocol || len(id) > 0 || m.remote != 0 {
		return Ignored, &Item{Type: controlReject, Body: appendUint(nil, n)}
	}
	m.remote = n
	if m.offered {
		m.offered = false
		return Opened, nil
	}
	return Opened, new(openItem())
}
