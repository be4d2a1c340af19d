package relay_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/signeddir/signeddir/impl"
	"github.com/signeddir/signeddir/impl/client"
	"github.com/signeddir/signeddir/internal/testkit/fatal"
	"github.com/signeddir/signeddir/wire"
)

type answer struct {
	Records         []wire.Record
	More            bool
	SignedDirectory wire.RelayStatus
}

func (m *mounted) answer(path string) (a answer) {
	_, body := m.get(path)
	fatal.If(m.t, json.NewDecoder(body).Decode(&a))
	return a
}

// What /status advertises is what holds, wherever it was given.
func TestSomeLimitsAreGiven(t *testing.T) {
	for name, m := range map[string]*mounted{
		"to the relay":     mount(t, wire.Limits{MaxPageBytes: 65536, MaxSources: 1}, plain),
		"to the directory": mount(t, wire.DefaultLimits(), plain, impl.WithMaxPageBytes(65536), impl.WithMaxSources(1)),
	} {
		m.fill(50)
		want := wire.DefaultLimits()
		want.MaxPageBytes, want.MaxSources = 65536, 1
		got := m.answer("/status").SignedDirectory.Limits
		want.MaxConnections, want.MaxConnectionsPerSource = got.MaxConnections, got.MaxConnectionsPerSource // These depend on ulimit.
		if got != want {
			t.Errorf("%s: advertised %+v", name, got)
		}
		page := m.answer("/v1/records")
		if len(page.Records) != 9 || !page.More {
			t.Errorf("%s: a page has %d records of 8,000 bytes", name, len(page.Records))
		}
		var last wire.Result
		for _, source := range "abcdefg" { // All but the first share one quota of five.
			last, _ = m.d.Publish(t.Context(), string(source), page.Records[0])
		}
		if last.Status != wire.RateLimited {
			t.Errorf("%s: the seventh source got %s", name, last.Status)
		}
	}
}

// GET-2
func TestLongGetIsCut(t *testing.T) {
	const held, fit = 600, 525 // 524 payloads of 8,000 bytes are just under 4 MiB.
	m := mount(t, wire.Limits{}, plain)
	author := m.fill(held)
	all, err := m.d.Get(t.Context(), author)
	fatal.If(t, err)
	a := m.answer("/v1/records/" + author.String())
	if len(all) != held || len(a.Records) != fit || !a.More || a.Records[0].Timestamp != all[0].Timestamp {
		t.Errorf("%d of %d records, more: %t", len(a.Records), len(all), a.More)
	}

	c, err := client.New(m.URL, client.Options{})
	fatal.If(t, err)
	defer c.Close()
	if l, err := c.Get(t.Context(), author); len(l.Records) != held || l.Records[0].Timestamp != all[0].Timestamp {
		t.Errorf("the client got %d of %d: %v", len(l.Records), held, err)
	}
}

// HTTP-2: the encoding of a body is never guessed.
func TestBodyThatIsNotUTF8(t *testing.T) {
	m := mount(t, wire.Limits{}, plain)
	for _, body := range []string{"\xff\xfe{\x00}\x00", "{\x00}\x00", "\xa1\x61a\x01"} {
		response, err := m.Client().Post(m.URL+"/v1/records", "application/json", strings.NewReader(body))
		fatal.If(t, err)
		var result wire.Result
		fatal.If(t, json.NewDecoder(response.Body).Decode(&result))
		_ = response.Body.Close()
		if result.Status != wire.Malformed || !strings.Contains(result.Message, "UTF-8") {
			t.Errorf("%q: %+v", body, result)
		}
	}
}
