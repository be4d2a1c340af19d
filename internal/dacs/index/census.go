package index

import (
	"cmp"
	"context"
	"maps"
	"sync"
)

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
