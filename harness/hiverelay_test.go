package harness

// /hiverelay, for ordinary clients.

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/coder/websocket"

	"github.com/signeddir/signeddir/harness/internal/hive"
	"github.com/signeddir/signeddir/harness/internal/rig"
	"github.com/signeddir/signeddir/impl/relay"
	"github.com/signeddir/signeddir/internal/testkit/fatal"
	"github.com/signeddir/signeddir/wire"
	"github.com/signeddir/signeddir/wire/hiverelay"
)

func hiveRelay(t *testing.T, s wire.Settings, limit func(*wire.Limits)) (url string) {
	o := rig.BehindProxy
	o.Limits = wire.DefaultLimits()
	if limit != nil {
		limit(&o.Limits)
	}
	url, _ = rig.StartRelay(t, rig.OpenStore(t, nil, s, rig.NewClock()), o)
	return url
}

func hiveBatch(messages ...hiverelay.Message) []byte {
	var items []hiverelay.Item
	for _, m := range messages {
		items = append(items, m.Item())
	}
	return hiverelay.AppendBatch(nil, items...)
}

// hiveAwaitMetrics waits for lines of /metrics, given without their prefix.
func hiveAwaitMetrics(t *testing.T, url string, lines ...string) {
	t.Helper()
	for _, line := range lines {
		rig.Eventually(t, "/metrics has "+line, func() bool {
			return strings.Contains(string(hive.Get(t, url+"/metrics")), "\nsigneddir_"+line+"\n")
		})
	}
}

func TestHiveRelayCodes(t *testing.T) {
	for status, code := range hiveCodes {
		hive.Same(t, "HR-9: "+string(status), code, hiverelay.Code(status))
	}
}

func TestHiveRelaySharesTheDirectory(t *testing.T) {
	settings := rig.Enabled()
	settings.PublishRatePerMinute = 3
	url := hiveRelay(t, settings, nil)
	client, native := hive.Open(t, url, nil), rig.DialSocket(t, url, nil)
	a, b, c := rig.Signed(1, rig.T0, "a"), rig.Signed(2, rig.T0, "b"), rig.Signed(3, rig.T0, "c")

	hive.Same(t, "HR-8", int64(0), client.Call(hive.Publish(a)).Code)
	native.Call(wire.Request{ID: 1, Type: wire.TypePublish, Record: b})
	hive.Same(t, "HR-12: pushed without being asked", hive.Notify(b), client.Next())
	client.Send(hive.Notify(c), hive.Notify(rig.Signed(4, rig.T0, "over the quota")))
	hive.Same(t, "HR-13: no reply, and no echo", []wire.Record{}, client.Sync())

	all := []wire.Record{a, b, c}
	hive.Same(t, "HR-8: listed here", hive.Listed(all...), client.Call(hive.List(rig.T0)))
	hive.Same(t, "HR-8: and there", all, native.Call(wire.Request{ID: 2, Type: wire.TypeList}).Page.Records)
	hive.Same(t, "HR-8: one quota for both", wire.RateLimited, native.Call(wire.Request{ID: 3, Type: wire.TypePublish, Record: a}).Result.Status)
	hive.Same(t, "RATE-3", int64(0), hive.Open(t, url, rig.SourceHeader(7)).Call(hive.Publish(a)).Code)

	client.Send(hive.Listed(rig.Signed(5, rig.T0, "unasked")), hiverelay.Message{Type: hiverelay.TypeStatus})
	hive.Same(t, "HR-14", hive.Listed(all...), client.Call(hive.List(0)))
	hiveAwaitMetrics(t, url, `publishes_total{status="stored"} 3`, `publishes_total{status="rate_limited"} 2`, "subscribers 2")
	client.Write([]byte{0, 3, 1})
	rig.Eventually(t, "a closed channel is not counted (HR-15)", func() bool { return hive.Status(t, url).AttachedChannels == 1 })
}

// TestHiveRelayPipeline has several clients send more than the relay takes at
// once, without waiting, in frames and in batches.
func TestHiveRelayPipeline(t *testing.T) {
	const clients, each = 3, 300
	url := hiveRelay(t, rig.Unlimited(), nil)
	records := rig.SignedMany(clients*each, func(i int) wire.Record { return rig.Signed(i, rig.T0, "") })
	var sockets []*hive.Socket
	for c := range clients {
		sockets = append(sockets, hive.Open(t, url, rig.SourceHeader(c)))
	}
	var writing sync.WaitGroup
	defer writing.Wait()
	for c, s := range sockets {
		writing.Go(func() {
			var requests []hiverelay.Message
			for _, r := range records[c*each:][:each] {
				requests = append(requests, hive.Publish(r), hive.Publish(rig.Signed(0, rig.T0+60, "")))
			}
			for batch := range slices.Chunk(requests, []int{1, 7, 2 * each}[c]) {
				_ = s.Conn.Write(context.Background(), websocket.MessageBinary, hiveBatch(batch...))
			}
		})
	}
	for _, s := range sockets {
		for i := range 2 * each {
			hive.Same(t, "HR-11: the order of replies", int64(i%2*5), s.Reply().Code)
		}
	}
	for c, s := range sockets {
		want, got := map[wire.PublicKey]int{}, map[wire.PublicKey]int{}
		for _, r := range slices.Concat(records[:c*each], records[(c+1)*each:]) {
			want[r.Author]++
		}
		for _, r := range s.Sync() {
			got[r.Author]++
		}
		hive.Same(t, "HR-12: each of the others' records once, and none of its own", want, got)
	}

	// The lists grow from a few bytes to many times what a batch of replies holds.
	var requests []hiverelay.Message
	records = rig.SignedMany(12, func(i int) wire.Record { return rig.Signed(i, rig.T0+1, strings.Repeat("x", 700*i)) })
	for _, r := range records {
		requests = append(requests, hive.Publish(r), hive.List(rig.T0+1))
	}
	for batch := range slices.Chunk(requests, 8) {
		sockets[0].Write(hiveBatch(batch...))
	}
	for i := range records {
		hive.Same(t, "HR-11: the order of replies", hiverelay.TypeStatus, sockets[0].Reply().Type)
		hive.Same(t, "HR-11: a list sees what precedes it, and no more", hive.Listed(records[:i+1]...), sockets[0].Reply())
	}
	hiveAwaitMetrics(t, url, "requests 0", "buffer_bytes 0")
}

// TestHiveRelayPaging is HR-10.
func TestHiveRelayPaging(t *testing.T) {
	serve := func(records []wire.Record) *hive.Socket {
		settings := rig.Unlimited()
		settings.MaxEntryBytes = wire.MaxPayloadBytes
		d := rig.OpenStore(t, nil, settings, rig.NewClock())
		_, err := d.Replicate(context.Background(), records...)
		fatal.If(t, err)
		url, _ := rig.StartRelay(t, d, relay.Options{})
		return hive.Open(t, url, nil)
	}

	// 513 records share the second t0, and 600 earlier ones have a second each.
	records := rig.SignedMany(1113, func(i int) wire.Record { return rig.Signed(i, rig.T0-int64(max(i-512, 0)), "") })
	s := serve(records)
	oldest := slices.Clone(records[513:])
	slices.Reverse(oldest)
	first := s.Call(hive.List(0)).Records
	hive.Same(t, "the first page", oldest[:512], first)
	hive.Same(t, "the next, which repeats a second", slices.Concat(oldest[511:], records[:423]), s.Call(hive.List(first[511].Timestamp)).Records)
	hive.Same(t, "a second that is too full", records[:512], s.Call(hive.List(rig.T0)).Records)

	s = serve(rig.SignedMany(130, func(i int) wire.Record {
		return rig.Signed(i, rig.T0-int64(i), strings.Repeat("x", wire.MaxPayloadBytes))
	}))
	page := s.Call(hive.List(0))
	if size := len(page.Item().Append(nil)); size > 8<<20 || len(page.Records) != 127 {
		t.Fatalf("a page of long records has %d in %d bytes", len(page.Records), size)
	}
	hive.Same(t, "the rest", 4, len(s.Call(hive.List(page.Records[126].Timestamp)).Records))
}

// TestHiveRelayLimits is HR-16.
func TestHiveRelayLimits(t *testing.T) {
	t.Run("connections", func(t *testing.T) {
		url := hiveRelay(t, rig.Enabled(), func(l *wire.Limits) { l.MaxConnectionsPerSource = 1 })
		hive.Open(t, url, rig.SourceHeader(1))
		_, response, _ := websocket.Dial(context.Background(), url+"/hiverelay", &websocket.DialOptions{HTTPHeader: rig.SourceHeader(1)})
		hive.Same(t, "the second of a source", http.StatusServiceUnavailable, response.StatusCode)
		hive.Open(t, url, rig.SourceHeader(2))
	})
	t.Run("subscriptions", func(t *testing.T) {
		url := hiveRelay(t, rig.Enabled(), func(l *wire.Limits) { l.MaxSubscriptions = 1 })
		first, second := hive.Open(t, url, nil), hive.Dial(t, url, nil)
		second.Write(second.Mux.Open().Append(nil))
		hive.Same(t, "the second channel", websocket.StatusTryAgainLater, second.CloseCode())
		first.Close()
		hiveAwaitMetrics(t, url, "subscribers 0", `limit_refusals_total{limit="maxSubscriptions"} 1`)
		hive.Open(t, url, nil)
	})
	t.Run("requests and buffers", func(t *testing.T) {
		url := hiveRelay(t, rig.Enabled(), func(l *wire.Limits) { l.MaxRequests, l.MaxBufferBytes, l.ReadTimeoutSeconds = 1, 1, 600 })
		s := hive.Open(t, url, nil)
		// A long body that never ends holds the one request, and all the buffers.
		hiveAwaitMetrics(t, url, "requests 0", "buffer_bytes 0")
		release := hiveStalledPost(t, url)
		hiveAwaitMetrics(t, url, "requests 1", fmt.Sprint("buffer_bytes ", wire.MaxRequestBytes))
		for _, m := range []hiverelay.Message{hive.Publish(rig.Signed(1, rig.T0, "")), hive.List(0)} {
			if reply := s.Call(m); reply.Code != 7 || !strings.Contains(reply.Text, "maxRequests") {
				t.Fatalf("past maxRequests the reply is %+v", reply)
			}
		}
		long := hive.Dial(t, url, nil)
		long.Write(make([]byte, 20_000))
		hive.Same(t, "a long frame with no room", websocket.StatusTryAgainLater, long.CloseCode())
		release()
		hiveAwaitMetrics(t, url, "requests 0", "buffer_bytes 0")
		hive.Same(t, "afterwards", int64(0), s.Call(hive.Publish(rig.Signed(1, rig.T0, ""))).Code)
	})
	t.Run("frames", func(t *testing.T) {
		url := hiveRelay(t, rig.Enabled(), nil)
		s, frame := hive.Open(t, url, nil), hive.List(0).Item().Append(make([]byte, 0, 1<<20+1))
		s.Write(frame[:1<<20])
		_ = s.Conn.Write(context.Background(), websocket.MessageBinary, frame[:1<<20+1])
		hive.Same(t, "the longest", hive.Listed(), s.Reply())
		hive.Same(t, "one byte more", websocket.StatusMessageTooBig, s.CloseCode())

		s = hive.Open(t, url, nil)
		fatal.If(t, s.Conn.Write(context.Background(), websocket.MessageText, []byte("{}")))
		hive.Same(t, "HR-2: text", websocket.StatusUnsupportedData, s.CloseCode())

		s = hive.Open(t, url, nil)
		s.Write(append(hiveBatch(hive.List(0), hive.List(0)), 0xfd))
		hive.Same(t, "HR-6: replies that precede a fault", []hiverelay.Message{hive.Listed(), hive.Listed()}, []hiverelay.Message{s.Reply(), s.Reply()})
		hive.Same(t, "HR-6", websocket.StatusProtocolError, s.CloseCode())
		hiveAwaitMetrics(t, url, "subscribers 0", "buffer_bytes 0", "connections 1")
	})
}

// TestHiveRelayTimeouts is the rest of HR-16. The limits are in whole seconds,
// so the cases wait side by side.
func TestHiveRelayTimeouts(t *testing.T) {
	t.Run("only an open channel may be idle", func(t *testing.T) {
		t.Parallel()
		url := hiveRelay(t, rig.Enabled(), func(l *wire.Limits) { l.IdleTimeoutSeconds = 2 })
		open, unopened := hive.Open(t, url, nil), hive.Dial(t, url, nil)
		hiveAwaitMetrics(t, url, "connections 2") // The scrape is one.
		unopened.CloseCode()
		_, frame, err := open.Conn.Read(context.Background())
		fatal.If(t, err)
		hive.Same(t, "HR-12: the sign of life", []byte{}, frame)
		open.Sync()
	})
	t.Run("a client that does not read", func(t *testing.T) {
		t.Parallel()
		url := hiveRelay(t, rig.Unlimited(), func(l *wire.Limits) { l.WriteTimeoutSeconds = 2 })
		other := hive.Open(t, url, rig.SourceHeader(1))
		for i := range 20 {
			other.Call(hive.Publish(rig.Signed(i, rig.T0, strings.Repeat("x", 8000))))
		}
		hive.Open(t, url, rig.SourceHeader(2)).Write(hiveBatch(slices.Repeat([]hiverelay.Message{hive.List(0)}, 3000)...))
		hive.Same(t, "LIM-3", int64(0), other.Call(hive.Publish(rig.Signed(99, rig.T0, ""))).Code)
		hiveAwaitMetrics(t, url, "subscribers 1", "requests 0", "buffer_bytes 0")
	})
}

func TestHiveRelayShutdown(t *testing.T) {
	d := rig.OpenStore(t, nil, rig.Enabled(), rig.NewClock())
	url, stop := rig.StartRelay(t, d, relay.Options{})
	s := hive.Open(t, url, nil)
	var stopping sync.WaitGroup
	stopping.Go(stop)
	hive.Same(t, "the relay closes", websocket.StatusGoingAway, s.CloseCode())
	stopping.Wait()

	url, _ = rig.StartRelay(t, d, relay.Options{})
	s = hive.Open(t, url, nil)
	fatal.If(t, d.Close())
	hive.Same(t, "the directory closes under it", websocket.StatusTryAgainLater, s.CloseCode())
}

// hiveStalledPost begins a publish over HTTP, and sends no body until it is released.
func hiveStalledPost(t *testing.T, url string) (release func()) {
	conn, err := net.Dial("tcp", strings.TrimPrefix(url, "http://"))
	fatal.If(t, err)
	release = func() { _ = conn.Close() }
	t.Cleanup(release)
	_, err = fmt.Fprint(conn, "POST /v1/records HTTP/1.1\r\nHost: relay\r\nContent-Length: 100000\r\n\r\n")
	fatal.If(t, err)
	return release
}
