package harness

// /hiverelay, for trusted HiveRelay relays.

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/coder/websocket"

	"github.com/signeddir/signeddir/impl/relay"
	"github.com/signeddir/signeddir/internal/testkit/need"
	"github.com/signeddir/signeddir/wire"
	"github.com/signeddir/signeddir/wire/hiverelay"
)

// hivePeer connects as the trusted relay, and returns once it is asked for its list.
func hivePeer(t *testing.T, base string) *hiveSocket {
	s := hiveDial(t, base, hiveVouch(hiveBridgeKey, hivePeerKey))
	s.write(s.mux.Open().Append(nil))
	hiveSame(t, "HR-20", hiveList(0), s.next())
	return s
}

func TestHiveRelayFleet(t *testing.T) {
	clock := newClock()
	d := openStore(t, nil, enabled(), clock)
	options := hiveFleet()
	options.Peers = func() []wire.PeerStatus { return []wire.PeerStatus{{URL: "a followed peer"}} }
	base, _ := startRelay(t, d, options)
	want := wire.PeerStatus{URL: "hyperswarm://" + testAuthor(hivePeerKey).String()}
	hiveSame(t, "HR-21: before it connects", append(options.Peers(), want), hiveStatus(t, base).Peers)

	client, ours := hiveOpen(t, base, nil), signed(1, t0, "ours")
	client.call(hivePublish(ours))
	peer := hivePeer(t, base)
	hiveSame(t, "HR-22: what was held already", []wire.Record{ours}, peer.sync())

	theirs := signedMany(10, func(i int) wire.Record { return signed(10+i, t0-86400, "a day old") })
	peer.send(hiveListed(theirs[0], forged(signed(2, t0, "")), signed(3, t0-86401, "expired"), ours, theirs[1]))
	for _, r := range theirs[2:] {
		peer.send(hiveNotify(r))
	}
	peer.write([]byte{1, 2, 0})
	hiveSame(t, "HR-12: its own are not sent back", []wire.Record{}, peer.sync())
	hiveSame(t, "HR-19: at any live age, past the rate limit, and passed on", theirs, client.sync())
	hiveSame(t, "HR-19: its PUBLISH is a client's", int64(5), peer.call(hivePublish(signed(4, t0-60, ""))).Code)

	// One that is ahead is asked for again when its time comes.
	early, later := signed(5, t0+61, "early"), signed(6, t0+2, "later")
	peer.send(hiveNotify(early), hiveNotify(forged(signed(7, t0+60, ""))))
	peer.sync()
	clock.Add(1)
	client.call(hivePublish(later))
	hiveSame(t, "HR-22: what is stored later", []wire.Record{later}, peer.sync())
	hiveSame(t, "HR-23: too soon", []int64{}, peer.asked)
	clock.Add(1)
	client.call(hivePublish(signed(8, t0+2, "")))
	peer.sync()
	hiveSame(t, "HR-23", []int64{t0 + 61}, peer.asked)
	peer.send(hiveListed(early))
	peer.sync()
	hiveSame(t, "HR-23", []wire.Record{early}, client.sync())

	status := hiveStatus(t, base)
	want.Connected, want.Received, want.Stored, want.Deferred, want.Invalid = true, 16, 11, 1, 3
	hiveSame(t, "HR-21", want, status.Peers[1])
	hiveSame(t, "totalReplicated", int64(11), status.TotalReplicated)
	hiveAwaitMetrics(t, base, fmt.Sprintf("peer_connected{peer=%q} 1", want.URL))
	peer.close()
	eventually(t, "it is shown as gone", func() bool { return !hiveStatus(t, base).Peers[1].Connected })
}

func TestHiveRelayFetch(t *testing.T) {
	// fetch plays a HiveRelay relay that holds records, in their order of arrival.
	fetch := func(t *testing.T, records []wire.Record) (asked []int64, status wire.RelayStatus, log string) {
		var logged lockedBuffer
		options := hiveFleet()
		options.Logger = slog.New(slog.NewTextHandler(&logged, nil))
		base, _ := startRelay(t, openStore(t, nil, enabled(), newClock()), options)
		peer := hivePeer(t, base)
		peer.asked = []int64{0}
		for i := 0; i < len(peer.asked); i++ {
			peer.send(hiveListed(slices.DeleteFunc(slices.Clone(records), func(r wire.Record) bool { return r.Timestamp < peer.asked[i] })...))
			peer.sync()
		}
		return peer.asked, hiveStatus(t, base), logged.String()
	}
	// The first 511 make a frame longer than a client may send.
	records := signedMany(900, func(i int) wire.Record { return signed(i, t0-1000+int64(i), strings.Repeat("x", 2100)) })

	asked, status, log := fetch(t, records[:511])
	hiveSame(t, "HR-20: a short list is the whole", []any{[]int64{0}, int64(511), ""}, []any{asked, status.Entries, status.Peers[0].LastError})
	hiveSame(t, "a warning", false, strings.Contains(log, "WARN"))

	asked, status, log = fetch(t, records)
	hiveSame(t, "HR-20: from each median", []any{[]int64{0, t0 - 744, t0 - 488}, int64(900)}, []any{asked, status.Entries})
	if !strings.Contains(status.Peers[0].LastError, "may have been cut") || strings.Count(log, "may have been cut") != 1 {
		t.Errorf("HR-21: the status says %q, and the log\n%s", status.Peers[0].LastError, log)
	}

	asked, _, _ = fetch(t, slices.Repeat([]wire.Record{signed(1, t0, "")}, 600))
	hiveSame(t, "HR-20: past a second that is too full", []int64{0, t0 + 1}, asked)
}

// TestHiveRelayFetchFails is HR-20 and HR-21 with a relay that does not help.
func TestHiveRelayFetchFails(t *testing.T) {
	base, _ := startRelay(t, openStore(t, nil, enabled(), newClock()), hiveFleet())
	lastError := func() string { return hiveStatus(t, base).Peers[0].LastError }

	peer := hivePeer(t, base)
	peer.send(hiverelay.Message{Type: hiverelay.TypeStatus, Code: 1, Text: "off\x1b[2J"})
	peer.sync()
	hiveSame(t, "a refusal", `it gave no list: code 1, off\x1b[2J`, lastError())
	peer.close()

	hivePeer(t, base).close()
	eventually(t, "an unanswered request is reported", func() bool { return strings.Contains(lastError(), "left before") })

	peer, lists := hivePeer(t, base), 0
	for ; lists <= len(peer.asked) && lists < 200; lists++ {
		peer.send(hiveListed(slices.Repeat([]wire.Record{{Timestamp: 1}}, 512)...))
		peer.sync()
	}
	hiveSame(t, "lists without end", 128, lists)
}

// hiveBelieved reports whether a connection is taken for the trusted relay. It
// fails the test if it is so only in part.
func hiveBelieved(t *testing.T, base string, header http.Header) bool {
	t.Helper()
	s := hiveOpen(t, base, header)
	defer s.close()
	before := len(s.call(hiveList(0)).Records)
	s.send(hiveNotify(signed(before, t0-3600, "too old for a client")))
	held := len(s.call(hiveList(0)).Records)
	asked := len(s.asked) > 0
	hiveSame(t, "HR-18: whether an old record is taken", asked, held > before)
	return asked
}

// TestHiveRelayRemoteKey is HR-18.
func TestHiveRelayRemoteKey(t *testing.T) {
	serve := func(o relay.Options) string {
		base, _ := startRelay(t, openStore(t, nil, enabled(), newClock()), o)
		return base
	}
	genuine := hiveVouch(hiveBridgeKey, hivePeerKey)
	for name, spoil := range map[string]func(*relay.Options){
		"trustedProxies":    func(o *relay.Options) { o.TrustedProxies = nil },
		"trustedBridges":    func(o *relay.Options) { o.TrustedBridges = nil },
		"trustedHiveRelays": func(o *relay.Options) { o.TrustedHiveRelays = nil },
	} {
		o := hiveFleet()
		spoil(&o)
		hiveSame(t, "believed without "+name, false, hiveBelieved(t, serve(o), genuine))
	}

	// What a stranger can write: both public keys are known, and so is a
	// signature for the stranger's own key, at worst.
	key := testAuthor(hivePeerKey).String()
	_, ownSignature, _ := strings.Cut(hiveVouch(hiveBridgeKey, hiveStrangerKey).Get("Hyperswarm-Remote"), " ")
	claims := []http.Header{
		{"Hyperswarm-Remote": {key}},
		{"Hyperswarm-Remote": {key + " " + strings.Repeat("00", 64)}},
		{"Hyperswarm-Remote": {key + " " + ownSignature}},
		{"Hyperswarm-Remote": {key + " " + testAuthor(hiveBridgeKey).String()}, "X-Forwarded-For": {"127.0.0.1"}},
		hiveVouch(hiveStrangerKey, hivePeerKey),
		hiveVouch(hivePeerKey, hivePeerKey),
		hiveVouch(hiveBridgeKey, hiveStrangerKey),
	}
	for name, proxy := range map[string]func(*testing.T, string) string{
		"directly": func(_ *testing.T, base string) string { return base },
		"httputil": hiveGoProxy, "tcp": hiveForwarder, "nginx": hiveNginx,
	} {
		t.Run(name, func(t *testing.T) {
			front := proxy(t, serve(hiveFleet()))
			for _, header := range claims {
				hiveSame(t, fmt.Sprint("believed with ", header), false, hiveBelieved(t, front, header))
			}
			hiveSame(t, "the bridge's own word, so the proxy does pass the header on", true, hiveBelieved(t, front, genuine))
		})
	}

	s := hiveOpen(t, serve(hiveFleet()), claims[0])
	_ = s.Write(context.Background(), websocket.MessageBinary, make([]byte, 1<<20+1))
	hiveSame(t, "HR-16: a stranger's long frame", websocket.StatusMessageTooBig, s.closeCode())
}

func hiveGoProxy(t *testing.T, base string) string {
	target, _ := url.Parse(base)
	server := httptest.NewServer(httputil.NewSingleHostReverseProxy(target))
	t.Cleanup(server.Close)
	return server.URL
}

// hiveForwarder copies bytes, as a TLS terminator does.
func hiveForwarder(t *testing.T, base string) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	noError(t, err)
	var copying sync.WaitGroup
	copying.Go(func() {
		for {
			in, err := listener.Accept()
			if err != nil {
				return
			}
			out, err := net.Dial("tcp", strings.TrimPrefix(base, "http://"))
			if err != nil {
				_ = in.Close()
				continue
			}
			copying.Go(func() { _, _ = io.Copy(in, out); _ = in.Close() })
			copying.Go(func() { _, _ = io.Copy(out, in); _ = out.Close() })
		}
	})
	t.Cleanup(func() { _ = listener.Close(); copying.Wait() })
	return "http://" + listener.Addr().String()
}

// hiveNginx has the least configuration that carries a WebSocket, with which
// nginx passes on even the client's own X-Forwarded-For.
func hiveNginx(t *testing.T, base string) string {
	need.Programs(t, "nginx")
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	noError(t, err)
	address, dir := listener.Addr().String(), t.TempDir()
	config := filepath.Join(dir, "nginx.conf")
	noError(t, os.WriteFile(config, fmt.Appendf(nil, `
		daemon off; master_process off; pid nginx.pid; events {}
		http {
			access_log off;
			client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp; uwsgi_temp_path temp; scgi_temp_path temp;
			server {
				listen %s;
				location / {
					proxy_pass %s;
					proxy_http_version 1.1;
					proxy_set_header Upgrade $http_upgrade;
					proxy_set_header Connection $http_connection;
				}
			}
		}`, address, base), 0o600))
	noError(t, listener.Close())
	nginx := exec.Command("nginx", "-e", "stderr", "-p", dir, "-c", config)
	nginx.Stderr = t.Output()
	noError(t, nginx.Start())
	t.Cleanup(func() { _ = nginx.Process.Kill(); _ = nginx.Wait() })
	eventually(t, "nginx listens", func() bool {
		conn, err := net.Dial("tcp", address)
		return err == nil && conn.Close() == nil
	})
	return "http://" + address
}
