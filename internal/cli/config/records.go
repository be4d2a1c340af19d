package config

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/signeddir/signeddir/internal/text/printable"
	"github.com/signeddir/signeddir/internal/text/textfile"
	"github.com/signeddir/signeddir/wire"
)

// maxObjectBytes bounds a record or a page. A page on the default limits is at
// most a quarter of it, even when indented.
const maxObjectBytes = 8 << 20

// A Line is a record of a file, or the reason that something in it is none.
type Line struct {
	Number int // of the line on which it begins, from 1
	Record wire.Record
	Err    error
}

// A RecordReader reads JSON records as people save them: one on each line,
// indented, in arrays, or in the answers of a relay's /v1/records. It holds one
// record or one page at a time, so an array may be of any length.
type RecordReader struct {
	scanner *bufio.Scanner
	found   []Line // not yet returned
	more    bool

	// The rest is where the scanner stands.
	line     int
	afterCR  bool
	tried    int  // bytes of the object at hand, which were too few
	arrays   int  // that are open, and that no fault has come in
	skipLine bool // after a fault
	skipJunk bool // after a fault in an indented object, up to the next object
}

// NewRecordReader returns a reader of r.
func NewRecordReader(r io.Reader) *RecordReader {
	reader := &RecordReader{scanner: bufio.NewScanner(textfile.NewReader(r)), line: 1}
	reader.scanner.Buffer(make([]byte, 256<<10), maxObjectBytes)
	reader.scanner.Split(reader.split)
	return reader
}

// Next returns the next record, or fault. A fault is no error, and costs at most
// the rest of its line, or the indented record that it is in. At the end the
// error is [io.EOF].
func (r *RecordReader) Next() (Line, error) {
	for len(r.found) == 0 {
		if !r.scanner.Scan() {
			return Line{}, cmp.Or(r.scanner.Err(), io.EOF)
		}
	}
	l := r.found[0]
	r.found = r.found[1:]
	return l, nil
}

// More reports whether the last page that was read says that more records follow.
func (r *RecordReader) More() bool { return r.more }

// split takes one step through data, and adds what it finds to r.found.
func (r *RecordReader) split(data []byte, atEOF bool) (n int, token []byte, err error) {
	const mark = "\ufeff"       // Files that were joined have one at each seam.
	if r.scanner.Err() != nil { // What came whole before a failed read still counts.
		atEOF, r.tried = false, 0
	}
	switch {
	case len(data) == 0 && atEOF && r.arrays > 0:
		r.arrays = 0
		r.fault("the file ends inside an array, so records may be missing")
		return 0, []byte{}, nil
	case len(data) == 0:
	case data[0] == '\n', data[0] == '\r':
		n, r.skipLine = 1, false
	case r.skipLine:
		if n = bytes.IndexAny(data, "\r\n"); n < 0 {
			n = len(data)
		}
	case data[0] == ' ', data[0] == '\t', data[0] == ',':
		n = 1
	case data[0] == '[':
		n, r.arrays = 1, r.arrays+1
	case data[0] == ']':
		n, r.arrays = 1, max(r.arrays-1, 0)
	case data[0] == '{':
		n = r.object(data, atEOF)
	case bytes.HasPrefix(data, []byte(mark)):
		n = len(mark)
	case !atEOF && bytes.HasPrefix([]byte(mark), data):
	default:
		if !r.skipJunk {
			r.fault("a record is a JSON object, and begins with {")
		}
		n, r.skipLine, r.arrays = 1, true, 0
	}
	if n == 0 {
		return 0, nil, nil // More is needed.
	}
	r.pass(data[:n])
	return n, data[:n], nil
}

// object reads the object with which data begins, and returns its length, or 0
// if more is needed.
func (r *RecordReader) object(data []byte, atEOF bool) int {
	// Decoding after every read would take quadratic time. A pipe that pauses
	// does so after a record, and that one must not be held back.
	mayPause := bytes.HasSuffix(bytes.TrimRight(data, "\r\n"), []byte("}"))
	if !atEOF && !mayPause && len(data) < min(2*r.tried, maxObjectBytes) {
		return 0
	}
	r.tried = 0
	var object json.RawMessage
	err := json.NewDecoder(bytes.NewReader(data)).Decode(&object)
	switch cut := errors.Is(err, io.ErrUnexpectedEOF); {
	case err == nil:
		r.skipJunk = false
		r.take(object)
		return len(object)
	case cut && len(data) >= maxObjectBytes:
		r.fault(fmt.Sprintf("the object is longer than %d bytes; if it is a page, ask for one with a lower limit", maxObjectBytes))
	case cut && !atEOF:
		r.tried = len(data)
		return 0
	case cut:
		r.fault("the record is cut short")
	default:
		r.fault(fmt.Sprintf("the record is not valid JSON, so the rest of this line is skipped: %v", err))
	}
	indented := len(data) > 1 && (data[1] == '\n' || data[1] == '\r')
	r.skipLine, r.skipJunk, r.arrays = true, indented, 0
	return 1
}

// take adds a record, or those of a page, and counts no lines.
func (r *RecordReader) take(object []byte) {
	l := recordAt(r.line, object)
	var page struct {
		Records []json.RawMessage
		More    bool
	}
	if l.Err == nil || json.Unmarshal(object, &page) != nil || page.Records == nil {
		r.found = append(r.found, l)
		return
	}
	r.more = page.More
	within := RecordReader{line: r.line}
	for _, record := range page.Records {
		before, after, _ := bytes.Cut(object, record)
		within.pass(before)
		r.found = append(r.found, recordAt(within.line, record))
		within.pass(record)
		object = after
	}
}

func recordAt(line int, text []byte) Line {
	l := Line{Number: line}
	if err := l.Record.UnmarshalJSON(text); err != nil {
		l.Err = errors.New(printable.String(err.Error()))
	}
	return l
}

func (r *RecordReader) fault(what string) {
	r.found = append(r.found, Line{Number: r.line, Err: fmt.Errorf("%s: %s", wire.Malformed, printable.String(what))})
}

// pass counts the line breaks in text, which are LF, CRLF or CR.
func (r *RecordReader) pass(text []byte) {
	if r.afterCR {
		text = bytes.TrimPrefix(text, []byte("\n"))
	}
	r.line += bytes.Count(text, []byte("\n")) + bytes.Count(text, []byte("\r")) - bytes.Count(text, []byte("\r\n"))
	r.afterCR = bytes.HasSuffix(text, []byte("\r"))
}
