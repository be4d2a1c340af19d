package index

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/signeddir/signeddir/internal/dacs/node"
)

// Health says whether the catalog can be relied on (DX-NODE-7). The status page,
// the routes and the metrics all show this one judgement.
type Health struct {
	OK       bool   `json:"ok"`    // false while the state is "failing"
	State    string `json:"state"` // "ok", "degraded" or "failing"
	Code     string `json:"code"`
	Headline string `json:"headline"`
	Detail   string `json:"detail"`

	CatalogGeneratedAt int64  `json:"catalogGeneratedAt"` // by the last pass that succeeded, or 0
	CatalogAgeSeconds  *int64 `json:"catalogAgeSeconds"`
	UnansweredReads    int    `json:"unansweredReads"`
	PausedUntil        int64  `json:"pausedUntil,omitempty"` // by the node's quota
	NextPassAt         int64  `json:"nextPassAt,omitempty"`  // if this process makes them
}

const kept = " The catalog keeps what it had."

var conditions = map[string]struct{ state, headline, detail string }{
	"DIRECTORY_GONE": {"failing", "The data directory is gone", "It was deleted or replaced while in use. Start the indexer again."},
	"NODE_FAILED":    {"failing", "The last pass failed", "The node did not give its transactions, or its pages did not join up." + kept},
	"READS_FAILED":   {"failing", "Reads fail", "The node gives its transactions but no program, so new listings and revocations are not shown." + kept},
	"RATE_LIMITED":   {"failing", "The node's quota is spent", "Reading goes on when the node allows it, and nothing is lost." + kept},
	"NODE_BEHIND":    {"failing", "The node is behind", "Its newest transaction is older than those that were indexed." + kept},
	"OTHER_CHAIN":    {"failing", "The chain may have been reset", "The node shows another chain. If the next pass finds the same, the index starts over."},
	"PASS_FAILED":    {"failing", "The last pass failed", "The indexer's log says why." + kept},
	"NO_CATALOG":     {"failing", "No catalog yet", "The first pass has not finished."},
	"STALE":          {"failing", "The catalog is out of date", "No pass has finished for more than two intervals."},
	"NODE_SILENT":    {"failing", "The node does not answer", "It did not give its newest transaction just now." + kept},
	"CATCHING_UP":    {"degraded", "Catching up", "The scan needs more passes, so newer listings and revocations are not shown yet."},
	"SOME_READS_FAIL": {
		"degraded", "Some reads fail", "The node has not served some programs, so a listing, a revocation or part of a deal may be missing. They are asked for again.",
	},
	"OK": {"ok", "Running", "The last pass read every transaction that was final then, and the node served every program."},
}

func (h *Health) set(code string) {
	c := conditions[code]
	h.OK, h.State, h.Code, h.Headline, h.Detail = c.state != "failing", c.state, code, c.headline, c.detail
}

// causeOf returns the condition in which a fault of the node leaves the indexer.
func causeOf(fault error) string {
	switch {
	case fault == nil:
		return ""
	case errors.Is(fault, node.ErrThrottled):
		return "RATE_LIMITED"
	case errors.Is(fault, errReadsFail):
		return "READS_FAILED"
	case errors.Is(fault, errNodeBehind):
		return "NODE_BEHIND"
	case errors.Is(fault, errOtherChain):
		return "OTHER_CHAIN"
	}
	return "NODE_FAILED"
}

// stallSeconds is how long the index may stand still before that is a fault.
func (ix *Indexer) stallSeconds() int64 { return max(300, int64(2*ix.cfg.Interval/time.Second)) }

// Health does not read the node.
func (ix *Indexer) Health(ctx context.Context) (h Health, err error) {
	err = view(ctx, ix.index, func(t *txn) { h = ix.health(t, t.state()) })
	return h, err
}

func (ix *Indexer) health(t *txn, s state) Health {
	now := ix.cfg.Now().UnixMilli()
	h := Health{CatalogGeneratedAt: s.generatedAt, NextPassAt: ix.nextPass.Load()}
	if s.generatedAt > 0 {
		h.CatalogAgeSeconds = new(max(0, now-s.generatedAt) / 1000)
	}
	if s.pausedUntil > now {
		h.PausedUntil = s.pausedUntil
	}
	h.UnansweredReads = t.unanswered()
	// A pass that is running has proved nothing yet, so the one before it counts.
	var status, cause string
	var finished int64
	t.get(into{&status, &cause, &finished}, `SELECT status, cause, coalesce(finished_at, started_at) FROM scan_runs WHERE status <> 'running' ORDER BY id DESC LIMIT 1`)
	switch {
	case ix.checkFiles() != nil:
		h.set("DIRECTORY_GONE")
	case status == "failed" || ix.unrecorded.Load():
		h.set(cmp.Or(cause, "PASS_FAILED"))
	case s.generatedAt == 0:
		h.set("NO_CATALOG")
	case now-max(finished, s.generatedAt) > 1000*ix.stallSeconds():
		h.set("STALE")
	case s.behind || s.replayCursor != nil:
		h.set("CATCHING_UP")
	case h.UnansweredReads > 0:
		h.set("SOME_READS_FAIL")
	default:
		h.set("OK")
	}
	return h
}
