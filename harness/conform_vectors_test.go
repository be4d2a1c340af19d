package harness

import (
	"strings"
	"testing"

	"github.com/signeddir/signeddir/harness/internal/conform"
	"github.com/signeddir/signeddir/internal/store"
	"github.com/signeddir/signeddir/internal/store/memstore"
)

// conformAdapter is impl on a store in memory.
func conformAdapter(t *testing.T) *conform.Adapter {
	a := &conform.Adapter{NewStore: func() store.Store { return memstore.New() }}
	t.Cleanup(func() { _ = a.Close() })
	return a
}

func conformVectors(t *testing.T) []conform.File {
	t.Helper()
	files, err := conform.Vectors()
	if err != nil {
		t.Fatal(err)
	}
	return files
}

func conformText(r *conform.Report) string {
	var b strings.Builder
	_ = r.WriteText(&b)
	return b.String()
}

// TestVectors runs the vectors, and nothing else, on impl in this process. When
// it fails, the line with "failed rules:" lists the rules that the runner names.
func TestVectors(t *testing.T) {
	report := conform.Run(t.Context(), conformAdapter(t), conform.Plan{Files: conformVectors(t)})
	if rules := report.FailedRules(); len(rules) > 0 {
		text := conformText(report)
		text = text[strings.Index(text, "\n\nFAIL "):]
		t.Fatalf("failed rules: %s%.6000s", strings.Join(rules, " "), text)
	}
}
