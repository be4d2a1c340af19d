package harness

// /hiverelay, for trusted HiveRelay relays.

import (
	"context"
	"fmt"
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
	"testing"

	"github.com/coder/websocket"

	"github.com/signeddir/signeddir/harness/internal/hive"
	"github.com/signeddir/signeddir/harness/internal/rig"
	"github.com/signeddir/signeddir/impl/relay"
	"github.com/signeddir/signeddir/internal/testkit/fatal"
	"github.com/signeddir/signeddir/internal/testkit/need"
	"github.com/signeddir/signeddir/wire"
	"github.com/signeddir/signeddir/wire/hiverelay"
)

// hivePeer connects as the trusted relay, and returns once it is asked for its list.
func hivePeer(t *testing.T, base string) *hive.Socket {
	s := hive.Dial(t, base, hive.Vouch(hive.BridgeKey, hive.PeerKey))
	s.Write(s.Mux.Open().Append(nil))
	hive.Same(t, "HR-20", hive.List(0), s.Next())
	return s
}

func TestHiveRelayFleet(t *testing.T) {
	clock := rig.NewClock()
	d := rig.OpenStore(t, nil, rig.Enabled(), clock)
	options := hive.Fleet()
	options.Peers = func() []wire.PeerStatus { return []wire.PeerStatus{{URL: "a followed peer"}} }
	base, _ := rig.StartRelay(t, d, options)
	want := wire.PeerStatus{URL: "hyperswarm://" + rig.Author(hive.PeerKey).String()}
	hive.Same(t, "HR-21: before it connects", append(options.Peers(), want), hive.Status(t, base).Peers)

	client, ours := hive.Open(t, base, nil), rig.Signed(1, rig.T0, "ours")
	client.Call(hive.Publish(ours))
	peer := hivePeer(t, base)
	hive.Same(t, "HR-22: what was held already", []wire.Record{ours}, peer.Sync())

	theirs := rig.SignedMany(10, func(i int) wire.Record { return rig.Signed(10+i, rig.T0-86400, "a day old") })
	peer.Send(hive.Listed(theirs[0], rig.Forged(rig.Signed(2, rig.T0, "")), rig.Signed(3, rig.T0-86401, "expired"), ours, theirs[1]))
	for _, r := range theirs[2:] {
		peer.Send(hive.Notify(r))
	}
	peer.Write([]byte{1, 2, 0})
	hive.Same(t, "HR-12: its own are not sent back", []wire.Record{}, peer.Sync())
	hive.Same(t, "HR-19: at any live age, past the rate limit, and passed on", theirs, client.Sync())
	hive.Same(t, "HR-19: its PUBLISH is a client's", int64(5), peer.Call(hive.Publish(rig.Signed(4, rig.T0-60, ""))).Code)

	// One that is ahead is asked for again when its time comes.
	early, later := rig.Signed(5, rig.T0+61, "early"), rig.Signed(6, rig.T0+2, "later")
	peer.Send(hive.Notify(early), hive.Notify(rig.Forged(rig.Signed(7, rig.T0+60, ""))))
	peer.Sync()
	clock.Add(1)
	client.Call(hive.Publish(later))
	hive.Same(t, "HR-22: what is stored later", []wire.Record{later}, peer.Sync())
	hive.Same(t, "HR-23: too soon", []int64{}, peer.Asked)
	clock.Add(1)
	client.Call(hive.Publish(rig.Signed(8, rig.T0+2, "")))
	peer.Sync()
	hive.Same(t, "HR-23", []int64{rig.T0 + 61}, peer.Asked)
	peer.Send(hive.Listed(early))
	peer.Sync()
	hive.Same(t, "HR-23", []wire.Record{early}, client.Sync())

	status := hive.Status(t, base)
	want.Connected, want.Received, want.Stored, want.Deferred, want.Invalid = true, 16, 11, 1, 3
	hive.Same(t, "HR-21", want, status.Peers[1])
	hive.Same(t, "totalReplicated", int64(11), status.TotalReplicated)
	hiveAwaitMetrics(t, base, fmt.Sprintf("peer_connected{peer=%q} 1", want.URL))
	second := hivePeer(t, base)
	peer.Close()
	hiveAwaitMetrics(t, base, "connections 3") // The client's, the second, and the one that asks.
	hive.Same(t, "HR-21: with one of two channels left", true, hive.Status(t, base).Peers[1].Connected)
	second.Close()
	rig.Eventually(t, "it is shown as gone", func() bool { return !hive.Status(t, base).Peers[1].Connected })
}

func TestHiveRelayFetch(t *testing.T) {
	// fetch plays a HiveRelay relay that holds records, in their order of arrival.
	fetch := func(t *testing.T, records []wire.Record) (asked []int64, status wire.RelayStatus, log string) {
		var logged rig.LockedBuffer
		options := hive.Fleet()
		options.Logger = slog.New(slog.NewTextHandler(&logged, nil))
		base, _ := rig.StartRelay(t, rig.OpenStore(t, nil, rig.Enabled(), rig.NewClock()), options)
		peer := hivePeer(t, base)
		peer.Asked = []int64{0}
		for i := 0; i < len(peer.Asked); i++ {
			peer.Send(hive.Listed(slices.DeleteFunc(slices.Clone(records), func(r wire.Record) bool { return r.Timestamp < peer.Asked[i] })...))
			peer.Sync()
		}
		return peer.Asked, hive.Status(t, base), logged.String()
	}
	// The first 511 make a frame longer than a client may send.
	records := rig.SignedMany(900, func(i int) wire.Record { return rig.Signed(i, rig.T0-1000+int64(i), strings.Repeat("x", 2100)) })

	asked, status, log := fetch(t, records[:511])
	hive.Same(t, "HR-20: a short list is the whole", []any{[]int64{0}, int64(511), ""}, []any{asked, status.Entries, status.Peers[0].LastError})
	hive.Same(t, "a warning", false, strings.Contains(log, "WARN"))

	asked, status, log = fetch(t, records)
	hive.Same(t, "HR-20: from each median", []any{[]int64{0, rig.T0 - 744, rig.T0 - 488}, int64(900)}, []any{asked, status.Entries})
	if !strings.Contains(status.Peers[0].LastError, "may have been cut") || strings.Count(log, "may have been cut") != 1 {
		t.Errorf("HR-21: the status says %q, and the log\n%s", status.Peers[0].LastError, log)
	}

	asked, _, _ = fetch(t, slices.Repeat([]wire.Record{rig.Signed(1, rig.T0, "")}, 600))
	hive.Same(t, "HR-20: past a second that is too full", []int64{0, rig.T0 + 1}, asked)
}

// TestHiveRelayFetchFails is HR-20 and HR-21 with a relay that does not help.
func TestHiveRelayFetchFails(t *testing.T) {
	base, _ := rig.StartRelay(t, rig.OpenStore(t, nil, rig.Enabled(), rig.NewClock()), hive.Fleet())
	lastError := func() string { return hive.Status(t, base).Peers[0].LastError }

	peer := hivePeer(t, base)
	peer.Send(hiverelay.Message{Type: hiverelay.TypeStatus, Code: 1, Text: "off\x1b[2J"})
	peer.Sync()
	hive.Same(t, "a refusal", `it gave no list: code 1, off\x1b[2J`, lastError())
	peer.Close()

	hivePeer(t, base).Close()
	rig.Eventually(t, "an unanswered request is reported", func() bool { return strings.Contains(lastError(), "left before") })

	peer, lists := hivePeer(t, base), 0
	for ; lists <= len(peer.Asked) && lists < 200; lists++ {
		peer.Send(hive.Listed(slices.Repeat([]wire.Record{{Timestamp: 1}}, 512)...))
		peer.Sync()
	}
	hive.Same(t, "lists without end", 128, lists)
}

// hiveBelieved reports whether a connection is taken for the trusted relay. It
// fails the test if it is so only in part.
func hiveBelieved(t *testing.T, base string, header http.Header) bool {
	t.Helper()
	s := hive.Open(t, base, header)
	defer s.Close()
	before := len(s.Call(hive.List(0)).Records)
	s.Send(hive.Notify(rig.Signed(before, rig.T0-3600, "too old for a client")))
	held := len(s.Call(hive.List(0)).Records)
	asked := len(s.Asked) > 0
	hive.Same(t, "HR-18: whether an old record is taken", asked, held > before)
	return asked
}

// TestHiveRelayRemoteKey is HR-18.
func TestHiveRelayRemoteKey(t *testing.T) {
	serve := func(o relay.Options) string {
		base, _ := rig.StartRelay(t, rig.OpenStore(t, nil, rig.Enabled(), rig.NewClock()), o)
		return base
	}
	genuine := hive.Vouch(hive.BridgeKey, hive.PeerKey)
	for name, spoil := range map[string]func(*relay.Options){
		"trustedProxies":    func(o *relay.Options) { o.TrustedProxies = nil },
		"trustedBridges":    func(o *relay.Options) { o.TrustedBridges = nil },
		"trustedHiveRelays": func(o *relay.Options) { o.TrustedHiveRelays = nil },
	} {
		o := hive.Fleet()
		spoil(&o)
		hive.Same(t, "believed without "+name, false, hiveBelieved(t, serve(o), genuine))
	}

	// What a stranger can write: both public keys are known, and so is a
	// signature for the stranger's own key, at worst.
	key := rig.Author(hive.PeerKey).String()
	_, ownSignature, _ := strings.Cut(hive.Vouch(hive.BridgeKey, hive.StrangerKey).Get("Hyperswarm-Remote"), " ")
	claims := []http.Header{
		{"Hyperswarm-Remote": {key}},
		{"Hyperswarm-Remote": {key + " " + strings.Repeat("00", 64)}},
		{"Hyperswarm-Remote": {key + " " + ownSignature}},
		{"Hyperswarm-Remote": {key + " " + rig.Author(hive.BridgeKey).String()}, "X-Forwarded-For": {"127.0.0.1"}},
		hive.Vouch(hive.StrangerKey, hive.PeerKey),
		hive.Vouch(hive.PeerKey, hive.PeerKey),
		hive.Vouch(hive.BridgeKey, hive.StrangerKey),
	}
	for name, proxy := range map[string]func(*testing.T, string) string{
		"directly": func(_ *testing.T, base string) string { return base }, // as through a TLS terminator, which only copies bytes
		"httputil": hiveGoProxy, "nginx": hiveNginx,
	} {
		t.Run(name, func(t *testing.T) {
			front := proxy(t, serve(hive.Fleet()))
			for _, header := range claims {
				hive.Same(t, fmt.Sprint("believed with ", header), false, hiveBelieved(t, front, header))
			}
			hive.Same(t, "the bridge's own word, so the proxy does pass the header on", true, hiveBelieved(t, front, genuine))
		})
	}

	s := hive.Open(t, serve(hive.Fleet()), claims[0])
	_ = s.Conn.Write(context.Background(), websocket.MessageBinary, make([]byte, 1<<20+1))
	hive.Same(t, "HR-16: a stranger's long frame", websocket.StatusMessageTooBig, s.CloseCode())
}

func hiveGoProxy(t *testing.T, base string) string {
	target, _ := url.Parse(base)
	server := httptest.NewServer(httputil.NewSingleHostReverseProxy(target))
	t.Cleanup(server.Close)
	return server.URL
}

// hiveNginx has the least configuration that carries a WebSocket, with which
// nginx passes on even the client's own X-Forwarded-For.
func hiveNginx(t *testing.T, base string) string {
	need.Programs(t, "nginx")
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	fatal.If(t, err)
	address, dir := listener.Addr().String(), t.TempDir()
	config := filepath.Join(dir, "nginx.conf")
	fatal.If(t, os.WriteFile(config, fmt.Appendf(nil, `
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
	fatal.If(t, listener.Close())
	nginx := exec.Command("nginx", "-e", "stderr", "-p", dir, "-c", config)
	nginx.Stderr = t.Output()
	fatal.If(t, nginx.Start())
	t.Cleanup(func() { _ = nginx.Process.Kill(); _ = nginx.Wait() })
	rig.Eventually(t, "nginx listens", func() bool {
		conn, err := net.Dial("tcp", address)
		return err == nil && conn.Close() == nil
	})
	return "http://" + address
}
