package wire

import (
	"errors"
	"fmt"
)

// A Status is a relay's answer to a publish, or its reason for refusing any
// request. Treat one that you do not know as a refusal.
type Status string

// The statuses of SPEC.md, sections 3 and 15. Each comment says what to do next.
const (
	Stored       Status = "stored"        // Nothing: the record is synced.
	Duplicate    Status = "duplicate"     // Nothing: the relay already had it.
	Disabled     Status = "disabled"      // Use another relay.
	Malformed    Status = "malformed"     // Mend what the message names.
	TooLarge     Status = "too_large"     // Send a shorter payload.
	BadTimestamp Status = "bad_timestamp" // Sign within ToleranceSeconds of Now.
	RateLimited  Status = "rate_limited"  // Wait RetryAfterSeconds.
	BadSignature Status = "bad_signature" // Mend the signing.
	Stale        Status = "stale"         // Sign above HeldTimestamp.
	Full         Status = "full"          // Sign with a later timestamp.
	Blocked      Status = "blocked"       // Use another relay: this one's operator refuses the record.
	OverShare    Status = "over_share"    // Renew a key that is held, or use another relay.
	Unavailable  Status = "unavailable"   // Send it again later; it may already be stored.
)

// OK reports whether the relay holds the record.
func (s Status) OK() bool { return s == Stored || s == Duplicate }

// A Result is a status with its details (PUB-18). Message is for people, and
// comes from the relay: escape it before it reaches a terminal.
type Result struct {
	Status            Status
	Message           string
	Now               int64 // the relay's clock, when ToleranceSeconds is set
	ToleranceSeconds  int64
	HeldTimestamp     int64
	RetryAfterSeconds int64
}

// Err returns nil if the status is OK, and otherwise a [*Refusal].
func (r Result) Err() error {
	if r.Status.OK() {
		return nil
	}
	return &Refusal{Result: r}
}

// A Refusal is a Result as an error.
type Refusal struct {
	Result
	// Cause is the local error behind [Unavailable], if there is one. It is
	// never sent to a client.
	Cause error
}

func (r *Refusal) Error() string {
	if r.Cause != nil {
		return fmt.Sprintf("%s: %s: %v", r.Status, r.Message, r.Cause)
	}
	return fmt.Sprintf("%s: %s", r.Status, r.Message)
}

// Unwrap returns Cause.
func (r *Refusal) Unwrap() error { return r.Cause }

// ResultOf returns what to tell a client of the non-nil err: the Result of a
// [*Refusal], and [Unavailable] for any other error.
func ResultOf(err error) Result {
	if r, ok := errors.AsType[*Refusal](err); ok {
		return r.Result
	}
	return Result{Status: Unavailable, Message: "the request could not be completed; try again"}
}

func malformed(format string, args ...any) error {
	return Result{Status: Malformed, Message: fmt.Sprintf(format, args...)}.Err()
}
