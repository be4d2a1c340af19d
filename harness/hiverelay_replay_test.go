package harness

// HiveRelay's own recorded output, against ours.

import (
	"context"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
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

func hiveData(t *testing.T, name string, into any) {
	text, err := os.ReadFile(need.Shared(t, "hiverelay/data/"+name))
	fatal.If(t, err)
	fatal.If(t, json.Unmarshal(text, into))
}

func hiveBytes(t fatal.T, text string) []byte {
	b, err := hex.DecodeString(text)
	fatal.If(t, err)
	return b
}

// TestHiveRelayRecordedRecords checks HR-1 and HR-7 at each width of a uint.
func TestHiveRelayRecordedRecords(t *testing.T) {
	var data struct {
		Records []struct {
			Name, AuthorPubkey, Payload, Signature, Encoded string
			Timestamp                                       int64
		}
	}
	hiveData(t, "records.json", &data)
	hive.Same(t, "the number of records", 15, len(data.Records))
	for _, c := range data.Records {
		want := hive.Publish(wire.Record{
			Author: wire.PublicKey(hiveBytes(t, c.AuthorPubkey)), Timestamp: c.Timestamp,
			Payload: hiveBytes(t, c.Payload), Signature: [64]byte(hiveBytes(t, c.Signature)),
		})
		hive.Same(t, c.Name+", written", c.Encoded, hex.EncodeToString(want.Item().Body))
		got, err := hiverelay.ParseMessage(hiverelay.Item{Channel: 1, Type: 3, Body: hiveBytes(t, c.Encoded)})
		fatal.If(t, err)
		hive.Same(t, c.Name+", read", want, got)
		hive.Same(t, c.Name+", verified", true, got.Record.Verify())
	}
}

type hiveConversation struct {
	Name   string
	Config json.RawMessage
	Now    int64
	Steps  []struct {
		Op, Conn, Note, Hex string
		Now                 int64
		Frames              []hiveFrame
	}
}

type hiveFrame struct {
	To, Hex string
	Closed  bool
}

// A hiveDifference is a step at which the relay differs from HiveRelay on purpose.
// Its frames are "connection hex": {N} stands for the record sent at step N, and
// a final * for a text of our own.
type hiveDifference struct {
	rule   string
	frames []string
}

var hiveOpenHex = "0001011a" + hex.EncodeToString([]byte("hiverelay-signed-directory")) + "00"

func hiveStatusHex(code int, text string) string {
	return fmt.Sprintf("0100%02x%02x%x", code, len(text), text)
}

var hiveDifferences = map[string]hiveDifference{
	"open-publish-list 6":   {"HR-10: the lowest timestamp comes first", []string{"a 010103{4}{3}{5}"}},
	"open-publish-list 10":  {"HR-10: an update moves to its new timestamp", []string{"a 010103{4}{5}{9}"}},
	"rejections 5":          {"PUB-2: timestamp 0 is malformed", []string{"a " + hiveStatusHex(2, "malformed entry")}},
	"rejections 7":          {"PUB-4: the window is open at its ends", []string{"a " + hiveStatusHex(5, "timestamp too far in the future")}},
	"rejections 9":          {"PUB-4: the window has two sides", []string{"a 010005*"}},
	"rejections 14":         {"PUB-4: neither was stored", []string{"a 010100"}},
	"notify 6":              {"PUB-11, HR-12: a stale record is refused, and not passed on", []string{"a 010008*"}},
	"notify 10":             {"PUB-8: the lower digest won the tie at step 7", []string{"a 010102{7}{8}"}},
	"notify 8":              {"HR-13: a client's NOTIFY is a publish, and is passed on", []string{"a 0102{8}"}},
	"expiry-and-eviction 4": {"PUB-12: an older record evicts nothing", []string{"a " + hiveStatusHex(7, "storage at capacity")}},
	"expiry-and-eviction 5": {"PUB-12, HR-10: so the two first stay", []string{"a 010102{3}{2}"}},
	"mux-edges 12":          {"HR-5: a closed channel can be opened again", []string{"a " + hiveOpenHex}},
	"mux-edges 17":          {"HR-5: so can one that was rejected", []string{"c " + hiveOpenHex}},
}

// hiveTotals are entries, totalPublished and totalRejected after each conversation.
// HiveRelay counts most refusals twice, and takes the NOTIFY of "rate-limit",
// which HR-13 refuses without a word.
var hiveTotals = map[string][3]int64{
	"open-publish-list": {3, 4, 0}, "rejections": {0, 0, 11}, "disabled": {}, "rate-limit": {6, 6, 3},
	"notify": {2, 3, 2}, "batch": {2, 2, 0}, "expiry-and-eviction": {2, 2, 1}, "mux-edges": {},
}

// TestHiveRelayRecordedConversations replays each byte for byte, which covers
// HR-2 to HR-9 and HR-14.
func TestHiveRelayRecordedConversations(t *testing.T) {
	var data struct{ Transcripts []hiveConversation }
	hiveData(t, "transcripts.json", &data)
	hive.Same(t, "the number of conversations", len(hiveTotals), len(data.Transcripts))
	unmet := maps.Clone(hiveDifferences)
	for _, c := range data.Transcripts {
		for i := range c.Steps {
			delete(unmet, fmt.Sprint(c.Name, " ", i))
		}
		t.Run(c.Name, c.replay)
	}
	hive.Same(t, "differences at no step", 0, len(unmet))
}

func (c hiveConversation) replay(t *testing.T) {
	settings, clock := rig.Enabled(), rig.NewClock()
	fatal.If(t, json.Unmarshal(c.Config, &settings))
	clock.Store(c.Now)
	url, _ := rig.StartRelay(t, rig.OpenStore(t, nil, settings, clock), relay.Options{})
	taps := map[string]*hiveTap{}
	for i, step := range c.Steps {
		switch step.Op {
		case "clock":
			clock.Store(step.Now)
		case "connect":
			taps[step.Conn] = newHiveTap(t, url)
		case "send":
			taps[step.Conn].Write(hiveBytes(t, step.Hex))
			// The pong shows that the relay is done with the frame, answered or not.
			_ = taps[step.Conn].Ping(context.Background())
		}
		where := fmt.Sprintf("step %d (%s)", i, step.Note)
		want := step.Frames
		if d, differs := hiveDifferences[fmt.Sprint(c.Name, " ", i)]; differs {
			where += ", which differs by " + d.rule
			if want = c.expand(d.frames); slices.EqualFunc(want, step.Frames, hiveFrame.matches) {
				t.Errorf("%s: HiveRelay does the same", where)
			}
			t.Log(where)
		}
		for _, frame := range want {
			got := <-taps[frame.To].frames
			got.To = frame.To
			if !frame.matches(got) {
				t.Fatalf("%s:\nwant %+v\n got %+v", where, frame, got)
			}
		}
	}

	status := hive.Status(t, url)
	hive.Same(t, "HR-15: the totals", hiveTotals[c.Name], [3]int64{status.Entries, status.TotalPublished, status.TotalRejected})
	for name, tap := range taps {
		tap.checkSilent(name)
	}
}

func (want hiveFrame) matches(got hiveFrame) bool {
	if prefix, open := strings.CutSuffix(want.Hex, "*"); open && strings.HasPrefix(got.Hex, prefix) {
		got.Hex = want.Hex
	}
	return want == got
}

func (c hiveConversation) expand(patterns []string) (frames []hiveFrame) {
	for _, pattern := range patterns {
		for i, step := range c.Steps {
			pattern = strings.ReplaceAll(pattern, fmt.Sprintf("{%d}", i), step.Hex[min(4, len(step.Hex)):])
		}
		to, text, _ := strings.Cut(pattern, " ")
		frames = append(frames, hiveFrame{To: to, Hex: text})
	}
	return frames
}

// A hiveTap reads a connection all the time, as a ping requires.
type hiveTap struct {
	*hive.Socket
	frames chan hiveFrame
}

func newHiveTap(t *testing.T, url string) *hiveTap {
	var reading sync.WaitGroup
	t.Cleanup(reading.Wait)
	tap := &hiveTap{hive.Dial(t, url, nil), make(chan hiveFrame, 100)}
	reading.Go(func() {
		defer close(tap.frames)
		for {
			frame, err := tap.Read()
			tap.frames <- (hiveFrame{Hex: hex.EncodeToString(frame), Closed: err != nil})
			if err != nil {
				return
			}
		}
	})
	return tap
}

// checkSilent fails if the relay sent more than was expected. A list drives out
// any NOTIFY that is owed, and a fatal frame then ends the connection.
func (tap *hiveTap) checkSilent(name string) {
	for _, frame := range [][]byte{hive.List(wire.MaxInteger).Item().Append(nil), {1}} {
		_ = tap.Conn.Write(context.Background(), websocket.MessageBinary, frame) // It may be closed already.
	}
	answered := false
	for frame := range tap.frames {
		if !frame.Closed && (answered || frame.Hex != "010100" && frame.Hex != hiveStatusHex(1, "directory disabled")) {
			tap.T.Fatalf("%s was also sent %s", name, frame.Hex)
		}
		answered = true
	}
}
