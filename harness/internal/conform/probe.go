package conform

import (
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/signeddir/signeddir/wire"
)

// A prober checks a relay that others may be using. It makes one request at a
// time, signs with a key of its own, and demands nothing of others' records
// that their arrival or loss could change.
type prober struct {
	base    *url.URL
	client  *http.Client
	timeout time.Duration
	status  *wire.RelayStatus // as last read; nil if the relay is disabled

	key      ed25519.PrivateKey
	attempts int64     // that used quota
	began    time.Time // before the first of them
	written  int       // records stored
	first    *wire.Record
	before   string // a cursor from just before first was stored
}

// A check returns nil, a [skip], a [*Failure], or an error that is a failure of
// its rules too.
type check struct {
	name, rules string
	run         func(*prober, context.Context) error
}

// A skip says why a check cannot be made.
type skip string

func (s skip) Error() string { return string(s) }

func (f *Failure) Error() string { return f.Problem }

func never(why skip) func(*prober, context.Context) error {
	return func(*prober, context.Context) error { return why }
}

var enabledChecks = []check{
	{"/healthz answers", "HTTP-1", (*prober).health},
	{"every route allows any origin", "HTTP-4", (*prober).origins},
	{"malformed messages are answered", "WS-6 PUB-2 ENC-3 ENC-4", (*prober).malformedMessages},
	{"a text message is answered", "WS-6", (*prober).textMessage},
	{"requests are answered in order", "WS-4 WS-1 WS-2", (*prober).pipeline},
	{"malformed HTTP requests are refused", "HTTP-1 PUB-2 FEED-2 ENC-7", (*prober).malformedRequests},
	{"the answer is in the encoding that Accept prefers", "HTTP-2", (*prober).negotiation},
	{"an unknown author has no records", "GET-1 HTTP-1", (*prober).unknownAuthor},
	{"a long payload is refused", "PUB-3", (*prober).longPayload},
	{"timestamps outside the window are refused", "PUB-4 PUB-18", (*prober).window},
	{"the longest message", "LIM-1", (*prober).longestMessage},
	{"the longest body", "LIM-1", (*prober).longestBody},
	{"a record is stored and pushed", "PUB-14 SUB-1 SUB-2 SUB-3 WS-5", (*prober).store},
	{"get returns it", "GET-1 ENC-6", (*prober).get},
	{"list returns it", "LIST-1 LIST-3 FEED-1", (*prober).list},
	{"server-sent events return it", "HTTP-3", (*prober).events},
	{"the first page is authentic, and an unknown cursor is not refused", "LIST-2 FEED-4 G-1", (*prober).firstPage},
	{"sending it again is a duplicate", "PUB-7 ENC-7", (*prober).duplicate},
	{"a forgery is refused", "PUB-6 HTTP-2", (*prober).forgery},
	{"a newer record replaces it, and it is then stale", "PUB-10 PUB-11", (*prober).replace},
	{"the lower digest wins", "PUB-8 PUB-9", (*prober).rivals},
	{"the quota holds", "PUB-5 RATE-1", (*prober).quota},
	{"a subscription shows signs of life", "SUB-4", (*prober).heartbeat},
	{"expiry and hidden records", "TIME-1 TIME-2 EVI-3 RATE-5", never("this needs the relay's clock; use --exec")},
	{"eviction", "PUB-12 PUB-13 EVI-1 EVI-2", never("this would evict the records of others; use --exec")},
	{"restarts", "FEED-3 RUN-1 RUN-2 RUN-3", never("this needs a restart; use --exec")},
	{"replication", "REP-1 REP-2 REP-3 REP-4 REP-5", never("this needs a peer that the relay follows; use --exec")},
}

var disabledChecks = []check{
	{"a disabled relay says so", "PUB-1 READ-1", (*prober).disabled},
	{"every route allows any origin", "HTTP-4", (*prober).origins},
	{"all else", "PUB-14 LIST-1 GET-1 SUB-1", never("the relay is disabled")},
}

// Probe checks the relay at a base URL, as far as is possible without its clock,
// and waits timeout for each answer. It stores up to four short records under a
// new key, and can use up a minute's quota.
func Probe(ctx context.Context, base string, timeout time.Duration) (*Report, error) {
	u, err := url.Parse(base)
	if err == nil {
		u.Scheme = map[string]string{"http": "http", "https": "https", "ws": "http", "wss": "https"}[u.Scheme]
	}
	if err != nil || u.Scheme == "" || u.Host == "" || u.RawQuery != "" {
		return nil, errors.New("a relay's base URL looks like http://127.0.0.1:8770")
	}
	p := &prober{base: u, timeout: timeout, client: &http.Client{
		Transport:     &http.Transport{DisableKeepAlives: true}, // An idle connection would count against a limit.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
	_, p.key, _ = ed25519.GenerateKey(nil) // It cannot fail.

	r := &Report{}
	first := p.outcome(ctx, check{"/status has its members", "HTTP-5 SET-1", (*prober).readStatus})
	if first.Skipped != "" {
		return nil, fmt.Errorf("nothing could be checked: %s", first.Skipped)
	}
	if r.add("relay", first); first.Failure != nil {
		r.Notes = append(r.Notes, "Nothing else can be checked without the settings that /status gives.")
		return r, nil
	}
	checks := enabledChecks
	if p.status == nil {
		checks = disabledChecks
	}
	silences := 0
	for _, c := range checks {
		o := Outcome{Name: c.name, Unreached: strings.Fields(c.rules), NotRun: true}
		if silences < 2 {
			o = p.outcome(ctx, c)
		}
		if r.add("relay", o); o.Failure != nil && o.Failure.Fatal {
			silences++
		}
	}
	if p.status != nil && p.written == 0 {
		r.Caveat = ", but no record could be stored, so publishing was not checked"
	}
	r.Notes = append(r.Notes, fmt.Sprintf("Test records written: %d, by the author %x. Attempts used: %d.", p.written, p.key[32:], p.attempts))
	return r, nil
}

func (p *prober) outcome(ctx context.Context, c check) Outcome {
	err := c.run(p, ctx)
	o, rules := Outcome{Name: c.name}, strings.Fields(c.rules)
	if why, ok := errors.AsType[skip](err); ok {
		o.Skipped, o.Unreached = string(why), rules
	} else if f, ok := errors.AsType[*Failure](err); ok {
		o.Failure = f
	} else if errors.Is(err, context.DeadlineExceeded) {
		o.Failure = &Failure{Problem: "the relay gave no answer in time", Fatal: true}
	} else if err != nil {
		o.Failure = &Failure{Problem: err.Error()}
	} else {
		o.Passed = rules
	}
	if o.Failure != nil && len(o.Failure.Rules) == 0 {
		o.Failure.Rules = rules
	}
	return o
}

// expect returns nil if got and want print the same.
func expect(what string, want, got any, rules ...string) error {
	if w, g := fmt.Sprint(want), fmt.Sprint(got); w != g {
		return &Failure{Rules: rules, Problem: "wrong " + what, Expected: w, Actual: g}
	}
	return nil
}
