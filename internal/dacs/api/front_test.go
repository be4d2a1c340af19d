package api_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/signeddir/signeddir/internal/dacs/api"
	"github.com/signeddir/signeddir/internal/dacs/fake"
	"github.com/signeddir/signeddir/internal/testkit/dacsrig"
)

// DX-REG-4
func TestVisitorsCannotSpendTheQuota(t *testing.T) {
	r := dacsrig.New(t, t.TempDir())
	held := r.Node.AnchorListing(seller, seller.Listing("a"))
	r.Pass()
	r.Node.TakeCounts()
	answers := map[int]int{}
	for i := range 150 {
		answers[r.Do("GET", "/api/dacs/artifact?ref="+fake.Locator(fmt.Sprint(i)), "").Code]++
		answers[r.Do("GET", fmt.Sprint("/api/dacs/artifact?owner=", seller.Owner, "&name=", i), "").Code]++
		for _, path := range []string{"/api/dacs/status", "/api/dacs/listings/a/1", "/api/health"} {
			equal(t, path, r.Do("GET", path, "").Code, 200)
		}
	}
	reads, calls := r.Node.TakeCounts()
	equal(t, "reads, calls and answers", []any{len(reads), calls, answers}, []any{60, 1, map[int]int{200: 60, 429: 240}})
	_, body := r.Get("/api/dacs/artifact?ref=" + held)
	equal(t, "a program that the index holds", body["value"], any(seller.Listing("a")))

	r.Advance(5 * time.Minute)
	r.Node.Overwrite(held, object{"new": true})
	_, body = r.Get("/api/dacs/artifact?ref=" + held)
	equal(t, "its value once the share is renewed", body["value"], any(object{"new": true}))
	r.Node.SetDown(true)
	_, body = r.Get("/api/dacs/artifact?ref=" + fake.Locator("x"))
	equal(t, "an outage", body, object{"ref": fake.Locator("x"), "value": nil, "outage": true})
}

// DX-REG-4
func TestRegistrationsAreLimitedByDefault(t *testing.T) {
	r := dacsrig.New(t, t.TempDir())
	var last int
	for i := range 11 {
		last = r.Do("POST", "/api/dacs/register", "{}", "X-Forwarded-For", fmt.Sprint("192.0.2.", i)).Code
	}
	equal(t, "the eleventh try, whatever it claims to be forwarded for", last, 429)
}

// slowClient takes no byte until it is released.
type slowClient struct {
	*httptest.ResponseRecorder
	release <-chan struct{}
}

func (c slowClient) Write(b []byte) (int, error) {
	if c.Code == http.StatusOK {
		<-c.release
	}
	return len(b), nil
}

// DX-REG-5
func TestFrontBoundsWorkAndBytes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		answer, made, taken := make([]byte, 1<<20), make(chan struct{}), make(chan struct{})
		var working atomic.Int64
		front := api.NewFront(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			working.Add(1)
			<-made
			_, _ = w.Write(answer)
		}), api.Options{})
		var refused atomic.Int64
		var wg sync.WaitGroup
		visit := func(from string) {
			wg.Go(func() {
				req, client := httptest.NewRequest("GET", "/", nil), slowClient{httptest.NewRecorder(), taken}
				req.RemoteAddr = from + ":1"
				front.ServeHTTP(client, req)
				if client.Code == http.StatusServiceUnavailable {
					refused.Add(1)
				}
			})
		}
		for range 556 {
			visit("192.0.2.1")
		}
		synctest.Wait()
		equal(t, "answers being made, and requests over the source's 512", []int64{working.Load(), refused.Load()}, []int64{8, 44})
		close(made)
		synctest.Wait()
		equal(t, "answers that wait for the slow source", 556-refused.Swap(0), int64(24))
		visit("198.51.100.1")
		synctest.Wait()
		equal(t, "answers made, and refusals of another source", []int64{working.Load(), refused.Load()}, []int64{513, 0})
		close(taken)
		wg.Wait()
	})
}
