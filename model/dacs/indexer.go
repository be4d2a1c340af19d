// Package dacs is the DACS indexer as a pure state machine: spec/indexer.md, sections 17
// to 24, with no regard for speed. Tests compare the real indexer with it.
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
	MaxTxs, Finality, ReplayDepth, ResetThreshold  int
}

// An Indexer holds registrations, and what passes have learned from a chain.
type Indexer struct {
	bounds        Bounds
	registrations []Registration
	learned
}

// learned is all that a reset forgets.
type learned struct {
	cursor, tip int
	scanned     map[string]Program // the last successful scan of each locator
	names       map[name][]string  // every locator at which a scan found the name

	retries map[string]Retry
	line    []string

	queues  map[string][]Candidate
	revoked map[string]string // the verified marker, by listing hash

	bindings   map[side][]Binding
	overflowed map[side]bool

	deals   []Deal // as scanned
	catalog Catalog
}

func nothingLearned() learned {
	return learned{
		scanned: map[string]Program{}, names: map[name][]string{}, retries: map[string]Retry{},
		queues: map[string][]Candidate{}, revoked: map[string]string{},
		bindings: map[side][]Binding{}, overflowed: map[side]bool{},
	}
}

// New returns an indexer that has made no pass.
func New(b Bounds) *Indexer { return &Indexer{bounds: b, learned: nothingLearned()} }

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
	Scanned  []string                 // in order
	Examined map[string][]Examination // by listing hash, for each that had a turn
	Reads    map[string]int           // by locator, each try counted

	Cursor  int
	Queues  map[string][]Candidate // by listing hash, front first
	Retries map[string]Retry       // of each locator whose last scan failed
	Line    []string               // those of them that wait, front first
	Deals   []Deal                 // as scanned, those with no seller too
	Catalog Catalog
}

type pass struct {
	*Indexer
	now   int64
	chain Chain
	out   Outcome
}

// Pass makes one pass.
func (ix *Indexer) Pass(now int64, chain Chain) Outcome {
	p := &pass{ix, now, chain, Outcome{Examined: map[string][]Examination{}, Reads: map[string]int{}}}

	// DX-SCAN-6
	if tip := len(chain.Txs); ix.cursor-max(tip, ix.tip) >= ix.bounds.ResetThreshold {
		ix.learned, p.out.Reset = nothingLearned(), true
	}
	ix.tip = len(chain.Txs)

	// DX-SCAN-2 and DX-SCAN-3
	locators := p.dueRetries()
	bottom, top := max(0, ix.cursor-ix.bounds.ReplayDepth), min(ix.tip-ix.bounds.Finality, ix.cursor+ix.bounds.MaxTxs)
	for id := top; id > bottom; id-- {
		locators = append(locators, chain.Txs[id-1]...)
	}
	ix.cursor = max(ix.cursor, top)
	for _, locator := range locators {
		if !slices.Contains(p.out.Scanned, locator) {
			p.out.Scanned = append(p.out.Scanned, locator)
			p.scan(locator)
		}
	}
	for _, locator := range slices.Backward(p.out.Scanned) {
		p.enqueue(locator)
	}
	p.buildCatalog()

	p.out.Cursor, p.out.Queues = ix.cursor, map[string][]Candidate{}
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
	case !ok:
		return Program{Failure: NotFound}
	case program.Failure != "":
		return Program{Failure: program.Failure}
	default:
		program.Name = plain(program.Name)
		return program
	}
}

func (p *pass) read(locator string) Program {
	p.out.Reads[locator]++
	return p.look(locator)
}

func (p *pass) scan(locator string) {
	program := p.read(locator)
	if program.Failure == Unavailable || program.Failure == Invalid {
		p.out.Reads[locator] += 2 // DX-SCAN-4
	}
	if program.Failure != "" {
		p.failed(locator, program.Failure)
		return
	}
	p.succeeded(locator)
	p.scanned[locator] = program
	if n := (name{program.Owner, program.Name}); !slices.Contains(p.names[n], locator) {
		p.names[n] = append(p.names[n], locator)
	}
	if b, ok := program.Data.(Binding); ok {
		p.store(b)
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

type name struct{ owner, text string }

// plain and duplicate are DX-DUP-1.
func plain(text string) string { return strings.ReplaceAll(text, "%3A", ":") }

func (ix *Indexer) duplicate(owner, text string) bool {
	return len(ix.names[name{owner, plain(text)}]) > 1
}

// Locate returns where scans found an owner's program. The locator is empty if
// they never did, or if the name is a duplicate (DX-DUP-2).
func (ix *Indexer) Locate(owner, programName string) (locator string, duplicate bool) {
	if found := ix.names[name{owner, plain(programName)}]; len(found) == 1 {
		return found[0], false
	}
	return "", ix.duplicate(owner, programName)
}

func keep[T any](all []T, wanted func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(all), func(v T) bool { return !wanted(v) })
}

func first[T any](n int, all []T) []T { return all[:min(n, len(all))] }
