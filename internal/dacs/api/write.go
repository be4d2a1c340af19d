package api

import (
	"cmp"
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/signeddir/signeddir/internal/dacs/index"
	"github.com/signeddir/signeddir/wire/dacs"
)

const (
	maxRegistration = 64 << 10

	// A client may try so many registrations in so many seconds.
	quota, quotaSeconds = 10, 600
	maxClients          = 10_000
)

func (s *server) register(w http.ResponseWriter, r *http.Request) error {
	s.limiter.Lock()
	wait := s.limiter.Attempt(s.ix.Now().Unix(), s.proxies().Client(r))
	s.limiter.Unlock()
	if wait > 0 {
		w.Header().Set("Retry-After", strconv.FormatInt(wait, 10))
		return refuse(http.StatusTooManyRequests, "at most %d registrations in %d minutes", quota, quotaSeconds/60)
	}
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxRegistration))
	if _, large := errors.AsType[*http.MaxBytesError](err); large {
		return refuse(http.StatusRequestEntityTooLarge, "a registration is at most %d bytes", maxRegistration)
	} else if err != nil {
		return refuse(http.StatusBadRequest, "the request's body was cut short")
	}
	v, err := dacs.Parse([]byte(strings.TrimPrefix(string(body), "\ufeff")))
	if err != nil {
		return refuse(http.StatusBadRequest, "%v", err)
	}
	o, ok := v.(dacs.Object)
	if !ok {
		return refuse(http.StatusBadRequest, "a registration is a JSON object")
	}

	signed, err := s.ix.Register(r.Context(), o)
	switch {
	case errors.As(err, new(index.InvalidError)):
		return refuse(http.StatusBadRequest, "%v", err)
	case errors.Is(err, index.ErrNotOwner):
		return refuse(http.StatusForbidden, "%v", err)
	case errors.Is(err, index.ErrDirectoryGone):
		return refuse(http.StatusServiceUnavailable, "the registration was not stored: %v", err)
	case errors.Is(err, index.ErrFull):
		return refuse(http.StatusInsufficientStorage, "%v", err)
	case err != nil:
		return err
	}
	note := "The next pass verifies it and adds it to the catalog."
	if !signed {
		note += " It has no ownerSignature, so its name and its deals are not shown."
	}
	return reply(w, http.StatusOK, members{"ok": true, "ownerVerified": signed, "queued": true, "note": note})
}

// authorize refuses anyone but the operator.
func (s *server) authorize(w http.ResponseWriter, r *http.Request) error {
	if s.AdminToken == "" {
		return refuse(http.StatusServiceUnavailable, "this route is off: no admin token is configured")
	}
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	got, want := sha256.Sum256([]byte(token)), sha256.Sum256([]byte(s.AdminToken))
	if subtle.ConstantTimeCompare(got[:], want[:]) != 1 || !strings.EqualFold(scheme, "Bearer") {
		w.Header().Set("WWW-Authenticate", "Bearer")
		return refuse(http.StatusUnauthorized, "the admin token is missing or wrong")
	}
	return nil
}

func (s *server) unregister(w http.ResponseWriter, r *http.Request) error {
	if err := s.authorize(w, r); err != nil {
		return err
	}
	claim, _ := dacs.ParseClaim(r.PathValue("claim"))
	removed, err := s.ix.Unregister(r.Context(), cmp.Or(claim, r.PathValue("claim")))
	if err != nil {
		return err
	}
	if removed == 0 {
		return refuse(http.StatusNotFound, "no such registration")
	}
	return reply(w, http.StatusOK, members{"ok": true, "note": "The next pass takes it out of the catalog."})
}

func (s *server) reindex(w http.ResponseWriter, r *http.Request) error {
	if err := s.authorize(w, r); err != nil {
		return err
	}
	// A pass may outlast the server's deadlines, where it has any. Others may
	// have joined it, so it also outlives a client that hangs up.
	_ = http.NewResponseController(w).SetWriteDeadline(time.Time{})
	result, joined, err := s.ix.Refresh(context.WithoutCancel(r.Context()))
	if err != nil {
		s.Log.Error("pass failed", "error", err)
		return reply(w, http.StatusInternalServerError, members{"ok": false, "error": "the pass failed; the indexer's log says why"})
	}
	return reply(w, http.StatusOK, members{"ok": true, "joined": joined, "sellers": result.Sellers, "newTxs": result.Txs, "cursor": result.Cursor})
}
