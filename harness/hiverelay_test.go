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

	"github.com/signeddir/signeddir/impl/relay"
	"github.com/signeddir/signeddir/wire"
	"github.com/signeddir/signeddir/wire/hiverelay"
)

func hiveRelay(t *testing.T, s wire.Settings, limit func(*wire.Limits)) (url string) {
	o := behindProxy
	if o.Limits = wire.DefaultLimits(); limit != nil {
		limit(&o.Limits)
	}
	url, _ = startRelay(t, openStore(t, nil, s, newClock()), o)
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
		eventually(t, "/metrics has "+line, func() bool {
			return strings.Contains(string(hiveGet(t, url+"/metrics")), "\nsigneddir_"+line+"\n")
		})
	}
}

func TestHiveRelayCodes(t *testing.T) {
	for status, code := range hiveCodes {
		hiveSame(t, "HR-9: "+string(status), code, hiverelay.Code(status))
	}
}

func TestHiveRelaySharesTheDirectory(t *testing.T) {
	settings := enabled()
	settings.PublishRatePerMinute = 3
	url := hiveRelay(t, settings, nil)
	hive, native := hiveOpen(t, url, nil), dialSocket(t, url, nil)
	a, b, c := signed(1, t0, "a"), signed(2, t0, "b"), signed(3, t0, "c")

	hiveSame(t, "HR-8", int64(0), hive.call(hivePublish(a)).Code)
	native.call(wire.Request{ID: 1, Type: wire.TypePublish, Record: b})
	hiveSame(t, "HR-12: pushed without being asked", hiveNotify(b), hive.next())
	hive.send(hiveNotify(c), hiveNotify(signed(4, t0, "over the quota")))
	hiveSame(t, "HR-13: no reply, and no echo", []wire.Record{}, hive.sync())

	all := []wire.Record{a, b, c}
	hiveSame(t, "HR-8: listed here", hiveListed(all...), hive.call(hiveList(t0)))
	hiveSame(t, "HR-8: and there", all, native.call(wire.Request{ID: 2, Type: wire.TypeList}).Page.Records)
	hiveSame(t, "HR-8: one quota for both", wire.RateLimited, native.call(wire.Request{ID: 3, Type: wire.TypePublish, Record: a}).Result.Status)
	hiveSame(t, "RATE-3", int64(0), hiveOpen(t, url, sourceHeader(7)).call(hivePublish(a)).Code)

	hive.send(hiveListed(signed(5, t0, "unasked")), hiverelay.Message{Type: hiverelay.TypeStatus})
	hiveSame(t, "HR-14", hiveListed(all...), hive.call(hiveList(0)))
	hiveAwaitMetrics(t, url, `publishes_total{status="stored"} 3`, `publishes_total{status="rate_limited"} 2`, "subscribers 2")
	hive.write([]byte{0, 3, 1})
	eventually(t, "a closed channel is not counted (HR-15)", func() bool { return hiveStatus(t, url).AttachedChannels == 1 })
}

// TestHiveRelayPipeline has several clients send more than the relay takes at
// once, without waiting, in frames and in batches.
func TestHiveRelayPipeline(t *testing.T) {
	const clients, each = 3, 300
	url := hiveRelay(t, unlimited(), nil)
	records := signedMany(clients*each, func(i int) wire.Record { return signed(i, t0, "") })
	var sockets []*hiveSocket
	for c := range clients {
		sockets = append(sockets, hiveOpen(t, url, sourceHeader(c)))
	}
	var writing sync.WaitGroup
	defer writing.Wait()
	for c, s := range sockets {
		writing.Go(func() {
			var requests []hiverelay.Message
			for _, r := range records[c*each:][:each] {
				requests = append(requests, hivePublish(r), hivePublish(signed(0, t0+60, "")))
			}
			for batch := range slices.Chunk(requests, []int{1, 7, 2 * each}[c]) {
				_ = s.Write(context.Background(), websocket.MessageBinary, hiveBatch(batch...))
			}
		})
	}
	for _, s := range sockets {
		for i := range 2 * each {
			hiveSame(t, "HR-11: the order of replies", int64(i%2*5), s.reply().Code)
		}
	}
	for c, s := range sockets {
		want, got := map[wire.PublicKey]int{}, map[wire.PublicKey]int{}
		for _, r := range slices.Concat(records[:c*each], records[(c+1)*each:]) {
			want[r.Author]++
		}
		for _, r := range s.sync() {
			got[r.Author]++
		}
		hiveSame(t, "HR-12: each of the others' records once, and none of its own", want, got)
	}

	s, older, newer := sockets[0], signed(0, t0+1, ""), signed(0, t0+2, "")
	s.write(hiveBatch(hivePublish(older), hiveList(t0+1), hivePublish(newer), hiveList(t0+1)))
	for _, r := range []wire.Record{older, newer} {
		s.reply()
		hiveSame(t, "HR-11: a list sees what precedes it, and no more", hiveListed(r), s.reply())
	}
	hiveAwaitMetrics(t, url, "requests 0", "buffer_bytes 0")
}

// TestHiveRelayPaging is HR-10.
func TestHiveRelayPaging(t *testing.T) {
	serve := func(records []wire.Record) *hiveSocket {
		settings := unlimited()
		settings.MaxEntryBytes = wire.MaxPayloadBytes
		d := openStore(t, nil, settings, newClock())
		_, err := d.Replicate(context.Background(), records...)
		noError(t, err)
		url, _ := startRelay(t, d, relay.Options{})
		return hiveOpen(t, url, nil)
	}

	// 513 records share the second t0, and 600 earlier ones have a second each.
	records := signedMany(1113, func(i int) wire.Record { return signed(i, t0-int64(max(i-512, 0)), "") })
	s := serve(records)
	oldest := slices.Clone(records[513:])
	slices.Reverse(oldest)
	first := s.call(hiveList(0)).Records
	hiveSame(t, "the first page", oldest[:512], first)
	hiveSame(t, "the next, which repeats a second", slices.Concat(oldest[511:], records[:423]), s.call(hiveList(first[511].Timestamp)).Records)
	hiveSame(t, "a second that is too full", records[:512], s.call(hiveList(t0)).Records)

	s = serve(signedMany(130, func(i int) wire.Record { return signed(i, t0-int64(i), strings.Repeat("x", wire.MaxPayloadBytes)) }))
	page := s.call(hiveList(0))
	if size := len(page.Item().Append(nil)); size > 8<<20 || len(page.Records) != 127 {
		t.Fatalf("a page of long records has %d in %d bytes", len(page.Records), size)
	}
	hiveSame(t, "the rest", 4, len(s.call(hiveList(page.Records[126].Timestamp)).Records))
}

// TestHiveRelayLimits is HR-16.
func TestHiveRelayLimits(t *testing.T) {
	t.Run("connections", func(t *testing.T) {
		url := hiveRelay(t, enabled(), func(l *wire.Limits) { l.MaxConnectionsPerSource = 1 })
		hiveOpen(t, url, sourceHeader(1))
		_, response, _ := websocket.Dial(context.Background(), url+"/hiverelay", &websocket.DialOptions{HTTPHeader: sourceHeader(1)})
		hiveSame(t, "the second of a source", http.StatusServiceUnavailable, response.StatusCode)
		hiveOpen(t, url, sourceHeader(2))
	})
	t.Run("subscriptions", func(t *testing.T) {
		url := hiveRelay(t, enabled(), func(l *wire.Limits) { l.MaxSubscriptions = 1 })
		first, second := hiveOpen(t, url, nil), hiveDial(t, url, nil)
		second.write(second.mux.Open().Append(nil))
		hiveSame(t, "the second channel", websocket.StatusTryAgainLater, second.closeCode())
		first.close()
		hiveAwaitMetrics(t, url, "subscribers 0", `limit_refusals_total{limit="maxSubscriptions"} 1`)
		hiveOpen(t, url, nil)
	})
	t.Run("requests and buffers", func(t *testing.T) {
		url := hiveRelay(t, enabled(), func(l *wire.Limits) { l.MaxRequests, l.MaxBufferBytes, l.ReadTimeoutSeconds = 1, 1, 600 })
		s := hiveOpen(t, url, nil)
		// A long body that never ends holds the one request, and all the buffers.
		hiveAwaitMetrics(t, url, "requests 0", "buffer_bytes 0")
		release := hiveStalledPost(t, url)
		hiveAwaitMetrics(t, url, "requests 1", fmt.Sprint("buffer_bytes ", wire.MaxRequestBytes))
		for _, m := range []hiverelay.Message{hivePublish(signed(1, t0, "")), hiveList(0)} {
			if reply := s.call(m); reply.Code != 7 || !strings.Contains(reply.Text, "maxRequests") {
				t.Fatalf("past maxRequests the reply is %+v", reply)
			}
		}
		long := hiveDial(t, url, nil)
		long.write(make([]byte, 20_000))
		hiveSame(t, "a long frame with no room", websocket.StatusTryAgainLater, long.closeCode())
		release()
		hiveAwaitMetrics(t, url, "requests 0", "buffer_bytes 0")
		hiveSame(t, "afterwards", int64(0), s.call(hivePublish(signed(1, t0, ""))).Code)
	})
	t.Run("frames", func(t *testing.T) {
		url := hiveRelay(t, enabled(), nil)
		s, frame := hiveOpen(t, url, nil), hiveList(0).Item().Append(make([]byte, 0, 1<<20+1))
		s.write(frame[:1<<20])
		_ = s.Write(context.Background(), websocket.MessageBinary, frame[:1<<20+1])
		hiveSame(t, "the longest", hiveListed(), s.reply())
		hiveSame(t, "one byte more", websocket.StatusMessageTooBig, s.closeCode())

		s = hiveOpen(t, url, nil)
		noError(t, s.Write(context.Background(), websocket.MessageText, []byte("{}")))
		hiveSame(t, "HR-2: text", websocket.StatusUnsupportedData, s.closeCode())

		s = hiveOpen(t, url, nil)
		s.write(append(hiveBatch(hiveList(0), hiveList(0)), 0xfd))
		hiveSame(t, "HR-6: replies that precede a fault", []hiverelay.Message{hiveListed(), hiveListed()}, []hiverelay.Message{s.reply(), s.reply()})
		hiveSame(t, "HR-6", websocket.StatusProtocolError, s.closeCode())
		hiveAwaitMetrics(t, url, "subscribers 0", "buffer_bytes 0", "connections 1")
	})
}

// TestHiveRelayTimeouts is the rest of HR-16. The limits are in whole seconds,
// so the cases wait side by side.
func TestHiveRelayTimeouts(t *testing.T) {
	t.Run("only an open channel may be idle", func(t *testing.T) {
		t.Parallel()
		url := hiveRelay(t, enabled(), func(l *wire.Limits) { l.IdleTimeoutSeconds = 2 })
		open, unopened := hiveOpen(t, url, nil), hiveDial(t, url, nil)
		hiveAwaitMetrics(t, url, "connections 2") // The scrape is one.
		unopened.closeCode()
		_, frame, err := open.Read(context.Background())
		noError(t, err)
		hiveSame(t, "HR-12: the sign of life", []byte{}, frame)
		open.sync()
	})
	t.Run("a client that does not read", func(t *testing.T) {
		t.Parallel()
		url := hiveRelay(t, unlimited(), func(l *wire.Limits) { l.WriteTimeoutSeconds = 2 })
		other := hiveOpen(t, url, sourceHeader(1))
		for i := range 20 {
			other.call(hivePublish(signed(i, t0, strings.Repeat("x", 8000))))
		}
		hiveOpen(t, url, sourceHeader(2)).write(hiveBatch(slices.Repeat([]hiverelay.Message{hiveList(0)}, 3000)...))
		hiveSame(t, "LIM-3", int64(0), other.call(hivePublish(signed(99, t0, ""))).Code)
		hiveAwaitMetrics(t, url, "subscribers 1", "requests 0", "buffer_bytes 0")
	})
}

func TestHiveRelayShutdown(t *testing.T) {
	d := openStore(t, nil, enabled(), newClock())
	url, stop := startRelay(t, d, relay.Options{})
	s := hiveOpen(t, url, nil)
	var stopping sync.WaitGroup
	stopping.Go(stop)
	hiveSame(t, "the relay closes", websocket.StatusGoingAway, s.closeCode())
	stopping.Wait()

	url, _ = startRelay(t, d, relay.Options{})
	s = hiveOpen(t, url, nil)
	noError(t, d.Close())
	hiveSame(t, "the directory closes under it", websocket.StatusTryAgainLater, s.closeCode())
}

// hiveStalledPost begins a publish over HTTP, and sends no body until it is released.
func hiveStalledPost(t *testing.T, url string) (release func()) {
	conn, err := net.Dial("tcp", strings.TrimPrefix(url, "http://"))
	noError(t, err)
	release = func() { _ = conn.Close() }
	t.Cleanup(release)
	_, err = fmt.Fprint(conn, "POST /v1/records HTTP/1.1\r\nHost: relay\r\nContent-Length: 100000\r\n\r\n")
	noError(t, err)
	return release
}
