package pages

import (
	"html/template"
	"net/url"
	"strings"
	"time"

	"golang.org/x/text/language"
	"golang.org/x/text/message"

	"github.com/signeddir/signeddir/internal/dacs/index"
	"github.com/signeddir/signeddir/internal/dacs/report"
	"github.com/signeddir/signeddir/internal/text/printable"
)

var functions = template.FuncMap{
	"text": text, "short": short, "when": when, "count": count, "sentence": sentence,
	"endpoint": endpoint, "dealLink": dealLink, "tally": tally, "failure": report.FirstFailure,
	"millis": func(f float64) int64 { return int64(f) },
}

// text returns at most n characters of a stranger's text, with those that could
// hide or reorder their neighbours spelled out. Line breaks stay, and so do the
// two joiners, which emoji and several scripts need.
func text(n int, s string) string {
	var b strings.Builder
	for _, r := range strings.ReplaceAll(s, "\r\n", "\n") {
		if n--; n < 0 {
			return b.String() + "…"
		}
		if strings.ContainsRune("\n\t\u200c\u200d", r) {
			b.WriteRune(r)
		} else {
			b.WriteString(printable.String(string(r)))
		}
	}
	return b.String()
}

// short abbreviates a claim or a locator.
func short(s string) string {
	digits := []rune(text(100, s[strings.LastIndexAny(s, ":-")+1:]))
	if len(digits) <= 16 {
		return string(digits)
	}
	return string(digits[:6]) + "…" + string(digits[len(digits)-8:])
}

func when(millis int64) string { return time.UnixMilli(millis).UTC().Format("2 Jan 2006, 15:04 UTC") }

func count(n any) string {
	if p, ok := n.(*int64); ok {
		if p == nil {
			return "unknown"
		}
		n = *p
	}
	return message.NewPrinter(language.English).Sprintf("%d", n)
}

// sentence makes one of the project's own messages a sentence.
func sentence(s string) string {
	if s == "" {
		return ""
	}
	// A leading name, of a parameter or of a program, keeps its case.
	if first, _, _ := strings.Cut(s, " "); first == strings.ToLower(first) && !strings.HasPrefix(s, "stor-") {
		s = strings.ToUpper(s[:1]) + s[1:]
	}
	return s + "."
}

// endpoint returns a seller's endpoint if it is safe to link to. A pass has
// checked that, but an imported catalog has had no pass.
func endpoint(s string) *url.URL {
	u, err := url.Parse(s)
	if err != nil || u.Scheme != "https" || u.Hostname() == "" || u.User != nil {
		return nil
	}
	return u
}

func dealLink(d index.Deal) string {
	q := url.Values{"bundleRef": {d.BuyerBundleRef}}
	if d.SellerFromAgreement == "" {
		q.Set("declaredBy", d.Record)
		q.Set("jobId", d.JobID)
	}
	return "deal?" + q.Encode()
}

type totals struct{ Active, Revoked, Verified, Unverified int }

func tally(s index.Seller) (t totals) {
	for _, l := range s.Listings {
		if l.Status == "active" {
			t.Active++
		}
	}
	for _, d := range s.Deals {
		if d.RefsVerified {
			t.Verified++
		}
	}
	t.Revoked, t.Unverified = len(s.Listings)-t.Active, len(s.Deals)-t.Verified
	return t
}
