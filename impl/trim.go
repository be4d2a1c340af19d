package impl

import (
	"errors"
	"fmt"
	"strings"

	"github.com/signeddir/signeddir/internal/directory/store"
	"github.com/signeddir/signeddir/wire"
)

// ErrWouldDelete means that [Open] was given a lower TTL or cap than the folder
// last had, or fewer pinned authors, which would delete live records. Nothing was
// deleted. The error's text names the setting, both values and the count. See
// [WithAllowDeletion].
var ErrWouldDelete = errors.New("the new settings would delete live records")

// planTrim is RUN-3. It returns what a start must delete, in order, in a batch
// that may be too big to commit.
func (d *Directory) planTrim() *batch {
	b := d.newBatch()
	// Expired records are the first to make room, whatever the horizon.
	shed := func(oldest, newest *entry, why cause) {
		if d.rules.expired(b.now, oldest.Timestamp) {
			b.drop(oldest, expiry)
		} else {
			b.drop(d.rules.excess(b.now, oldest, newest), why)
		}
	}
	for e := b.oldest(); e != nil && d.rules.expired(b.horizon, e.Timestamp); e = b.oldest() {
		b.drop(e, expiry)
	}
	for author, own := range d.index.authors {
		if int64(len(own)) <= d.rules.MaxEntriesPerAuthor {
			continue
		}
		for own = b.history(author); int64(len(own)) > d.rules.MaxEntriesPerAuthor; own = b.history(author) {
			shed(own[0], own[len(own)-1], superseded)
		}
	}
	for int64(b.len()) > d.rules.MaxTotalEntries {
		shed(b.oldest(), b.newest(), capacity)
	}
	return b
}

// losses is RUN-4. For each setting that is lower than it last was, it says how
// many live records that costs, if any. It adds to the plan those that a lower
// TTL makes expire.
func (d *Directory) losses(plan *batch, last wire.Settings, lists summary) (texts []string) {
	before := rules{last}
	shortened := func(e *entry) bool {
		return d.rules.expired(plan.now, e.Timestamp) && !before.expired(plan.now, e.Timestamp)
	}
	var lost [damage]int
	for _, r := range plan.removed {
		if r.why != expiry || shortened(r.entry) {
			lost[r.why]++
		}
	}
	if d.rules.TTLSeconds < last.TTLSeconds {
		for _, e := range d.feed.entries.Values() {
			if !plan.gone[e] && shortened(e) {
				plan.drop(e, expiry)
				lost[expiry]++
			}
		}
	}
	for _, s := range []struct {
		name      string
		was, is   int64
		deletions int
	}{
		{"ttlSeconds", last.TTLSeconds, d.rules.TTLSeconds, lost[expiry]},
		{"maxEntriesPerAuthor", last.MaxEntriesPerAuthor, d.rules.MaxEntriesPerAuthor, lost[superseded]},
		{"maxTotalEntries", last.MaxTotalEntries, d.rules.MaxTotalEntries, lost[capacity]},
	} {
		if s.is < s.was && s.deletions > 0 {
			texts = append(texts, fmt.Sprintf("%s was %d and is now %d, which deletes %d of %d", s.name, s.was, s.is, s.deletions, d.feed.entries.Len()))
		}
	}
	if p := d.policy.Load(); lost[capacity] > 0 && lists.Pinned > 0 && p.summary != lists && d.rules.MaxTotalEntries >= last.MaxTotalEntries {
		texts = append(texts, fmt.Sprintf("pinnedAuthors had %d keys and now has %d, and those that are left out count towards maxTotalEntries, which deletes %d of %d",
			lists.Pinned, len(p.pinned), lost[capacity], d.feed.entries.Len()))
	}
	return texts
}

// trim brings the directory within its settings, unless that would lose what
// the operator has not agreed to lose.
func (d *Directory) trim(last wire.Settings, lists summary) error {
	plan := d.planTrim()
	losses := strings.Join(d.losses(plan, last, lists), "; ")
	if losses != "" && !d.options.AllowDeletion {
		return fmt.Errorf("%w: %s", ErrWouldDelete, losses)
	}
	for rest, first := plan.removed, true; first || len(rest) > 0; first = false {
		n := min(len(rest), store.MaxDeletes)
		err := d.runChore(func(b *batch) {
			for _, r := range rest[:n] {
				b.drop(r.entry, r.why)
			}
		})
		if errors.Is(err, ErrNoSpace) && d.withinCaps() {
			return nil // Reads can begin, and the sweeper does the rest once there is room.
		} else if err != nil {
			return err
		}
		rest = rest[n:]
	}
	if losses != "" {
		d.options.Logger.Warn("live records were deleted to fit the new settings", "cause", losses)
	}
	return nil
}

func (d *Directory) withinCaps() bool {
	for _, own := range d.index.authors {
		if int64(len(own)) > d.rules.MaxEntriesPerAuthor {
			return false
		}
	}
	return int64(d.index.len()) <= d.rules.MaxTotalEntries
}
