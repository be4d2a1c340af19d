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
		large := ix.tally.count(t, s.generatedAt)
		c.Artifacts, c.Retries = t.countArtifacts(large.artifacts)
		c.Candidates = large.candidates
	})
	return c, err
}

// A tally counts the large tables once for each pass or import. Strangers fill
// them, and anyone can ask for the counts.
type tally struct {
	mu      sync.Mutex
	version indexVersion
	counts  largeCounts
}

type largeCounts struct {
	artifacts  int64
	candidates map[string]int64 // by state
}

type indexVersion struct {
	generatedAt, run int64
	status           string
}

func (c *tally) count(t *txn, generatedAt int64) (counts largeCounts) {
	v := indexVersion{generatedAt: generatedAt}
	t.get(into{&v.run, &v.status}, `SELECT id, status FROM scan_runs ORDER BY id DESC LIMIT 1`)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.counts.candidates == nil || c.version != v {
		counts.candidates, _ = t.tally("revocation_candidates", "state")
		t.get(into{&counts.artifacts}, `SELECT count(*) FROM artifacts`)
		if t.err != nil {
			return counts
		}
		c.version, c.counts = v, counts
	}
	return largeCounts{c.counts.artifacts, maps.Clone(c.counts.candidates)}
}
