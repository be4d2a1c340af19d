package index

import (
	"context"
	"encoding/json"
	"iter"
)

// bindingsPerPage is more than the parties of several deals can have.
const bindingsPerPage = 512

// BindingPages yields the stored bindings for a job, by one signer or, if that
// is empty, by any. Strangers can add any number, so they come in pages, and no
// connection is held in between. Each page is from one snapshot, and there is at
// least one.
func (ix *Indexer) BindingPages(ctx context.Context, jobID, signer string) iter.Seq2[[]json.RawMessage, error] {
	const key = `role, signer, bundle_hash, locator, content_hash`
	where := `job_id = ?1 AND (` + key + `) > (?3, ?4, ?5, ?6, ?7)`
	if signer != "" {
		where = `job_id = ?1 AND role IN ('buyer', 'orchestrator', 'seller') AND signer = ?2 AND (+` + key + `) > (?3, ?4, ?5, ?6, ?7)`
	}
	return func(yield func([]json.RawMessage, error) bool) {
		var last [5]string
		for {
			var page []json.RawMessage
			var binding string
			err := view(ctx, ix.index, func(t *txn) {
				t.each(into{&last[0], &last[1], &last[2], &last[3], &last[4], &binding}, func() { page = append(page, json.RawMessage(binding)) },
					`SELECT `+key+`, json FROM bindings WHERE `+where+` ORDER BY `+key+` LIMIT ?8`,
					jobID, signer, last[0], last[1], last[2], last[3], last[4], bindingsPerPage)
			})
			if !yield(page, err) || err != nil || len(page) < bindingsPerPage {
				return
			}
		}
	}
}
