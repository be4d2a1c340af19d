package client

import (
	"cmp"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/signeddir/signeddir/wire"
)

// The reasons to drop a record, for [errors.Is].
var (
	// ErrForged means that the author did not sign it. An honest relay never
	// sends one.
	ErrForged = errors.New("forged: the signature is not the author's")
	// ErrExpired means that it is older than [Verifier.TTL].
	ErrExpired = errors.New("expired")
	// ErrAhead means that its timestamp is [Verifier.Tolerance] or more ahead
	// of this clock.
	ErrAhead = errors.New("in the future")
	// ErrUnasked means that it is by another author, or older, than was asked.
	ErrUnasked = errors.New("not what was asked for")
	// ErrInvalid wraps the error of [Verifier.Validate].
	ErrInvalid = errors.New("invalid payload")
	// ErrSuperseded means that its author has signed a newer record that ends it.
	// On a relay that keeps several records of an author, a withdrawal or an
	// invalid payload ends all those before it.
	ErrSuperseded = errors.New("superseded by a newer record of its author")
)

// A Verifier decides which records to believe (CLI-1). It needs no relay, and
// takes no relay's word on times. The zero value matches a relay's defaults.
type Verifier struct {
	// TTL is the greatest age to accept; 24 hours if zero.
	TTL time.Duration
	// Tolerance is how far ahead a timestamp may not be; a minute if zero.
	Tolerance time.Duration
	// Now is [time.Now] if nil.
	Now func() time.Time
	// Validate, if not nil, judges each record that passed the other checks. A
	// signature shows only which key signed, so this is where a buyer says what
	// a real offer is. A record that it refuses still supersedes its author's
	// older ones, so "sold out" ends an offer. Reads do not show it withdrawals.
	// It is never called concurrently by one call of a Client, or by a Group.
	Validate func(wire.Record) error
}

// Check returns nil, or an error that wraps one of the reasons to drop.
func (v Verifier) Check(r wire.Record) error {
	if !r.Verify() {
		return ErrForged
	}
	if err := v.checkTime(r); err != nil {
		return err
	}
	return v.validate(r)
}

func (v Verifier) now() time.Time {
	if v.Now == nil {
		return time.Now()
	}
	return v.Now()
}

func (v Verifier) toleranceSeconds() int64 {
	return max(int64(cmp.Or(v.Tolerance, time.Minute)/time.Second), 1)
}

func (v Verifier) checkTime(r wire.Record) error {
	ttl := cmp.Or(v.TTL, 24*time.Hour)
	switch age := v.now().Unix() - r.Timestamp; {
	case age > int64(ttl/time.Second):
		return fmt.Errorf("%w: signed %d s ago, and the limit is %d s", ErrExpired, age, ttl/time.Second)
	case -age >= v.toleranceSeconds():
		return fmt.Errorf("%w: signed %d s ahead of this clock", ErrAhead, -age)
	}
	return nil
}

func (v Verifier) validate(r wire.Record) error {
	if v.Validate != nil {
		if err := v.Validate(r); err != nil {
			return fmt.Errorf("%w: %w", ErrInvalid, err)
		}
	}
	return nil
}

// A Drop is a record that was not believed, and why.
type Drop struct {
	Record wire.Record
	Err    error
}

// A Listing is what a relay sent, sorted into what was believed and what was
// not.
type Listing struct {
	// Records are the offers.
	Records []wire.Record
	// Withdrawn has the records with an empty payload that are their authors'
	// newest. Each says that its author offers nothing (CLI-6).
	Withdrawn []wire.Record
	Dropped   []Drop
	// Cursor is where to subscribe from for whatever follows. Get leaves it empty.
	Cursor string
}

// sift adds records to l by CLI-1, whatever their payloads. asked may be nil if any record was asked for.
func (l *Listing) sift(v Verifier, records []wire.Record, asked func(wire.Record) bool) {
	for i, signed := range verifyAll(records) {
		var err error
		switch r := records[i]; {
		case !signed:
			err = ErrForged
		case asked != nil && !asked(r):
			err = ErrUnasked
		default:
			err = v.checkTime(r)
		}
		if err == nil {
			l.Records = append(l.Records, records[i])
		} else {
			l.Dropped = append(l.Dropped, Drop{records[i], err})
		}
	}
}

// verifyAll checks signatures on all cores.
func verifyAll(records []wire.Record) []bool {
	signed := make([]bool, len(records))
	var taken atomic.Int64
	work := func() {
		for i := int(taken.Add(1)) - 1; i < len(records); i = int(taken.Add(1)) - 1 {
			signed[i] = records[i].Verify()
		}
	}
	var others sync.WaitGroup
	for range min(runtime.GOMAXPROCS(0), len(records)) - 1 {
		others.Go(work)
	}
	work()
	others.Wait()
	return signed
}
