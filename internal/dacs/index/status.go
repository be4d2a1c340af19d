package index

import (
	"cmp"
	"context"
	"maps"
	"sync"
	"time"
)

// Status is the indexer's report on itself. What needs the live tip is nil
// while the node is down.
type Status struct {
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

// DeadLetter is a locator that is read again only if the chain mentions it.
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
}

// ListingRejection is a valid listing that a record claimed, but is not its own.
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
}

var explanations = map[string]string{
	"STORAGE_NOT_FOUND":        "The node has no program here. That is one node's word, and does not prove that none exists.",
	"STORAGE_NOT_PUBLIC":       "The program here is private. Its owner must make it public and write it again.",
	"STORAGE_RPC_UNAVAILABLE":  "The node kept failing when asked for this program.",
	"STORAGE_INVALID_RESPONSE": "The node's answers for this program were not storage reads.",
	"SELLER_CLAIM_BINDING":     "This listing was claimed by someone other than its seller.",
	"OWNER_CLAIM_BINDING":      "This listing is stored by someone other than its seller.",
}

func explain(code string) string { return cmp.Or(explanations[code], "The program could not be read.") }

// tipTimeout keeps the status responsive while the node hangs.
const tipTimeout = 5 * time.Second

// Status lists at most limit items in each diagnostic, and only those of the
// locator if that is not empty.
func (ix *Indexer) Status(ctx context.Context, locator string, limit int) (s Status, err error) {
	var st state
	if err := view(ctx, ix.index, func(t *txn) {
		st = t.state()
		t.diagnose(&s, locator, limit)
	}); err != nil {
		return Status{}, err
	}
	s.GeneratedAt, s.SyncedToTx, s.CursorAdvancedAt = st.generatedAt, st.cursor, st.cursorAdvancedAt
	s.StallSeconds = max(300, int64(2*ix.cfg.Interval/time.Second))
	if st.cursorAdvancedAt != nil {
		s.SecondsSinceAdvance = new(max(0, ix.cfg.Now().UnixMilli()-*st.cursorAdvancedAt) / 1000)
	}
	if tip, ok := ix.liveTip(ctx); ok {
		s.ChainLatestTx, s.TxsBehind, s.CursorAheadBy = &tip, new(max(0, tip-st.cursor)), new(max(0, st.cursor-tip))
		s.ChainResetSuspected = new(st.cursor-tip >= ix.cfg.ResetThreshold)
		s.CursorStalled = new(st.position() < tip-ix.cfg.FinalityDepth && s.SecondsSinceAdvance != nil && *s.SecondsSinceAdvance >= s.StallSeconds)
	}
	if st.behind || st.replayCursor != nil {
		tip := *cmp.Or(s.ChainLatestTx, st.chainTip, &st.cursor)
		s.Progress = &Progress{st.replayCursor != nil, st.position(), max(0, tip-ix.cfg.FinalityDepth)}
	}
	return s, nil
}

func (ix *Indexer) liveTip(ctx context.Context) (tip int64, ok bool) {
	if ix.node == nil {
		return 0, false
	}
	ctx, cancel := context.WithTimeout(ctx, tipTimeout)
	defer cancel()
	tip, err := ix.node.Tip(ctx)
	return tip, err == nil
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
func (t *txn) countArtifacts() (byStatus, retries map[string]int64) {
	var all, dead, transient, scheduled, waiting int64
	t.get(into{&all, &dead, &transient, &scheduled, &waiting}, `SELECT (SELECT count(*) FROM artifacts),
		(SELECT count(*) FROM dead_letters CROSS JOIN artifacts USING (locator) WHERE status = 'dead-letter'),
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

func (t *txn) diagnose(s *Status, locator string, limit int) {
	const latest = ` WHERE ?1 IN ('', locator) ORDER BY last_seen_at DESC, locator LIMIT ?2 + 1`
	in := &s.Indexer
	in.Storage = "sqlite-wal"
	in.Artifacts, _ = t.countArtifacts()

	var letters []DeadLetter
	d := DeadLetter{RetryState: "exhausted"}
	t.each(into{&d.Locator, &d.Kind, &d.Code, &d.Attempts, &d.FirstSeenAt, &d.LastSeenAt}, func() {
		if d.Message, d.Classification = explain(d.Code), "dacs-artifact"; d.Kind == "unknown" || d.Kind == "other" {
			d.Classification = "unclassified-storage"
		}
		letters = append(letters, d)
	}, `SELECT locator, kind, error_code, attempts, first_seen_at, last_seen_at FROM dead_letters`+latest, locator, limit)
	in.DeadLetterDetails.list("storage-read", locator, limit, letters)
	in.DeadLetterDetails.ByCode, in.DeadLetterDetails.Total = t.tally("dead_letters", "error_code")
	in.DeadLetterDetails.ByKind, in.DeadLetters = t.tally("dead_letters", "kind")

	var rejections []ListingRejection
	var r ListingRejection
	t.each(into{&r.Locator, &r.Code, &r.Occurrences, &r.FirstSeenAt, &r.LastSeenAt}, func() {
		r.Message = explain(r.Code)
		rejections = append(rejections, r)
	}, `SELECT locator, reason_code, occurrences, first_seen_at, last_seen_at FROM listing_rejections`+latest, locator, limit)
	in.RejectionDetails.list("listing-registration-binding", locator, limit, rejections)
	in.RejectionDetails.ByCode, in.RejectionDetails.Total = t.tally("listing_rejections", "reason_code")

	var u Run
	if t.get(into{&u.ID, &u.StartedAt, &u.FinishedAt, &u.FromTx, &u.ToTx, &u.ChainTip, &u.Txs, &u.Observed, &u.Failed, &u.OmittedSellers, &u.OmittedBindings, &u.OmittedDeals, &u.Status},
		`SELECT id, started_at, finished_at, from_tx, to_tx, chain_tip, txs_scanned, artifacts_observed, rejected,
			omitted_sellers, omitted_bindings, omitted_deals, status FROM scan_runs ORDER BY id DESC LIMIT 1`) {
		in.LastRun = &u
	}
}

// Census counts what the index holds, for metrics.
type Census struct {
	Cursor, ChainTip, GeneratedAt int64
	Artifacts                     map[string]int64 // by status
	Candidates                    map[string]int64 // by state
	Retries                       map[string]int64 // transient, scheduled and waiting
}

// Census does not read the node.
func (ix *Indexer) Census(ctx context.Context) (c Census, err error) {
	err = view(ctx, ix.index, func(t *txn) {
		s := t.state()
		c.Cursor, c.ChainTip, c.GeneratedAt = s.cursor, *cmp.Or(s.chainTip, new(int64)), s.generatedAt
		c.Artifacts, c.Retries = t.countArtifacts()
		c.Candidates = ix.candidates.count(t, s.generatedAt)
	})
	return c, err
}

// A candidateTally counts the revocation queue once for each pass or import.
// Strangers fill that table, and anyone can ask for the count.
type candidateTally struct {
	mu      sync.Mutex
	version indexVersion
	byState map[string]int64
}

type indexVersion struct {
	generatedAt, run int64
	status           string
}

func (c *candidateTally) count(t *txn, generatedAt int64) map[string]int64 {
	v := indexVersion{generatedAt: generatedAt}
	t.get(into{&v.run, &v.status}, `SELECT id, status FROM scan_runs ORDER BY id DESC LIMIT 1`)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.byState == nil || c.version != v {
		byState, _ := t.tally("revocation_candidates", "state")
		if t.err != nil {
			return nil
		}
		c.version, c.byState = v, byState
	}
	return maps.Clone(c.byState)
}
