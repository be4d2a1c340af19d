package pages

import (
	"context"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/signeddir/signeddir/wire/dacs"
)

// maxDiagnostics is how far back the status page lists failures. Older ones are
// found by their locator.
const maxDiagnostics = 40 * pageSize

func (s *site) status(ctx context.Context, q url.Values) (view, error) {
	locator := strings.TrimSpace(q.Get("locator"))
	if locator != "" && !dacs.IsLocator(locator) {
		return view{}, problem{http.StatusBadRequest, "a program's address is stor- and 40 lowercase hex digits"}
	}
	census, err := s.ix.Census(ctx)
	if err != nil {
		return view{}, err
	}
	status, err := s.ix.Status(ctx, locator, maxDiagnostics)
	if err != nil {
		return view{}, err
	}
	dead, err := paginate(q, "dead", status.Indexer.DeadLetterDetails.Items)
	if err != nil {
		return view{}, err
	}
	retries, err := paginate(q, "retries", status.Indexer.RetryDetails.Items)
	if err != nil {
		return view{}, err
	}
	refused, err := paginate(q, "refused", status.Indexer.RejectionDetails.Items)
	var age string
	if seconds := status.Health.CatalogAgeSeconds; seconds != nil {
		age = (time.Duration(*seconds) * time.Second).String()
	}
	return view{Template: "status", Title: "Status", Data: map[string]any{
		"Status": status, "Tone": tones[status.Health.State], "Age": age, "Census": census,
		"Retries": retries, "Dead": dead, "Refused": refused, "Locator": locator,
	}}, err
}

// tones holds the class in the style sheet of each state of health.
var tones = map[string]string{"ok": "good", "degraded": "warn", "failing": "bad"}
