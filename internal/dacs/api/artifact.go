package api

import (
	"encoding/json"
	"errors"
	"net/http"
	"strings"

	"github.com/signeddir/signeddir/internal/dacs/index"
	"github.com/signeddir/signeddir/internal/dacs/node"
)

func (s *server) artifact(w http.ResponseWriter, r *http.Request) (err error) {
	q := r.URL.Query()
	ref, owner, name := strings.TrimSpace(q.Get("ref")), strings.TrimSpace(q.Get("owner")), q.Get("name")
	var program node.Program
	var code node.Code
	switch {
	case ref != "":
		program, code = s.ix.Current(r.Context(), ref)
	case owner != "" && name != "":
		ref, program, code, err = s.ix.Named(r.Context(), owner, name, s.ix.Current)
	default:
		return refuse(http.StatusBadRequest, "give ref, or both owner and name")
	}
	switch {
	case errors.Is(err, index.ErrDuplicate):
		return refuse(http.StatusConflict, "%v", err)
	case err != nil:
		return err
	case code == node.Throttled:
		w.Header().Set("Retry-After", "60")
		return refuse(http.StatusTooManyRequests, "the index does not hold this program, and no request to the node can be spared now")
	}
	answer := members{"ref": ref, "value": nil}
	if len(program.Text) > 0 {
		answer["value"] = json.RawMessage(program.Text)
	} else if code.Outage() {
		answer["outage"] = true
	}
	return reply(w, http.StatusOK, answer)
}
