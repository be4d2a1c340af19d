package spec

import (
	"cmp"
	"crypto/ed25519"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/fxamacker/cbor/v2"

	"github.com/signeddir/signeddir"
	"github.com/signeddir/signeddir/model"
	"github.com/signeddir/signeddir/wire"
)

// TestWorkedExample holds every block of the example that opens SPEC.md to the
// code: its bytes to package wire, and its answers to the model.
func TestWorkedExample(t *testing.T) {
	const now, cursor = 1_800_000_000, "e1.1.1"
	seed := sha256.Sum256([]byte("signeddir vectors: alice"))
	r := wire.Sign(ed25519.NewKeyFromSeed(seed[:]), now, []byte("hello"))
	same := model.Record{Author: r.Author[:], Timestamp: r.Timestamp, Payload: r.Payload, Signature: r.Signature[:]}
	settings := model.Settings{
		Enabled: true, MaxEntryBytes: 8192, TTLSeconds: 86400, MaxEntriesPerAuthor: 1, PublishRatePerMinute: 5,
		MaxTotalEntries: 10000, ClockSkewToleranceSeconds: 60,
	}
	a, b := model.New(settings), model.New(settings)
	published := a.Publish(now+2, "alice", same)
	page, _ := a.List(now+2, 0, 0, 0)
	late, replicated, returned := b.Publish(now+3600, "bob", same), b.Replicate(now+3600, same), a.Replicate(now+3600, same)
	if got := fmt.Sprint(published.Rule, " ", len(page.Entries), " ", late.Status, " ", replicated.Status, " ", returned.Status); got != "PUB-14 1 bad_timestamp stored duplicate" {
		t.Errorf("the model tells another story: %s", got)
	}

	var want []string
	block := func(parts ...string) { want = append(want, strings.Join(parts, "")) }
	message := func(direction string, data []byte, withBytes bool) string {
		text, err := cbor.Diagnose(data)
		if err != nil {
			t.Fatal(err)
		}
		record, _ := r.MarshalCBOR()
		spelled, _ := cbor.Diagnose(record)
		text = direction + strings.Replace(text, spelled, "RECORD", 1)
		if withBytes {
			text += hex.EncodeToString(data)
		}
		return text
	}
	feed := func(f wire.Feed) string {
		f.Now, f.Epoch = now+3600, "e1"
		return message("A→B", wire.Reply{ID: 1, Type: wire.TypeFeed, Feed: f}.Append(nil), false)
	}
	inJSON, _ := r.MarshalJSON()
	block(fmt.Sprintf("seed%xauthorPubkey%xtimestamp%d%xpayload%q%xdigest%xsignature%x",
		seed, r.Author[:], now, binary.LittleEndian.AppendUint64(nil, now), r.Payload, r.Payload, same.Digest(), r.Signature))
	block(message("→", wire.Request{ID: 1, Type: wire.TypePublish, Record: r}.Append(nil), true),
		message("←", wire.Reply{ID: 1, Type: wire.TypeResult, Result: wire.Result{Status: wire.Status(published.Status), Message: "stored"}}.Append(nil), true))
	block(fmt.Sprintf(`GET /v1/records {"records":[%s],"cursor":%q,"more":%v}`, inJSON, cursor, page.More))
	block(message("B→A", wire.Request{ID: 1, Type: wire.TypeSubscribe, Cursor: wire.Start}.Append(nil), false),
		feed(wire.Feed{Cursor: "e1.1.0", Behind: 1}), feed(wire.Feed{Cursor: cursor, Events: []wire.Event{{Cursor: cursor, Record: r}}}))

	_, example, _ := strings.Cut(signeddir.Specification, "## A worked example")
	example, _, _ = strings.Cut(example, "\n## ")
	var got []string
	for _, m := range regexp.MustCompile("(?s)```text\n(.*?)```").FindAllStringSubmatch(example, -1) {
		got = append(got, m[1])
	}
	for _, blocks := range [][]string{want, got} {
		for i, text := range blocks { // Comments and spacing are for the reader.
			blocks[i] = regexp.MustCompile(`#.*|\s`).ReplaceAllString(text, "")
		}
	}
	if !slices.Equal(want, got) {
		t.Errorf("without comments and spaces, the example has\n%s\nand the code gives\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

// TestPageExample plays the example of LIST-3 on the model.
func TestPageExample(t *testing.T) {
	d := model.New(model.Settings{
		Enabled: true, MaxEntryBytes: 1, TTLSeconds: 86400, MaxEntriesPerAuthor: 1, PublishRatePerMinute: 1,
		MaxTotalEntries: 4, ClockSkewToleranceSeconds: 60,
	})
	for i, timestamp := range []int64{990, 995, 900, 1070} {
		seed := [32]byte{byte(i)}
		r := wire.Sign(ed25519.NewKeyFromSeed(seed[:]), timestamp, []byte{'a' + byte(i)})
		d.Replicate(1070, model.Record{Author: r.Author[:], Timestamp: timestamp, Payload: r.Payload, Signature: r.Signature[:]})
	}
	for request, q := range map[string]struct{ since, limit int64 }{
		"`limit` 1": {0, 1}, "`limit` 3": {0, 3}, "`since` 950": {950, 0}, "`since` 1,080": {1080, 0},
	} {
		page, _ := d.List(1000, q.since, 0, q.limit)
		var names []string
		for _, e := range page.Entries {
			names = append(names, string(e.Payload))
		}
		row := fmt.Sprintf("| %s | %s | %v | %d |", request, cmp.Or(strings.Join(names, ", "), "none"), page.More, page.Cursor)
		if !strings.Contains(signeddir.Specification, row) {
			t.Errorf("SPEC.md lacks the row %s", row)
		}
	}
}
