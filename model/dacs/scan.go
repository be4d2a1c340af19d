package dacs

import (
	"cmp"
	"maps"
	"slices"
)

// An errand is one read of a pass.
type errand struct {
	locator   string
	mentioned bool // by a transaction that no read has followed yet
	onlyCited bool // and never mentioned, so that reading it is no scan
}

// known reports whether a locator has been scanned, with any result.
func (p *pass) known(locator string) bool {
	_, found := p.scanned[locator]
	_, failed := p.retries[locator]
	return found || failed
}

// errands is DX-SCAN-3.
func (p *pass) errands(fresh, replayed []Tx, audits []string) (all []errand) {
	add := func(locators []string, mentioned, audit bool) {
		for _, locator := range locators {
			if !slices.ContainsFunc(all, func(e errand) bool { return e.locator == locator }) {
				all = append(all, errand{locator, mentioned, audit && !p.known(locator)})
			}
		}
	}
	add(p.owed, true, false)
	for _, tx := range slices.Backward(fresh) {
		add(tx.Mentions, true, false)
	}
	for _, tx := range slices.Backward(replayed) {
		add(tx.Mentions, false, false)
	}
	add(p.dueRetries(), false, false)
	add(audits, false, true)
	return all
}

// ask makes the tries of DX-SCAN-4.
func (p *pass) ask(locator string) Program {
	program := p.look(locator)
	p.out.Reads[locator]++
	if program.Failure == Unavailable {
		p.out.Reads[locator] += 2
	}
	return program
}

func (p *pass) nodeAnswers() bool { return p.witness != "" && p.ask(p.witness).Failure != Unavailable }

// scan is DX-NODE-2 and DX-NODE-3.
func (p *pass) scan(fresh, replayed []Tx) {
	audits := slices.Sorted(maps.Keys(p.cited))
	slices.SortStableFunc(audits, func(a, b string) int { return cmp.Compare(p.cited[a], p.cited[b]) })
	audits = first(p.bounds.Audits, audits)

	var doubtful []errand
	var markers []string
	count := func() {
		for _, e := range doubtful {
			p.failed(e, Unavailable)
		}
		doubtful = nil
	}
	errands := p.errands(fresh, replayed, audits)
	for len(errands) > 0 && !p.out.Failed {
		e := errands[0]
		errands = errands[1:]
		if program := p.ask(e.locator); program.Failure == Unavailable {
			doubtful = append(doubtful, e)
		} else {
			count()
			p.witness = e.locator
			p.learn(e, program)
			if !e.onlyCited {
				markers = append(markers, e.locator)
			}
		}
		if len(doubtful) >= p.bounds.Patience || len(doubtful) > 0 && len(errands) == 0 {
			if p.out.Failed = !p.nodeAnswers(); !p.out.Failed {
				count()
			} else if len(audits) > 0 {
				p.witness = audits[(slices.Index(audits, p.witness)+1)%len(audits)]
			}
		}
	}

	p.owed = nil
	for _, e := range append(errands, doubtful...) {
		if e.mentioned {
			p.owed = append(p.owed, e.locator)
		}
	}
	for _, locator := range audits {
		if !p.out.Failed {
			p.cited[locator] = p.builds + 1
		}
	}
	for _, locator := range slices.Backward(markers) {
		p.enqueue(locator)
	}
}

// learn takes in a verdict (DX-NODE-4).
func (p *pass) learn(e errand, program Program) {
	last, isHeld := p.held[e.locator]
	if program.Failure != "" {
		p.failed(e, program.Failure)
		if isHeld && last.Failure == "" && !p.doubted[e.locator] && !e.mentioned && program.Failure != Rejected {
			p.doubted[e.locator] = true
			return
		}
		delete(p.scanned, e.locator)
	} else if !e.onlyCited {
		p.out.Scanned = append(p.out.Scanned, e.locator)
		p.succeeded(e.locator)
		p.scanned[e.locator] = program
		if b, ok := program.Data.(Binding); ok {
			p.store(b)
		}
	}
	// Every artifact but an attestation is signed, and a string stands for an object that is not.
	_, unsigned := program.Data.(string)
	if a, ok := program.Data.(*Cited); ok {
		unsigned = a.Kind == "attestation"
	}
	if kind, _ := classify(program); isHeld || kind != "" || program.Data != nil && !unsigned {
		p.held[e.locator], p.doubted[e.locator] = program, false
	}
}

// read gives the build the node's last word on a program (DX-NODE-5). Its failure is
// Unavailable only if there has been none.
func (p *pass) read(locator string) Program {
	p.asked[locator] = true
	program, isHeld := p.held[locator]
	if isHeld && program.Failure != Unavailable {
		return program
	}
	if _, tried := p.fetched[locator]; tried || p.out.Failed {
		return Program{Failure: Unavailable}
	}
	p.out.Reads[locator]++
	program = p.look(locator)
	p.held[locator], p.fetched[locator] = program, program
	return program
}

func (p *pass) noteCited() {
	answered := slices.ContainsFunc(slices.Collect(maps.Values(p.fetched)), func(f Program) bool { return f.Failure != Unavailable })
	if len(p.fetched) > 0 && !answered && !p.nodeAnswers() {
		p.out.Failed = true
	}
	p.builds++
	for locator := range p.cited {
		if !p.asked[locator] {
			delete(p.cited, locator)
		}
		if !p.asked[locator] && !p.known(locator) {
			delete(p.held, locator)
			delete(p.doubted, locator)
		}
	}
	for locator := range p.asked {
		p.cited[locator] = cmp.Or(p.cited[locator], p.builds)
	}
}
