package config

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/signeddir/signeddir/internal/text/printable"
	"github.com/signeddir/signeddir/internal/text/textfile"
	"github.com/signeddir/signeddir/wire"
)

// maxLineBytes holds the longest record even if every character is escaped.
const maxLineBytes = 1 << 20

// A Line is a record of a JSON Lines file, or the reason that it is none.
type Line struct {
	Number int // from 1, counting blank lines
	Record wire.Record
	Err    error
}

// A RecordReader reads JSON Lines of records, holding one line at a time.
type RecordReader struct {
	text    *bufio.Reader
	number  int
	afterCR bool
	line    []byte
}

// NewRecordReader returns a reader of r. It waits for r's first bytes.
func NewRecordReader(r io.Reader) *RecordReader {
	return &RecordReader{text: bufio.NewReaderSize(textfile.NewReader(r), 64<<10)}
}

// Next returns the next line that is not blank. A bad line is no error, and
// costs no other line. At the end the error is [io.EOF].
func (r *RecordReader) Next() (Line, error) {
	for {
		if err := r.readLine(); err != nil {
			return Line{}, err
		}
		r.number++
		l := Line{Number: r.number}
		// Files that were joined have a byte order mark at each seam.
		text := bytes.TrimSpace(bytes.TrimPrefix(r.line, []byte("\ufeff")))
		switch {
		case len(r.line) > maxLineBytes:
			l.Err = fmt.Errorf("malformed: the line is longer than %d bytes, which no record is; JSON Lines has one record on each line", maxLineBytes)
		case len(text) == 0:
			continue
		default:
			if err := l.Record.UnmarshalJSON(text); err != nil {
				l.Err = errors.New(printable.String(err.Error()) + shapeHint(text))
			}
		}
		return l, nil
	}
}

// shapeHint explains JSON that is not JSON Lines.
func shapeHint(text []byte) string {
	switch {
	case text[0] == '[':
		return " (for a JSON array, use: jq -c '.[]')"
	case string(text) == "{":
		return " (each record must be on one line; use: jq -c .)"
	case bytes.HasPrefix(text, []byte(`{"records":`)):
		return " (for a relay's HTTP answer, use: jq -c '.records[]')"
	}
	return ""
}

// readLine reads up to LF, CRLF or CR, and keeps little more than maxLineBytes.
func (r *RecordReader) readLine() error {
	r.line = r.line[:0]
	for {
		if _, err := r.text.Peek(1); err != nil {
			if errors.Is(err, io.EOF) && len(r.line) > 0 {
				return nil
			}
			return err
		}
		chunk, _ := r.text.Peek(r.text.Buffered())
		if r.afterCR {
			if r.afterCR = false; chunk[0] == '\n' {
				_, _ = r.text.Discard(1)
				continue
			}
		}
		part, _, ended := bytes.Cut(chunk, []byte("\n"))
		part, _, r.afterCR = bytes.Cut(part, []byte("\r"))
		if len(r.line) <= maxLineBytes {
			r.line = append(r.line, part...)
		}
		if ended || r.afterCR {
			_, _ = r.text.Discard(len(part) + 1)
			return nil
		}
		_, _ = r.text.Discard(len(part))
	}
}
