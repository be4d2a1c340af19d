package config

import (
	"bytes"
	"encoding/json"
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

func indented(text string) string {
	var b bytes.Buffer
	_ = json.Indent(&b, []byte(text), "", "  ")
	return b.String() + "\n"
}

func page(more bool, records ...string) string {
	return fmt.Sprintf(`{"records":[%s],"cursor":"c","more":%v}`, strings.Join(records, ","), more)
}

func TestRecordsAsSaved(t *testing.T) {
	a, b, c := recordLine(10), recordLine(20), recordLine(30)
	for name, test := range map[string]struct{ text, want string }{
		"lines":                   {a + "\n\n \t\n{\n  " + b + " \n\ufeff" + c, "1:10 4:bad 5:20 6:30 "},
		"bad lines":               {"title\nmore\n" + a[:40] + "\n" + b + "\n" + a[:93] + "\n" + c + "\n{}", "1:bad 2:bad 3:bad 4:20 5:bad 6:30 7:bad "},
		"joined with no break":    {a + b, "1:10 1:20 "},
		"indented":                {indented(a) + indented(b), "1:10 7:20 "},
		"indented, with a fault":  {strings.Replace(indented(a), ",", "", 1) + indented(b), "1:bad 7:20 "},
		"an array":                {"[" + a + "," + b + "]\n", "1:10 1:20 "},
		"an indented array":       {indented("[" + a + ",{}," + b + "]"), "2:10 8:bad 9:20 "},
		"an empty array":          {"[]", ""},
		"an array, cut in record": {"[" + a + "," + b[:50], "1:10 1:bad "},
		"an array, cut between":   {"[" + a + ",\n", "1:10 2:bad "},
		"pages":                   {page(true, a, b) + "\n" + page(false, c) + "\n" + page(false), "1:10 1:20 2:30 "},
		"an indented page":        {indented(page(true, a, a, "5")), "3:10 9:10 15:bad more"},
		"an array of pages":       {"[" + page(true, a) + "," + page(true, b) + "]", "1:10 1:20 more"},
		"an author's records":     {`{"records":[` + a + "]}", "1:10 "},
		"a refusal":               {`{"status":"disabled","message":""}`, "1:bad "},
	} {
		for form, data := range saved(test.text) {
			for _, input := range []io.Reader{bytes.NewReader(data), iotest.OneByteReader(bytes.NewReader(data))} {
				r := NewRecordReader(input)
				if got := outline(t, r) + map[bool]string{true: "more"}[r.More()]; got != test.want {
					t.Errorf("%s, as %s: got %q, want %q", name, form, got, test.want)
				}
			}
		}
	}
}

func TestOnlyAnObjectIsBounded(t *testing.T) {
	long := `{"payload":"` + strings.Repeat("A", 2*maxObjectBytes) + "\"}\n"
	if got := outline(t, NewRecordReader(strings.NewReader(long+recordLine(2)))); got != "1:bad 2:2 " {
		t.Errorf("after a long object: got %s", got)
	}
	record, _ := wire.Record{Timestamp: 1, Payload: make([]byte, wire.MaxPayloadBytes)}.MarshalJSON()
	array := "[" + strings.Repeat(string(record)+",", 110) + recordLine(2) + "]"
	if got := outline(t, NewRecordReader(strings.NewReader(array))); len(array) < maxObjectBytes || got != strings.Repeat("1:1 ", 110)+"1:2 " {
		t.Errorf("a long array on one line: got %s", got)
	}
}
