package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/signeddir/signeddir/wire"
)

func recordLine(timestamp int64) string {
	line, _ := wire.Record{Timestamp: timestamp}.MarshalJSON()
	return string(line)
}

// outline gives each line's number, and its timestamp or "bad".
func outline(t *testing.T, r *RecordReader) (text string) {
	for {
		switch l, err := r.Next(); {
		case errors.Is(err, io.EOF):
			return text
		case err != nil:
			t.Fatal(err)
		case l.Err != nil:
			text += fmt.Sprintf("%d:bad ", l.Number)
		default:
			text += fmt.Sprintf("%d:%d ", l.Number, l.Record.Timestamp)
		}
	}
}

func TestRecordsAsSaved(t *testing.T) {
	for form, data := range saved(recordLine(10) + "\n\n \t\n{\n  " + recordLine(20) + " \n\ufeff" + recordLine(30)) {
		for _, input := range []io.Reader{bytes.NewReader(data), iotest.OneByteReader(bytes.NewReader(data))} {
			if got := outline(t, NewRecordReader(input)); got != "1:10 4:bad 5:20 6:30 " {
				t.Errorf("%s: got %s", form, got)
			}
		}
	}
}

func TestALongLineIsNotHeld(t *testing.T) {
	r := NewRecordReader(strings.NewReader(recordLine(1) + strings.Repeat(" ", 8*maxLineBytes) + "x\n" + recordLine(2)))
	if got := outline(t, r); got != "1:bad 2:2 " || cap(r.line) > 2*maxLineBytes {
		t.Errorf("got %s, with a buffer of %d bytes", got, cap(r.line))
	}
}

func TestOtherShapesOfJSONGetAHint(t *testing.T) {
	for text, says := range map[string]string{"[" + recordLine(1) + "]": "'.[]'", "{\n": "one line", `{"records":[]}`: "'.records[]'"} {
		l, _ := NewRecordReader(strings.NewReader(text)).Next()
		wantError(t, text, l.Err, says)
	}
}
