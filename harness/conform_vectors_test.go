package harness

import (
	"fmt"
	"strings"
	"testing"

	"github.com/signeddir/signeddir/harness/internal/conform"
	"github.com/signeddir/signeddir/internal/directory/store"
	"github.com/signeddir/signeddir/internal/testkit/fatal"
	"github.com/signeddir/signeddir/internal/testkit/memstore"
)

// memoryAdapter is impl on a store in memory.
func memoryAdapter(t *testing.T) *conform.Adapter {
	a := &conform.Adapter{NewStore: func(original store.Store) store.Store {
		if original == nil {
			return memstore.New()
		}
		return original.(*memstore.Store).Clone()
	}}
	t.Cleanup(func() { _ = a.Close() })
	return a
}

func allVectors(t *testing.T) []conform.File {
	t.Helper()
	files, err := conform.Vectors()
	fatal.If(t, err)
	return append(files, conform.Built())
}

func reportText(r *conform.Report) string {
	var b strings.Builder
	_ = r.WriteText(&b)
	return b.String()
}

// TestVectors runs the vectors, and nothing else, on impl in this process. When
// it fails, the last line with "failed rules:" lists all that the runner names.
func TestVectors(t *testing.T) {
	adapter, all := memoryAdapter(t), new(conform.Report)
	for _, f := range allVectors(t) {
		for _, c := range f.Cases {
			report := conform.Run(t.Context(), adapter, conform.Plan{Files: []conform.File{{Name: f.Name, Cases: []conform.Case{c}}}})
			if rules := report.FailedRules(); len(rules) > 0 {
				// At once, since a later case may make a goroutine of impl panic.
				fmt.Printf("failed rules: %s (%s)\n", strings.Join(rules, " "), c.Name)
				all.Outcomes = append(all.Outcomes, report.Outcomes...)
			}
		}
	}
	if rules := all.FailedRules(); len(rules) > 0 {
		_, failures, _ := strings.Cut(reportText(all), "\n\n")
		t.Fatalf("failed rules: %s\n%.6000s", strings.Join(rules, " "), failures)
	}
}
