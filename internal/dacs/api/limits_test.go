package api_test

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/signeddir/signeddir/internal/dacs/api"
	"github.com/signeddir/signeddir/internal/dacs/fake"
	"github.com/signeddir/signeddir/internal/testkit/dacsrig"
	"github.com/signeddir/signeddir/internal/testkit/fatal"
)

func TestParametersAtTheirLimits(t *testing.T) {
	r, many := shop(t), strings.Repeat
	for route, ends := range map[string]struct{ good, bad []string }{
		"listings?limit=":             {[]string{"1", "200", "+7+"}, []string{"0", "201", "", "18446744073709551617"}},
		"listings?cursor=":            {[]string{"0", "2147483647"}, []string{"-1", "2147483648", "4294967296"}},
		"listings?priceMax=":          {[]string{"0", "1.7e308"}, []string{"-1e-9", "1e309", "Inf"}},
		"listings?minCompletionRate=": {[]string{"0", "1"}, []string{"-0.01", "1.01"}},
		"listings?minRating=":         {[]string{"0", "5"}, []string{"-0.01", "5.01"}},
		"listings?q=":                 {[]string{many("a+", 32), many("a", 4096)}, []string{many("a+", 33), many("a", 4097)}},
		"listings?":                   {[]string{many("tag=a&", 32), "identityTier=verified", "identityTier=institutional"}, []string{many("tag=a&", 33)}},
		"status?deadLetterLimit=":     {[]string{"1", "100"}, []string{"0", "101"}},
		"bundles/":                    {[]string{many("é", 160), many("😀", 80)}, []string{many("😀", 80) + "x"}},
	} {
		for want, values := range map[int][]string{200: ends.good, 400: ends.bad} {
			for _, value := range values {
				equal(t, fmt.Sprintf("%.60s", route+value), r.Do("GET", "/api/dacs/"+route+value, "").Code, want)
			}
		}
	}
	_, status := r.Get("/api/dacs/status")
	equal(t, "the default limit", status["indexer"].(object)["deadLetterDiagnostics"].(object)["query"], any(object{"limit": 20.0, "locator": nil}))
}

// Each list says exactly whether there is more, at every limit up to its length and beyond.
func TestListsAtEveryLimit(t *testing.T) {
	const n = 3
	r := dacsrig.New(t, t.TempDir())
	for i := range n {
		name := fmt.Sprint(i)
		r.Node.AnchorListing(seller, seller.Listing(name))
		r.Node.AnchorListing(fake.NewAgent(name), seller.Listing("claimed"+name))
		r.Node.Mention(fake.Locator(name))
		r.Node.Fail(r.Node.Anchor(seller.Owner, name, nil), 503)
	}
	r.Pass()
	for limit := 1; limit <= n+1; limit++ {
		_, status := r.Get(fmt.Sprint("/api/dacs/status?deadLetterLimit=", limit))
		for _, name := range []string{"deadLetter", "retry", "listingRejection"} {
			d := status["indexer"].(object)[name+"Diagnostics"].(object)
			equal(t, fmt.Sprint(name, " at ", limit), []any{d["total"], d["returned"], len(d["items"].([]any)), d["hasMore"]},
				[]any{float64(n), float64(min(limit, n)), min(limit, n), limit < n})
		}
		_, page := r.Get(fmt.Sprint("/api/dacs/listings?limit=", limit))
		equal(t, fmt.Sprint("listings at ", limit), []any{page["total"], len(page["listings"].([]any)), page["cursor"] != nil}, []any{float64(n), min(limit, n), limit < n})
	}
}

// DX-SHOW-2
func TestAPageEndsWithTheSummaryThatPassesOneMiB(t *testing.T) {
	r := dacsrig.New(t, t.TempDir())
	for i := range 80 {
		r.Node.AnchorListing(seller, seller.Listing(fmt.Sprint(i), set("terms", object{"text": strings.Repeat("w", 14_000)})))
	}
	r.Pass()
	var page struct{ Listings []json.RawMessage }
	equal(t, "error", json.Unmarshal(r.Do("GET", "/api/dacs/listings?limit=200", "").Body.Bytes(), &page), nil)
	var before, size int
	for _, summary := range page.Listings {
		before, size = size, size+len(summary)
	}
	equal(t, fmt.Sprint(before, " and ", size, " bytes lie on either side"), before <= 1<<20 && 1<<20 < size, true)
}

func TestAListingIsServedOnlyAsItWasIndexed(t *testing.T) {
	r := shop(t)
	for _, data := range []any{nil, text(seller.Listing("other")), text(fake.Forge(seller.Listing("d")))} {
		r.Query(`UPDATE held SET data = ?`, data) // as the node may give it after an import
		equal(t, "status", r.Do("GET", "/api/dacs/listings/d/1", "").Code, 502)
	}
}

// DX-REG-5. Each client is light, so only the bounds on all of them together apply.
func TestFrontBoundsAllClientsTogether(t *testing.T) {
	for _, c := range []struct {
		method, path    string
		bytes, admitted int
	}{{"GET", "/api/health", 0, 1024}, {"GET", "/", 1 << 20, 48}, {"POST", "/", 0, 48 << 20 / (128 << 10)}} {
		synctest.Test(t, func(t *testing.T) {
			answer, release := make([]byte, c.bytes), make(chan struct{})
			front := api.NewFront(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				if c.bytes == 0 {
					<-release
				}
				_, _ = w.Write(answer)
			}), api.Options{TrustProxy: true})
			var wg sync.WaitGroup
			for i := range c.admitted + 1 {
				req, client := httptest.NewRequest(c.method, c.path, nil), slowClient{httptest.NewRecorder(), release}
				req.Header.Set("X-Forwarded-For", fmt.Sprintf("2001:db8:%x::1", i))
				wg.Go(func() { front.ServeHTTP(client, req) })
				synctest.Wait()
				if refused := client.Code == 503 && client.Header().Get("Retry-After") != ""; refused != (i == c.admitted) {
					t.Errorf("%+v: request %d got %d", c, i+1, client.Code)
				}
			}
			close(release)
			wg.Wait()
		})
	}
}

// pipes is a listener that needs no socket.
type pipes chan net.Conn

func (p pipes) Close() error   { close(p); return nil }
func (p pipes) Addr() net.Addr { return &net.TCPAddr{} }
func (p pipes) Accept() (net.Conn, error) {
	if conn, ok := <-p; ok {
		return conn, nil
	}
	return nil, net.ErrClosed
}

// dialFront serves next behind a front until the test ends, and connects to it.
func dialFront(t *testing.T, next http.Handler) net.Conn {
	listener := make(pipes)
	var serving sync.WaitGroup
	serving.Go(func() { _ = api.NewFront(next, api.Options{}).Serve(t.Context(), listener) })
	t.Cleanup(serving.Wait)
	client, server := net.Pipe()
	listener <- server
	return client
}

// A reset would cost a client that is still sending the answer.
func TestARefusedClientMayFinishSending(t *testing.T) {
	for _, connection := range []string{"close", "keep-alive"} {
		synctest.Test(t, func(t *testing.T) {
			client := dialFront(t, http.NotFoundHandler())
			_, _ = fmt.Fprintf(client, "POST / HTTP/1.1\r\nHost: a\r\nConnection: %s\r\nContent-Length: 1000000\r\n\r\n", connection)
			response, err := http.ReadResponse(bufio.NewReader(client), nil)
			fatal.If(t, err)
			equal(t, connection, response.StatusCode, 404)
			_, err = client.Write(make([]byte, 1_000_000))
			equal(t, connection, err, nil)
			_, _ = io.ReadAll(client) // until the server has closed
		})
	}
}

// DX-REG-5
func TestSlowClientsAreDropped(t *testing.T) {
	const get = "GET / HTTP/1.1\r\nHost: a\r\n"
	for _, c := range []struct {
		sent string
		kept time.Duration
	}{{get, 10 * time.Second}, {"POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 9\r\n\r\n", 30 * time.Second}, {get + "\r\n", 2 * time.Minute}} {
		synctest.Test(t, func(t *testing.T) {
			client := dialFront(t, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { _, _ = io.ReadAll(r.Body) }))
			start := time.Now()
			_ = client.SetDeadline(start.Add(time.Hour))
			_, _ = io.WriteString(client, c.sent)
			_, _ = io.ReadAll(client)
			equal(t, c.sent, time.Since(start).Truncate(time.Second), c.kept)
		})
	}
}
