//go:build unix

package main

// Each key of the config file, from a real `serve` to its effect.

import (
	"bufio"
	"bytes"
	"crypto/ed25519"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/coder/websocket"
	"github.com/google/go-cmp/cmp"

	"github.com/signeddir/signeddir/internal/cli/config"
	"github.com/signeddir/signeddir/internal/testkit/fakerelay"
	"github.com/signeddir/signeddir/internal/testkit/fatal"
	"github.com/signeddir/signeddir/wire"
	"github.com/signeddir/signeddir/wire/hiverelay"
)

// members are those of signedDirectory, where a limit is called "limits.NAME".
type members = map[string]any

// A served is a relay in a process, behind a proxy on loopback that the test plays.
type served struct {
	*testing.T
	cmd          *exec.Cmd
	dir, address string
}

func (s *served) configure(layers ...members) {
	limits := members{}
	all := members{"enabled": true, "trustedProxies": []string{"127.0.0.1"}, "limits": limits}
	for _, layer := range layers {
		for key, value := range layer {
			if name, isLimit := strings.CutPrefix(key, "limits."); isLimit {
				limits[name] = value
			} else {
				all[key] = value
			}
		}
	}
	fatal.If(s, os.WriteFile(filepath.Join(s.dir, "config.json"), fatal.Must(json.Marshal(members{"signedDirectory": all})), 0o600))
}

// serveWith gives no --config if there are no layers.
func serveWith(t *testing.T, layers ...members) *served {
	s := &served{T: t, dir: t.TempDir(), cmd: exec.Command("signeddir", "serve", "--listen", "127.0.0.1:0")}
	if len(layers) > 0 {
		s.configure(layers...)
		s.cmd.Args = append(s.cmd.Args, "--config", "config.json")
	}
	log := fatal.Must(os.Create(filepath.Join(s.dir, "log")))
	defer log.Close()
	s.cmd.Dir, s.cmd.Stderr = s.dir, log
	fatal.If(s, s.cmd.Start())
	t.Cleanup(func() {
		_ = s.cmd.Process.Kill()
		_ = s.cmd.Wait()
	})
	s.address = s.logged(`msg=listening url=http://(\S+) `)[1]
	return s
}

func (s *served) await(pattern string, read func() string) []string {
	s.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(5 * time.Millisecond) {
		if match := regexp.MustCompile(pattern).FindStringSubmatch(read()); match != nil {
			return match
		} else if time.Now().After(deadline) {
			s.Fatalf("no %q in:\n%s", pattern, read())
		}
	}
}

func (s *served) log() string { return string(fatal.Must(os.ReadFile(filepath.Join(s.dir, "log")))) }

func (s *served) logged(pattern string) []string { return s.await(pattern, s.log) }

// ask returns the body of the answer, unless that is a stream or a call for the
// request's body. Such a request lasts until the test ends.
func (s *served) ask(source, request, body string) string {
	conn := fatal.Must(net.Dial("tcp", s.address))
	s.Cleanup(func() { _ = conn.Close() })
	fatal.If(s, conn.SetDeadline(time.Now().Add(time.Minute)))
	line, headers, _ := strings.Cut(request, "\n")
	fmt.Fprintf(conn, "%s HTTP/1.1\r\nHost: x\r\nConnection: close\r\nX-Forwarded-For: %s\r\n%s\r\n%s", line, source, headers, body)
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	fatal.If(s, err)
	if response.StatusCode == http.StatusContinue || response.Header.Get("Content-Type") == "text/event-stream" {
		return "admitted"
	}
	return string(fatal.Must(io.ReadAll(response.Body)))
}

func (s *served) get(path string) string { return s.ask("203.0.113.1", "GET "+path, "") }

// figures returns the settings and the limits in /status.
func (s *served) figures() members {
	var status struct{ SignedDirectory wire.RelayStatus }
	fatal.If(s, json.Unmarshal([]byte(s.get("/status")), &status))
	return flatten(status.SignedDirectory.Settings, status.SignedDirectory.Limits)
}

func flatten(top, limits any) members {
	all := members{}
	for prefix, object := range map[string]any{"": top, "limits.": limits} {
		var m map[string]json.RawMessage
		_ = json.Unmarshal(fatal.Must(json.Marshal(object)), &m)
		for name, value := range m {
			all[prefix+name] = strings.Trim(string(value), `"`)
		}
	}
	return all
}

// An offer is a record, and the last two numbers of the address that sends it.
type offer struct {
	from, author string
	offset       int64
	size         int
}

// answers publishes the offers. It reports whether they get these statuses, and
// leave so many records.
func answers(statuses string, records int, offers ...offer) func(*served) bool {
	return func(s *served) bool {
		var got []string
		for _, o := range offers {
			body := fatal.Must(wire.Sign(fakerelay.Key(o.author), time.Now().Unix()+o.offset, make([]byte, o.size)).MarshalJSON())
			var result wire.Result
			fatal.If(s, json.Unmarshal([]byte(s.ask("198.18."+o.from, fmt.Sprintf("POST /v1/records\nContent-Length: %d\r\n", len(body)), string(body))), &result))
			got = append(got, string(result.Status))
		}
		s.Log(got)
		return strings.Join(got, " ") == statuses && strings.Count(s.get("/v1/records"), "authorPubkey") == records
	}
}

// by returns an offer of a new author from each of the addresses.
func by(size int, sources ...string) (offers []offer) {
	for i, from := range sources {
		offers = append(offers, offer{from, fmt.Sprint(i), 0, size})
	}
	return offers
}

// third reports whether two requests that last are admitted, and the next is refused at the limit.
func third(limit, request string) func(*served) bool {
	return func(s *served) bool {
		ask := func(network int) string {
			if strings.HasSuffix(limit, "PerSource") {
				network = 0
			}
			return s.ask(fmt.Sprintf("198.18.%d.1", network), request, "")
		}
		return ask(1) == "admitted" && ask(2) == "admitted" && strings.Contains(ask(3), limit+" (")
	}
}

func keyOf(name string) []string { return []string{fmt.Sprintf("%x", fakerelay.Key(name).Public())} }

// bridged reports whether the relay "hive" counts as a peer when "bridge" connects it.
func bridged(s *served) bool {
	statement := append([]byte("signeddir hyperswarm remote key\n"), fakerelay.Key("hive")[32:]...)
	header := http.Header{"Hyperswarm-Remote": {fmt.Sprintf("%s %x", keyOf("hive")[0], ed25519.Sign(fakerelay.Key("bridge"), statement))}}
	conn, _, err := websocket.Dial(s.Context(), "ws://"+s.address+"/hiverelay", &websocket.DialOptions{HTTPHeader: header})
	fatal.If(s, err)
	defer func() { _ = conn.CloseNow() }()
	for _, item := range []hiverelay.Item{new(hiverelay.Mux).Open(), hiverelay.Message{Type: hiverelay.TypeListRequest}.Item()} {
		fatal.If(s, conn.Write(s.Context(), websocket.MessageBinary, item.Append(nil)))
	}
	listed := hiverelay.Message{Type: hiverelay.TypeListResponse}.Item().Append(nil)
	for frame := []byte(nil); !bytes.Equal(frame, listed); {
		_, frame, err = conn.Read(s.Context())
		fatal.If(s, err)
	}
	return strings.Contains(s.get("/status"), keyOf("hive")[0]+`","connected":true`)
}

// A knob is a value for a key, the other members that it needs, and a probe that
// is true with that value and false without the key.
type knob struct {
	value   any
	with    members
	inForce func(*served) bool
}

func knobs(peer string) map[string]knob {
	const (
		stream = "GET /v1/subscribe"
		upload = "POST /v1/records\nExpect: 100-continue\r\nContent-Length: 99999\r\n"
	)
	ann, bob, patient := offer{"0.1", "ann", -9, 0}, offer{"1.1", "bob", 0, 0}, members{"limits.readTimeoutSeconds": 3600}
	return map[string]knob{
		"enabled":                   {false, nil, func(s *served) bool { return strings.Contains(s.get("/v1/records"), `"disabled"`) }},
		"maxEntryBytes":             {3, nil, answers("stored too_large", 1, offer{"0.1", "ann", 0, 3}, offer{"0.1", "bob", 0, 4})},
		"ttlSeconds":                {600, members{"clockSkewToleranceSeconds": 3600}, answers("stored bad_timestamp", 1, offer{"0.1", "ann", -500, 0}, offer{"0.1", "bob", -700, 0})},
		"clockSkewToleranceSeconds": {600, nil, answers("stored bad_timestamp", 1, offer{"0.1", "ann", 500, 0}, offer{"0.1", "bob", 700, 0})},
		"maxEntriesPerAuthor":       {2, nil, answers("stored stored stored", 2, ann, offer{"0.1", "ann", 0, 0}, offer{"0.1", "ann", 9, 0})},
		"publishRatePerMinute":      {2, nil, answers("stored stored rate_limited", 2, by(0, "0.1", "0.1", "0.1")...)},
		"maxTotalEntries":           {2, nil, answers("stored stored stored", 2, by(0, "0.1", "1.1", "2.1")...)},

		"reservedEntries": {10000, nil, answers("stored stored stored stored over_share", 4, by(0, "0.1", "0.2", "0.3", "0.4", "0.5")...)},
		"networkShare":    {1, members{"reservedEntries": 10000}, answers("stored over_share stored", 2, by(0, "0.1", "0.2", "1.1")...)},
		"pinnedAuthors":   {keyOf("ann"), members{"maxTotalEntries": 1}, answers("stored stored", 2, ann, bob)},
		"blockedAuthors":  {keyOf("ann"), nil, answers("blocked stored", 1, ann, bob)},
		"allowedAuthors":  {keyOf("ann"), nil, answers("stored blocked", 1, ann, bob)},
		"blockedSources":  {[]string{"198.18.0.0/24"}, nil, answers("blocked stored", 1, ann, bob)},
		"peers": {[]string{peer}, nil, func(s *served) bool {
			return strings.Contains(s.get("/status"), peer) && s.await(keyOf("cy")[0], func() string { return s.get("/v1/records") }) != nil
		}},

		"trustedProxies":    {[]string{"127.0.0.0/8"}, members{"trustedProxies": []string{}, "publishRatePerMinute": 1}, answers("stored stored", 2, ann, bob)},
		"trustedHiveRelays": {keyOf("hive"), members{"trustedBridges": keyOf("bridge")}, bridged},
		"trustedBridges":    {keyOf("bridge"), members{"trustedHiveRelays": keyOf("hive")}, bridged},

		"limits.maxConnections":            {2, nil, third("maxConnections", stream)},
		"limits.maxConnectionsPerSource":   {2, nil, third("maxConnectionsPerSource", stream)},
		"limits.maxSubscriptions":          {2, nil, third("maxSubscriptions", stream)},
		"limits.maxSubscriptionsPerSource": {2, nil, third("maxSubscriptionsPerSource", stream)},
		"limits.maxRequests":               {2, patient, third("maxRequests", upload)},
		"limits.maxRequestsPerSource":      {2, patient, third("maxRequestsPerSource", upload)},
		"limits.maxBufferBytes":            {2 * 131072, patient, third("maxBufferBytes", upload)},
		"limits.maxBufferBytesPerSource":   {2 * 131072, patient, third("maxBufferBytesPerSource", upload)},
		"limits.maxPageBytes":              {65536, members{"maxEntryBytes": 32768}, answers("stored stored stored", 2, by(32768, "0.1", "0.1", "0.1")...)},
		"limits.maxSources":                {1, members{"publishRatePerMinute": 1}, answers("stored stored rate_limited", 2, by(0, "0.1", "1.1", "2.1")...)},

		// These are followed as far as the running relay's /status. TestOtherTimeouts and
		// TestReadingWithoutPauseIsPaced in package harness go on from there, on virtual time.
		"limits.maxCorePercentPerSource": {value: 7},
		"limits.readTimeoutSeconds":      {value: 700},
		"limits.writeTimeoutSeconds":     {value: 800},
		"limits.idleTimeoutSeconds":      {value: 900},
		"evictionPolicy":                 {value: "ttl-oldest-then-lru"}, // It has no other value.
	}
}

// configKeys has the parser name every key that it takes.
func configKeys() (keys []string) {
	for prefix, file := range map[string]string{"": `{"?": 0}`, "limits.": `{"limits": {"?": 0}}`} {
		_, err := config.Parse([]byte(`{"signedDirectory": ` + file + `}`))
		_, list, _ := strings.Cut(err.Error(), "the keys are ")
		for key := range strings.SplitSeq(list, ", ") {
			if key != "limits" {
				keys = append(keys, prefix+key)
			}
		}
	}
	slices.Sort(keys)
	return keys
}

func TestEveryConfigKey(t *testing.T) {
	peer := httptest.NewServer(fakerelay.Holding(wire.Sign(fakerelay.Key("cy"), time.Now().Unix(), nil)))
	defer peer.Close()
	all := knobs(peer.URL)
	if diff := cmp.Diff(configKeys(), slices.Sorted(maps.Keys(all))); diff != "" {
		t.Errorf("each key needs a test (-parsed +tested):\n%s", diff)
	}
	reloaded := []string{"reservedEntries", "networkShare", "pinnedAuthors", "blockedAuthors", "allowedAuthors", "blockedSources", "peers"}
	for key, k := range all {
		t.Run(key, func(t *testing.T) {
			set, reloads := members{key: k.value}, slices.Contains(reloaded, key)
			probe := func(s *served, when string, want bool) {
				if k.inForce != nil && k.inForce(s) != want {
					t.Errorf("%s, the value is in force: %t", when, !want)
				}
			}
			if reloads {
				probe(serveWith(t, k.with), "without the key", false)
			}

			s := serveWith(t, k.with)
			figures := s.figures()
			s.configure(k.with, set)
			fatal.If(s, s.cmd.Process.Signal(syscall.SIGHUP))
			s.logged("reloaded the policy and the peers")
			var named, want []string
			for _, match := range regexp.MustCompile(`needs a restart" key=(\S+)`).FindAllStringSubmatch(s.log(), -1) {
				named = append(named, match[1])
			}
			if !reloads && key != "evictionPolicy" {
				want = []string{key}
			}
			if !slices.Equal(named, want) {
				t.Errorf("SIGHUP asks for a restart for %q, want %q", named, want)
			}
			probe(s, "after SIGHUP", reloads)

			s = serveWith(t, k.with, set)
			if figures[key] != nil {
				figures[key] = fmt.Sprint(k.value)
			}
			if diff := cmp.Diff(figures, s.figures()); diff != "" && key != "enabled" {
				t.Errorf("/status (-want +got):\n%s", diff)
			}
			probe(serveWith(t, k.with, set), "after a start", true) // The request for /status may still count against a limit.
		})
	}
}

func TestDefaultsOfServe(t *testing.T) {
	stated, file := statedDefaults(t, "../../SPEC.md", "../../docs/operating.md", "../../docs/policy.md"), config.Default()
	s := serveWith(t)
	running := s.figures()
	if running["enabled"] != "true" || !strings.Contains(s.get("/metrics"), "\nsigneddir_open_places 8000\n") {
		t.Errorf("without --config, a relay is enabled and reserves a fifth of its places: %v", running)
	}
	running["enabled"], running["networkShare"] = fmt.Sprint(file.Settings.Enabled), fmt.Sprint(file.Policy.NetworkShare)
	for key, value := range running {
		if said := slices.Compact(stated[strings.TrimPrefix(key, "limits.")]); len(said) != 1 || said[0] != value {
			t.Errorf("%s is %s by default, and the manual says %q", key, value, said)
		}
	}
	if _, err := os.Stat(filepath.Join(s.dir, "signeddir-data", "FORMAT")); err != nil {
		t.Errorf("the default of --data: %v", err)
	}
	fatal.If(s, s.cmd.Process.Signal(syscall.SIGHUP))
	s.logged("there is nothing to reload")
}
