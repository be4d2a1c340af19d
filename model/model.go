// Package model is the signed directory as a pure state machine: SPEC.md,
// sections 1 to 7 and the optional features, in the same order and with no regard
// for speed. Tests compare real relays with it.
//
// Call [New], then the operations, giving each the time in Unix seconds. There
// is no I/O and no concurrency; a Directory is for one goroutine.
package model

import (
	"bytes"
	"cmp"
	"maps"
	"net/netip"
	"slices"
)

// Settings are those of SPEC.md, section 2.
type Settings struct {
	Enabled                   bool
	MaxEntryBytes             int64
	TTLSeconds                int64
	MaxEntriesPerAuthor       int64
	PublishRatePerMinute      int64
	MaxTotalEntries           int64
	ClockSkewToleranceSeconds int64

	// MaxSources is the size of the rate limiter's table (RATE-4). Zero stands
	// for a table that never fills.
	MaxSources int64
}

// An Answer is the outcome of a publish (PUB-18). Rule is the id of the row of
// SPEC.md that decided it.
type Answer struct {
	Status            string
	Rule              string
	Now               int64
	ToleranceSeconds  int64
	HeldTimestamp     int64
	RetryAfterSeconds int64
}

// An Entry is a held record and its position in the feed.
type Entry struct {
	Record
	Position int64
	Charge   netip.Prefix // as in [Place]
}

// A Directory is the whole state of one relay.
type Directory struct {
	settings Settings
	policy   Policy
	held     []Entry // least recently used first
	swept    []Place // those that were in grace at the last sweep
	head     int64   // the last position given out

	attempts  map[string][]int64 // the times of each tracked source's attempts
	shared    []int64            // the attempts of untracked sources
	lastCheck int64              // when a publish last reached PUB-5
}

// New returns an empty directory.
func New(s Settings) *Directory {
	return &Directory{settings: s, attempts: map[string][]int64{}}
}

// Clone returns a copy that changes independently of d.
func (d *Directory) Clone() *Directory {
	c := *d
	c.held, c.shared, c.attempts = slices.Clone(d.held), slices.Clone(d.shared), maps.Clone(d.attempts)
	c.swept = slices.Clone(d.swept)
	for source, times := range c.attempts {
		c.attempts[source] = slices.Clone(times)
	}
	return &c
}

// Held returns every record not yet deleted, least recently used first. It is
// not a use.
func (d *Directory) Held() []Entry { return slices.Clone(d.held) }

// Head returns the end of the feed, where a subscription without a cursor
// starts (SUB-1).
func (d *Directory) Head() int64 { return d.head }

// expired is TIME-1.
func (d *Directory) expired(now int64, r Record) bool {
	return now > r.Timestamp+d.settings.TTLSeconds
}

// ahead is TIME-2.
func (d *Directory) ahead(now int64, r Record) bool {
	return r.Timestamp >= now+d.settings.ClockSkewToleranceSeconds
}

func (d *Directory) visible(now int64, r Record) bool {
	return !d.expired(now, r) && !d.ahead(now, r)
}

// Publish is the table of section 3.
func (d *Directory) Publish(now int64, source string, r Record) Answer {
	if refusal, ok := d.Admit(now, source, r); !ok {
		return refusal
	}
	return d.Store(now, source, r)
}

// Admit is the first step of a publish (PUB-19): the rows up to the rate limit.
func (d *Directory) Admit(now int64, source string, r Record) (refusal Answer, ok bool) {
	if refusal, ok := d.screen(source, r); !ok {
		return refusal, false
	}
	skew := max(now-r.Timestamp, r.Timestamp-now)
	if skew >= d.settings.ClockSkewToleranceSeconds || d.expired(now, r) {
		return d.withClock(now, "bad_timestamp", "PUB-4"), false
	}
	if wait := d.attempt(now, quota(source)); wait > 0 {
		return Answer{Status: "rate_limited", Rule: "PUB-5", RetryAfterSeconds: wait}, false
	}
	return Answer{}, true
}

// Store is the second step of a publish that [Directory.Admit] let through.
func (d *Directory) Store(now int64, source string, r Record) Answer {
	return d.store(now, source, r, false)
}

// Replicate is the table of section 3 with the changes of section 7.
func (d *Directory) Replicate(now int64, r Record) Answer {
	if refusal, ok := d.screen("", r); !ok {
		return refusal
	}
	if !d.visible(now, r) {
		return d.withClock(now, "bad_timestamp", "REP-3")
	}
	return d.store(now, "", r, true)
}

func (d *Directory) screen(source string, r Record) (refusal Answer, ok bool) {
	switch {
	case !d.settings.Enabled:
		return Answer{Status: "disabled", Rule: "PUB-1"}, false
	case !r.wellFormed():
		return Answer{Status: "malformed", Rule: "PUB-2"}, false
	case int64(len(r.Payload)) > d.settings.MaxEntryBytes:
		return Answer{Status: "too_large", Rule: "PUB-3"}, false
	case d.blocked(source, r):
		return Answer{Status: "blocked", Rule: "POL-2"}, false
	}
	return Answer{}, true
}

func (d *Directory) store(now int64, source string, r Record, replicated bool) Answer {
	if !r.Valid() {
		return Answer{Status: "bad_signature", Rule: "PUB-6"}
	}
	if !d.visible(now, r) {
		return d.withClock(now, "bad_timestamp", "PUB-19")
	}
	if d.blocked(source, r) { // The policy has changed since the first step.
		return Answer{Status: "blocked", Rule: "POL-2"}
	}
	own := byAuthor(d.live(now), r.Author)

	for _, e := range own {
		if e.Timestamp == r.Timestamp {
			switch bytes.Compare(r.Digest(), e.Digest()) {
			case 0:
				return Answer{Status: "duplicate", Rule: "PUB-7"}
			case -1:
				return d.replace(now, r, "PUB-8", e)
			default:
				return d.stale(now, own, "PUB-9")
			}
		}
	}

	if int64(len(own)) >= d.settings.MaxEntriesPerAuthor {
		oldest, newest := own[0], own[len(own)-1]
		switch {
		case d.ahead(now, newest.Record):
			return d.replace(now, r, "EVI-3", newest)
		case r.Timestamp > oldest.Timestamp:
			return d.replace(now, r, "PUB-10", oldest)
		default:
			return d.stale(now, own, "PUB-11")
		}
	}

	c := d.claim(now, source, r)
	if d.overShare(now, c) {
		return Answer{Status: "over_share", Rule: "POL-8"}
	}

	if all := d.capped(now); int64(len(all)) >= d.settings.MaxTotalEntries && !d.pinned(r.Author) {
		victim, newest := all[0], all[len(all)-1]
		switch {
		case d.ahead(now, newest.Record):
			return d.put(now, r, c, "EVI-3", newest)
		case r.Timestamp < victim.Timestamp:
			return d.withClock(now, "full", "PUB-12")
		case r.Timestamp == victim.Timestamp && replicated:
			return d.withClock(now, "full", "REP-4")
		default:
			return d.put(now, r, c, "PUB-13", victim)
		}
	}

	return d.put(now, r, c, "PUB-14")
}

// replace stores r in place of old, whose charge it inherits (POL-7).
func (d *Directory) replace(now int64, r Record, rule string, old Entry) Answer {
	return d.put(now, r, claim{charge: old.Charge}, rule, old)
}

// put stores r at the next position (FEED-1), in place of any given entry.
func (d *Directory) put(now int64, r Record, c claim, rule string, displaced ...Entry) Answer {
	for _, e := range displaced {
		d.remove(e)
	}
	// Without this, a clock that went back could revive more than a cap allows.
	d.Sweep(now)
	d.swept = filter(d.swept, func(p Place) bool { return p.Position != c.takesOver })
	d.head++
	d.held = append(d.held, Entry{r, d.head, c.charge})
	return Answer{Status: "stored", Rule: rule}
}

func (d *Directory) remove(e Entry) {
	d.held = slices.DeleteFunc(d.held, func(h Entry) bool { return h.Position == e.Position })
}

func (d *Directory) stale(now int64, own []Entry, rule string) Answer {
	visible := filter(own, func(e Entry) bool { return d.visible(now, e.Record) })
	return Answer{Status: "stale", Rule: rule, HeldTimestamp: visible[len(visible)-1].Timestamp}
}

func (d *Directory) withClock(now int64, status, rule string) Answer {
	return Answer{Status: status, Rule: rule, Now: now, ToleranceSeconds: d.settings.ClockSkewToleranceSeconds}
}

// live returns the live entries by timestamp and then by last use, so that the
// first is the victim (EVI-1).
func (d *Directory) live(now int64) []Entry {
	live := filter(d.held, func(e Entry) bool { return !d.expired(now, e.Record) })
	slices.SortStableFunc(live, func(a, b Entry) int { return cmp.Compare(a.Timestamp, b.Timestamp) })
	return live
}

// quota is RATE-2, for a source whose name is an address.
func quota(source string) string {
	switch a := address(source); {
	case a.Is4():
		return a.String()
	case a.Is6():
		return netip.PrefixFrom(a, 64).Masked().String()
	}
	return source
}

// attempt is section 5. It uses quota and returns 0, or returns how many
// seconds the source has to wait.
func (d *Directory) attempt(now int64, source string) (wait int64) {
	if now < d.lastCheck { // RATE-5
		d.attempts, d.shared = map[string][]int64{}, nil
	}
	d.lastCheck = now

	counts := func(t int64) bool { return now < t+60 } // RATE-1
	d.shared = filter(d.shared, counts)
	for s, times := range d.attempts {
		if d.attempts[s] = filter(times, counts); len(d.attempts[s]) == 0 {
			delete(d.attempts, s)
		}
	}

	times, tracked := d.attempts[source]
	if !tracked { // RATE-4
		times = slices.Clone(d.shared)
	}
	if int64(len(times)) >= d.settings.PublishRatePerMinute {
		return times[0] + 60 - now
	}
	if tracked || d.settings.MaxSources == 0 || int64(len(d.attempts)) < d.settings.MaxSources {
		d.attempts[source] = append(times, now)
	} else {
		d.shared = append(times, now)
	}
	return 0
}

// A Page is the answer to a list. Its cursor is a position.
type Page struct {
	Entries []Entry
	Cursor  int64
	More    bool
}

// List is LIST-1 to LIST-3, where the cursor `start` is 0. A subscription
// (SUB-2) is a reader that lists again and again from its last cursor. ok is
// false if the directory is disabled (READ-1). If any authors are given, it is
// as though nobody else had a record (FIL-3).
func (d *Directory) List(now, since, cursor, limit int64, authors ...[]byte) (page Page, ok bool) {
	if !d.settings.Enabled {
		return Page{}, false
	}
	if limit == 0 {
		limit = 500
	}
	limit = min(limit, 1000)

	feed := filter(d.held, func(e Entry) bool { return e.Position > cursor })
	if len(authors) > 0 {
		feed = filter(feed, func(e Entry) bool {
			return slices.ContainsFunc(authors, func(author []byte) bool { return bytes.Equal(author, e.Author) })
		})
	}
	slices.SortFunc(feed, byPosition)
	wanted := filter(feed, func(e Entry) bool { return d.visible(now, e.Record) && e.Timestamp > since })
	if int64(len(wanted)) > limit {
		return Page{wanted[:limit], wanted[limit-1].Position, true}, true
	}

	if len(wanted) > 0 {
		cursor = wanted[len(wanted)-1].Position
	}
	for _, e := range feed {
		if e.Position > cursor && d.ahead(now, e.Record) {
			return Page{wanted, e.Position - 1, false}, true
		}
	}
	return Page{wanted, d.head, false}, true
}

// Get is GET-1, and a use of what it returns (EVI-2). ok is false if the
// directory is disabled (READ-1).
func (d *Directory) Get(now int64, author []byte) (records []Record, ok bool) {
	if !d.settings.Enabled {
		return nil, false
	}
	for _, e := range slices.Backward(byAuthor(d.live(now), author)) {
		if d.visible(now, e.Record) {
			records = append(records, e.Record)
			d.remove(e)
			d.held = append(d.held, e)
		}
	}
	return records, true
}

// Sweep deletes the expired records (TIME-1), and keeps their places (POL-6).
func (d *Directory) Sweep(now int64) {
	if d.settings.Enabled {
		d.swept = d.inGrace(now)
		d.held = filter(d.held, func(e Entry) bool { return !d.expired(now, e.Record) })
	}
}

// Restart stops the directory and starts it with settings s (RUN-1 to RUN-3).
func (d *Directory) Restart(now int64, s Settings) {
	d.settings = s
	d.attempts, d.shared, d.lastCheck = map[string][]int64{}, nil, 0
	slices.SortFunc(d.held, byPosition)
	d.enforce(now)
}

// enforce removes what the settings and the policy exclude (RUN-3, POL-10).
func (d *Directory) enforce(now int64) {
	if !d.settings.Enabled {
		return
	}
	d.dropBlocked()
	d.Sweep(now)
	for _, e := range d.Held() {
		d.trim(now, byAuthor(d.live(now), e.Author), d.settings.MaxEntriesPerAuthor)
	}
	d.trim(now, d.capped(now), d.settings.MaxTotalEntries)
}

// trim evicts from entries, which are in the order of live, until n remain.
func (d *Directory) trim(now int64, entries []Entry, n int64) {
	for int64(len(entries)) > n {
		i := 0
		if last := len(entries) - 1; d.ahead(now, entries[last].Record) {
			i = last
		}
		d.remove(entries[i])
		entries = slices.Delete(entries, i, i+1)
	}
}

func byPosition(a, b Entry) int { return cmp.Compare(a.Position, b.Position) }

func byAuthor(entries []Entry, author []byte) []Entry {
	return filter(entries, func(e Entry) bool { return bytes.Equal(e.Author, author) })
}

func filter[T any](all []T, keep func(T) bool) (kept []T) {
	for _, x := range all {
		if keep(x) {
			kept = append(kept, x)
		}
	}
	return kept
}
