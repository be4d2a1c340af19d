package conform

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/signeddir/signeddir"
)

// A Mode is a way to reach a subject, named by its flag.
type Mode string

// The modes.
const (
	Exec  Mode = "--exec"
	URL   Mode = "--url"
	Serve Mode = "--serve"
)

// A rule is one of SPEC.md.
type rule struct {
	id      string
	must    bool
	feature string // the optional one that it belongs to
}

var (
	ruleStart      = regexp.MustCompile(`^(?:- |\| )\*\*([A-Z]+-[0-9]+)\*\*`)
	featureHeading = regexp.MustCompile("^#+ The feature `(.*)`")
)

// rules returns those of SPEC.md, in its order. A rule is a bullet with its
// indented lines, or a row of a table that a sentence with MUST introduces.
var rules = sync.OnceValue(func() (all []rule) {
	var feature string
	var open bool // indented lines belong to the last rule
	for line := range strings.Lines(signeddir.Specification) {
		must := strings.Contains(line, "MUST")
		switch id := ruleStart.FindStringSubmatch(line); {
		case id != nil:
			all, open = append(all, rule{id[1], must || line[0] == '|', feature}), true
		case strings.HasPrefix(line, "## "), strings.HasPrefix(line, "### "):
			feature, open = "", false
			if featureHeading.MatchString(line) {
				feature = featureHeading.FindStringSubmatch(line)[1]
			}
		case line[0] == ' ' && open:
			all[len(all)-1].must = all[len(all)-1].must || must
		case strings.TrimSpace(line) != "":
			open = false
		}
	}
	return all
})

func family(id string) string {
	name, _, _ := strings.Cut(id, "-")
	return name
}

// sortRules orders ids by family, as SPEC.md does, and then by number.
func sortRules(ids []string) []string {
	places := map[string]int{}
	for _, id := range ids {
		if _, known := places[id]; !known {
			n, _ := strconv.Atoi(strings.TrimPrefix(id, family(id)+"-"))
			places[id] = 1000*slices.IndexFunc(rules(), func(r rule) bool { return family(r.id) == family(id) }) + n
		}
	}
	return slices.Compact(slices.SortedFunc(slices.Values(ids), func(a, b string) int {
		return cmp.Or(cmp.Compare(places[a], places[b]), cmp.Compare(a, b))
	}))
}

// unreachable says why no check of a mode names a rule.
func unreachable(mode Mode, id string) string {
	switch {
	case family(id) == "CLI":
		return "it binds clients"
	case family(id) == "HR":
		return "the runner does not speak Annex B"
	case id == "POL-12":
		return "it speaks of a fleet under flood"
	case mode != Serve:
		return "use --serve"
	}
	return "it needs the subject's clock; use --exec"
}

// gaps has, for a rule that a mode checks only in part, the part that it cannot reach.
var gaps = map[Mode]map[string]string{
	Exec: {
		"RATE-2": "how addresses become sources; use --serve",
		"RUN-1":  "a store on disk, and a kill; use --serve",
		"FEED-3": "1,000 starts",
		"REP-1":  "following a peer; use --serve",
		"REP-10": "following several peers; use --serve",
		"ENC-6":  "writing JSON; use --serve",
		"WS-1":   "the WebSocket itself; use --serve",
		"WS-6":   "text messages; use --serve",
		"G-5":    "a store on disk, and a kill; use --serve",
		"G-7":    "readers beside writers; use --serve",
		"FIL-3":  "signs of life; use --serve",
		"POL-3":  "the relay's files; use --serve",
		"POL-9":  "a store on disk, and a kill; use --serve",
		"POL-10": "reading the peers again; use --serve",
	},
	URL: {
		"SET-1":  "a start with a bad setting; use --serve",
		"REC-1":  "storing records of each size; use --serve",
		"PUB-2":  "its place among the rows; use --serve",
		"PUB-4":  "the edges of the window; use --serve",
		"PUB-6":  "the edge cases of Ed25519; use --serve",
		"PUB-18": "the members of full; use --serve",
		"RATE-1": "the end of the minute; use --serve",
		"FEED-1": "replacements and restarts; use --serve",
		"FEED-4": "a wiped or restored store; use --serve",
		"LIST-2": "long pages; use --serve",
		"LIST-3": "hidden records; use --serve",
		"SUB-2":  "a backlog; use --serve",
		"WS-5":   "the longest feed, and a second subscription; use --serve",
		"HTTP-5": "the totals; use --serve",
		"LIM-1":  "the memory that is held",
		"G-1":    "records beyond the first page",
	},
	Serve: {
		"REC-3":  "signing; use --exec",
		"PUB-15": "a power cut, which alone shows a missing sync",
		"G-5":    "a power cut, which alone shows a missing sync",
		"RATE-4": "the bound itself",
		"FEED-3": "1,000 starts",
		"REP-8":  "a clock that goes back",
		"LIM-1":  "the memory that is held",
		"LIM-2":  "bounds that /status does not name",
		"POL-1":  "a change of policy while the relay runs; use --exec",
		"POL-3":  "a change of policy while the relay runs; use --exec",
		"POL-7":  "places in grace; use --exec",
		"POL-8":  "places in grace; use --exec",
		"POL-9":  "places in grace; use --exec",
		"POL-10": "a change of policy while the relay runs; use --exec",
	},
}
