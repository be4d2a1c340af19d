package harness

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/signeddir/signeddir/harness/internal/machine"
	"github.com/signeddir/signeddir/harness/internal/rig"
	"github.com/signeddir/signeddir/impl/relay"
	"github.com/signeddir/signeddir/internal/testkit/fatal"
	"github.com/signeddir/signeddir/wire"
)

// FIL-2.
func TestTheAuthorsParameter(t *testing.T) {
	d := rig.OpenStore(t, nil, rig.Enabled(), rig.NewClock())
	_, err := d.Replicate(t.Context(), rig.SignedMany(3, func(i int) wire.Record { return rig.Signed(i, rig.T0, fmt.Sprint(i)) })...)
	fatal.If(t, err)
	url, _ := rig.StartRelay(t, d, relay.Options{})
	a, c := rig.Author(0).String(), rig.Author(2).String()
	for parameter, want := range map[string]string{
		"":                                "012",
		c + "," + strings.ToUpper(a):      "02",
		c + "&authors=&authors=" + a:      "02",
		strings.Repeat(c+"%2C", 99) + c:   "2",
		a + ",":                           "malformed",
		",":                               "malformed",
		a + "+" + c:                       "malformed",
		a + "," + c[1:]:                   "malformed",
		strings.Replace(a, a[:1], "g", 1): "malformed",
	} {
		for _, route := range []string{"/v1/records", "/v1/subscribe"} {
			if route == "/v1/subscribe" && want != "malformed" {
				continue // The state machine reads event streams.
			}
			response, err := http.Get(url + route + "?authors=" + parameter)
			fatal.If(t, err)
			var body machine.HTTPBody
			if response.Header.Get("Content-Type") != "text/event-stream" {
				fatal.If(t, json.NewDecoder(response.Body).Decode(&body))
			}
			_ = response.Body.Close()
			got := string(body.Status)
			for _, r := range body.Records {
				got += string(r.Payload)
			}
			if got != want {
				t.Errorf("%s?authors=%.140s: got %q, want %q", route, parameter, got, want)
			}
		}
	}
	if _, err := d.List(t.Context(), wire.Query{Authors: make([]wire.PublicKey, wire.MaxAuthors+1)}); wire.ResultOf(err).Status != wire.Malformed {
		t.Errorf("FIL-1: with too many keys, an embedder gets %v", err)
	}
}

// BenchmarkAuthors shows FIL-4: the time follows the keys, and not the records.
func BenchmarkAuthors(b *testing.B) {
	records := rig.SignedMany(100_000, func(i int) wire.Record { return rig.Signed(i, rig.T0, "an offer") })
	for _, n := range []int{1000, 100_000} {
		settings := rig.Enabled()
		settings.MaxTotalEntries = int64(n)
		d := rig.OpenStore(b, nil, settings, rig.NewClock())
		for batch := range slices.Chunk(records[:n], 1000) {
			_, err := d.Replicate(b.Context(), batch...)
			fatal.If(b, err)
		}
		for _, keys := range []int{1, 100} {
			var q wire.Query
			for i := range keys {
				q.Authors = append(q.Authors, records[n-1-i*(n/keys)].Author)
			}
			b.Run(fmt.Sprintf("records=%d/keys=%d", n, keys), func(b *testing.B) {
				for b.Loop() {
					if page, err := d.List(b.Context(), q); err != nil || len(page.Records) != keys {
						b.Fatalf("%d records: %v", len(page.Records), err)
					}
				}
			})
		}
	}
}
