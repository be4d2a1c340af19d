// Package dacs is the DACS indexer as a pure state machine: spec/indexer.md, from section 17
// on, with no regard for speed. Tests compare the real indexer with it.
//
// There is no JSON and no cryptography. An artifact is a struct that says who
// signed it and whether it is valid, and a party is any string, which stands
// for both its claim and its name as an owner.
//
// Call [New], then [Indexer.Pass] with the time in Unix milliseconds and the
// chain as it then is. An interrupted pass is one that never happened
// (DX-SCAN-1). An Indexer is for one goroutine.
package dacs

import (
	"maps"
	"slices"
	"strings"
)

// Bounds are those at the head of spec/indexer.md.
type Bounds struct {
	Markers, Bindings, Copies                      int
	Retries, RejectedReads, Slots, DeadLetterAfter int
	MaxTxs, Finality, ReplayDepth                  int
	Patience, Audits                               int
}

// An Indexer holds registrations, and what passes have learned from a chain.
type Indexer struct {
	bounds        Bounds
	registrations []Registration
	revoked       map[string]string // the verified marker, by listing hash
	learned
}

// learned is all that a reset forgets.
type learned struct {
	passed                []Tx // the transactions up to the cursor
	tip                   int
	tipSince              int64
	otherChain, replaying bool

	scanned map[string]Program // each program that a scan found, and that is not gone
	owed    []string
	witness string
	held    map[string]Program // the node's last word on each that is kept
	doubted map[string]bool
	cited   map[string]int // those that the last build asked for, with their turns
	builds  int

	retries map[string]Retry
	line    []string

	queues map[string][]Candidate

	bindings   map[side][]Binding
	overflowed map[side]bool
	crowded    []side // those that only registrations overflow

	deals   []Deal // as scanned
	catalog Catalog
}

func nothingLearned() learned {
	return learned{
		scanned: map[string]Program{}, held: map[string]Program{}, doubted: map[string]bool{}, cited: map[string]int{},
		retries: map[string]Retry{},
		queues:  map[string][]Candidate{}, bindings: map[side][]Binding{}, overflowed: map[side]bool{},
	}
}

// New returns an indexer that has made no pass.
func New(b Bounds) *Indexer {
	return &Indexer{bounds: b, revoked: map[string]string{}, learned: nothingLearned()}
}

// Register submits a registration, and reports whether it was taken (DX-CAT-4).
func (ix *Indexer) Register(g Registration) bool {
	i := slices.IndexFunc(ix.registrations, func(held Registration) bool { return held.Claim == g.Claim })
	switch {
	case slices.ContainsFunc(g.Bindings, func(b Binding) bool { return !b.Valid }), i >= 0 && !g.OwnerSigned:
		return false
	case i >= 0:
		ix.registrations[i] = g
	default:
		ix.registrations = append(ix.registrations, g)
	}
	return true
}

// An Outcome tells what a pass did, and the state that it left.
type Outcome struct {
	Reset    bool
	Failed   bool                     // by the node
	Paged    bool                     // if not, the pass changed nothing, and the rest is empty
	Scanned  []string                 // in order
	Examined map[string][]Examination // by listing hash, for each that had a turn
	Reads    map[string]int           // by locator, each try counted

	Cursor  int
	Owed    []string
	Queues  map[string][]Candidate // by listing hash, front first
	Retries map[string]Retry       // of each locator whose last scan failed
	Line    []string               // those of them that wait, front first
	Deals   []Deal                 // as scanned, those with no seller too
	Catalog Catalog
}

type pass struct {
	*Indexer
	now     int64
	chain   Chain
	out     Outcome
	asked   map[string]bool // by the build
	fetched map[string]Program
}

// Pass makes one pass.
func (ix *Indexer) Pass(now int64, chain Chain) Outcome {
	p := &pass{Indexer: ix, now: now, chain: chain, asked: map[string]bool{}, fetched: map[string]Program{}}
	p.out = Outcome{Examined: map[string][]Examination{}, Reads: map[string]int{}}
	fresh, replayed, behind, ok := p.window()
	if !ok {
		return Outcome{Failed: true}
	}
	p.dropRegisteredBindings()
	p.scan(fresh, replayed)
	p.storeRegisteredBindings()
	if !p.replaying || !behind && !p.out.Failed {
		p.replaying = false
		p.buildCatalog()
		p.noteCited()
	}

	p.out.Paged, p.out.Cursor, p.out.Owed, p.out.Queues = true, p.cursor(), slices.Clone(ix.owed), map[string][]Candidate{}
	for hash, queue := range ix.queues {
		p.out.Queues[hash] = slices.Clone(queue)
	}
	p.out.Retries, p.out.Line, p.out.Deals = maps.Clone(ix.retries), slices.Clone(ix.line), slices.Clone(ix.deals)
	p.out.Catalog = Catalog{slices.Clone(ix.catalog.Records), slices.Clone(ix.catalog.Listings), slices.Clone(ix.catalog.Deals)}
	return p.out
}

// look returns what a read would give, without counting one.
func (p *pass) look(locator string) Program {
	switch program, ok := p.chain.Programs[locator]; {
	case p.chain.Outage != "":
		return Program{Failure: p.chain.Outage}
	case !ok:
		return Program{Failure: NotFound}
	case program.Failure != "":
		return Program{Failure: program.Failure}
	default:
		program.Name = plain(program.Name)
		return program
	}
}

// classify is DX-SCAN-5. The kind is "listing", "buyer" or "seller" for a copy
// of the job, or empty for what gives the catalog no entry of its own.
func classify(p Program) (kind, job string) {
	_, marker := p.Data.(Marker)
	_, listing := p.Data.(Listing)
	if b, ok := p.Data.(Binding); ok && b.Valid || marker {
		return "", ""
	}
	if listing || strings.HasPrefix(p.Name, "dacs1:listing:") || strings.HasPrefix(p.Name, "dacs1-") {
		return "listing", ""
	}
	if c, ok := p.Data.(Copy); ok && c.Role == "seller" {
		return "seller", c.Job
	} else if ok {
		return "buyer", c.Job
	}
	if job, ok := strings.CutPrefix(p.Name, "dacs5:bundle:seller:"); ok {
		return "seller", job
	}
	if job, ok := strings.CutPrefix(p.Name, "dacs5:bundle:"); ok {
		return "buyer", job
	}
	return "", ""
}

// named returns the locators at which scans found an owner's name.
func (ix *Indexer) named(owner, text string) []string {
	return keep(slices.Collect(maps.Keys(ix.scanned)), func(l string) bool { return ix.scanned[l].Owner == owner && ix.scanned[l].Name == plain(text) })
}

// plain and duplicate are DX-DUP-1.
func plain(text string) string { return strings.ReplaceAll(text, "%3A", ":") }

func (ix *Indexer) duplicate(owner, text string) bool {
	return len(ix.named(owner, text)) > 1
}

// Locate returns where scans found an owner's program. The locator is empty if
// there is none, or if the name is a duplicate (DX-DUP-2).
func (ix *Indexer) Locate(owner, programName string) (locator string, duplicate bool) {
	if found := ix.named(owner, programName); len(found) == 1 {
		return found[0], false
	}
	return "", ix.duplicate(owner, programName)
}

func keep[T any](all []T, wanted func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(all), func(v T) bool { return !wanted(v) })
}

func first[T any](n int, all []T) []T { return all[:min(n, len(all))] }
