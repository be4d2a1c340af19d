package index

import "github.com/signeddir/signeddir/wire/dacs"

// A registration as a pass takes it up.
type registered struct {
	dacs.Registration
	valid, signed bool
	bindings      []storedBinding
}

// planRegistered plans the registered sellers and their anchors, stores their
// bindings, and returns the deals that they declare.
func (p *pass) planRegistered() (pl *plan, declared []Deal) {
	pl = &plan{byClaim: map[string]int{}, claims: map[string][]listingClaim{}}
	listed := map[string]bool{}
	for _, owner := range p.t.texts(`SELECT DISTINCT owner FROM artifacts INDEXED BY artifacts_listings WHERE kind = 'listing' AND owner IS NOT NULL`) {
		listed[dacs.OwnerClaim(owner)] = true
	}
	// Keys cost nothing, so those with no listing share one allowance of deals.
	allowance := p.cfg.UnlistedDeals
	for batch := range p.registrations {
		inOrder(p, batch, p.checkRegistration, func(_ string, g registered) {
			if !g.valid {
				p.result.OmittedSellers++
				return
			}
			switch {
			case !g.signed: // Anyone may have written it. Anchors and bindings prove themselves.
				g.DisplayName, g.Deals = anonymous(g.Claim), nil
			case listed[g.Claim]:
			case len(g.Deals) <= allowance:
				allowance -= len(g.Deals)
			default:
				p.result.OmittedDeals += len(g.Deals)
				g.Deals = nil
			}
			pl.addSeller(Seller{Claim: g.Claim, DisplayName: g.DisplayName, OwnerRegistered: g.signed})
			for _, locator := range g.Anchors {
				pl.addListing(g.Claim, locator)
			}
			for _, d := range g.Deals {
				declared = append(declared, Deal{Deal: d, Record: g.Claim})
			}
			p.result.OmittedBindings += len(g.Bindings) - len(g.bindings)
			for _, b := range g.bindings {
				p.t.storeBinding(b, fromRegistration, p.cfg.BindingsPerSigner)
			}
		})
	}
	return pl, declared
}

// registrations yields one snapshot of the registry, a few entries at a time.
func (p *pass) registrations(yield func([]string) bool) {
	p.t.fail(view(p.ctx, p.registry, func(t *txn) {
		for last := int64(0); ; {
			var batch []string
			var stored string
			t.each(into{&last, &stored}, func() { batch = append(batch, stored) },
				`SELECT position, json FROM registrations WHERE position > ? ORDER BY position LIMIT 64`, last)
			if len(batch) == 0 || !yield(batch) {
				return
			}
		}
	}))
}

func (p *pass) checkRegistration(stored string) registered {
	v, _ := dacs.Parse([]byte(stored))
	// This counts the bindings before any of them is verified.
	parsed, err := dacs.ParseRegistration(object(v))
	if err != nil {
		return registered{}
	}
	g := registered{Registration: parsed, valid: true, signed: parsed.OwnerSigned()}
	p.count(Work{Bindings: int64(len(g.Bindings))})
	for _, o := range g.Bindings {
		if b, err := checkBinding(o); err == nil {
			g.bindings = append(g.bindings, b)
		}
	}
	return g
}
