package hiverelay

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"flag"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/signeddir/signeddir/internal/testkit/fatal"
	"github.com/signeddir/signeddir/wire"
	"github.com/signeddir/signeddir/wire/hiverelay"
)

var update = flag.Bool("update", false, "write vectors.json")

func TestCurrent(t *testing.T) {
	want, err := json.MarshalIndent(file{about, messageCases(), frameCases(), pairingCases()}, "", " ")
	want = append(want, '\n')
	if err == nil && *update {
		err = os.WriteFile("vectors.json", want, 0o644)
	}
	fatal.If(t, err)
	if got, err := os.ReadFile("vectors.json"); !bytes.Equal(got, want) {
		t.Fatalf("vectors.json is not current (%v): run go test ./vectors/hiverelay -update", err)
	}
}

func unhex(t *testing.T, text string) []byte {
	b, err := hex.DecodeString(text)
	fatal.If(t, err)
	return b
}

func check(t *testing.T, what string, want, got any) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("%s (-want +got):\n%.2000s", what, diff)
	}
}

func TestMessages(t *testing.T) {
	for _, want := range messageCases() {
		got := messageCase{Name: want.Name, Rule: want.Rule, Type: want.Type, Body: want.Body}
		if m, err := hiverelay.ParseMessage(hiverelay.Item{Channel: 1, Type: want.Type, Body: unhex(t, want.Body)}); err != nil {
			got.Error = string(wire.ResultOf(err).Status)
		} else {
			got.Message, got.Shortest = &message{m.Code, m.Text, m.Records, m.Record, m.Since}, hex.EncodeToString(m.Item().Body)
		}
		check(t, want.Rule, want, got)
	}
}

// TestCaps has the cases of HR-7 that are too long for the file.
func TestCaps(t *testing.T) {
	again := func(m hiverelay.Message) hiverelay.Message {
		m, err := hiverelay.ParseMessage(m.Item())
		check(t, "the error", nil, err)
		return m
	}
	list := hiverelay.Message{Type: hiverelay.TypeListResponse, Records: make([]wire.Record, 513)}
	check(t, "records written", 512, len(again(list).Records))
	check(t, "text written", strings.Repeat("€", 170), again(hiverelay.Message{Text: strings.Repeat("€", 171)}).Text)
	longest := hiverelay.Message{Type: hiverelay.TypeNotify, Record: wire.Record{Payload: make([]byte, 65536)}}
	check(t, "the longest payload", 65536, len(again(longest).Record.Payload))

	item := list.Item()
	item.Body = slices.Concat([]byte{0xfd, 1, 2}, item.Body[3:], make([]byte, 98))
	if _, err := hiverelay.ParseMessage(item); err == nil {
		t.Error("a list of 513 whole records was read")
	}
}

func TestFrames(t *testing.T) {
	for _, want := range frameCases() {
		got := frameCase{Name: want.Name, Rule: want.Rule, Frame: want.Frame}
		for it, err := range hiverelay.Items(unhex(t, want.Frame)) {
			got.Fatal = err != nil
			if err == nil {
				got.Items = append(got.Items, item{it.Channel, it.Type, hex.EncodeToString(it.Body)})
			}
		}
		check(t, want.Rule, want, got)
	}
}

func TestPairings(t *testing.T) {
	names := map[hiverelay.Event]string{hiverelay.Ignored: "ignored", hiverelay.Opened: "opened", hiverelay.Closed: "closed", hiverelay.Delivered: "delivered"}
	for _, c := range pairingCases() {
		var mux hiverelay.Mux
		mux.Open()
		var got []step
		for _, s := range c.Steps {
			for it := range hiverelay.Items(unhex(t, s.Frame)) {
				event, answer, err := mux.Receive(it)
				s.Event, s.Answer = names[event], ""
				if err != nil {
					s.Event = "fatal"
				} else if answer != nil {
					s.Answer = hex.EncodeToString(answer.Append(nil))
				}
				got = append(got, s)
			}
		}
		check(t, c.Rule+", "+c.Name, c.Steps, got)
	}
}
