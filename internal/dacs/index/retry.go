package index

import (
	"slices"
	"time"

	"github.com/signeddir/signeddir/internal/dacs/node"
)

// The history of failures is diagnostic, so old rows simply go.
const (
	historyRows = 5000
	historyAge  = 30 * 24 * time.Hour
)

// retry is the scheduler's state for one locator whose last read failed.
//
// There are two classes. A locator is rejected from its first ARTIFACT_REJECTED
// to its next successful read. Any other is transient, and in the end becomes a
// dead letter, which gets only the reads that are left over. A rejected locator
// is either scheduled, in one of a bounded number of slots, or waiting.
type retry struct {
	Status     string // "retry" or "dead-letter"
	Retries    int    // failures in a row that were no rejection
	Rejections int    // above zero in the rejected class
	DueAt      *int64 // nil for a dead letter, and while waiting
	DeferredAt *int64 // nil unless waiting; the line is in this order
}

func (r retry) scheduled() bool { return r.Rejections > 0 && r.DeferredAt == nil }

// delay returns the wait after the nth failure, in milliseconds.
func delay(n int) int64 { return min(time.Hour, 5*time.Second<<min(n, 10)).Milliseconds() }

type scheduler struct {
	*pass
	slotsUsed int
	troubled  bool // some locator is rejected, or a dead letter
}

// startScheduler gives free slots to those that have waited longest.
func (p *pass) startScheduler() *scheduler {
	s := &scheduler{pass: p}
	p.t.get(into{&s.slotsUsed}, `SELECT count(*) FROM artifacts INDEXED BY artifacts_scheduled WHERE rejection_count > 0 AND deferred_at IS NULL`)
	if s.slotsUsed > p.cfg.RejectedSlots {
		p.t.deferExcess(p.cfg.RejectedSlots, p.now)
		s.slotsUsed = p.cfg.RejectedSlots
	}
	s.slotsUsed += s.promote(p.cfg.RejectedSlots - s.slotsUsed)
	p.t.get(into{&s.troubled}, `SELECT ? OR EXISTS (SELECT 1 FROM dead_letters)`, s.slotsUsed > 0)
	return s
}

// promote makes up to n waiting locators due now, and returns how many.
func (s *scheduler) promote(n int) int {
	return int(s.t.exec(`UPDATE artifacts SET deferred_at = NULL, next_retry_at = ? WHERE locator IN
		(SELECT locator FROM artifacts INDEXED BY artifacts_waiting WHERE deferred_at IS NOT NULL ORDER BY deferred_at, locator LIMIT ?)`, s.now, n))
}

// deferExcess makes the rejected locators beyond the first slots wait, in the
// order in which they were due, ahead of any that wait already.
func (t *txn) deferExcess(slots int, now int64) {
	t.exec(`UPDATE artifacts SET next_retry_at = NULL, deferred_at = excess.at FROM (
			SELECT locator, row_number() OVER due AS place,
				(SELECT coalesce(min(deferred_at), ?2) FROM artifacts WHERE deferred_at IS NOT NULL) - count(*) OVER () + row_number() OVER due - 1 AS at
			FROM artifacts WHERE rejection_count > 0 AND deferred_at IS NULL
			WINDOW due AS (ORDER BY next_retry_at, locator)
		) AS excess WHERE artifacts.locator = excess.locator AND excess.place > ?1`, slots, now)
}

// due returns this pass's retries. Each class has a share that the other cannot
// take, so neither starves.
func (s *scheduler) due() []string {
	rejected := s.t.texts(`SELECT locator FROM artifacts INDEXED BY artifacts_scheduled
		WHERE rejection_count > 0 AND deferred_at IS NULL AND next_retry_at <= ? ORDER BY next_retry_at, locator LIMIT ?`,
		s.now, min(s.cfg.RejectedReads, s.cfg.RetryReads))
	transient := s.t.texts(`SELECT locator FROM artifacts INDEXED BY artifacts_transient
		WHERE status = 'retry' AND rejection_count = 0 AND next_retry_at <= ? ORDER BY next_retry_at, locator LIMIT ?`,
		s.now, s.cfg.RetryReads-len(rejected))
	// Half of what is left goes to the newest dead letters, which a node that lags
	// may have caused, so that no pile of old ones delays them.
	left := s.cfg.RetryReads - len(transient) - len(rejected)
	newest := s.t.texts(`SELECT locator FROM dead_letters INDEXED BY dead_letters_newest ORDER BY died_at DESC, locator LIMIT ?`, left/2)
	inTurn := s.t.texts(`SELECT locator FROM dead_letters INDEXED BY dead_letters_by_turn
		WHERE locator NOT IN (SELECT value FROM json_each(?)) ORDER BY last_seen_at, locator LIMIT ?`, s.t.list(newest), left-len(newest))
	return slices.Concat(transient, rejected, newest, inTurn)
}

func (s *scheduler) load(locator string) (r retry) {
	s.t.get(into{&r.Status, &r.Retries, &r.Rejections, &r.DeferredAt}, `SELECT status, retry_count, rejection_count, deferred_at FROM artifacts WHERE locator = ?`, locator)
	return r
}

// succeeded must come before the read is recorded, which clears the counters.
// A locator is read once in a pass, so failures in this one are no concern here.
func (s *scheduler) succeeded(locator string) {
	if !s.troubled {
		return
	}
	if s.load(locator).scheduled() {
		s.slotsUsed--
	}
	s.t.exec(`DELETE FROM dead_letters WHERE locator = ?`, locator)
}

func (s *scheduler) failed(e errand, code node.Code) {
	locator, r := e.locator, s.load(e.locator)
	held, stillDead := r.scheduled(), r.Status == "dead-letter" && !e.mentioned
	if stillDead && code.Outage() {
		s.t.exec(`UPDATE dead_letters SET last_seen_at = ? WHERE locator = ?`, s.now, locator)
		return
	}
	if code == node.Rejected {
		r.Retries, r.Rejections = 0, r.Rejections+1
		r.DueAt = new(s.now + delay(r.Rejections))
	} else {
		r.Retries++
		r.DueAt = new(s.now + delay(r.Retries))
	}
	r.Status = "retry"
	switch {
	case r.Rejections > 0:
		s.place(&r, held)
	case r.Retries >= s.cfg.DeadLetterAfter || code == node.NotFound || code == node.NotPublic:
		r.Status, r.DueAt = "dead-letter", nil
	}

	var kind string
	var firstFailed int64
	s.t.get(into{&kind}, `INSERT INTO artifacts (locator, observed_at, status, error_code, retry_count, rejection_count, next_retry_at, deferred_at)
		VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8)
		ON CONFLICT DO UPDATE SET observed_at = ?2, status = ?3, error_code = ?4, retry_count = ?5, rejection_count = ?6, next_retry_at = ?7, deferred_at = ?8
		RETURNING kind`, locator, s.now, r.Status, string(code), r.Retries, r.Rejections, r.DueAt, r.DeferredAt)
	s.t.get(into{&firstFailed}, `INSERT INTO artifact_failure_history VALUES (?1, ?2, ?2, 1)
		ON CONFLICT DO UPDATE SET last_seen_at = ?2, observations = observations + 1 RETURNING first_seen_at`, locator, s.now)
	if r.Status != "dead-letter" {
		s.t.exec(`DELETE FROM dead_letters WHERE locator = ?`, locator)
		return
	}
	s.t.exec(`INSERT INTO dead_letters VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?6)
		ON CONFLICT DO UPDATE SET error_code = ?3, attempts = ?4, last_seen_at = ?6, died_at = iif(?7, died_at, ?6)`,
		locator, kind, string(code), r.Retries, firstFailed, s.now, stillDead)
}

// place decides whether a rejected locator that has just failed is scheduled or
// waits. Nobody passes those who wait, even while the clock stands still.
func (s *scheduler) place(r *retry, held bool) {
	if r.DeferredAt != nil {
		r.DueAt = nil
		return
	}
	var last *int64
	s.t.get(into{&last}, `SELECT max(deferred_at) FROM artifacts INDEXED BY artifacts_waiting WHERE deferred_at IS NOT NULL`)
	switch {
	case last != nil:
		if held {
			s.promote(1)
		}
		r.DueAt, r.DeferredAt = nil, new(max(s.now, *last+1))
	case held:
	case s.slotsUsed < s.cfg.RejectedSlots:
		s.slotsUsed++
	default:
		r.DueAt, r.DeferredAt = nil, &s.now
	}
}

func (s *scheduler) pruneHistory() {
	s.t.exec(`DELETE FROM artifact_failure_history WHERE last_seen_at < ?`, s.now-historyAge.Milliseconds())
	s.t.exec(`DELETE FROM artifact_failure_history WHERE locator IN
		(SELECT locator FROM artifact_failure_history ORDER BY last_seen_at DESC, locator DESC LIMIT -1 OFFSET ?)`, historyRows)
}
