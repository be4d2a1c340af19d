package rig

import (
	"flag"
	"fmt"
	"os"
	"testing"

	"go.uber.org/goleak"
	"pgregory.net/rapid"

	"github.com/signeddir/signeddir/internal/testkit/need"
)

// Main fixes rapid's seed outside the long mode, and fails the run if any
// test left a goroutine behind.
func Main(m *testing.M) {
	flag.Parse()
	if !need.Long() && flag.Lookup("rapid.seed") != nil && !flagGiven("rapid.seed") {
		_ = flag.Set("rapid.seed", "1")
	}
	goleak.VerifyTestMain(m, goleak.Cleanup(func(code int) {
		if binaries.dir != "" {
			_ = os.RemoveAll(binaries.dir)
		}
		os.Exit(code)
	}))
}

func flagGiven(name string) (given bool) {
	flag.Visit(func(f *flag.Flag) { given = given || f.Name == name })
	return given
}

// Scaled is n, or 20 times that in the long mode.
func Scaled(n int) int {
	if need.Long() {
		return 20 * n
	}
	return n
}

// SetChecks has rapid make scaled(n) runs in this test, unless -rapid.checks is
// given. The flag is global, so the test must not be parallel.
func SetChecks(t *testing.T, n int) {
	if f := flag.Lookup("rapid.checks"); !flagGiven(f.Name) {
		_ = f.Value.Set(fmt.Sprint(Scaled(n)))
		t.Cleanup(func() { _ = f.Value.Set(f.DefValue) })
	}
}

// Pick draws evenly. rapid's own SampledFrom favours the first few.
func Pick[T any](t *rapid.T, label string, choices ...T) T {
	return choices[EvenByte.Draw(t, label)*len(choices)/256]
}

var EvenByte = rapid.Custom(func(t *rapid.T) (n int) {
	for range 8 {
		n *= 2
		if rapid.Bool().Draw(t, "bit") {
			n++
		}
	}
	return n
})
