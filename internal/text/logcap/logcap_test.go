package logcap

import (
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestAFloodIsCountedAndHidesNothingElse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		log := slog.New(New(slog.NewTextHandler(&out, nil)))
		for i := range 1000 {
			log.With("i", i).Warn("flood")
		}
		log.Error("rare")
		time.Sleep(refill + time.Second) // on the bubble's clock
		synctest.Wait()
		log.Warn("flood")
		for text, want := range map[string]int{"msg=flood": burst + 1, "msg=rare": 1, `msg="log records dropped" count=970 message=flood`: 1} {
			if got := strings.Count(out.String(), text); got != want {
				t.Errorf("%d lines with %s, want %d", got, text, want)
			}
		}
	})
}

func TestDistinctAndLongMessagesAreBoundedToo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		h := New(slog.NewTextHandler(&out, nil))
		long := strings.Repeat("x", 10*maxText)
		for i := range 1000 {
			slog.New(h).Warn(fmt.Sprint(i), "text", long, "error", errors.New(long))
		}
		h.Flush()
		passed := maxMessages + burst
		if lines := strings.Count(out.String(), "\n"); lines != passed+1 || out.Len() > passed*3*maxText || !strings.Contains(out.String(), fmt.Sprint("count=", 1000-passed)) {
			t.Errorf("%d lines of %d bytes", lines, out.Len())
		}
	})
}
