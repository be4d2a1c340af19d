package harness

// Faults that users of similar systems have met, each as a test.

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"strings"
	"testing"

	"github.com/fxamacker/cbor/v2"

	"github.com/signeddir/signeddir/harness/internal/machine"
	"github.com/signeddir/signeddir/harness/internal/rig"
	"github.com/signeddir/signeddir/impl"
	"github.com/signeddir/signeddir/impl/client"
	"github.com/signeddir/signeddir/impl/relay"
	"github.com/signeddir/signeddir/internal/testkit/convert"
	"github.com/signeddir/signeddir/internal/testkit/fatal"
	"github.com/signeddir/signeddir/wire"
)

// expect publishes in process, and requires the status.
func expect(t testing.TB, d *impl.Directory, r wire.Record, want wire.Status) wire.Result {
	t.Helper()
	result, _ := d.Publish(context.Background(), "test", r)
	if result.Status != want {
		t.Fatalf("the publish is %s (%s), want %s", result.Status, result.Message, want)
	}
	return result
}

// fetch makes one request on a connection of its own.
func fetch(t testing.TB, method, url string, header http.Header, body []byte) (*http.Response, []byte) {
	t.Helper()
	request, err := http.NewRequest(method, url, bytes.NewReader(body))
	fatal.If(t, err)
	request.Close = true
	if header != nil {
		request.Header = header
	}
	response, err := http.DefaultClient.Do(request)
	fatal.If(t, err)
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	fatal.If(t, err)
	return response, data
}

func post(t testing.TB, base string, header http.Header, body []byte) (b machine.HTTPBody) {
	t.Helper()
	_, data := fetch(t, "POST", base+"/v1/records", header, body)
	fatal.If(t, json.Unmarshal(data, &b))
	return b
}

func asJSON(v any) []byte {
	data, _ := json.Marshal(v)
	return data
}

// PUB-7, PUB-17.
func TestScenarioResendAfterLostReply(t *testing.T) {
	clock := rig.NewClock()
	d := rig.OpenStore(t, nil, rig.Enabled(), clock)
	s, err := d.Subscribe(t.Context(), "")
	fatal.If(t, err)
	r := rig.Signed(0, rig.T0, "offer")
	expect(t, d, r, wire.Stored)
	clock.Add(30)
	expect(t, d, r, wire.Duplicate)
	if feed, _ := s.Poll(t.Context()); len(feed.Events) != 1 {
		t.Errorf("%d events, want 1", len(feed.Events))
	}
	clock.Store(rig.T0 + 86400 + 1)
	if len(rig.ListAll(t, d)) != 0 {
		t.Error("sending it again lengthened its life")
	}
}

// PUB-4, PUB-18.
func TestScenarioWrongClock(t *testing.T) {
	d := rig.OpenStore(t, nil, rig.Enabled(), rig.NewClock())
	for timestamp, cause := range map[int64]string{
		rig.T0 + 3600:        "time zone",
		rig.T0 - 3600 + 7:    "time zone",
		rig.T0*1000 + 123:    "milliseconds",
		rig.T0*1000000 + 123: "microseconds",
		rig.T0 - 600:         "check the author's clock",
	} {
		r := expect(t, d, rig.Signed(0, timestamp, ""), wire.BadTimestamp)
		if r.Now != rig.T0 || r.ToleranceSeconds != 60 || !strings.Contains(r.Message, cause) {
			t.Errorf("timestamp %d: %+v does not name %q", timestamp, r, cause)
		}
	}
}

// REC-1, PUB-2, ENC-4, ENC-7.
func TestScenarioMalformedFields(t *testing.T) {
	d := rig.OpenStore(t, nil, rig.Enabled(), rig.NewClock())
	url, _ := rig.StartRelay(t, d, relay.Options{})
	socket := rig.DialSocket(t, url, nil)
	good := convert.ModelRecord(rig.Signed(0, rig.T0, "x"))
	type absent struct{}
	for field, values := range map[string][]any{
		"authorPubkey": {make([]byte, 31), make([]byte, 33), []byte{}, nil, 7, absent{}},
		"signature":    {make([]byte, 63), make([]byte, 65), nil, true, absent{}},
		"payload":      {nil, 7, []int{1}, absent{}},
		"timestamp":    {nil, 0, -1, 1.5, "1800000000", uint64(1 << 53), absent{}},
	} {
		for _, value := range values {
			members := machine.LooseRecord(good)
			members[field] = value
			if value == any(absent{}) {
				delete(members, field)
			}
			encoded, _ := cbor.Marshal(members)
			results := []wire.Result{
				socket.Call(map[string]any{"id": 1, "type": "publish", "record": members}).Result,
				post(t, url, http.Header{"Content-Type": {"application/cbor"}}, encoded).Result(),
			}
			for name, v := range members {
				if b, ok := v.([]byte); ok && name != "payload" {
					members[name] = hex.EncodeToString(b)
				}
			}
			for _, r := range append(results, post(t, url, nil, asJSON(members)).Result()) {
				if r.Status != wire.Malformed || !strings.Contains(r.Message, field) {
					t.Errorf("%s = %v: %+v", field, value, r)
				}
			}
		}
	}
	if len(rig.ListAll(t, d)) != 0 {
		t.Error("something was stored")
	}
	// None of that used quota (RATE-1), and the lenient spellings are taken.
	r := rig.Signed(0, rig.T0, "\xfb\xff")
	text := fmt.Sprintf("\ufeff{\"authorPubkey\":\"%X\",\r\n\"timestamp\":%d,\"payload\":%q,\"signature\":\"%X\",\"note\":null}\r\n",
		r.Author[:], r.Timestamp, base64.RawURLEncoding.EncodeToString(r.Payload), r.Signature)
	if got := post(t, url, nil, []byte(text)); got.Status != wire.Stored {
		t.Errorf("upper-case hex and URL-safe base64: %+v", got)
	}
	if got := post(t, url, nil, []byte("{\n\"a\": 1,\n}")); !strings.Contains(got.Message, "line 3") {
		t.Errorf("a syntax error on line 3: %+v", got)
	}
}

// LIST-2, CLI-2.
func TestScenarioLongList(t *testing.T) {
	clock := rig.NewClock()
	d := rig.OpenStore(t, nil, rig.Enabled(), clock)
	records := rig.SignedMany(1001, func(i int) wire.Record { return rig.Signed(i, rig.T0, "x") })
	url, _ := rig.StartRelay(t, d, relay.Options{})
	c, err := client.New(url, client.Options{Verifier: client.Verifier{Now: clock.Now}})
	fatal.If(t, err)
	defer c.Close()
	for _, n := range []int{600, 1001} {
		_, err = d.Replicate(t.Context(), records[:n]...)
		fatal.If(t, err)
		if l, err := c.List(t.Context(), 0); len(l.Records) != n || err != nil {
			t.Errorf("the client lists %d of %d: %v", len(l.Records), n, err)
		}
	}
	for limit, want := range map[int64]int{0: 500, 1000: 1000, 1001: 1000} {
		if page, _ := d.List(t.Context(), wire.Query{Limit: limit}); len(page.Records) != want || !page.More {
			t.Errorf("limit %d gives %d records, more %v", limit, len(page.Records), page.More)
		}
	}
}

// PUB-12, G-4.
func TestScenarioOlderRecordAfterEviction(t *testing.T) {
	s := rig.Unlimited()
	s.MaxTotalEntries = 2
	dir, clock := t.TempDir(), rig.NewClock()
	d := rig.OpenFolder(t, dir, s, clock)
	older := rig.Signed(0, rig.T0-2, "old price")
	for _, r := range []wire.Record{older, rig.Signed(0, rig.T0-1, "new price"), rig.Signed(1, rig.T0, ""), rig.Signed(2, rig.T0, "")} {
		expect(t, d, r, wire.Stored)
	}
	for range 2 {
		expect(t, d, older, wire.Full)
		if held := rig.ListAll(t, d); len(held) != 2 || held[0].Author != rig.Author(1) {
			t.Fatalf("the directory holds %v", held)
		}
		fatal.If(t, d.Close())
		d = rig.OpenFolder(t, dir, s, clock)
	}
}

// RATE-2, RATE-3. Every request is on a new connection.
func TestScenarioProxies(t *testing.T) {
	s := rig.Enabled()
	s.PublishRatePerMinute = 1
	trusted := []netip.Prefix{netip.MustParsePrefix("127.0.0.0/8"), netip.MustParsePrefix("203.0.113.0/24")}
	for _, c := range []struct {
		name          string
		trusted       []netip.Prefix
		first, second []string
		shareQuota    bool
	}{
		{"a client that reconnects", nil, nil, nil, true},
		{"a header from anyone else", nil, []string{"192.0.2.1"}, []string{"192.0.2.2"}, true},
		{"two clients behind a proxy", trusted, []string{"192.0.2.1"}, []string{"192.0.2.2"}, false},
		{"a client that writes its own header", trusted, []string{"192.0.2.1"}, []string{"192.0.2.2, 192.0.2.1"}, true},
		{"two header lines", trusted, []string{"192.0.2.1"}, []string{"192.0.2.2", "192.0.2.1"}, true},
		{"two proxies", trusted, []string{"192.0.2.1, 203.0.113.5"}, []string{"192.0.2.2, 203.0.113.5"}, false},
		{"a port", trusted, []string{"192.0.2.1"}, []string{"192.0.2.1:4711"}, true},
		{"not an address", trusted, nil, []string{"192.0.2.2, unknown"}, true},
		{"one /64", trusted, []string{"2001:db8:0:1::1"}, []string{"[2001:db8:0:1:ffff::2]:80"}, true},
		{"two /64s", trusted, []string{"2001:db8:0:0::1"}, []string{"2001:db8:0:1::1"}, false},
		{"IPv4-mapped", trusted, []string{"192.0.2.1"}, []string{"::ffff:192.0.2.1"}, true},
	} {
		t.Run(c.name, func(t *testing.T) {
			url, _ := rig.StartRelay(t, rig.OpenStore(t, nil, s, rig.NewClock()), relay.Options{TrustedProxies: c.trusted})
			first := post(t, url, http.Header{"X-Forwarded-For": c.first}, asJSON(rig.Signed(0, rig.T0, "")))
			second := rig.DialSocket(t, url, http.Header{"X-Forwarded-For": c.second}).
				Call(wire.Request{ID: 1, Type: wire.TypePublish, Record: rig.Signed(1, rig.T0, "")}).Result
			if want := map[bool]wire.Status{true: wire.RateLimited, false: wire.Stored}[c.shareQuota]; first.Status != wire.Stored || second.Status != want {
				t.Errorf("%s and then %s, want stored and %s", first.Status, second.Status, want)
			}
		})
	}
}
