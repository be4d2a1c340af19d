package index

import (
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"time"
)

// Config describes an indexer. Start from Defaults.
type Config struct {
	Dir string // holds the databases; created if need be
	RPC string // the node's base URL; empty if nothing will be read

	ReplayDepth   int64         // transactions behind the cursor that each pass reads again
	FinalityDepth int64         // transactions behind the tip that are left for later
	MaxTxs        int64         // new transactions in one pass
	Interval      time.Duration // between the passes of Run
	Parallel      int64         // storage reads at once

	Bounds

	Transport http.RoundTripper   // nil is the network
	Now       func() time.Time    // a pass takes all its decisions at the time of its start
	Sleep     func(time.Duration) // the pause between the tries of a read

	// Hook, if set, is called at each Event of a pass or an import, one call
	// at a time. An error ends the work as a database error would.
	Hook func(Event) error
}

// Bounds holds the limits of the rules, so that tests can reach them quickly.
type Bounds struct {
	MarkersPerListing int // candidates examined for a listing in a pass
	BindingsPerSigner int // bindings kept for a job, role and signer
	CopiesPerSide     int // distinct addresses that one party may bind
	RetryReads        int // retries in a pass
	RejectedReads     int // how many of those may be of rejected locators
	RejectedSlots     int // rejected locators that are scheduled at once
	DeadLetterAfter   int // transient failures in a row
	Patience          int // outages in a row before a pass checks that the node answers at all
	Audits            int // cited programs read again in a pass, at the default interval
	Fetches           int // programs that a build may ask for and no scan has kept, likewise
	PageSize          int // transactions in a request
	Registrations     int // that Register accepts, besides those of sellers with a listing
	Unsigned          int // how many of those may lack the owner's signature
	UnlistedDeals     int // that the registrations of sellers with no listing may declare, in all
}

const defaultInterval = 15 * time.Minute

// share scales a bound on requests down with the interval, so that frequent passes
// spend no more of a day's quota on it.
func (c *Config) share(bound int) int {
	const least = 8
	return min(bound, max(least, int(time.Duration(bound)*min(c.Interval, defaultInterval)/defaultInterval)))
}

// Defaults returns the standard settings.
func Defaults() Config {
	return Config{
		ReplayDepth: 2, FinalityDepth: 2, MaxTxs: 100_000, Interval: defaultInterval, Parallel: 8,
		Bounds: Bounds{
			MarkersPerListing: 16, BindingsPerSigner: 32, CopiesPerSide: 8,
			RetryReads: 100, RejectedReads: 20, RejectedSlots: 1000, DeadLetterAfter: 5,
			Patience: 16, Audits: 400, Fetches: 400, PageSize: 100, Registrations: 2000, Unsigned: 200, UnlistedDeals: 10_000,
		},
		Now: time.Now, Sleep: time.Sleep,
	}
}

// FromEnv returns the defaults as changed by the environment.
func FromEnv(getenv func(string) string) (Config, error) {
	c := Defaults()
	c.Dir, c.RPC = getenv("DACS_DIRECTORY_DATA"), getenv("DEMOS_RPC")
	seconds := int64(c.Interval / time.Second)
	for _, v := range []struct {
		name        string
		to          *int64
		least, most int64
	}{
		{"DACS_SCAN_REPLAY_DEPTH", &c.ReplayDepth, 0, 1e9},
		{"DACS_SCAN_FINALITY_DEPTH", &c.FinalityDepth, 0, 1e9},
		{"DACS_SCAN_MAX_TXS", &c.MaxTxs, 1, 1e9},
		{"DACS_SCAN_PARALLEL", &c.Parallel, 1, 64},
		{"DACS_INDEX_INTERVAL_SECONDS", &seconds, 1, 1e9},
	} {
		if text := getenv(v.name); text != "" {
			n, err := strconv.ParseInt(text, 10, 64)
			if err != nil || n < v.least || n > v.most {
				return Config{}, fmt.Errorf("%s is %q, but must be a whole number from %d to %d", v.name, text, v.least, v.most)
			}
			*v.to = n
		}
	}
	c.Interval = time.Duration(seconds) * time.Second
	return c, nil
}

// Event is a point at which a pass or an import can be watched or interrupted.
type Event struct {
	// Kind is "sql" before a statement, "commit" before a commit, "committed"
	// after one, and "marker" once a revocation candidate has been examined.
	Kind string

	SQL  string
	Args []any

	ListingHash, Locator string
	Verdict              string // "verified", "rejected" or "unreadable"
}

// ErrCrash, from a Hook, leaves the database as the death of the process would.
var ErrCrash = errors.New("simulated crash")

// Work counts what a pass did. While the node answers, none of it depends on timing.
type Work struct {
	Statements int64 // SQL statements
	Rows       int64 // rows that they returned or changed
	NodeCalls  int64
	Reads      int64 // storage reads, each try counted

	// Artifacts put to verification, by kind.
	Listings, Markers, Agreements, Bindings, Bundles int64
}

func (w *Work) add(more Work) {
	w.Statements += more.Statements
	w.Rows += more.Rows
	w.NodeCalls += more.NodeCalls
	w.Reads += more.Reads
	w.Listings += more.Listings
	w.Markers += more.Markers
	w.Agreements += more.Agreements
	w.Bindings += more.Bindings
	w.Bundles += more.Bundles
}
