// Package display lays out records, a relay's status and progress for people.
// Nothing that an author or a relay wrote reaches its output unescaped.
package display

import (
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/rivo/uniseg"
	"golang.org/x/term"

	"github.com/signeddir/signeddir/internal/text/printable"
	"github.com/signeddir/signeddir/wire"
)

// A Table writes records as they come, in columns of fixed width. Authors are
// never shortened, so that they can be pasted into another command.
type Table struct {
	w       io.Writer
	layout  string
	room    int // columns for a payload
	started bool
}

// NewTable returns a Table for a terminal of this width, or for a file if it is
// 0. In a narrow terminal each record takes two lines.
func NewTable(w io.Writer, width int) *Table {
	const (
		wide, wideLead     = "%-64s  %-20s  %5s  %s", 95
		narrow, narrowLead = "%s\n  %-20s  %5s  %s", 31
	)
	switch {
	case width == 0:
		return &Table{w: w, layout: wide, room: 80}
	case width >= wideLead+25:
		return &Table{w: w, layout: wide, room: width - wideLead}
	}
	return &Table{w: w, layout: narrow, room: max(width-narrowLead, 10)}
}

// Width returns the columns of the terminal that f is, or 0 if it is none.
func Width(f *os.File) int {
	width, _, err := term.GetSize(int(f.Fd()))
	if err != nil {
		return 0
	}
	return width
}

// Add writes a record, and before the first one the heading.
func (t *Table) Add(r wire.Record) error {
	if !t.started {
		t.started = true
		if err := t.row("AUTHOR", "SIGNED", "BYTES", "PAYLOAD"); err != nil {
			return err
		}
	}
	text := preview(r.Payload, t.room)
	if len(r.Payload) == 0 {
		text = "(withdrawn)"
	}
	return t.row(r.Author.String(), Time(r.Timestamp), fmt.Sprint(len(r.Payload)), text)
}

func (t *Table) row(cells ...any) error {
	_, err := fmt.Fprintln(t.w, strings.TrimRight(fmt.Sprintf(t.layout, cells...), " "))
	return err
}

// Time writes a timestamp in RFC 3339, or in digits if it is past that form's range.
func Time(timestamp int64) string {
	if t := time.Unix(timestamp, 0).UTC(); t.Year() <= 9999 {
		return t.Format(time.RFC3339)
	}
	return fmt.Sprint(timestamp)
}

// Payload returns a whole payload as lines for a terminal, and whether anything
// in it had to be escaped. Line breaks and tabs stay.
func Payload(payload []byte) (text string, escaped bool) {
	var b strings.Builder
	for line := range strings.Lines(strings.ReplaceAll(string(payload), "\r\n", "\n")) {
		cells := strings.Split(strings.TrimSuffix(line, "\n"), "\t")
		for i, cell := range cells {
			cells[i] = printable.String(cell)
			escaped = escaped || cells[i] != cell
		}
		b.WriteString(strings.Join(cells, "\t") + "\n")
	}
	return b.String(), escaped
}

// preview is the start of a payload, escaped, in at most room columns. The line
// break that ends most files is left out.
func preview(payload []byte, room int) string {
	text := printable.Cut(strings.TrimSuffix(strings.TrimSuffix(string(payload), "\n"), "\r"), 2*room)
	if uniseg.StringWidth(text) <= room {
		return text
	}
	for g := uniseg.NewGraphemes(text); g.Next(); {
		if room -= g.Width(); room < 1 {
			from, _ := g.Positions()
			return text[:from] + "…"
		}
	}
	return text
}
