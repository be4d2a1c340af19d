package harness

import (
	"bytes"
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/signeddir/signeddir"
	"github.com/signeddir/signeddir/harness/internal/conform"
	"github.com/signeddir/signeddir/harness/internal/rig"
	"github.com/signeddir/signeddir/internal/testkit/fatal"
	"github.com/signeddir/signeddir/wire"
)

// A twisted is impl with its requests or answers changed on the way.
type twisted struct {
	*conform.Adapter
	request func(*conform.Request)
	answer  func(*conform.Answer)
}

func (s twisted) Ask(ctx context.Context, line []byte) ([]byte, error) {
	var r conform.Request
	_ = json.Unmarshal(line, &r)
	if s.request != nil {
		s.request(&r)
		line, _ = json.Marshal(r)
	}
	line, err := s.Adapter.Ask(ctx, line)
	var a conform.Answer
	_ = json.Unmarshal(line, &a)
	if s.answer != nil {
		s.answer(&a)
		line, _ = json.Marshal(a)
	}
	return line, err
}

func twistReply(change func(*wire.Reply)) func(*conform.Answer) {
	return func(a *conform.Answer) {
		if r, err := wire.ParseReply(a.Reply); err == nil {
			change(&r)
			a.Reply = r.Append(nil)
		}
	}
}

func twistFeeds(change func([]wire.Reply) []wire.Reply) func(*conform.Answer) {
	return func(a *conform.Answer) {
		var feeds []wire.Reply
		for _, m := range a.Messages {
			r, _ := wire.ParseReply(m)
			feeds = append(feeds, r)
		}
		if feeds != nil {
			a.Messages = nil
			for _, r := range change(feeds) {
				a.Messages = append(a.Messages, r.Append(nil))
			}
		}
	}
}

// oneByOne gives each event a feed of its own, with the given slip in behind.
func oneByOne(slip int64) func(*conform.Answer) {
	return twistFeeds(func(feeds []wire.Reply) (split []wire.Reply) {
		for _, r := range feeds {
			for i, e := range r.Feed.Events {
				one := r
				one.Feed.Events, one.Feed.Cursor = []wire.Event{e}, e.Cursor
				one.Feed.Behind = max(r.Feed.Behind+int64(len(r.Feed.Events)-1-i)+slip, 0)
				split = append(split, one)
			}
		}
		return split
	})
}

func TestConformRandomSequences(t *testing.T) {
	report := conform.Run(t.Context(), memoryAdapter(t), conform.Plan{Seed: 2, Sequences: rig.Scaled(30), Save: filepath.Join(t.TempDir(), "failure.json")})
	text := reportText(report)
	if len(report.FailedRules()) > 0 {
		t.Fatal(text)
	}
	for _, rule := range strings.Fields("PUB-3 PUB-4 PUB-5 PUB-6 PUB-7 PUB-8 PUB-9 PUB-10 PUB-11 PUB-12 PUB-13 PUB-14 EVI-3 REP-3 REP-4 SUB-2 LIST-3 READ-1 RUN-1") {
		if !strings.Contains(text, "pass  "+rule+" ") && !strings.Contains(text, "part  "+rule+" ") {
			t.Errorf("no sequence reaches %s", rule)
		}
	}
	one, _ := json.Marshal(conform.Sequence(2, 1))
	same, _ := json.Marshal(conform.Sequence(2, 1))
	other, _ := json.Marshal(conform.Sequence(3, 1).Steps)
	if string(one) != string(same) || strings.Contains(string(one), string(other)) {
		t.Error("the seed does not decide the sequence")
	}
}

// Each subject breaks one of the runner's own comparisons, or uses a freedom of SPEC.md.
func TestConformNamesTheRule(t *testing.T) {
	files := allVectors(t)
	for _, c := range []struct {
		name, only, want string
		answer           func(*conform.Answer)
	}{
		{"digest", "REC-2", "REC-2", func(a *conform.Answer) { slices.Reverse(a.Digest) }},
		{"id", "an empty directory", "WS-1", twistReply(func(r *wire.Reply) { r.ID++ })},
		{"id of a malformed request", "open: null", "WS-6", twistReply(func(r *wire.Reply) { r.ID = 0 })},
		{"cursor syntax", "an empty directory", "WS-3", twistReply(func(r *wire.Reply) { r.Page.Cursor = "a b" })},
		{"more", "an empty directory", "LIST-1 LIST-3", twistReply(func(r *wire.Reply) { r.Page.More = true })},
		{"now", "the window ends", "PUB-18", twistReply(func(r *wire.Reply) { r.Result.Now++ })},
		{"tolerance", "the window ends", "PUB-18", twistReply(func(r *wire.Reply) { r.Result.ToleranceSeconds++ })},
		{"held", "one record for each", "PUB-18", twistReply(func(r *wire.Reply) { r.Result.HeldTimestamp = 0 })},
		{"retry", "five attempts", "PUB-18 RATE-1", twistReply(func(r *wire.Reply) { r.Result.RetryAfterSeconds /= 2 })},
		{"first behind", "from start, the held", "WS-3", twistReply(func(r *wire.Reply) { r.Feed.Behind = 1 })},
		{"later behind", "from start, the held", "WS-3", oneByOne(-1)},
		{"signature", "get returns one author", "GET-1", twistReply(func(r *wire.Reply) {
			for i := range r.Records {
				r.Records[i].Signature[0]++
			}
		})},
		{"feed id", "from start, the held", "WS-1 WS-5", twistFeeds(func(f []wire.Reply) []wire.Reply { f[0].ID++; return f })},
		{"a wide map", "an empty directory", "ENC-1", func(a *conform.Answer) {
			if a.Reply != nil {
				a.Reply = append([]byte{0xb8, a.Reply[0] & 31}, a.Reply[1:]...)
			}
		}},
		{"a record with a fifth member", "get returns one author", "ENC-5", func(a *conform.Answer) {
			a.Reply = bytes.ReplaceAll(a.Reply, []byte("\xa4\x67payload"), []byte("\xa5\x61x\x00\x67payload"))
		}},
		{"an error without the name", "no start with ttl", "SET-1", func(a *conform.Answer) { a.Error = new("bad settings") }},

		{"feeds split otherwise", "SUB-2", "", oneByOne(7)},
		{"the other id", "open: (tag|depth)", "", twistReply(func(r *wire.Reply) { r.ID = max(r.ID, 7*int64(len(r.Result.Status)/9)) })},
		{"other messages", "PUB-9", "", twistReply(func(r *wire.Reply) { r.Result.Message = "" })},
	} {
		t.Run(c.name, func(t *testing.T) {
			report := conform.Run(t.Context(), twisted{memoryAdapter(t), nil, c.answer}, conform.Plan{Files: files[:3], Only: regexp.MustCompile(c.only)})
			if got := strings.Join(report.FailedRules(), " "); got != c.want || len(report.Outcomes) == 0 {
				t.Errorf("the runner names %q, want %q:\n%s", got, c.want, reportText(report))
			}
		})
	}
}

func TestConformShrinksToAScenario(t *testing.T) {
	// This subject has room for one record too many.
	broken := twisted{memoryAdapter(t), func(r *conform.Request) {
		if r.Settings != nil {
			r.Settings.MaxTotalEntries++
		}
	}, nil}
	taken := filepath.Join(t.TempDir(), "failure.json")
	fatal.If(t, os.WriteFile(taken, []byte("mine"), 0o600))
	report := conform.Run(t.Context(), broken, conform.Plan{Seed: 1, Sequences: 30, Save: taken})
	saved := strings.Replace(taken, ".json", "-2.json", 1)
	wantOutput(t, reportText(report), 1, 1, "--scenario "+saved)
	if data, _ := os.ReadFile(taken); string(data) != "mine" {
		t.Error("an existing file was overwritten")
	}

	file, err := conform.ReadFile(saved)
	fatal.If(t, err)
	if n := len(file.Cases[0].Steps); n > 8 {
		t.Errorf("the scenario still has %d steps", n)
	}
	again := conform.Run(t.Context(), broken, conform.Plan{Files: []conform.File{file}})
	if len(again.FailedRules()) == 0 || !slices.Equal(again.FailedRules(), report.FailedRules()) {
		t.Errorf("the scenario fails %v, and the sequence failed %v", again.FailedRules(), report.FailedRules())
	}
	out, status := runConform(t, t.TempDir(), "--exec", ownAdapter(t), "--scenario", saved, "--timeout", "90s")
	wantOutput(t, out, status, 0, "Cases: 2 passed, 0 failed")
}

func TestConformScenarioFiles(t *testing.T) {
	settings, _ := json.Marshal(rig.Enabled())
	reset := `{"request":{"op":"reset","now":5,"settings":` + string(settings) + `},"expect":{}}`
	file := func(steps ...string) string {
		return `{"version":1,"cases":[{"name":"n","rules":["SUB-3"],"steps":[` + strings.Join(steps, ",\n") + `]}]}`
	}
	send := `"request":{"op":"send","connection":"c","source":"s","bytes":""}`
	for text, want := range map[string]string{
		file(reset):            "",
		"\ufeff" + file(reset): "",
		"":                     "not JSON",
		file(reset, "oops"):    "line 2: not JSON",
		`{"version":2}`:        "has version 2",
		`[]`:                   "not a file of cases",
		file(reset, `{"request":{"op":"clock"},"expect":{}}`):                                            "now",
		file(reset, `{"request":{"op":"sweep"},"expect":{"staus":"stored"}}`):                            "staus",
		file(`{"request":{"op":"sweep"},"expect":{}}`):                                                   "before any reset",
		file(reset, `{"useCursor":"p",`+send+`,"expect":{}}`):                                            `saves the cursor "p"`,
		file(reset, `{`+send+`,"expect":{"records":["r"]}}`):                                             `has the record "r"`,
		file(reset, `{"saveCursor":"p",`+send+`,"expect":{}}`, `{"useCursor":"p",`+send+`,"expect":{}}`): "short CBOR map",
	} {
		path := filepath.Join(t.TempDir(), "scenario.json")
		fatal.If(t, os.WriteFile(path, []byte(text), 0o600))
		if _, err := conform.ReadFile(path); (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s: error %v, want %q", text, err, want)
		}
	}
}

// OPT-1: a feature's cases are run exactly when the subject declares it.
func TestConformOptionalFeatures(t *testing.T) {
	wrong := conform.Case{Name: "wrong", Rules: []string{"OPT-1"}, Features: []string{"authors"}, Steps: []conform.Step{
		{Rules: []string{"OPT-1"}, Request: conform.Request{Op: "recode", Kind: "record"}},
	}}
	for _, c := range []struct {
		declares conform.Answer
		want     string
	}{
		{conform.Answer{Error: new("unknown op")}, "Left out: 1 cases"},
		{conform.Answer{Features: []string{"policy", "other"}}, "Left out: 1 cases"},
		{conform.Answer{Features: []string{"authors"}}, "FAIL: OPT-1"},
	} {
		subject := twisted{memoryAdapter(t), nil, func(a *conform.Answer) {
			if a.Features != nil {
				*a = c.declares
			}
		}}
		report := conform.Run(t.Context(), subject, conform.Plan{Files: []conform.File{{Cases: []conform.Case{wrong}}}})
		wantOutput(t, reportText(report), 0, 0, c.want)
	}
}

// The report has a verdict on each MUST, and passes none that the run cannot reach.
func TestConformReportClaimsOnlyWhatItChecked(t *testing.T) {
	noBackup := twisted{memoryAdapter(t), func(r *conform.Request) { r.Op = strings.Replace(r.Op, "backup", "unknown", 1) }, nil}
	report := conform.Run(t.Context(), noBackup, conform.Plan{Files: allVectors(t), Only: regexp.MustCompile("FEED-4")})
	report.Whole = true
	text := reportText(report)
	wantOutput(t, text, 0, 0, "part  FEED-4 ", "the adapter has no backup", "part  RUN-1 ", "n/a   PUB-15   not reachable in this mode", "n/a   CLI-1 ", "\nPASS\n")
	for line := range strings.Lines(signeddir.Specification) {
		if id, _, _ := strings.Cut(strings.TrimPrefix(line, "- **"), "**"); strings.HasPrefix(line, "- **") && strings.Contains(line, "MUST") && !strings.Contains(text, "  "+id+" ") {
			t.Errorf("the report has no line for %s", id)
		}
	}
}
