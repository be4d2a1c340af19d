package bulk

import (
	"context"
	"errors"
	"io"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"

	"github.com/signeddir/signeddir/wire"
)

func lines(n, payloadBytes int) string {
	line, _ := wire.Record{Timestamp: 1, Payload: make([]byte, payloadBytes)}.MarshalJSON()
	return strings.Repeat(string(line)+"\n", n)
}

func storeAll(_ context.Context, records ...wire.Record) ([]wire.Result, error) {
	results := make([]wire.Result, len(records))
	for i := range results {
		results[i].Status = wire.Stored
	}
	return results, nil
}

func TestRunReadsLittleAheadOfTheJudge(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const n = 10 * batchLines
		text := lines(n, 1000)
		input, judged := strings.NewReader(text), 0
		totals, err := Run(t.Context(), input, func(ctx context.Context, records ...wire.Record) ([]wire.Result, error) {
			synctest.Wait() // until the reader can go no further
			if ahead := (len(text)-input.Len())/(len(text)/n) - judged; ahead > 3*batchLines {
				t.Errorf("%d lines are held", ahead)
			}
			judged += len(records)
			return storeAll(ctx, records...)
		}, nil, func() {})
		if err != nil || totals != (Totals{Stored: n}) {
			t.Errorf("got %+v, %v", totals, err)
		}
	})
}

func TestRunSaysWhereItStopped(t *testing.T) {
	broken := errors.New("broken")
	var refused []int
	input := io.MultiReader(strings.NewReader(lines(2, 0)+lines(1, wire.MaxPayloadBytes+1)+`{"cut sho`), iotest.ErrReader(broken))
	totals, err := Run(t.Context(), input, storeAll, func(line int, _ error) { refused = append(refused, line) }, func() {})
	if !errors.Is(err, broken) || !strings.Contains(err.Error(), "line 4") || totals != (Totals{Stored: 2, Refused: 1}) || refused[0] != 3 {
		t.Errorf("a failed read: got %+v, %v, %v", totals, refused, err)
	}

	failing := func(context.Context, ...wire.Record) ([]wire.Result, error) { return nil, broken }
	if totals, err = Run(t.Context(), strings.NewReader(lines(2, 0)), failing, nil, nil); !errors.Is(err, broken) || totals != (Totals{}) {
		t.Errorf("a failed judge: got %+v, %v", totals, err)
	}
}

func TestRunHoldsNothingBackFromASlowPipe(t *testing.T) {
	r, w := io.Pipe()
	defer w.Close()
	go func() { _, _ = io.WriteString(w, lines(1, 0)) }()
	ctx, cancel := context.WithCancel(t.Context())
	if totals, err := Run(ctx, r, storeAll, nil, cancel); !errors.Is(err, context.Canceled) || totals.Stored != 1 {
		t.Errorf("got %+v, %v", totals, err)
	}
}
