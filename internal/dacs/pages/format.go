package pages

import (
	"html/template"
	"math"
	"net/url"
	"strings"
	"time"

	"golang.org/x/text/language"
	"golang.org/x/text/message"

	"github.com/signeddir/signeddir/internal/dacs/index"
	"github.com/signeddir/signeddir/internal/text/printable"
)

var functions = template.FuncMap{
	"text": text, "short": short, "sentence": sentence, "capital": capital, "endpoint": endpoint,
	"when": when, "moment": moment, "day": day, "count": count, "plural": plural, "percent": percent, "stars": stars,
	"price": price, "rail": rail, "step": step, "credentials": credentials, "terms": terms,
	"dealLink": dealLink, "standing": standingOf, "ending": index.Deal.Ending, "dated": dated, "branches": branches,
	"minus": func(a, b int) int { return a - b },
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
	return string(digits[:8]) + "…" + string(digits[len(digits)-8:])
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
	if first, _, _ := strings.Cut(s, " "); first == strings.ToLower(first) && !strings.HasPrefix(s, "stor-") && !strings.Contains(first, "[") {
		s = capital(s)
	}
	return s + "."
}

func capital(s string) string { return strings.ToUpper(s[:1]) + s[1:] }

// endpoint returns a seller's endpoint if it is safe to link to. A pass has
// checked that, but an imported catalog has had no pass.
func endpoint(s string) *url.URL {
	u, err := url.Parse(s)
	if err != nil || u.Scheme != "https" || u.Hostname() == "" || u.User != nil {
		return nil
	}
	return u
}

// moment is when for a time from the chain, which can be any number.
func moment(millis *float64) string {
	if millis == nil || math.Abs(*millis) > 2e14 {
		return "a date out of range"
	}
	return when(int64(*millis))
}

func day(millis *float64) string {
	date, _, _ := strings.Cut(moment(millis), ",")
	return date
}

// dated reports whether a deal's date lets it count at a time.
func dated(d index.Deal, now int64) bool {
	return d.FinalisedAt != nil && 0 <= *d.FinalisedAt && *d.FinalisedAt <= float64(now)
}
