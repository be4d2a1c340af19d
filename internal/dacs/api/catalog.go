package api

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/signeddir/signeddir/internal/dacs/index"
	"github.com/signeddir/signeddir/wire/dacs"
)

// base returns the address at which the client reached this handler, with any
// prefix that http.StripPrefix took off. It is only ever sent back to that client.
func base(r *http.Request) string {
	u := url.URL{Scheme: "http", Host: r.Host}
	if r.TLS != nil || r.Header.Get("X-Forwarded-Proto") == "https" {
		u.Scheme = "https"
	}
	if asked, err := url.ParseRequestURI(r.RequestURI); err == nil && strings.HasSuffix(asked.Path, r.URL.Path) {
		u.Path = strings.TrimSuffix(asked.Path, r.URL.Path)
	}
	return u.String()
}

// address returns the request's own address with another query.
func address(r *http.Request, q url.Values) string {
	return strings.TrimSuffix(base(r)+r.URL.EscapedPath()+"?"+q.Encode(), "?")
}

func listingPath(route string, l *index.Listing) string {
	return fmt.Sprintf("/api/dacs/%s/%s/%d?seller=%s", route, url.PathEscape(l.ListingID), l.Version, url.QueryEscape(l.Seller.Claim))
}

func (s *server) root(w http.ResponseWriter, r *http.Request) error {
	return reply(w, http.StatusOK, members{
		"name": "DACS Directory API", "version": "1",
		"description": "A catalog of signed listings. Its summaries and scores are hints, so verify the signed artifacts before you buy.",
		"links":       members{"catalog": base(r) + "/api/dacs/listings", "status": base(r) + "/api/dacs/status", "documentation": base(r) + "/how-it-works"},
	})
}

// named returns the listing that the request's path and its seller name.
func (s *server) named(r *http.Request) (*index.Catalog, *index.Listing, error) {
	c, err := s.ix.Catalog(r.Context())
	if err != nil {
		return nil, nil, err
	}
	l := c.Listing(strings.TrimSpace(r.URL.Query().Get("seller")), r.PathValue("id"), r.PathValue("version"))
	if l == nil {
		return nil, nil, refuse(http.StatusNotFound, "no such listing")
	}
	return c, l, nil
}

const profileKind = "directory-service-profile"

func (s *server) inspect(w http.ResponseWriter, r *http.Request) error {
	if strings.TrimSpace(r.URL.Query().Get("seller")) == "" {
		return refuse(http.StatusBadRequest, "seller is required")
	}
	c, l, err := s.named(r)
	if err != nil {
		return err
	}
	o := l.Offering
	return replyCacheable(w, r, c.GeneratedAt, members{
		"artifactType": profileKind, "maturity": "listed",
		"source": members{"kind": "directory-api", "label": "DACS Directory service inspection profile", "url": base(r) + listingPath("inspect-service", l)},
		"artifact": members{
			"profileKind": profileKind, "profileVersion": "0.1",
			"listing": members{
				"listingId": l.ListingID, "version": l.Version, "seller": l.Seller.Claim, "sellerDisplayName": l.Seller.DisplayName,
				"artifactProfile": l.Profile, "contentHash": l.ContentHash, "anchor": l.Anchor,
			},
			"maturityProfile": members{
				"maturity": "listed", "noReputationClaim": true, "noLivePaymentClaim": true,
				"reason": "This profile says only that the directory has seen the listing. It vouches for no deal and no payment.",
			},
			"service": members{"title": o.Title, "category": o.Category, "tags": o.Tags, "rails": o.Rails, "delivery": o.Delivery, "negotiation": o.Negotiation},
			"links": members{
				"listingJson": base(r) + listingPath("listings", l),
				"servicePage": fmt.Sprintf("%s/service/%s/%s/%d", base(r), url.QueryEscape(l.Seller.Claim), url.PathEscape(l.ListingID), l.Version),
			},
			"limitations": []string{"roster maturity hint", "not reputation evidence", "not source truth"},
		},
		"expectations": members{"listingId": l.ListingID, "listingVersion": l.Version, "expectedMaturity": "listed"},
	})
}

func (s *server) seller(w http.ResponseWriter, r *http.Request) error {
	c, err := s.ix.Catalog(r.Context())
	if err != nil {
		return err
	}
	seller, ok := c.Seller(r.PathValue("claim"))
	if !ok {
		return refuse(http.StatusNotFound, "no such seller")
	}
	var identity any = seller.Identity
	if seller.Identity == nil {
		identity = members{
			"profile": dacs.ProfileLegacy, "primaryClaim": seller.Claim, "assurance": "signing-key-only", "identityLinks": []any{},
			"limitation": "No listing of this seller presents an identity, so only its signing key is known.",
		}
	}
	return replyCacheable(w, r, c.GeneratedAt, members{
		"listings": seller.Listings, "identity": identity, "reputation": reputation(seller, c.GeneratedAt), "deals": seller.Deals,
	})
}

func reputation(s index.Seller, now int64) members {
	r := s.Reputation
	volumes, counts, refs := []dacs.Price{}, []members{}, []members{}
	for _, v := range r.Volumes {
		volumes, counts = append(volumes, v.Price), append(counts, members{"currency": v.Currency, "count": v.Deals})
	}
	counted := slices.DeleteFunc(slices.Clone(s.Deals), func(d index.Deal) bool { return !d.Counted })
	slices.SortStableFunc(counted, func(a, b index.Deal) int { return cmp.Compare(a.BundleContentHash, b.BundleContentHash) })
	for _, d := range counted {
		refs = append(refs, members{"kind": "dacs-5-bundle", "id": d.JobID, "contentHash": d.BundleContentHash, "anchor": index.AnchorAt(d.SellerBundleRef)})
	}
	return members{
		"profile": "dacs-5-scalar-derivation-v1", "completed": r.Completed, "bundleCount": r.Deals, "totalAgreements": r.Deals,
		"completionRate": r.CompletionRate(), "counterpartyAdjustedCompletionRate": r.AdjustedCompletionRate(), "counterpartyFaultRate": r.CounterpartyFaultRate(),
		"averageSellerRating": r.AverageRating, "averageBuyerRating": nil,
		"observedTransactionalVolume": volumes, "transactionCountByCurrency": counts, "bundleRefs": refs,
		"windowStart": 0, "windowEnd": now, "windowingBasis": "finalisedAt",
		"limitation": "Only deals that both parties recorded and whose evidence resolves are counted. No payment was confirmed with its network, and one person can hold both keys.",
	}
}

func (s *server) verdict(w http.ResponseWriter, r *http.Request) error {
	locator := strings.TrimSpace(r.URL.Query().Get("locator"))
	if !dacs.IsLocator(locator) {
		return refuse(http.StatusBadRequest, "locator must be stor- and 40 lowercase hex digits")
	}
	v, err := s.ix.Explain(r.Context(), locator)
	if err != nil {
		return err
	}
	return reply(w, http.StatusOK, v)
}
