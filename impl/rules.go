package impl

import (
	"bytes"
	"fmt"

	"github.com/signeddir/signeddir/wire"
)

// rules are the decisions of SPEC.md, sections 2 to 4 and 7. They change
// nothing and touch no storage.
type rules struct{ wire.Settings }

// expired is TIME-1.
func (r *rules) expired(now, timestamp int64) bool { return now > timestamp+r.TTLSeconds }

// ahead is TIME-2.
func (r *rules) ahead(now, timestamp int64) bool {
	return timestamp >= now+r.ClockSkewToleranceSeconds
}

func (r *rules) visible(now, timestamp int64) bool {
	return !r.expired(now, timestamp) && !r.ahead(now, timestamp)
}

// checkForm is PUB-2 and PUB-3. The types of wire.Record rule out the rest of PUB-2.
func (r *rules) checkForm(record *wire.Record) (refusal wire.Result, ok bool) {
	switch t := record.Timestamp; {
	case t < 1 || t > wire.MaxInteger:
		return wire.Result{Status: wire.Malformed, Message: fmt.Sprintf("timestamp must be from 1 to 2^53-1, not %d", t)}, false
	case int64(len(record.Payload)) > r.MaxEntryBytes:
		return wire.Result{Status: wire.TooLarge, Message: fmt.Sprintf(
			"the payload is %d bytes, and this relay takes at most %d", len(record.Payload), r.MaxEntryBytes)}, false
	}
	return wire.Result{}, true
}

// checkTime is PUB-4, or REP-3 for a replicated record.
func (r *rules) checkTime(now, t int64, replicated bool) (refusal wire.Result, ok bool) {
	if !r.visible(now, t) || !replicated && now-t >= r.ClockSkewToleranceSeconds {
		return r.badTimestamp(now, t), false
	}
	return wire.Result{}, true
}

// decide is PUB-7 to PUB-14 for a record that is validly signed and visible. If
// the answer is Stored, displaced is the entry that makes room for it, or nil.
//
// An expired entry counts as absent (TIME-1) by being the first to make room,
// so that the caps hold for all that is on disk.
func (r *rules) decide(now int64, x *overlay, t *task) (result wire.Result, displaced *entry, why cause) {
	own, timestamp := x.history(t.record.Author), t.record.Timestamp

	if held := own.at(timestamp); held != nil {
		switch order := bytes.Compare(t.digest[:], held.Digest[:]); {
		case order == 0:
			return wire.Result{Status: wire.Duplicate, Message: "the relay already holds this record"}, nil, 0
		case order < 0:
			return stored, held, superseded
		}
		return r.stale(now, own, "another record with this timestamp has a lower digest"), nil, 0
	}

	if int64(len(own)) >= r.MaxEntriesPerAuthor {
		switch oldest, newest := own[0], own[len(own)-1]; {
		case r.expired(now, oldest.Timestamp):
			return stored, oldest, expiry
		case r.ahead(now, newest.Timestamp): // EVI-3
			return stored, newest, superseded
		case timestamp > oldest.Timestamp:
			return stored, oldest, superseded
		}
		return r.stale(now, own, "the relay keeps only newer records of this author"), nil, 0
	}

	if int64(x.len()) >= r.MaxTotalEntries && !t.pinned {
		switch victim, newest := x.oldest(), x.newest(); {
		case r.expired(now, victim.Timestamp):
			return stored, victim, expiry
		case r.ahead(now, newest.Timestamp): // EVI-3
			return stored, newest, capacity
		case timestamp > victim.Timestamp, timestamp == victim.Timestamp && !t.replicated: // REP-4
			return stored, victim, capacity
		}
		return r.withClock(now, wire.Full, "the directory is full of newer records; sign again with a later timestamp"), nil, 0
	}

	return stored, nil, 0
}

// excess returns which of two entries goes first when there are too many
// (RUN-3), given the oldest and the newest of them.
func (r *rules) excess(now int64, oldest, newest *entry) *entry {
	if r.ahead(now, newest.Timestamp) {
		return newest
	}
	return oldest
}

var (
	stored       = wire.Result{Status: wire.Stored, Message: "stored"}
	badSignature = wire.Result{Status: wire.BadSignature, Message: "the signature is not this author's over this timestamp and payload"}
)

func (r *rules) stale(now int64, own history, why string) wire.Result {
	held := own[own.search(now+r.ClockSkewToleranceSeconds)-1].Timestamp // the newest that is not hidden
	return wire.Result{Status: wire.Stale, HeldTimestamp: held, Message: fmt.Sprintf("%s; sign with a timestamp above %d", why, held)}
}

func (r *rules) withClock(now int64, status wire.Status, message string) wire.Result {
	return wire.Result{Status: status, Message: message, Now: now, ToleranceSeconds: r.ClockSkewToleranceSeconds}
}

func (r *rules) badTimestamp(now, timestamp int64) wire.Result {
	const day = 86400
	offset, direction := timestamp-now, "ahead of"
	if offset < 0 {
		offset, direction = -offset, "behind"
	}
	near := func(a, b, within int64) bool { return max(a-b, b-a) <= within }
	hint := "check the author's clock, and sign again"
	switch hours := (offset + 1800) / 3600; {
	case offset > day && near(timestamp/1e3, now, day):
		hint = "it looks like milliseconds, but must be seconds"
	case offset > day && near(timestamp/1e6, now, day):
		hint = "it looks like microseconds, but must be seconds"
	case offset < r.ClockSkewToleranceSeconds:
		hint = fmt.Sprintf("it has expired, since records live %d s here; sign again", r.TTLSeconds)
	case hours >= 1 && hours <= 14 && near(offset, hours*3600, 120):
		hint = fmt.Sprintf("the author's clock looks %d h off: check its time zone", hours)
	}
	return r.withClock(now, wire.BadTimestamp, fmt.Sprintf("timestamp %d is %d s %s the relay's clock (%d), and the window is under %d s: %s",
		timestamp, offset, direction, now, r.ClockSkewToleranceSeconds, hint))
}
