package harness

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"sync"
	"testing"
	"time"

	"github.com/signeddir/signeddir/harness/internal/rig"
	"github.com/signeddir/signeddir/impl/client"
	"github.com/signeddir/signeddir/internal/testkit/fatal"
	"github.com/signeddir/signeddir/wire"
)

// BenchmarkGreedyReader has one source read a real relay without pause, on eight
// connections, and reports the share of a core that the relay spent (LIM-6). The ten
// seconds include the source's head start.
func BenchmarkGreedyReader(b *testing.B) {
	const n, size, connections, length = 10_000, 8192, 8, 10 * time.Second
	p := rig.StartProcess(b, b.TempDir(), map[string]any{"publishRatePerMinute": n, "trustedProxies": []string{"127.0.0.1"}})
	c, err := client.New(p.URL, client.Options{})
	fatal.If(b, err)
	defer c.Close()
	now := time.Now().Unix()
	publishAll(b, c.Publish, rig.SignedMany(n, func(i int) wire.Record { return wire.Sign(rig.Key(i), now, filler[:size]) }))
	time.Sleep(3 * time.Second) // for the store's background work

	cpuSeconds := func() (seconds float64) {
		_, metrics := fetch(b, "GET", p.URL+"/metrics", nil, nil)
		_, rest, _ := bytes.Cut(metrics, []byte("\nprocess_cpu_seconds_total "))
		_, err := fmt.Sscan(string(rest), &seconds)
		fatal.If(b, err)
		return seconds
	}
	cursor := regexp.MustCompile(`[\w~-]+\.\d+\.\d+`)
	for source, c := range []struct {
		name, path, accept string
		most               int64 // bytes that are read of each answer
	}{
		{"json", "/v1/records?cursor=", "application/json", 2 * mib},
		{"cbor", "/v1/records?limit=1000&cursor=", "application/cbor", 2 * mib},
		{"single-records", "/v1/records?limit=1&cursor=", "application/json", mib},
		{"events", "/v1/subscribe?cursor=start&", "", n * size},
	} {
		b.Run(c.name, func(b *testing.B) {
			ctx, cancel := context.WithTimeout(b.Context(), length)
			defer cancel()
			before := cpuSeconds()
			var reading sync.WaitGroup
			for range connections {
				reading.Go(func() {
					var next []byte
					var body bytes.Buffer
					for ctx.Err() == nil {
						req, _ := http.NewRequestWithContext(ctx, "GET", p.URL+c.path+string(next), nil)
						req.Header = rig.SourceHeader(source)
						req.Header.Set("Accept", c.accept)
						response, err := http.DefaultClient.Do(req)
						if err != nil {
							return
						}
						body.Reset()
						_, _ = io.CopyN(&body, response.Body, min(c.most, 2*mib))
						_, _ = io.CopyN(io.Discard, response.Body, c.most-2*mib)
						_ = response.Body.Close()
						// The cursor is at one end of a page, and after the last page the walk starts again.
						next = nil
						data := body.Bytes()
						ends := append(bytes.Clone(data[:min(len(data), 200)]), data[max(len(data)-200, 0):]...)
						if len(data) > size {
							next = cursor.Find(ends)
						}
					}
				})
			}
			reading.Wait()
			report(b, "%-of-a-core", 100*(cpuSeconds()-before)/length.Seconds())
		})
	}
}
