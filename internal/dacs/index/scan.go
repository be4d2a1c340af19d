package index

import (
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/signeddir/signeddir/internal/dacs/node"
)

// An errand is one read of a pass.
type errand struct {
	locator   string
	mentioned bool // by a transaction that no read has followed yet
	onlyCited bool // and never mentioned, so that reading it is no scan
}

// scanner reads a pass's errands. Its methods run on the pass's goroutine, but
// for observe.
type scanner struct {
	*scheduler
	stopped atomic.Bool
	first   bool // nothing was held when it began
	audits  []errand
	// doubtful holds the outages since the last verdict, which may yet prove to be
	// the whole node's.
	doubtful []outage
	unread   []errand
	markers  []candidate
}

type outage struct {
	errand
	code node.Code
}

// scan reads what is owed, what the window mentions, the retries and the audits,
// each locator once (DX-SCAN-3).
func (p *pass) scan(w window) {
	s := &scanner{scheduler: p.startScheduler()}
	p.t.get(into{&s.first}, `SELECT max(rowid) IS NULL FROM held`)
	var errands []errand
	seen := map[string]bool{}
	add := func(e errand) {
		if !seen[e.locator] {
			seen[e.locator], errands = true, append(errands, e)
		}
	}
	for _, locator := range p.t.texts(`SELECT locator FROM owed ORDER BY position`) {
		add(errand{locator: locator, mentioned: true})
	}
	for _, tx := range w.txs {
		for _, locator := range tx.Locators {
			add(errand{locator: locator, mentioned: tx.ID > w.from || tx.ID == 0})
		}
	}
	for _, locator := range s.due() {
		add(errand{locator: locator})
	}
	audits := p.audits()
	s.audits = audits
	for _, e := range audits {
		add(e)
	}

	s.stopped.Store(p.fault != nil)
	inOrder(p, errands, s.observe, s.apply)
	if len(s.doubtful) > 0 && p.fault == nil {
		s.judgeOutages()
	}
	if p.fault == nil {
		p.audited(audits)
	}
	s.owe()
	for _, c := range slices.Backward(s.markers) {
		p.enqueue(c)
	}
	s.pruneHistory()
}

// ask reads a program, three times if the node falters.
func (p *pass) ask(locator string) (program node.Program, code node.Code) {
	p.persist(func() (again bool) {
		p.count(Work{Reads: 1})
		program, code = p.node.Read(p.ctx, locator)
		return code.Outage() && code != node.Throttled
	})
	return program, code
}

func (s *scanner) observe(e errand) observation {
	if s.stopped.Load() {
		return observation{failure: node.Unavailable}
	}
	program, code := s.ask(e.locator)
	if code != "" {
		return observation{failure: code}
	}
	return s.classify(program)
}

func (s *scanner) apply(e errand, o observation) {
	switch {
	// Reads that were on their way when the quota ran out have been paid for.
	case s.fault != nil && (o.failure.Outage() || !errors.Is(s.fault, node.ErrThrottled)):
		s.unread = append(s.unread, e)
	case o.failure.Outage():
		s.doubtful = append(s.doubtful, outage{e, o.failure})
		if o.failure == node.Throttled {
			s.stop(o.failure)
		} else if len(s.doubtful) >= s.cfg.Patience {
			s.judgeOutages()
		}
	default:
		if s.fault == nil {
			s.countOutages()
		}
		s.state.witness = e.locator
		s.learn(e, o)
	}
}

// judgeOutages decides whose the latest outages are (DX-NODE-2).
func (s *scanner) judgeOutages() {
	if s.nodeAnswers() {
		s.countOutages()
		return
	}
	s.stop(s.doubtful[len(s.doubtful)-1].code)
	// The witness may itself have become a program that always fails.
	if len(s.audits) > 0 {
		next := slices.IndexFunc(s.audits, func(e errand) bool { return e.locator == s.state.witness }) + 1
		s.state.witness = s.audits[next%len(s.audits)].locator
	}
}

// nodeAnswers asks for the witness, a program that the node should be able to serve.
func (p *pass) nodeAnswers() bool {
	if p.state.witness == "" {
		return false
	}
	_, code := p.ask(p.state.witness)
	return !code.Outage()
}

func (s *scanner) stop(code node.Code) {
	if s.node.Pause() > 0 {
		code = node.Throttled
	}
	s.fault = readsFail(code)
	s.stopped.Store(true)
}

// errReadsFail means that the node gives pages of transactions, but no program.
var errReadsFail = errors.New("the node serves no program: check that its address serves /storage-program/")

func readsFail(code node.Code) error {
	if code == node.Throttled {
		return node.ErrThrottled
	}
	return fmt.Errorf("%w (%s)", errReadsFail, code)
}

// countOutages holds the latest outages against their locators.
func (s *scanner) countOutages() {
	for _, o := range s.doubtful {
		if !o.onlyCited {
			s.result.Failed++
			s.failed(o.errand, o.code)
		}
	}
	s.doubtful = nil
}

// owe keeps the mentions that are still unread. Those that were tried go last, so
// that no locator can keep the others from being read.
func (s *scanner) owe() {
	for _, o := range s.doubtful {
		s.unread = append(s.unread, o.errand)
	}
	var owed []string
	for _, e := range s.unread {
		if e.mentioned {
			owed = append(owed, e.locator)
		}
	}
	s.t.exec(`DELETE FROM owed`)
	s.t.exec(`INSERT INTO owed SELECT key, value FROM json_each(?)`, s.t.list(owed))
}

// learn takes in a verdict.
func (s *scanner) learn(e errand, o observation) {
	if o.failure != "" {
		if !e.onlyCited {
			s.result.Failed++
			s.failed(e, o.failure)
		}
		if e.mentioned || o.failure == node.Rejected || !s.t.doubt(e.locator) {
			s.t.refresh(e.locator, o.Program, o.failure)
			s.t.forget(e.locator)
		}
		return
	}
	if o.kind != "other" || o.signed {
		s.t.hold(e.locator, o.Program, "")
	} else if !s.first {
		s.t.refresh(e.locator, o.Program, "")
	}
	if e.onlyCited {
		return
	}
	s.result.Observed++
	s.succeeded(e.locator)
	s.record(e.locator, o)
	switch o.kind {
	case "bundle-binding":
		s.t.storeBinding(o.binding, fromChain, s.cfg.BindingsPerSigner)
	case "listing-revocation":
		s.markers = append(s.markers, candidate{o.target, e.locator, o.Owner, valueHash(o.Program)})
	}
}

// outageCodes lists for SQL the codes of which node.Code.Outage is true.
const outageCodes = `('STORAGE_RPC_UNAVAILABLE', 'STORAGE_INVALID_RESPONSE', 'STORAGE_RATE_LIMITED')`

// unanswered counts the programs that the node has failed to serve.
func (t *txn) unanswered() (n int) {
	t.get(into{&n}, `SELECT count(*) FROM (SELECT locator FROM owed
		UNION SELECT locator FROM artifacts INDEXED BY artifacts_transient WHERE status = 'retry' AND rejection_count = 0
		UNION SELECT locator FROM dead_letters INDEXED BY dead_letters_by_code WHERE error_code IN `+outageCodes+`
		UNION SELECT locator FROM held INDEXED BY held_unanswered WHERE code IN `+outageCodes+` AND locator IN (SELECT locator FROM cited))`)
	return n
}
