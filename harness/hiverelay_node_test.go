package harness

// The real protomux, compact-encoding and hyperswarm packages, and the bridge,
// on a DHT of three nodes on 127.0.0.1.

import (
	"bufio"
	"crypto/ed25519"
	"encoding/hex"
	"encoding/json"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/signeddir/signeddir/harness/internal/hive"
	"github.com/signeddir/signeddir/harness/internal/rig"
	"github.com/signeddir/signeddir/impl/relay"
	"github.com/signeddir/signeddir/internal/testkit/fatal"
	"github.com/signeddir/signeddir/internal/testkit/need"
	"github.com/signeddir/signeddir/wire"
	"github.com/signeddir/signeddir/wire/hiverelay"
)

// A hiveNode is a Node program in cmd/hyperswarm-bridge.
type hiveNode struct {
	t   *testing.T
	cmd *exec.Cmd
	in  io.Writer
	out *bufio.Reader
	log rig.LockedBuffer
}

func hiveCommand(t *testing.T, args ...string) *exec.Cmd {
	dir := need.NodeProject(t, "cmd/hyperswarm-bridge")
	cmd := exec.CommandContext(t.Context(), "node", args...)
	cmd.Dir = dir
	return cmd
}

func startHiveNode(t *testing.T, args ...string) *hiveNode {
	n := &hiveNode{t: t, cmd: hiveCommand(t, args...)}
	n.cmd.Stderr = &n.log
	n.in, _ = n.cmd.StdinPipe()
	out, _ := n.cmd.StdoutPipe()
	n.out = bufio.NewReader(out)
	fatal.If(t, n.cmd.Start())
	t.Cleanup(func() { _ = n.cmd.Wait() })
	return n
}

func (n *hiveNode) line() string {
	n.t.Helper()
	hung := time.AfterFunc(3*rig.Patience, func() { _ = n.cmd.Process.Kill() })
	defer hung.Stop()
	line, err := n.out.ReadString('\n')
	if err != nil {
		n.t.Fatalf("%s said no more: %v\n%s", n.cmd.Args[1], err, n.log.String())
	}
	return strings.TrimSpace(line)
}

type hiveRequest = map[string]any

// A hiveAnswer is whatever test/actor.js says.
type hiveAnswer struct {
	hiverelay.Message
	Event, Bootstrap, Body, Error string
}

func (n *hiveNode) do(request hiveRequest) (answer hiveAnswer) {
	n.t.Helper()
	fatal.If(n.t, json.NewEncoder(n.in).Encode(request))
	fatal.If(n.t, json.Unmarshal([]byte(n.line()), &answer))
	if answer.Error != "" {
		n.t.Fatalf("%v: %s", request["op"], answer.Error)
	}
	return answer
}

// A hiveParty is one of the actor's clients or relays.
type hiveParty struct {
	*hiveNode
	name string
}

func (n *hiveNode) party(name string, request hiveRequest) hiveParty {
	request["name"] = name
	n.do(request)
	return hiveParty{n, name}
}

// send corks several messages into one batch.
func (p hiveParty) send(messages ...hiverelay.Message) {
	var loose []hiveRequest
	for _, m := range messages {
		loose = append(loose, hiveRequest{"type": m.Type, "record": m.Record, "records": m.Records, "since": m.Since})
	}
	p.do(hiveRequest{"op": "send", "name": p.name, "messages": loose})
}

func (p hiveParty) expect(rule string, messages ...hiverelay.Message) {
	p.t.Helper()
	for _, m := range messages {
		hive.Same(p.t, p.name+": "+rule, hiveAnswer{Message: m}, p.do(hiveRequest{"op": "next", "name": p.name}))
	}
}

func (p hiveParty) await(events ...string) hiveParty {
	p.t.Helper()
	for _, event := range events {
		hive.Same(p.t, p.name+": HR-5", hiveAnswer{Event: event}, p.do(hiveRequest{"op": "next", "name": p.name}))
	}
	return p
}

var hiveStored = hiverelay.Message{Type: hiverelay.TypeStatus, Text: "stored"}

// hiveConverse has a seller publish and list, and a buyer be notified.
func hiveConverse(seller, buyer hiveParty) []wire.Record {
	a, b := rig.Signed(1, rig.T0, ""), rig.Signed(2, rig.T0-1, strings.Repeat("long", 2048))
	seller.send(hive.Publish(a))
	seller.expect("HR-8", hiveStored)
	buyer.expect("HR-12", hive.Notify(a))
	seller.send(hive.Publish(b), hive.Publish(rig.Forged(b)), hive.List(rig.T0))
	seller.expect("HR-3, HR-11", hiveStored, hiverelay.Message{Code: 3, Text: "signature verification failed"}, hive.Listed(a))
	buyer.expect("HR-12", hive.Notify(b))
	buyer.do(hiveRequest{"op": "reopen", "name": buyer.name})
	buyer.await("close", "open").send(hive.List(0))
	buyer.expect("HR-10", hive.Listed(b, a))
	return []wire.Record{a, b}
}

func TestHiveRelayNodeClient(t *testing.T) {
	actor := startHiveNode(t, "test/actor.js")
	base, _ := rig.StartRelay(t, rig.OpenStore(t, nil, rig.Enabled(), rig.NewClock()), relay.Options{})
	url := strings.Replace(base, "http", "ws", 1) + "/hiverelay"
	// The seller opens other protocols as well (HR-4). The buyer rejects the relay's open first (HR-5).
	seller := actor.party("seller", hiveRequest{"op": "socket", "url": url, "busy": true}).await("open")
	buyer := actor.party("buyer", hiveRequest{"op": "socket", "url": url, "late": true}).await("open")
	hiveConverse(seller, buyer)

	// The vectors, as compact-encoding reads and writes them.
	var vectors struct {
		Messages []struct {
			Name, Body, Shortest, Error string
			Type                        int
			Message                     hiverelay.Message
		}
	}
	text, err := os.ReadFile(filepath.Join(need.Root(t), "vectors", "hiverelay", "vectors.json"))
	fatal.If(t, err)
	fatal.If(t, json.Unmarshal(text, &vectors))
	checked := 0
	for _, v := range vectors.Messages {
		if v.Error == "" {
			v.Message.Type, checked = hiverelay.Type(v.Type), checked+1
			hive.Same(t, v.Name, hiveAnswer{Message: v.Message, Body: v.Shortest}, actor.do(hiveRequest{"op": "recode", "type": v.Type, "body": v.Body}))
		}
	}
	hive.Same(t, "whether any vector was checked", true, checked > 20)
}

func hiveSeed(key int) string { return hex.EncodeToString(rig.Key(key).Seed()) }

func TestHiveRelayBridge(t *testing.T) {
	actor := startHiveNode(t, "test/actor.js")
	bootstrap := actor.do(hiveRequest{"op": "testnet"}).Bootstrap
	d := rig.OpenStore(t, nil, rig.Enabled(), rig.NewClock())
	base, _ := rig.StartRelay(t, d, hive.Fleet())
	old := actor.party("old relay", hiveRequest{"op": "swarm", "seed": hiveSeed(hive.PeerKey), "busy": true})

	keyFile := filepath.Join(t.TempDir(), "bridge.key")
	fatal.If(t, os.WriteFile(keyFile, []byte(hiveSeed(hive.BridgeKey)+"\n"), 0o600))
	bridge := startHiveNode(t, "main.js", "--key", keyFile, "--relay", base, "--bootstrap", bootstrap, "--host", "127.0.0.1",
		"--discovery", "--dial", rig.Author(hive.PeerKey).String())
	key := bridge.line()
	hive.Same(t, "the bridge's key", rig.Author(hive.BridgeKey).String(), key)
	old.await("open").expect("HR-17, HR-20", hive.List(0))

	// One client knows the key, and one only BLAKE2b-256 of "hiverelay-discovery-v1".
	const topic = "cf7ea049cf4b3a484bc3b976a29f181b6dedd1405788e8858aad32d8e8adb30e"
	seller := actor.party("seller", hiveRequest{"op": "swarm", "seed": hiveSeed(1), "dial": key}).await("open")
	buyer := actor.party("buyer", hiveRequest{"op": "swarm", "seed": hiveSeed(2), "topic": topic}).await("open")
	buyer.send(hive.List(0))
	buyer.expect("HR-10", hive.Listed())
	for _, r := range hiveConverse(seller, buyer) {
		old.expect("HR-22", hive.Notify(r))
	}

	listed, told := rig.Signed(3, rig.T0-7200, "listed"), rig.Signed(4, rig.T0-3600, "told")
	old.send(hive.Listed(listed))
	old.send(hive.Notify(told))
	buyer.expect("HR-19", hive.Notify(listed), hive.Notify(told))
	seller.expect("HR-19", hive.Notify(listed), hive.Notify(told))

	// The seller made three attempts. Another key at its address has the other two.
	again := hive.Publish(rig.Signed(1, rig.T0, ""))
	buyer.send(hive.Notify(rig.Signed(5, rig.T0-3600, "from a stranger")), again, again, again)
	buyer.expect("HR-17: keys are free", hiveStored, hiveStored, hiverelay.Message{Code: 6, Text: "publish rate exceeded"})
	hive.Same(t, "HR-13: records held", 4, len(rig.ListAll(t, d)))

	actor.do(hiveRequest{"op": "leave", "name": "seller"})
	rig.Eventually(t, "the seller's channel is closed", func() bool { return hive.Status(t, base).AttachedChannels == 2 })
	if bridge.cmd.Process.Signal(syscall.SIGTERM) == nil { // Windows has no such signal.
		fatal.If(t, bridge.cmd.Wait())
		buyer.await("close")
	}
}

// TestHiveRelayBridgeParts runs the bridge's own tests.
func TestHiveRelayBridgeParts(t *testing.T) {
	if out, err := hiveCommand(t, "--test", "--test-timeout=120000", "test/bridge.test.js").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}

	keyFile := filepath.Join(t.TempDir(), "new.key")
	out, err := hiveCommand(t, "main.js", "--key", keyFile, "--print-key").Output()
	fatal.If(t, err)
	seed, err := os.ReadFile(keyFile)
	fatal.If(t, err)
	hive.Same(t, "a new key", hex.EncodeToString(ed25519.NewKeyFromSeed(hiveBytes(t, strings.TrimSpace(string(seed))))[32:])+"\n", string(out))
}
