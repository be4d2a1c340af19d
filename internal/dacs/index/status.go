package index

import (
	"cmp"
	"context"
	"maps"
)

// Status is the indexer's report on itself. What needs the live tip is nil
// while the node is down.
type Status struct {
	Health              Health    `json:"health"`
	GeneratedAt         int64     `json:"generatedAt"`
	SyncedToTx          int64     `json:"syncedToTx"`
	ChainLatestTx       *int64    `json:"chainLatestTx"`
	TxsBehind           *int64    `json:"txsBehind"`
	CursorAheadBy       *int64    `json:"cursorAheadBy"`
	ChainResetSuspected *bool     `json:"chainResetSuspected"`
	CursorAdvancedAt    *int64    `json:"cursorAdvancedAt"`
	SecondsSinceAdvance *int64    `json:"secondsSinceCursorAdvanced"`
	StallSeconds        int64     `json:"cursorStallThresholdSeconds"`
	CursorStalled       *bool     `json:"cursorStalled"`
	Progress            *Progress `json:"scanProgress,omitempty"`
	Indexer             struct {
		Storage           string                        `json:"storage"`
		Artifacts         map[string]int64              `json:"artifacts"`
		DeadLetters       int64                         `json:"deadLetters"`
		DeadLetterDetails Diagnostics[DeadLetter]       `json:"deadLetterDiagnostics"`
		RejectionDetails  Diagnostics[ListingRejection] `json:"listingRejectionDiagnostics"`
		RetryDetails      Diagnostics[Retry]            `json:"retryDiagnostics"`
		LastRun           *Run                          `json:"lastRun"`
	} `json:"indexer"`
}

// Progress describes a scan or a replay that needs further passes.
type Progress struct {
	Replay      bool  `json:"replay"`
	ScannedToTx int64 `json:"scannedToTx"`
	TargetTx    int64 `json:"targetTx"`
}

// Diagnostics counts all the rows of a table, and lists the latest.
type Diagnostics[T any] struct {
	Scope  string           `json:"scope"`
	Total  int64            `json:"total"`
	ByCode map[string]int64 `json:"byCode"`
	ByKind map[string]int64 `json:"byKind,omitzero"`
	Query  struct {
		Locator *string `json:"locator"`
		Limit   int     `json:"limit"`
	} `json:"query"`
	Returned int  `json:"returned"`
	HasMore  bool `json:"hasMore"`
	Items    []T  `json:"items"`
}

// DeadLetter is a locator that gets only the retries that are left over.
type DeadLetter struct {
	Locator        string `json:"locator"`
	Kind           string `json:"kind"`
	Classification string `json:"classification"`
	Code           string `json:"code"`
	Message        string `json:"message"`
	Attempts       int64  `json:"attempts"`
	FirstSeenAt    int64  `json:"firstSeenAt"`
	LastSeenAt     int64  `json:"lastSeenAt"`
	RetryState     string `json:"retryState"`
	NextTryAt      int64  `json:"nextTryAt"` // at the earliest
}

// Retry is a locator whose last read failed, or that the node kept a pass from reading.
type Retry struct {
	Locator   string `json:"locator"`
	Code      string `json:"code"`
	Message   string `json:"message"`
	Attempts  int64  `json:"attempts"`  // failures that count against it
	NextTryAt int64  `json:"nextTryAt"` // at the earliest
}

// ListingRejection is a listing that a record claimed, and why it does not stand there.
type ListingRejection struct {
	Locator     string `json:"locator"`
	Code        string `json:"code"`
	Message     string `json:"message"`
	Occurrences int64  `json:"occurrences"`
	FirstSeenAt int64  `json:"firstSeenAt"`
	LastSeenAt  int64  `json:"lastSeenAt"`
}

// Run is the record of a pass. Its error text stays in the database, since it
// may name the node.
type Run struct {
	ID              int64  `json:"id"`
	StartedAt       int64  `json:"started_at"`
	FinishedAt      *int64 `json:"finished_at"`
	FromTx          int64  `json:"from_tx"`
	ToTx            *int64 `json:"to_tx"`
	ChainTip        *int64 `json:"chain_tip"`
	Txs             int64  `json:"txs_scanned"`
	Observed        int64  `json:"artifacts_observed"`
	Failed          int64  `json:"rejected"`
	OmittedSellers  int64  `json:"omitted_sellers,omitempty"`
	OmittedBindings int64  `json:"omitted_bindings,omitempty"`
	OmittedDeals    int64  `json:"omitted_deals,omitempty"`
	Status          string `json:"status"`
	Cause           string `json:"cause,omitempty"` // of a failure: a code of Health
}

var explanations = map[string]string{
	"STORAGE_NOT_FOUND":        "The node has no program here. That is one node's word, and does not prove that none exists.",
	"STORAGE_NOT_PUBLIC":       "The program here is private. Its owner must make it public and write it again.",
	"STORAGE_RPC_UNAVAILABLE":  "The node failed when asked for this program. That says nothing about the program.",
	"STORAGE_INVALID_RESPONSE": "The node's answers for this program were not storage reads. That says nothing about the program.",
	"STORAGE_RATE_LIMITED":     "The node's quota of requests ran out before this program was read.",
	"ARTIFACT_REJECTED":        "The program's content breaks a limit. Its owner must write it again.",
	"SELLER_CLAIM_BINDING":     "This listing was claimed by someone other than its seller.",
	"OWNER_CLAIM_BINDING":      "This listing is stored by someone other than its seller.",
}

func explain(code string) string { return cmp.Or(explanations[code], "The program could not be read.") }

// Status lists at most limit items in each diagnostic, and only those of the
// locator if that is not empty.
func (ix *Indexer) Status(ctx context.Context, locator string, limit int) (s Status, err error) {
	var st state
	if err := view(ctx, ix.index, func(t *txn) {
		st = t.state()
		s.Health = ix.health(t, st)
		next := max(ix.cfg.Now().UnixMilli(), ix.nextPass.Load(), st.pausedUntil)
		t.diagnose(&s, locator, limit, next)
		s.Indexer.Artifacts, _ = t.countArtifacts(ix.tally.count(t, t.state().generatedAt).artifacts)
	}); err != nil {
		return Status{}, err
	}
	s.GeneratedAt, s.SyncedToTx, s.CursorAdvancedAt = st.generatedAt, st.cursor, st.cursorAdvancedAt
	s.StallSeconds = ix.stallSeconds()
	if st.cursorAdvancedAt != nil {
		s.SecondsSinceAdvance = new(max(0, ix.cfg.Now().UnixMilli()-*st.cursorAdvancedAt) / 1000)
	}
	tip, answers := ix.liveTip(st)
	if answers {
		s.ChainLatestTx, s.TxsBehind, s.CursorAheadBy = &tip, new(max(0, tip-st.cursor)), new(max(0, st.cursor-tip))
		s.ChainResetSuspected = &st.otherChain
		s.CursorStalled = new(st.position() < tip-ix.cfg.FinalityDepth && s.SecondsSinceAdvance != nil && *s.SecondsSinceAdvance >= s.StallSeconds)
	}
	if !answers && s.Health.OK {
		s.Health.set("NODE_SILENT")
	}
	if st.behind || st.replayCursor != nil {
		tip := *cmp.Or(s.ChainLatestTx, st.chainTip, &st.cursor)
		s.Progress = &Progress{st.replayCursor != nil, st.position(), max(st.position(), tip-ix.cfg.FinalityDepth)}
	}
	return s, nil
}

// tally counts a table's rows by the value of a column.
func (t *txn) tally(table, column string) (counts map[string]int64, total int64) {
	counts = map[string]int64{}
	var value string
	var n int64
	t.each(into{&value, &n}, func() { counts[value], total = n, total+n }, `SELECT `+column+`, count(*) FROM `+table+` GROUP BY 1`)
	return counts, total
}

// countArtifacts counts from the indexes of failed reads, since grouping the
// whole table would take too long for a route that anyone can call.
func (t *txn) countArtifacts(all int64) (byStatus, retries map[string]int64) {
	var dead, transient, scheduled, waiting int64
	t.get(into{&dead, &transient, &scheduled, &waiting}, `SELECT (SELECT count(*) FROM dead_letters),
		(SELECT count(*) FROM artifacts INDEXED BY artifacts_transient WHERE status = 'retry' AND rejection_count = 0),
		(SELECT count(*) FROM artifacts INDEXED BY artifacts_scheduled WHERE rejection_count > 0 AND deferred_at IS NULL),
		(SELECT count(*) FROM artifacts INDEXED BY artifacts_waiting WHERE deferred_at IS NOT NULL)`)
	retry := transient + scheduled + waiting
	byStatus = map[string]int64{"observed": all - dead - retry, "retry": retry, "dead-letter": dead}
	retries = map[string]int64{"transient": transient, "scheduled": scheduled, "waiting": waiting}
	for _, counts := range []map[string]int64{byStatus, retries} {
		maps.DeleteFunc(counts, func(_ string, n int64) bool { return n == 0 })
	}
	return byStatus, retries
}

func (d *Diagnostics[T]) list(scope, locator string, limit int, items []T) {
	if locator != "" {
		d.Query.Locator = &locator
	}
	d.Scope, d.Query.Limit, d.HasMore, d.Returned = scope, limit, len(items) > limit, min(len(items), limit)
	d.Items = append([]T{}, items[:d.Returned]...)
}

// retrying is a table of all that waits to be read again but the dead letters, with
// the node's failures first.
const retrying = `(SELECT locator, iif((SELECT cause FROM scan_runs WHERE status <> 'running' ORDER BY id DESC LIMIT 1) = 'RATE_LIMITED',
			'STORAGE_RATE_LIMITED', 'STORAGE_RPC_UNAVAILABLE') AS code, 0, 0 FROM owed
		WHERE locator NOT IN (SELECT locator FROM artifacts WHERE artifacts.locator = owed.locator AND status = 'retry')
	UNION ALL SELECT locator, coalesce(error_code, ''), retry_count, next_retry_at FROM artifacts INDEXED BY artifacts_transient WHERE status = 'retry' AND rejection_count = 0
	UNION ALL SELECT locator, code, 1, 0 FROM held INDEXED BY held_unanswered WHERE code IN ` + outageCodes + ` AND locator NOT IN (SELECT locator FROM artifacts)
	UNION ALL SELECT locator, coalesce(error_code, ''), retry_count + rejection_count, next_retry_at FROM artifacts INDEXED BY artifacts_scheduled WHERE rejection_count > 0 AND deferred_at IS NULL
	UNION ALL SELECT locator, coalesce(error_code, ''), retry_count + rejection_count, 0 FROM artifacts INDEXED BY artifacts_waiting WHERE deferred_at IS NOT NULL)`

func (t *txn) diagnose(s *Status, locator string, limit int, nextPass int64) {
	const latest = ` WHERE ?1 IN ('', locator) ORDER BY last_seen_at DESC, locator LIMIT ?2 + 1`
	in := &s.Indexer
	in.Storage = "sqlite-wal"

	var letters []DeadLetter
	d := DeadLetter{RetryState: "exhausted", NextTryAt: nextPass}
	t.each(into{&d.Locator, &d.Kind, &d.Code, &d.Attempts, &d.FirstSeenAt, &d.LastSeenAt}, func() {
		d.Message, d.Classification = explain(d.Code), "dacs-artifact"
		if d.Kind == "unknown" || d.Kind == "other" {
			d.Classification = "unclassified-storage"
		}
		letters = append(letters, d)
	}, `SELECT locator, kind, error_code, attempts, first_seen_at, last_seen_at FROM dead_letters`+latest, locator, limit)
	in.DeadLetterDetails.list("storage-read", locator, limit, letters)
	in.DeadLetterDetails.ByCode, in.DeadLetterDetails.Total = t.tally("dead_letters", "error_code")
	in.DeadLetterDetails.ByKind, in.DeadLetters = t.tally("dead_letters", "kind")

	var rejections []ListingRejection
	var r ListingRejection
	t.each(into{&r.Locator, &r.Code, &r.Message, &r.Occurrences, &r.FirstSeenAt, &r.LastSeenAt}, func() {
		r.Message = cmp.Or(r.Message, explain(r.Code))
		rejections = append(rejections, r)
	}, `SELECT locator, reason_code, detail, occurrences, first_seen_at, last_seen_at FROM listing_rejections`+latest, locator, limit)
	in.RejectionDetails.list("listing-registration-binding", locator, limit, rejections)
	in.RejectionDetails.ByCode, in.RejectionDetails.Total = t.tally("listing_rejections", "reason_code")

	var retries []Retry
	var y Retry
	t.each(into{&y.Locator, &y.Code, &y.Attempts, &y.NextTryAt}, func() {
		y.Message, y.NextTryAt = explain(y.Code), max(y.NextTryAt, nextPass)
		retries = append(retries, y)
	}, `SELECT * FROM `+retrying+` WHERE ?1 IN ('', locator) LIMIT ?2 + 1`, locator, limit)
	in.RetryDetails.list("storage-read", locator, limit, retries)
	in.RetryDetails.ByCode, in.RetryDetails.Total = t.tally(retrying, "code")

	var u Run
	if t.get(into{&u.ID, &u.StartedAt, &u.FinishedAt, &u.FromTx, &u.ToTx, &u.ChainTip, &u.Txs, &u.Observed, &u.Failed, &u.OmittedSellers, &u.OmittedBindings, &u.OmittedDeals, &u.Status, &u.Cause},
		`SELECT id, started_at, finished_at, from_tx, to_tx, chain_tip, txs_scanned, artifacts_observed, rejected,
			omitted_sellers, omitted_bindings, omitted_deals, status, cause FROM scan_runs ORDER BY id DESC LIMIT 1`) {
		in.LastRun = &u
	}
}
