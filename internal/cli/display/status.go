package display

import (
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/signeddir/signeddir/internal/text/printable"
	"github.com/signeddir/signeddir/wire"
)

// Status writes what the relay at url said of itself at the time now.
func Status(out io.Writer, url string, s wire.RelayStatus, now time.Time) error {
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	line := func(name, format string, args ...any) {
		fmt.Fprintf(w, "%s\t%s\n", name, printable.Cut(fmt.Sprintf(format, args...), 500))
	}
	line("relay", "%s", url)
	line("records", "%d of %d", s.Entries, s.MaxTotalEntries)
	if s.StorageError != "" {
		line("storage", "FAILING: %s", s.StorageError)
	}
	if s.TotalDamaged > 0 {
		line("damaged", "%s", Count(s.TotalDamaged, "record"))
	}
	line("since start", "%d stored (%d replicated), %d refused, %d evicted", s.TotalPublished, s.TotalReplicated, s.TotalRejected, s.TotalEvicted)
	line("subscribers", "%d", s.AttachedChannels)
	line("clock", "%s, %+d s from this machine", Time(s.Now), s.Now-now.Unix())
	line("ttl", "%s", Seconds(s.TTLSeconds))
	line("tolerance", "%s", Seconds(s.ClockSkewToleranceSeconds))
	line("payload", "at most %d bytes", s.MaxEntryBytes)
	line("per author", "at most %s", Count(s.MaxEntriesPerAuthor, "record"))
	line("per source", "at most %d a minute", s.PublishRatePerMinute)
	if len(s.Peers) == 0 {
		line("peers", "none")
	}
	for _, p := range s.Peers {
		line("peer", "%s", p.URL)
		if p.Connected {
			line("", "connected, %d behind, clock %+d s", p.Behind, p.ClockOffsetSeconds)
		} else {
			line("", "NOT CONNECTED; when last heard, %d behind, clock %+d s", p.Behind, p.ClockOffsetSeconds)
		}
		line("", "%d received, %d stored, %d deferred, %d invalid", p.Received, p.Stored, p.Deferred, p.Invalid)
		if p.LastError != "" {
			line("", "last error: %s", p.LastError)
		}
	}
	return w.Flush()
}

// Seconds writes a duration in its largest whole unit, as the flags read it.
func Seconds(n int64) string {
	for _, unit := range []struct {
		name string
		size int64
	}{{"d", 86400}, {"h", 3600}, {"m", 60}} {
		if n > 0 && n%unit.size == 0 {
			return fmt.Sprint(n/unit.size, unit.name)
		}
	}
	return fmt.Sprint(n, "s")
}

// Count writes n and a noun, in the plural if need be.
func Count[N int | int64](n N, noun string) string {
	text := fmt.Sprint(n, " ", noun, "s")
	if n == 1 {
		return strings.TrimSuffix(text, "s")
	}
	return text
}
