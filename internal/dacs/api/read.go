package api

import (
	"net/http"
	"strings"

	"github.com/signeddir/signeddir/internal/dacs/node"
	"github.com/signeddir/signeddir/wire/dacs"
)

func (s *server) listing(w http.ResponseWriter, r *http.Request) error {
	c, l, err := s.named(r)
	if err != nil {
		return err
	}
	program, _ := s.ix.Read(r.Context(), l.Anchor.Locator)
	signed := program.Data
	if signed == nil {
		return refuse(http.StatusBadGateway, "the listing cannot be read from the node")
	}
	if v, err := dacs.VerifyListing(signed); err != nil || v.Hash != l.ContentHash {
		return refuse(http.StatusBadGateway, "the node no longer holds the listing that was indexed")
	}
	return replyCacheable(w, r, c.GeneratedAt, signed)
}

func (s *server) bundles(w http.ResponseWriter, r *http.Request) error {
	jobID := r.PathValue("jobId")
	if node.Length(jobID) > 160 {
		return refuse(http.StatusBadRequest, "a jobId is at most 160 characters")
	}
	given := strings.TrimSpace(r.URL.Query().Get("signer"))
	signer, ok := dacs.ParseClaim(given)
	if given != "" && !ok {
		return refuse(http.StatusBadRequest, "signer must be did:demos:agent: and 64 lowercase hex digits")
	}
	// Strangers decide how long this answer is, so it is never held whole.
	body, begun, separator := []byte(`{"bindings":[`), false, ""
	for page, err := range s.ix.BindingPages(r.Context(), jobID, signer) {
		if err != nil && begun {
			panic(http.ErrAbortHandler) // the one way left to say that it is incomplete
		} else if err != nil {
			return err
		}
		for _, binding := range page {
			body, separator = append(append(body, separator...), binding...), ","
		}
		if _, err := w.Write(body); err != nil {
			return nil // a client that has gone needs no answer
		}
		body, begun = body[:0], true
	}
	_, _ = w.Write([]byte("]}"))
	return nil
}

func (s *server) dealOwners(w http.ResponseWriter, r *http.Request) error {
	q := r.URL.Query()
	jobID := strings.TrimSpace(q.Get("jobId"))
	if jobID == "" {
		return refuse(http.StatusBadRequest, "jobId is required")
	}
	d, ok, err := s.ix.DealOwners(r.Context(), jobID, strings.TrimSpace(q.Get("bundleRef")))
	if err != nil {
		return err
	}
	if !ok {
		return reply(w, http.StatusOK, members{"owners": nil, "buyerBundleRef": nil})
	}
	answer := members{"owners": d.Owners, "buyerBundleRef": d.BuyerBundleRef, "sellerBundleRef": nil}
	if d.SellerBundleRef != "" {
		answer["sellerBundleRef"] = d.SellerBundleRef
	}
	return reply(w, http.StatusOK, answer)
}
