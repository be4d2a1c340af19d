package index

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"sync"

	"github.com/signeddir/signeddir/wire/dacs"
)

// Catalog is the outcome of one pass. It is shared, so never change it.
type Catalog struct {
	GeneratedAt int64 // 0 before the first pass
	Sellers     []Seller

	generation int64
	byClaim    map[string]int
	byLocator  map[string]*Listing
	byName     map[listingName]*Listing
	shelf      func() *shelf // made once, at the first search
	fullText   *fullText
}

// A listingName with no claim stands for the first seller's.
type listingName struct{ claim, id, version string }

// Seller is one record of the catalog.
type Seller struct {
	Claim string
	// DisplayName is one that the seller signed, or else made from its claim.
	DisplayName     string
	Discovered      bool            // found on the chain, with no registration
	OwnerRegistered bool            // the registration bears the seller's signature
	NamedByListing  bool            // DisplayName is from one of its listings
	Identity        json.RawMessage // of its last current-profile listing, if any
	Listings        []Listing       // those not on sale included
	Deals           []Deal

	DealsByStanding []*Deal // the verified ones first, newest first
	Reputation      dacs.Reputation
	Totals          struct {
		Active, Revoked, Scheduled int // listings
		Verified                   int // deals
		Buyers                     int // of the deals that count
	}
}

// ListingAt returns the listing that is stored at a locator, or nil.
func (c *Catalog) ListingAt(locator string) *Listing { return c.byLocator[locator] }

// Listing returns a seller's first listing with an id and a version, or nil.
// With an empty claim, it is the first seller's that has one.
func (c *Catalog) Listing(claim, id, version string) *Listing {
	if canonical, ok := dacs.ParseClaim(claim); ok {
		claim = canonical
	}
	return c.byName[listingName{claim, id, version}]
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

// largeCatalog is the number of listings from which loading takes long enough
// for visitors to notice.
const largeCatalog = 5000

// Catalog returns the latest catalog, whichever process made it. While one caller
// loads the successor of a large catalog, the others get that one and do not wait.
func (ix *Indexer) Catalog(ctx context.Context) (*Catalog, error) {
	if !ix.catalogMu.TryLock() {
		if c := ix.catalog.Load(); c != nil && len(c.byLocator) >= largeCatalog {
			return c, nil
		}
		ix.catalogMu.Lock()
	}
	defer ix.catalogMu.Unlock()
	last := ix.catalog.Load()
	c := last
	// Everyone needs the result, so a visitor who stops waiting does not undo the work.
	err := view(context.WithoutCancel(ctx), ix.index, func(t *txn) {
		if s := t.state(); c == nil || c.generation != s.generation {
			c = t.loadCatalog(s)
			c.fullText = &ix.fullText
		}
	})
	if err != nil {
		return nil, err
	}
	if c != last && last != nil && len(last.byLocator) >= largeCatalog {
		c.shelf()
	}
	ix.catalog.Store(c)
	return c, nil
}

// preload saves the next visitor from loading the catalog that a pass has just
// made, if there have been visitors. One who meets the same error reports it.
func (ix *Indexer) preload(ctx context.Context) {
	if ix.catalog.Load() != nil {
		_, _ = ix.Catalog(ctx)
	}
}

func (t *txn) loadCatalog(st state) *Catalog {
	c := &Catalog{
		GeneratedAt: st.generatedAt, generation: st.generation,
		byClaim: map[string]int{}, byLocator: map[string]*Listing{}, byName: map[listingName]*Listing{},
	}
	s := Seller{Listings: []Listing{}, Deals: []Deal{}}
	t.each(into{&s.Claim, &s.DisplayName, &s.Discovered, &s.OwnerRegistered}, func() {
		c.byClaim[s.Claim] = len(c.Sellers)
		c.Sellers = append(c.Sellers, s)
	}, `SELECT claim, display_name, discovered, owner_registered FROM catalog_sellers ORDER BY position`)
	for _, l := range t.catalogListings(`true`) {
		if i, ok := c.byClaim[l.Seller.Claim]; ok {
			c.Sellers[i].Listings = append(c.Sellers[i].Listings, l)
		}
	}
	for _, d := range t.catalogDeals(`true`) {
		if i, ok := c.byClaim[d.Record]; ok {
			c.Sellers[i].Deals = append(c.Sellers[i].Deals, d)
		}
	}
	for i := range c.Sellers {
		s := &c.Sellers[i]
		s.arrangeListings(c.GeneratedAt)
		s.score(c.GeneratedAt)
		s.arrangeDeals()
	}
	for i := range slices.Backward(c.Sellers) {
		for j := range slices.Backward(c.Sellers[i].Listings) {
			l := &c.Sellers[i].Listings[j]
			name := listingName{l.Seller.Claim, l.ListingID, strconv.FormatInt(l.Version, 10)}
			l.twin = c.byName[name]
			c.byLocator[l.Anchor.Locator], c.byName[name], c.byName[listingName{"", name.id, name.version}] = l, l, l
		}
	}
	c.shelf = sync.OnceValue(func() *shelf { return newShelf(c.Sellers) })
	return c
}

// arrangeListings settles the status of each listing, and the seller's name
// (DX-SHOW-1, DX-SHOW-3).
func (s *Seller) arrangeListings(now int64) {
	var name, unrevokedName string
	newest := map[string]*Listing{}
	for i := range s.Listings {
		l := &s.Listings[i]
		name = cmp.Or(l.Facts.SellerName, name)
		if len(l.identity) > 0 {
			s.Identity = l.identity
		}
		if l.Status == Revoked {
			s.Totals.Revoked++
			continue
		}
		unrevokedName = cmp.Or(l.Facts.SellerName, unrevokedName)
		if from := l.Facts.NotBefore; from != nil && *from > float64(now) {
			l.Status = Scheduled
			s.Totals.Scheduled++
			continue
		}
		s.Totals.Active++
		if other := newest[l.ListingID]; other == nil || l.Version > other.Version {
			newest[l.ListingID] = l
		}
	}
	if s.DisplayName = label(s.DisplayName, 200); !s.OwnerRegistered || s.DisplayName == "" {
		s.DisplayName, s.NamedByListing = cmp.Or(unrevokedName, name, "agent "+label(tail(s.Claim), 8)), name != ""
	}
	for i := range s.Listings {
		l := &s.Listings[i]
		l.Seller.DisplayName = s.DisplayName
		if other := newest[l.ListingID]; other != nil && other.Version > l.Version {
			l.Newer = other
		}
	}
}

func (s *Seller) arrangeDeals() {
	buyers := map[string]bool{}
	for i, d := range s.Deals {
		s.DealsByStanding = append(s.DealsByStanding, &s.Deals[i])
		if d.ReputationEligible {
			s.Totals.Verified++
		}
		if d.Counted {
			buyers[d.Owners.Buyer] = true
		}
	}
	s.Totals.Buyers = len(buyers)
	slices.SortStableFunc(s.DealsByStanding, byStanding)
}

func byStanding(a, b *Deal) int {
	recency := func(d *Deal) float64 {
		if !d.ReputationEligible || d.FinalisedAt == nil {
			return math.Inf(-1)
		}
		return *d.FinalisedAt
	}
	return cmp.Compare(recency(b), recency(a))
}

// ErrDuplicate means that an owner has several programs of one name, so that
// none of them can be taken for the real one.
var ErrDuplicate = errors.New("the owner has several programs of that name, so the answer is indeterminate")

// Locate returns the locator of an owner's program: the one that a scan
// recorded, or with none the address at which early SDKs would have stored it. It does not read the node.
func (ix *Indexer) Locate(ctx context.Context, owner, name string) (locator string, err error) {
	var duplicate bool
	if err := view(ctx, ix.index, func(t *txn) { locator, duplicate = t.program(owner, name) }); err != nil {
		return "", err
	}
	switch {
	case duplicate:
		return "", ErrDuplicate
	case locator == "":
		return fmt.Sprintf("stor-%x", sha256.Sum256([]byte(dacs.CanonOwner(owner)+":"+name+":0:dacs:v1")))[:45], nil
	}
	return locator, nil
}
