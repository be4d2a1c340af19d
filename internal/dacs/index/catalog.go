package index

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/signeddir/signeddir/wire/dacs"
)

// Catalog is the outcome of one pass. It is shared, so never change it.
type Catalog struct {
	GeneratedAt int64 // 0 before the first pass
	Sellers     []Seller

	generation int64
	byClaim    map[string]int
}

// Seller is one record of the catalog.
type Seller struct {
	Claim           string
	DisplayName     string
	Discovered      bool            // found on the chain, with no registration
	OwnerRegistered bool            // the registration bears the seller's signature
	Identity        json.RawMessage // of its last current-profile listing, if any
	Listings        []Listing       // revoked ones included
	Deals           []Deal
}

// Seller returns the record of a claim.
func (c *Catalog) Seller(claim string) (Seller, bool) {
	if canonical, ok := dacs.ParseClaim(claim); ok {
		claim = canonical
	}
	if i, ok := c.byClaim[claim]; ok {
		return c.Sellers[i], true
	}
	return Seller{}, false
}

// Catalog returns the latest catalog, whichever process made it.
func (ix *Indexer) Catalog(ctx context.Context) (*Catalog, error) {
	ix.catalogMu.Lock()
	defer ix.catalogMu.Unlock()
	c := ix.catalog
	err := view(ctx, ix.index, func(t *txn) {
		if s := t.state(); c == nil || c.generation != s.generation {
			c = t.loadCatalog(s)
		}
	})
	if err != nil {
		return nil, err
	}
	ix.catalog = c
	return c, nil
}

func (t *txn) loadCatalog(st state) *Catalog {
	c := &Catalog{GeneratedAt: st.generatedAt, generation: st.generation, byClaim: map[string]int{}}
	s := Seller{Listings: []Listing{}, Deals: []Deal{}}
	t.each(into{&s.Claim, &s.DisplayName, &s.Discovered, &s.OwnerRegistered}, func() {
		c.byClaim[s.Claim] = len(c.Sellers)
		c.Sellers = append(c.Sellers, s)
	}, `SELECT claim, display_name, discovered, owner_registered FROM catalog_sellers ORDER BY position`)
	for _, l := range t.catalogListings(`true`) {
		if i, ok := c.byClaim[l.Seller.Claim]; ok {
			s := &c.Sellers[i]
			l.Seller.DisplayName = s.DisplayName
			if s.Listings = append(s.Listings, l); len(l.identity) > 0 {
				s.Identity = l.identity
			}
		}
	}
	for _, d := range t.catalogDeals(`true`) {
		if i, ok := c.byClaim[d.Record]; ok {
			c.Sellers[i].Deals = append(c.Sellers[i].Deals, d)
		}
	}
	return c
}

// ErrDuplicate means that an owner has several programs of one name, so that
// none of them can be taken for the real one.
var ErrDuplicate = errors.New("the owner has several programs of that name, so the answer is indeterminate")

// Locate returns the locator of an owner's program: the one that a scan
// recorded, or with none the legacy derived address. It does not read the node.
func (ix *Indexer) Locate(ctx context.Context, owner, name string) (locator string, err error) {
	var duplicate bool
	if err := view(ctx, ix.index, func(t *txn) { locator, duplicate = t.program(owner, name) }); err != nil {
		return "", err
	}
	switch {
	case duplicate:
		return "", ErrDuplicate
	case locator == "":
		return dacs.LegacyAddress(owner, name), nil
	}
	return locator, nil
}
