package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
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

// The program is the example in docs/embedding.md.
func TestAnotherModuleEmbedsTheDirectory(t *testing.T) {
	t.Parallel()
	const module = "github.com/signeddir/signeddir"
	root, err := filepath.Abs("../..")
	if err != nil {
		t.Fatal(err)
	}
	guide, err := os.ReadFile(filepath.Join(root, "docs", "embedding.md"))
	if err != nil {
		t.Fatal(err)
	}
	_, embedder, _ := strings.Cut(string(guide), "```go\n")
	embedder, _, _ = strings.Cut(embedder, "```")
	// Our requirements and sums stand in for those that go get would write.
	dir, files := t.TempDir(), map[string][]byte{"main.go": []byte(embedder)}
	for _, name := range []string{"go.mod", "go.sum"} {
		if files[name], err = os.ReadFile(filepath.Join(root, name)); err != nil {
			t.Fatal(err)
		}
	}
	for name, data := range files {
		if err := os.WriteFile(filepath.Join(dir, name), data, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	offlineGo(t, dir, "mod", "edit", "-module=example.com/embedder", "-require="+module+"@v0.0.0", "-replace="+module+"="+root)
	if out := offlineGo(t, dir, "run", "."); out != "stored 1\n" {
		t.Errorf("it printed %q", out)
	}
	checkLinks(t, dir, ".", "badger", "cobra", "websocket", "prometheus", "sqlite")
}

func TestTheClientLinksNoStore(t *testing.T) {
	checkLinks(t, "../..", "./impl/client", "websocket", "badger", "cobra", "prometheus", "sqlite")
}
