package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/signeddir/signeddir/internal/testkit/fatal"
)

// offlineGo runs the Go tool in dir, with only the modules that are already here.
func offlineGo(t *testing.T, dir string, args ...string) string {
	t.Helper()
	var stderr strings.Builder
	cmd := exec.Command("go", args...)
	cmd.Dir, cmd.Env, cmd.Stderr = dir, append(os.Environ(), "GOPROXY=off", "GOWORK=off"), &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("go %s: %v\n%s", strings.Join(args, " "), err, &stderr)
	}
	return string(out)
}

func checkLinks(t *testing.T, dir, pkg, needed string, unwanted ...string) {
	t.Helper()
	linked := offlineGo(t, dir, "list", "-deps", pkg)
	if !strings.Contains(linked, needed) {
		t.Errorf("%s does not link %s", pkg, needed)
	}
	for _, name := range unwanted {
		if strings.Contains(linked, name) {
			t.Errorf("%s links %s", pkg, name)
		}
	}
}

// anotherModule returns the folder of a module that depends on this one, and has one
// Go file. Its text is what pick makes of the file at path in this module.
func anotherModule(t *testing.T, name, path string, pick func(string) string) string {
	t.Helper()
	const module = "github.com/signeddir/signeddir"
	root, err := filepath.Abs("../..")
	fatal.If(t, err)
	// Our requirements and sums stand in for those that go get would write.
	dir := t.TempDir()
	for to, from := range map[string]string{"go.mod": "go.mod", "go.sum": "go.sum", name: path} {
		data, err := os.ReadFile(filepath.Join(root, from))
		fatal.If(t, err)
		if to == name {
			data = []byte(pick(string(data)))
		}
		fatal.If(t, os.WriteFile(filepath.Join(dir, to), data, 0o600))
	}
	offlineGo(t, dir, "mod", "edit", "-module=example.com/embedder", "-require="+module+"@v0.0.0", "-replace="+module+"="+root)
	return dir
}

func TestAnotherModuleEmbedsTheDirectory(t *testing.T) {
	t.Parallel()
	dir := anotherModule(t, "main.go", "docs/embedding.md", func(guide string) string {
		_, program, _ := strings.Cut(guide, "```go\n")
		program, _, _ = strings.Cut(program, "```")
		return program
	})
	if out := offlineGo(t, dir, "run", "."); out != "stored 1\n" {
		t.Errorf("it printed %q", out)
	}
	checkLinks(t, dir, ".", "badger", "cobra", "websocket", "prometheus", "sqlite")
}

func TestAnotherModuleEmbedsTheRelay(t *testing.T) {
	t.Parallel()
	dir := anotherModule(t, "example_test.go", "impl/relay/example_embedding_test.go", func(example string) string { return example })
	if out := offlineGo(t, dir, "test", "-v", "-vet=off", "."); !strings.Contains(out, "--- PASS: Example_embedding") {
		t.Errorf("it printed %q", out)
	}
}

func TestTheClientLinksNoStore(t *testing.T) {
	checkLinks(t, "../..", "./impl/client", "websocket", "badger", "cobra", "prometheus", "sqlite")
}
