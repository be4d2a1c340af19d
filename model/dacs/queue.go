package dacs

import "slices"

// A Candidate is a place in a listing's revocation queue (section 19).
type Candidate struct {
	Locator, Owner string
	State          string // "pending", "rejected" or "verified"

	rejectedValue any
}

// An Examination is one step of a turn.
type Examination struct {
	Locator string
	Verdict string // "unreadable", "rejected" or "verified"
}

// enqueue is DX-QUEUE-1.
func (p *pass) enqueue(locator string) {
	program := p.look(locator)
	m, ok := program.Data.(Marker)
	if !ok {
		return
	}
	queue := p.queues[m.ListingHash]
	if i := place(queue, locator); i < 0 || queue[i].State == "rejected" && queue[i].rejectedValue != program.Data {
		p.toBack(m.ListingHash, Candidate{Locator: locator, Owner: program.Owner, State: "pending"})
	}
}

func place(queue []Candidate, locator string) int {
	return slices.IndexFunc(queue, func(c Candidate) bool { return c.Locator == locator })
}

func (p *pass) toBack(hash string, c Candidate) {
	p.queues[hash] = append(keep(p.queues[hash], func(other Candidate) bool { return other.Locator != c.Locator }), c)
}

// turn is DX-QUEUE-2 and DX-QUEUE-3, for the catalog's listings of one hash.
func (p *pass) turn(listings []Entry) {
	hash, owner := listings[0].Hash, listings[0].Seller
	pending := keep(p.queues[hash], func(c Candidate) bool { return c.State == "pending" })
	owners := keep(pending, func(c Candidate) bool { return c.Owner == owner })
	others := keep(pending, func(c Candidate) bool { return c.Owner != owner })

	p.out.Examined[hash] = []Examination{}
	for _, c := range first(p.bounds.Markers, append(owners, others...)) {
		value := p.read(c.Locator).Data
		m, _ := value.(Marker)
		held, verdict := &p.queues[hash][place(p.queues[hash], c.Locator)], ""
		switch {
		case value == nil:
			verdict = "unreadable"
			p.toBack(hash, c)
		case m.Valid && m.ListingHash == hash && slices.ContainsFunc(listings, func(l Entry) bool { return l.Signer == m.Signer }):
			verdict, held.State, p.revoked[hash] = "verified", "verified", c.Locator
		default:
			verdict, held.State, held.rejectedValue = "rejected", "rejected", value
		}
		p.out.Examined[hash] = append(p.out.Examined[hash], Examination{c.Locator, verdict})
		if verdict == "verified" {
			return
		}
	}
}
