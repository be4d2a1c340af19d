package index

// The catalog is built from the table held, which has the node's last word on each
// program. An outage never changes that table, so it cannot change the catalog. A
// program changes only by a transaction that mentions it, so a build costs a
// request only for one that no scan has kept.

import (
	"maps"
	"slices"
	"sync"

	"github.com/signeddir/signeddir/internal/dacs/node"
	"github.com/signeddir/signeddir/wire/dacs"
)

// memory is what a build has asked for. pass.txnMu guards it.
type memory struct {
	cited    map[string]bool
	fetches  map[string]func() // each runs once
	unknown  int               // how many of them are of locators that the chain never mentioned
	answered bool              // one of them got a verdict
	outage   node.Code         // of one that did not
	unread   bool              // see source.incomplete
}

// hold stores the result of a read.
func (t *txn) hold(locator string, p node.Program, code node.Code) {
	t.exec(`INSERT INTO held VALUES (?1, ?2, 0, ?3, ?4, ?5, ?6)
		ON CONFLICT DO UPDATE SET code = ?2, doubted = 0, owner = ?3, name = ?4, content_hash = ?5, data = ?6
		WHERE (code, doubted, owner, name, data) IS NOT (?2, 0, ?3, ?4, ?6)`, locator, string(code), p.Owner, p.Name, p.Hash, p.Text)
}

// refresh is hold for a program that is worth keeping only if it is held already.
func (t *txn) refresh(locator string, p node.Program, code node.Code) {
	if t.get(into{new(int)}, `SELECT 1 FROM held WHERE locator = ?`, locator) {
		t.hold(locator, p, code)
	}
}

// doubt reports whether to disbelieve that a held program is gone, where no new
// transaction gave a reason. A node that lags says the same, so it must say it twice.
func (t *txn) doubt(locator string) bool {
	return t.exec(`UPDATE held SET doubted = 1 WHERE locator = ? AND code = '' AND NOT doubted`, locator) > 0
}

// held returns a program with its Text, but not yet its Data. The code is an
// outage if the node has given no word on it.
func (t *txn) held(locator string) (p node.Program, code node.Code) {
	code = node.Unavailable
	t.get(into{&code, &p.Owner, &p.Name, &p.Hash, &p.Text}, `SELECT code, owner, name, content_hash, data FROM held WHERE locator = ?`, locator)
	return p, code
}

// parsed gives a program its Data.
func parsed(p node.Program) node.Program {
	if len(p.Text) > 0 {
		v, _ := dacs.Parse(p.Text) // It was parsed before it was kept.
		p.Data = object(v)
	}
	return p
}

func (p *pass) read(locator string) (program node.Program, code node.Code) {
	if !dacs.IsLocator(locator) {
		return program, node.NotFound
	}
	var fetch func()
	p.query(func(t *txn) {
		p.cited[locator] = true
		// Later readers do the same work whether or not the fetch has finished.
		if fetch = p.fetches[locator]; fetch != nil {
			return
		}
		program, code = t.held(locator)
		if code.Outage() && p.fault == nil {
			p.allowFetch(locator)
		}
		fetch = p.fetches[locator]
	})
	if fetch != nil {
		fetch()
		p.query(func(t *txn) { program, code = t.held(locator) })
	}
	return parsed(program), code
}

// allowFetch gives a locator one of the pass's fetches, if one is left for it.
// Registrations can name any number of locators at no cost, so those that the chain
// never mentioned get only half. The others stay held, and are fetched only once.
func (p *pass) allowFetch(locator string) {
	budget := p.cfg.share(p.cfg.Fetches)
	if len(p.fetches) >= budget {
		return
	}
	if !p.t.get(into{new(int)}, `SELECT 1 FROM artifacts WHERE locator = ?`, locator) {
		if 2*p.unknown >= budget {
			return
		}
		p.unknown++
	}
	p.fetches[locator] = sync.OnceFunc(func() { p.fetch(locator) })
}

func (p *pass) fetch(locator string) {
	p.count(Work{Reads: 1})
	program, code := p.node.Read(p.ctx, locator)
	p.query(func(t *txn) {
		t.hold(locator, program, code)
		if !code.Outage() {
			p.answered = true
		} else if p.outage != node.Throttled {
			p.outage = code
		}
	})
}

// noteCited makes the programs that the build asked for the ones to audit, and
// drops what was held only for a registration or a deal that has gone.
func (p *pass) noteCited() {
	if p.outage == node.Throttled || p.outage != "" && !p.answered && !p.nodeAnswers() {
		p.fault = readsFail(p.outage)
	}
	var dropped []string
	for _, locator := range p.t.texts(`SELECT locator FROM cited`) {
		if !p.cited[locator] {
			dropped = append(dropped, locator)
		}
		delete(p.cited, locator)
	}
	p.t.exec(`INSERT INTO cited SELECT value, ? FROM json_each(?)`, p.state.generation, p.t.list(slices.Sorted(maps.Keys(p.cited))))
	p.t.exec(`DELETE FROM cited WHERE locator IN (SELECT value FROM json_each(?))`, p.t.list(dropped))
	p.t.exec(`DELETE FROM held WHERE locator IN (SELECT value FROM json_each(?) WHERE value NOT IN (SELECT locator FROM artifacts))`, p.t.list(dropped))
}

// audits returns the cited programs that have gone unread for longest.
func (p *pass) audits() (all []errand) {
	var e errand
	p.t.each(into{&e.locator, &e.onlyCited}, func() { all = append(all, e) },
		`SELECT locator, locator NOT IN (SELECT locator FROM artifacts) FROM cited INDEXED BY cited_by_turn ORDER BY turn, locator LIMIT ?`, p.cfg.share(p.cfg.Audits))
	return all
}

// audited sends cited programs to the back of the rotation.
func (p *pass) audited(errands []errand) {
	var locators []string
	for _, e := range errands {
		locators = append(locators, e.locator)
	}
	p.t.exec(`UPDATE cited SET turn = ? WHERE locator IN (SELECT value FROM json_each(?))`, p.state.generation+1, p.t.list(locators))
}
