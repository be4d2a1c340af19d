package harness

import (
	"encoding/base64"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/signeddir/signeddir/harness/internal/rig"
	"github.com/signeddir/signeddir/internal/testkit/fatal"
	"github.com/signeddir/signeddir/internal/testkit/need"
)

// TestReadme runs the README's lines for selling and buying, against a relay on
// another port, and then does what the text after them invites (G-5).
func TestReadme(t *testing.T) {
	need.Programs(t, "sh")
	readme, err := os.ReadFile(filepath.Join(need.Root(t), "README.md"))
	fatal.If(t, err)
	blocks := strings.Split(string(readme), "```sh\n")
	script, _, _ := strings.Cut(blocks[2], "```")
	fetch, _, _ := strings.Cut(blocks[3], "```")
	lines := strings.Split(strings.TrimSpace(strings.ReplaceAll(script, "go run ./cmd/signeddir", "signeddir")), "\n")

	work, data := t.TempDir(), t.TempDir()
	for _, lines := range [][]string{lines, lines[len(lines)-1:]} {
		relay := rig.StartProcess(t, data, nil)
		const prelude = `signeddir() { if [ "$1" = keygen ]; then "$PROGRAM" "$@"; else "$PROGRAM" "$@" --relay "$RELAY"; fi; }` + "\n"
		shell := exec.Command("sh", "-ec", prelude+strings.Join(lines, "\n"))
		shell.Dir, shell.Env = work, append(os.Environ(), "PROGRAM="+rig.Program(t, "signeddir"), "RELAY="+relay.URL)
		if out, err := shell.CombinedOutput(); err != nil || !strings.Contains(string(out), "apples, 3 a kilo") {
			t.Fatalf("%v\n%s", err, out)
		}
		t.Run("curl", func(t *testing.T) {
			need.Programs(t, "curl")
			out, err := exec.Command("sh", "-ec", strings.Replace(fetch, "http://127.0.0.1:8770", relay.URL, 1)).Output()
			if err != nil || !strings.Contains(string(out), base64.StdEncoding.EncodeToString([]byte("apples, 3 a kilo\n"))) {
				t.Fatalf("%v\n%s", err, out)
			}
		})
		relay.Kill()
	}
}
