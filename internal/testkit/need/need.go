// Package need lets a test depend on something that a machine with only Go
// lacks. Where it is absent the test skips and says why, unless CI=true, when
// the test fails: a green CI has run everything.
package need

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// AlwaysSkip is set by package harness, whose tests users run in their own CI
// with only Go. This package's TestPrerequisites fails in their place.
var AlwaysSkip bool

// Missing skips t for want of what the message names, or fails it in CI.
func Missing(t testing.TB, format string, args ...any) {
	t.Helper()
	what := fmt.Sprintf(format, args...)
	if os.Getenv("CI") == "true" && !AlwaysSkip {
		t.Fatalf("CI=true, but this test needs %s", what)
	}
	t.Skipf("needs %s", what)
}

// Programs requires that each named program is on PATH.
func Programs(t testing.TB, names ...string) {
	t.Helper()
	var absent []string
	for _, name := range names {
		if _, err := exec.LookPath(name); err != nil {
			absent = append(absent, name)
		}
	}
	if len(absent) > 0 {
		Missing(t, "%s on PATH", strings.Join(absent, " and "))
	}
}

// Shared returns the path of a file of reference data, which is kept in the
// folder "shared" beside the checkout.
func Shared(t testing.TB, name string) string {
	t.Helper()
	path := filepath.Join(Root(t), "..", "shared", filepath.FromSlash(name))
	if _, err := os.Stat(path); err != nil {
		Missing(t, "the reference data ../shared/%s", name)
	}
	return path
}

// NodeProject returns the path of a JavaScript project, given from the root of
// the checkout, and requires Node and the project's installed packages.
func NodeProject(t testing.TB, name string) string {
	t.Helper()
	Programs(t, "node")
	dir := filepath.Join(Root(t), filepath.FromSlash(name))
	if _, err := os.Stat(filepath.Join(dir, "node_modules")); err != nil {
		Missing(t, "`npm ci` to have run in %s", name)
	}
	return dir
}

// Root returns the root of the checkout.
func Root(t testing.TB) string {
	t.Helper()
	dir, err := os.Getwd()
	if err != nil {
		t.Fatal(err)
	}
	for {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return dir
		}
		parent := filepath.Dir(dir)
		if parent == dir {
			t.Fatal("no go.mod above the working directory")
		}
		dir = parent
	}
}

// Specification returns the normative texts of both products, joined.
func Specification(t testing.TB) string {
	t.Helper()
	var all strings.Builder
	for _, name := range []string{"SPEC.md", "spec/indexer.md"} {
		text, err := os.ReadFile(filepath.Join(Root(t), name))
		if err != nil {
			t.Fatal(err)
		}
		all.Write(text)
	}
	return all.String()
}

// Long reports whether SIGNEDDIR_LONG=1 asks for the long mode of the tests.
func Long() bool { return os.Getenv("SIGNEDDIR_LONG") == "1" }
