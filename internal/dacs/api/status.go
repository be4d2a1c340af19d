package api

import (
	"net/http"
	"strings"

	"github.com/signeddir/signeddir/internal/dacs/index"
	"github.com/signeddir/signeddir/wire/dacs"
)

func (s *server) status(w http.ResponseWriter, r *http.Request) error {
	q := r.URL.Query()
	limit, err := integer(q, "deadLetterLimit", 20, 1, 100)
	if err != nil {
		return err
	}
	locator := strings.TrimSpace(q.Get("locator"))
	if locator != "" && !dacs.IsLocator(locator) {
		return refuse(http.StatusBadRequest, "locator must be stor- and 40 lowercase hex digits")
	}
	status, err := s.ix.Status(r.Context(), locator, limit)
	if err != nil {
		return err
	}
	return reply(w, http.StatusOK, status)
}

func (s *server) health(w http.ResponseWriter, r *http.Request) error {
	h, err := s.ix.Health(r.Context())
	if err == nil {
		_, err = s.ix.Catalog(r.Context())
	}
	switch {
	case err != nil:
		s.Log.Error("health check failed", "error", err)
		return reply(w, http.StatusServiceUnavailable, members{"ok": false, "error": "the catalog cannot be read"})
	case !h.OK:
		return reply(w, http.StatusServiceUnavailable, struct {
			index.Health
			Error string `json:"error"`
		}{h, h.Headline})
	}
	return reply(w, http.StatusOK, h)
}
