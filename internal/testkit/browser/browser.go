// Package browser runs tests of pages in Chromium.
//
// A Go test starts the servers, and calls [Run] with a script for node:test,
// whose name ends in .browser.mjs so that this folder's ESLint finds it. The
// script imports launch.js from this folder by a relative path. With
// SIGNEDDIR_SCREENSHOTS set to a folder, scripts save pictures there, and
// SIGNEDDIR_BROWSER_SECONDS shortens the two minutes that each step may take.
package browser

import (
	"cmp"
	"os"
	"os/exec"
	"testing"

	"github.com/signeddir/signeddir/internal/testkit/need"
)

// Run fails t if a test of the script fails. Each env is NAME=VALUE. The browser
// is the program that CHROMIUM names, or else chromium on PATH.
func Run(t *testing.T, script string, env ...string) {
	t.Helper()
	need.NodeProject(t, "internal/testkit/browser")
	chromium, err := exec.LookPath(cmp.Or(os.Getenv("CHROMIUM"), "chromium"))
	if err != nil {
		need.Missing(t, "chromium on PATH, or its path in CHROMIUM")
	}
	// Reading the script also tells Go's cache of test results to watch it.
	if _, err := os.ReadFile(script); err != nil {
		t.Fatal(err)
	}
	node := exec.CommandContext(t.Context(), "node", "--test-reporter=spec", script)
	node.Env = append(append(os.Environ(), env...), "CHROMIUM="+chromium)
	out, err := node.CombinedOutput()
	t.Logf("\n%s", out)
	if err != nil {
		t.Fatalf("%s: %v", script, err)
	}
}
