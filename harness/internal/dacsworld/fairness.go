package dacsworld

// The guarantees of fairness, checked after every pass on what the real indexer
// showed. The model has no part in them, so a rule that is unfair fails here
// even if model and indexer both follow it.

import (
	"maps"
	"slices"
	"time"

	dmodel "github.com/signeddir/signeddir/model/dacs"
)

// checkRevocationsLast holds across resets too.
func (w *World) checkRevocationsLast(now dmodel.Outcome) {
	for _, l := range now.Catalog.Listings {
		if w.revoked[l.Hash] && l.RevokedBy == "" {
			w.t.Fatalf("DX-QUEUE-4: the revocation of %s was undone", l.Locator)
		}
		_, markerOnChain := w.Programs[l.RevokedBy]
		w.met.Note(w.revoked[l.Hash] && w.resets > 0 && !markerOnChain, "revocation outlives a reset")
		w.revoked[l.Hash] = l.RevokedBy != ""
	}
}

// checkQueueGuarantees gives each pending candidate the deadline that DX-G-2 or
// DX-G-3 promises, and counts its turns down.
func (w *World) checkQueueGuarantees(now dmodel.Outcome, chain dmodel.Chain) {
	for hash, queue := range w.Last.Queues {
		for _, c := range queue {
			i := slices.IndexFunc(now.Queues[hash], func(d dmodel.Candidate) bool { return d.Locator == c.Locator })
			if i < 0 || c.State == "verified" && now.Queues[hash][i].State != "verified" {
				w.t.Fatalf("DX-QUEUE-4: the %s candidate %s was dropped or undone", c.State, c.Locator)
			}
		}
	}
	hadTurn := map[string]bool{}
	for _, l := range now.Catalog.Listings {
		if l.RevokedBy != "" {
			continue
		}
		signer, _ := chain.Programs[l.Locator].Data.(dmodel.Listing)
		for _, c := range now.Queues[l.Hash] {
			m, _ := chain.Programs[c.Locator].Data.(dmodel.Marker)
			valid := chain.Programs[c.Locator].Failure == "" && m.Valid && m.ListingHash == l.Hash && m.Signer == signer.Signer
			valid = valid && !w.Unread(now, c.Locator) && !w.Unread(now, l.Locator)
			if c.State == "verified" || valid && wasExamined(now, l.Hash, c.Locator) {
				w.t.Fatalf("DX-G-2, DX-QUEUE-4: %s is active, though the valid marker %s was examined", l.Locator, c.Locator)
			}
		}
		if !hadTurn[l.Hash] {
			hadTurn[l.Hash] = true
			w.countTurn(now, l.Hash, l.Seller)
		}
	}
}

func wasExamined(o dmodel.Outcome, hash, locator string) bool {
	return slices.ContainsFunc(o.Examined[hash], func(e dmodel.Examination) bool { return e.Locator == locator })
}

func (w *World) countTurn(now dmodel.Outcome, hash, owner string) {
	// Those that were examined stood ahead of those that were passed over.
	var passedOver []dmodel.Candidate
	ahead, owners := map[bool]int{}, 0
	for _, c := range now.Queues[hash] {
		switch {
		case wasExamined(now, hash, c.Locator):
			ahead[c.Owner == owner]++
			delete(w.turnsLeft, [2]string{hash, c.Locator})
		case c.State == "pending":
			passedOver = append(passedOver, c)
		default:
			continue
		}
		if c.Owner == owner {
			owners++
		}
	}
	for _, c := range passedOver {
		key, own := [2]string{hash, c.Locator}, c.Owner == owner
		if _, counting := w.turnsLeft[key]; !counting && own {
			w.turnsLeft[key] = ahead[own]/w.bounds.Markers + 1
		} else if !counting {
			w.turnsLeft[key] = ahead[own] + 1
		}
		ahead[own]++
		if own || owners < w.bounds.Markers {
			w.turnsLeft[key]--
		}
		if w.turnsLeft[key] == 0 {
			w.t.Fatalf("%s: the candidate %s has missed its last turn", map[bool]string{true: "DX-G-2", false: "DX-G-3"}[own], c.Locator)
		}
		w.met.Note(own, "owner's candidate waits")
		w.met.Note(!own && owners < w.bounds.Markers, "other's candidate waits")
		w.met.Note(!own && owners >= w.bounds.Markers, "owner's candidates fill a turn")
	}
}

// rescanned reports whether a locator that had failed was scanned between
// two states. Any scan changes one of its counts, or a dead letter's time.
func rescanned(before, after dmodel.Outcome, locator string) bool {
	b, a := before.Retries[locator], after.Retries[locator]
	return a.Failures != b.Failures || a.Rejections != b.Rejections || a.Tried != b.Tried
}

// checkRetryGuarantees is the part of DX-G-4 that holds of each pass.
func (w *World) checkRetryGuarantees(now dmodel.Outcome, chain dmodel.Chain) {
	if now.Failed {
		return
	}
	due, scanned := map[bool]int{}, map[bool]int{}
	for locator, r := range w.Last.Retries {
		rejected := r.Rejections > 0
		if (r.State == "transient" || r.State == "scheduled") && r.Due <= w.Now() {
			due[rejected]++
		}
		if r.State != "dead letter" && rescanned(w.Last, now, locator) {
			scanned[rejected]++
		}
		program, exists := chain.Programs[locator]
		if state := now.Retries[locator].State; rejected && (!exists || program.Failure != "") && state != "scheduled" && state != "waiting" {
			w.t.Fatalf("DX-G-4: the rejected locator %s was dropped: %+v", locator, now.Retries[locator])
		}
	}
	share := map[bool]int{true: w.bounds.RejectedReads, false: w.bounds.Retries - w.bounds.RejectedReads}
	for rejected, n := range due {
		if scanned[rejected] < min(n, share[rejected]) {
			w.t.Fatalf("DX-G-4: of %d due locators (rejected: %v) %d were scanned, and their share is %d", n, rejected, scanned[rejected], share[rejected])
		}
	}
	w.met.Note(due[true] > share[true] && due[false] > share[false], "both classes exceed their share")
}

// Drain is the rest of DX-G-4: while the clock advances, and passes succeed, every
// locator that has failed is scanned again. Each pass takes at least one from the
// front of each class, and dead letters wait only until the transient ones have died.
func (w *World) Drain() {
	owed := maps.Clone(w.Last.Retries)
	w.met.Note(len(w.Last.Line) > 1, "a long line is drained")
	for passes := (w.bounds.DeadLetterAfter+1)*(len(owed)+len(w.Programs)) + w.bounds.Slots; len(owed) > 0; passes-- {
		if passes == 0 {
			w.t.Fatalf("DX-G-4: these locators starve: %v", owed)
		}
		before := w.Last
		w.Advance(time.Hour)
		w.Pass()
		if w.failed {
			return
		}
		maps.DeleteFunc(owed, func(locator string, _ dmodel.Retry) bool { return rescanned(before, w.Last, locator) })
	}
}
