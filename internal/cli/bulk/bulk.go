// Package bulk runs saved records past a judge, in batches, with bounded
// memory. It is the loop of the import and verify commands.
package bulk

import (
	"context"
	"errors"
	"fmt"
	"io"
	"runtime"

	"golang.org/x/sync/errgroup"

	"github.com/signeddir/signeddir/internal/cli/config"
	"github.com/signeddir/signeddir/wire"
)

// batchLines is the most lines in a batch. As many again are read ahead, so
// payloads take 32 MiB at most.
const batchLines = 256

// A Judge gives a Result for each record, as a directory's Replicate does.
type Judge func(context.Context, ...wire.Record) ([]wire.Result, error)

// Totals count the records, and the faults among them.
type Totals struct {
	Stored, Duplicate, Refused int
	// More is set if the input's last page says that more records follow it.
	More bool
}

// Run judges every record of input. It calls refused for each line that is no
// record or is not OK, in order, and progress after each batch. After an error,
// the lines before the one that it names have been dealt with, and a read of
// input may still be waiting.
func Run(ctx context.Context, input io.Reader, judge Judge, refused func(line int, why error), progress func()) (Totals, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	lines := make(chan config.Line, batchLines)
	reader := config.NewRecordReader(input)
	var readErr error // set, and reader done with, before lines is closed
	go func() {
		defer close(lines)
		readErr = read(ctx, reader, lines)
	}()

	var t Totals
	done := 0
	stopped := func(err error) (Totals, error) { return t, fmt.Errorf("stopped at line %d: %w", done+1, err) }
	for {
		var batch []config.Line
		select {
		case first, ok := <-lines:
			if !ok && readErr != nil {
				return stopped(readErr)
			} else if !ok {
				t.More = reader.More()
				return t, nil
			}
			// Only what is ready, so that a slow pipe's records are not held back.
			for batch = append(batch, first); len(batch) < batchLines && len(lines) > 0; {
				batch = append(batch, <-lines)
			}
		case <-ctx.Done():
			return stopped(context.Cause(ctx))
		}
		var records []wire.Record
		for _, l := range batch {
			if l.Err == nil {
				records = append(records, l.Record)
			}
		}
		results, err := judge(ctx, records...)
		if ctx.Err() != nil && err != nil {
			err = context.Cause(ctx)
		}
		if err != nil {
			return stopped(err)
		}
		for _, l := range batch {
			var result wire.Result
			if l.Err == nil {
				result, results = results[0], results[1:]
				l.Err = result.Err()
			}
			done = l.Number
			switch {
			case l.Err != nil:
				t.Refused++
				refused(l.Number, l.Err)
			case result.Status == wire.Duplicate:
				t.Duplicate++
			default:
				t.Stored++
			}
		}
		progress()
	}
}

func read(ctx context.Context, r *config.RecordReader, lines chan<- config.Line) error {
	for {
		l, err := r.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if size := len(l.Record.Payload); size > wire.MaxPayloadBytes {
			l = config.Line{Number: l.Number, Err: fmt.Errorf("%s: the payload is %d bytes, and no relay takes more than %d", wire.TooLarge, size, wire.MaxPayloadBytes)}
		}
		select {
		case lines <- l:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// Signatures is a Judge that looks at signatures alone, on all cores, and calls
// a valid one Stored.
func Signatures(_ context.Context, records ...wire.Record) ([]wire.Result, error) {
	results := make([]wire.Result, len(records))
	var checks errgroup.Group
	checks.SetLimit(runtime.GOMAXPROCS(0))
	for i, r := range records {
		checks.Go(func() error {
			results[i].Status = wire.Stored
			if !r.Verify() {
				results[i] = wire.Result{Status: wire.BadSignature, Message: "it was not signed by " + r.Author.String()}
			}
			return nil
		})
	}
	return results, checks.Wait()
}
