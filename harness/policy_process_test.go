package harness

// A public relay's bad days, on real processes.

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/signeddir/signeddir/harness/internal/hive"
	"github.com/signeddir/signeddir/harness/internal/machine"
	"github.com/signeddir/signeddir/harness/internal/rig"
	"github.com/signeddir/signeddir/internal/testkit/fatal"
	"github.com/signeddir/signeddir/wire"
)

// hangUp gives a relay the text as its config, and waits until it logs the line again.
func hangUp(t *testing.T, p *rig.Process, text, line string) {
	t.Helper()
	if runtime.GOOS == "windows" {
		t.Skip("Windows has no SIGHUP")
	}
	file, before := p.Cmd.Args[slices.Index(p.Cmd.Args, "--config")+1], strings.Count(p.Log.String(), line)
	fatal.If(t, os.WriteFile(file, []byte(text), 0o600))
	fatal.If(t, p.Cmd.Process.Signal(syscall.SIGHUP))
	rig.Eventually(t, "the relay logs "+line, func() bool { return strings.Count(p.Log.String(), line) > before })
}

// reload is hangUp with a good config, which has these members besides enabled.
func reload(t *testing.T, p *rig.Process, members map[string]any) {
	t.Helper()
	members["enabled"] = true
	text, _ := json.Marshal(map[string]any{"signedDirectory": members})
	hangUp(t, p, string(text), "reloaded the policy")
}

func postFrom(t testing.TB, url, address string, r wire.Record) wire.Status {
	t.Helper()
	body, _ := r.MarshalJSON()
	return post(t, url, http.Header{"X-Forwarded-For": {address}}, body).Status
}

func serves(t testing.TB, url string, author int) bool {
	t.Helper()
	response, _ := fetch(t, "GET", url+"/v1/records/"+rig.Author(author).String(), nil, nil)
	return response.StatusCode == http.StatusOK
}

// folderHas reports whether any file has the text. Files may vanish meanwhile.
func folderHas(dir, text string) (found bool) {
	_ = filepath.WalkDir(dir, func(path string, _ fs.DirEntry, _ error) error {
		data, _ := os.ReadFile(path)
		found = found || bytes.Contains(data, []byte(text))
		return nil
	})
	return found
}

// The operator must take down a record that a peer also holds: POL-3, POL-10.
func TestTakedown(t *testing.T) {
	const replaced, current, kept = "an older unlawful offer", "the unlawful offer", "a lawful offer"
	now, data := time.Now().Unix(), t.TempDir()
	peer := rig.StartProcess(t, t.TempDir(), nil)
	following := map[string]any{"peers": []string{peer.URL}}
	p := rig.StartProcess(t, data, following)
	postFrom(t, p.URL, "", rig.Signed(0, now-1, replaced))
	postFrom(t, peer.URL, "", rig.Signed(0, now, current))
	postFrom(t, peer.URL, "", rig.Signed(1, now, kept))
	rig.Eventually(t, "the records arrive", func() bool { return serves(t, p.URL, 1) })
	if !folderHas(data, replaced) || !folderHas(data, current) {
		t.Fatal("the payloads cannot be found on disk, so their absence would show nothing")
	}

	blocking := map[string]any{"peers": []string{peer.URL}, "blockedAuthors": []string{strings.ToUpper(rig.Author(0).String())}}
	reload(t, p, blocking)
	if serves(t, p.URL, 0) {
		t.Error("POL-3: the record is still served")
	}
	rig.Eventually(t, "the payloads leave the disk", func() bool { return !folderHas(data, replaced) && !folderHas(data, current) })

	p.Kill()
	p = rig.StartProcess(t, data, blocking)
	postFrom(t, peer.URL, "", rig.Signed(0, now+1, current))
	postFrom(t, peer.URL, "", rig.Signed(2, now, kept))
	rig.Eventually(t, "a later record arrives", func() bool { return serves(t, p.URL, 2) })
	if serves(t, p.URL, 0) || folderHas(data, current) || !serves(t, p.URL, 1) {
		t.Error("POL-2: the peer brought the record back, or another was lost")
	}

	reload(t, p, following)
	rig.Eventually(t, "unblocking brings the record back", func() bool { return serves(t, p.URL, 0) })

	// The same order, given by a start, needs no --allow-deletion.
	p.Kill()
	p = rig.StartProcess(t, data, blocking)
	if serves(t, p.URL, 0) {
		t.Error("POL-3: the record is served after a start that blocks it")
	}
	rig.Eventually(t, "the payload leaves the disk again", func() bool { return !folderHas(data, current) })
}

// The operator edits the config and sends SIGHUP: POL-1, POL-10.
func TestReloadKeepsClients(t *testing.T) {
	now := time.Now().Unix()
	peer, p := rig.StartProcess(t, t.TempDir(), nil), rig.StartProcess(t, t.TempDir(), nil)
	postFrom(t, peer.URL, "", rig.Signed(2, now, "from the peer"))
	socket, channel := rig.DialSocket(t, p.URL, nil), hive.Open(t, p.URL, nil)
	defer socket.Close()
	defer channel.Close()
	socket.Call(map[string]any{"id": 1, "type": "subscribe"})
	channel.Sync()

	blocked := []string{rig.Author(0).String()}
	reload(t, p, map[string]any{"blockedAuthors": blocked, "peers": []string{peer.URL}, "ttlSeconds": 5})
	if !strings.Contains(p.Log.String(), `needs a restart" key=ttlSeconds`) || hive.Status(t, p.URL).TTLSeconds != 86400 {
		t.Errorf("a changed setting was applied, or not logged:\n%s", p.Log.String())
	}
	hive.Same(t, "POL-10: the push on a WebSocket", rig.Author(2), socket.Take(1)[0].Record.Author)
	hive.Same(t, "POL-10: the push on /hiverelay", rig.Author(2), channel.Next().Record.Author)

	for text, names := range map[string]string{
		`{"signedDirectory": {"enabled": true, "blockedAuthors": ["abc"]}}`:          "blockedAuthors[0]",
		`{"signedDirectory": {"enabled": true, "peers": ["http://[not a host"]}}`:    "signedDirectory.peers",
		`{"signedDirectory": {"enabled": true, "reservedEntries": 10001}}`:           "reservedEntries must",
		`{"signedDirectory": {"enabled": true, "blockedAuthors": [`:                  "not valid JSON",
		`{"signed_directory": {"enabled": true, "blockedAuthors": [], "peers": []}}`: "no signedDirectory",
	} {
		hangUp(t, p, text, names)
		if postFrom(t, p.URL, "", rig.Signed(0, now, "")) != wire.Blocked || len(hive.Status(t, p.URL).Peers) != 1 {
			t.Errorf("POL-1: the bad config %s changed something", text)
		}
	}

	reload(t, p, map[string]any{})
	hive.Same(t, "the peers after their removal", 0, len(hive.Status(t, p.URL).Peers))
	reply := socket.Call(map[string]any{"id": 2, "type": "get", "authorPubkey": rig.Key(2)[32:]})
	hive.Same(t, "POL-10: an answer on the first connection", 1, len(reply.Records))
	hive.Same(t, "POL-2: an unblocked author", wire.Stored, postFrom(t, p.URL, "", rig.Signed(0, now, "")))
}

// The log and the metrics of a real relay name the networks of a flood.
func TestFloodIsNamed(t *testing.T) {
	now := time.Now().Unix()
	p := rig.StartProcess(t, t.TempDir(), map[string]any{"maxTotalEntries": 10, "trustedProxies": []string{"127.0.0.1"}})
	for i := range 8 {
		hive.Same(t, "POL-8: an open place", wire.Stored, postFrom(t, p.URL, fmt.Sprint("198.51.100.", i), rig.Signed(i, now, "")))
	}
	body, _ := rig.Signed(8, now, "").MarshalJSON()
	response, data := fetch(t, "POST", p.URL+"/v1/records", http.Header{"X-Forwarded-For": {"198.51.100.99"}}, body)
	var answer machine.HTTPBody
	fatal.If(t, json.Unmarshal(data, &answer))
	hive.Same(t, "POL-8", []any{507, wire.OverShare}, []any{response.StatusCode, answer.Status})
	hive.Same(t, "POL-8: a seller", wire.Stored, postFrom(t, p.URL, "203.0.113.1", rig.Signed(8, now, "")))

	metrics := string(hive.Get(t, p.URL+"/metrics"))
	for _, line := range []string{
		"signeddir_reserve_reached 1", "signeddir_places 9", `signeddir_network_places{network="198.51.100.0/24"} 8`,
		`signeddir_publishes_total{status="over_share"} 1`,
	} {
		if !strings.Contains(metrics, line+"\n") {
			t.Errorf("the metrics lack %s", line)
		}
	}
	rig.Eventually(t, "the log names the network", func() bool {
		return strings.Contains(p.Log.String(), `as over_share" places=8 open=8 heaviest="198.51.100.0/24 (8)"`)
	})
	served := string(hive.Get(t, p.URL+"/v1/records")) + string(hive.Get(t, p.URL+"/status"))
	if strings.Contains(served, "198.51.100") || strings.Contains(served+metrics, "203.0.113") {
		t.Error("POL-9: a charge is served, or a seller's network is named")
	}
}
