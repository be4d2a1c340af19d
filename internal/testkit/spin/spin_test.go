package spin

import (
	"errors"
	"testing"
)

func TestVerdicts(t *testing.T) {
	for _, c := range []struct {
		name, defines, claim, violation string
	}{
		{"holds", "TOP=20", "reaches_ten", ""},
		{"assertion", "TOP=200", "", "small"},
		{"cycle", "TOP=5", "reaches_ten", "reaches_ten"},
		{"finite violation of a claim", "TOP=20", "below_ten", "below_ten"},
	} {
		t.Run(c.name, func(t *testing.T) {
			m := Model{File: "testdata/counter.pml", Defines: c.defines, Claim: c.claim}
			result, err := m.search(m.stage(t), "-O0")
			if err != nil || result.Violation != c.violation || result.States == 0 {
				t.Fatalf("got %+v, %v; want the violation %q", result, err, c.violation)
			}
		})
	}
}

func TestTruncatedSearchIsAnError(t *testing.T) {
	defer func(depth int) { maxDepth = depth }(maxDepth)
	maxDepth = 10
	m := Model{File: "testdata/counter.pml", Defines: "TOP=200"}
	if result, err := m.search(m.stage(t), "-O0"); !errors.Is(err, errGaveUp) {
		t.Fatalf("got %+v, %v; want %v", result, err, errGaveUp)
	}
}

func TestSilenceIsAnError(t *testing.T) {
	if _, err := parse("", ""); !errors.Is(err, errNoReport) {
		t.Fatalf("got %v, want %v", err, errNoReport)
	}
}
