package node_test

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/signeddir/signeddir/internal/dacs/fake"
	"github.com/signeddir/signeddir/internal/dacs/node"
)

// bodiless answers with a status and headers.
type bodiless http.Response

func (b bodiless) RoundTrip(*http.Request) (*http.Response, error) {
	return &http.Response{StatusCode: b.StatusCode, Header: b.Header, Body: http.NoBody}, nil
}

// DX-NODE-1
func TestPausesOfEveryLength(t *testing.T) {
	const now, day = fake.Epoch / 1000, 86400
	for _, c := range []struct {
		status           int
		after, remaining string
		reset, want      int64
	}{
		{429, "0", "", 0, 1}, {429, "1", "", now + 50, 1}, {429, "-5", "", 0, 10}, {429, "Thu, 01 Jan 1970 00:00:00 GMT", "", 0, 10},
		{429, "86399", "", 0, day - 1}, {429, "86400", "", 0, day}, {429, "86401", "", 0, day},
		{429, "4294967295", "", 0, day}, {429, "4294967296", "", 0, day}, {429, strings.Repeat("9", 30), "", 0, day},
		{429, "", "", now, 10}, {429, "", "", now + 1, 1}, {429, "", "", 1<<40 - 1, day},
		{200, "", "0", now + 50, 50}, {200, "7", "0", now + 50, 7}, {200, "", "0", now - 1, 0}, {200, "7", "1", now + 50, 0}, {503, "7", "", now + 50, 0},
	} {
		n := client(t, bodiless{StatusCode: c.status, Header: http.Header{"Retry-After": {c.after}, "X-Ratelimit-Remaining": {c.remaining}, "X-Ratelimit-Reset": {fmt.Sprint(c.reset)}}})
		n.Now = func() time.Time { return time.Unix(now, 0) }
		n.Read(t.Context(), fake.Locator("a"))
		n.PauseUntil(time.Unix(now+c.want-1, 0)) // Neither a shorter pause nor an impossible one replaces it.
		n.PauseUntil(time.Unix(now+day+1, 0))
		if got := n.Pause(); got != time.Duration(c.want)*time.Second {
			t.Errorf("%+v: the pause is %v", c, got)
		}
	}
}

func TestTransactionIDs(t *testing.T) {
	for id, want := range map[string]int64{
		"1": 1, "2.0": 2, "1e3": 1000, "4294967297": 1<<32 + 1, "9007199254740991": 1<<53 - 1,
		"0": 0, "-1": 0, "1.5": 0, "9007199254740992": 0, "1e400": 0, `"7"`: 0, `{"id":7}`: 0,
	} {
		if tip, err := client(t, fixed(`{"result":200,"response":[{"id":`+id+`}]}`)).Tip(t.Context()); tip != want || (err == nil) != (want > 0) {
			t.Errorf("%s: got %d, %v", id, tip, err)
		}
	}
}

// DX-SCAN-4
func TestOwnersNamesAndCodes(t *testing.T) {
	wide := func(units int) string { return strings.Repeat("😀", units/2) + "x"[:units%2] }
	read := func(owner, name, data string) string {
		return fmt.Sprintf(`{"success":true,"owner":"%s","programName":"%s","data":%s}`, owner, name, data)
	}
	for body, want := range map[string]node.Code{
		read(wide(512), wide(1024), "{}"): "", read(wide(513), "n", "{}"): node.Rejected, read("o", wide(1025), "{}"): node.Rejected, read("", "n", "{}"): node.InvalidResponse,
		read("o", "dacs12-x", "1"): node.Rejected, read("o", "dacs:x", "1"): "", read("o", "dacs1x", "1"): "", read("o", "xdacs1:x", "1"): "",
		`{"errorCode":"STORAGE_NOT_FOUND"}`: node.NotFound, `{"errorCode":"DELETED"}`: node.NotFound,
	} {
		if _, got := node.Classify(fake.Locator("a"), 200, strings.NewReader(body)); got != want {
			t.Errorf("%.80s: got %q, want %q", body, got, want)
		}
	}
}

// DX-DUP-3
func TestResolveAtItsLimits(t *testing.T) {
	me, chain, name := fake.NewAgent("me"), new(fake.Node), strings.Repeat("é", 512)
	mine := chain.Anchor(me.Owner, name, nil)
	for range 30 {
		chain.Anchor(fake.NewAgent("other").Owner, name, nil)
	}
	if got, err := client(t, chain).Resolve(t.Context(), me.Claim, name); got != mine {
		t.Errorf("among 31 programs with a name of 512: %q, %v", got, err)
	}
	for _, name := range []string{"", name + "x", "\ufeffx", "x\n"} {
		if _, err := client(t, chain).Resolve(t.Context(), me.Claim, name); err == nil || errors.Is(err, node.ErrAbsent) {
			t.Errorf("%.10q gave %v, want indeterminate", name, err)
		}
	}
	loose := fixed(`{"result":200,"response":[{"programName":"name 2","storageAddress":"` + mine + `"}]}`)
	if _, err := client(t, loose).Resolve(t.Context(), me.Claim, "name"); !errors.Is(err, node.ErrAbsent) {
		t.Errorf("a result with another name gave %v", err)
	}
}
