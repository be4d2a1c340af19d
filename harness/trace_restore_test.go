package harness

import (
	"slices"
	"strings"
	"testing"

	"github.com/signeddir/signeddir/internal/testkit/spin"
	"github.com/signeddir/signeddir/model"
)

// TestTraceRestore checks G-7, FEED-3 and FEED-4. Each trace is Spin's
// counterexample to a wrong design of cursors, a twin of spec/feed.pml, and impl
// has to come through it with no gap, and no repeat before a restore.
func TestTraceRestore(t *testing.T) {
	for fault, property := range map[string]string{
		"NO_EPOCHS":          "G7_no_gap",
		"EPOCH_AND_POSITION": "G7_no_gap",
		"CURSOR_CLAMPED":     "G7_no_gap",
		"EPOCHS_NOT_KEPT":    "G7_no_repeat",
	} {
		name := "twin-" + strings.ToLower(strings.ReplaceAll(fault, "_", "-"))
		t.Run(name, func(t *testing.T) {
			if *traceUpdate {
				twin := spin.Model{File: "../spec/feed.pml", Defines: "TWIN=" + fault + " ONLY=" + property}
				traceSave(t, name, traceLines(twin.Refutes(t, property)))
			}
			traceRestore(t, traceLoad(t, name))
		})
	}
}

func traceRestore(t *testing.T, steps []traceStep) {
	now, settings := traceTime(10), traceStep{TTL: 10, Tolerance: 1, PerAuthor: 1, Total: 10}.settings()
	relay, signer := traceNewImpl(t), traceSigner{}
	backup, restored := relay.store.Clone(), false
	relay.start(now, settings)

	var given []int64 // timestamps, which differ from write to write
	for i, step := range steps {
		switch step.Op {
		case "write":
			record := signer.record(step.Record*100 + traceRecord(step.Author)*10)
			if answer := relay.replicate(now, record); answer.Status != "stored" {
				t.Fatalf("line %d: %+v", i+1, answer)
			}
		case "backup":
			backup = relay.store.Clone()
		case "restore":
			relay.store, restored = backup.Clone(), true
			relay.start(now, settings)
		case "restart":
			relay.start(now, settings)
		case "list":
			page, _ := relay.next(now, 1)
			for _, r := range page {
				if !restored && slices.Contains(given, r.Timestamp) {
					t.Errorf("line %d: G-7: the reader is given a position twice", i+1)
				}
				given = append(given, r.Timestamp)
			}
		case "forget": // FEED-3 allows it, and never requires it.
		default:
			t.Fatalf("line %d: unknown operation %q", i+1, step.Op)
		}
	}

	rest, _ := relay.next(now, 0)
	held, _ := relay.feed(now)
	for _, r := range held {
		if !slices.Contains(given, r.Timestamp) && !slices.ContainsFunc(rest, func(s model.Record) bool { return s.Timestamp == r.Timestamp }) {
			t.Errorf("G-7, FEED-4: the reader misses write %d, which the relay holds", (r.Timestamp-traceEpoch)/traceTick)
		}
	}
}
