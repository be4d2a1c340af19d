package main

import (
	"log/slog"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/signeddir/signeddir/impl"
	"github.com/signeddir/signeddir/impl/relay"
	"github.com/signeddir/signeddir/internal/testkit/fatal"
	"github.com/signeddir/signeddir/internal/testkit/need"
	"github.com/signeddir/signeddir/wire"
)

// TestBuyingGuide runs the snippets of each section of docs/buying.md against a
// relay on the defaults. Each block of text must be in the section's output.
func TestBuyingGuide(t *testing.T) {
	guide, err := os.ReadFile("../../docs/buying.md")
	fatal.If(t, err)
	blocks, sections := regexp.MustCompile("(?s)```(\\w*)\n(.*?)```"), 0
	for section := range strings.SplitSeq(strings.ReplaceAll(string(guide), "\r\n", "\n"), "\n## ") {
		var language, program string
		var outputs []string
		for _, block := range blocks.FindAllStringSubmatch(section, -1) {
			if block[1] == "text" {
				outputs = append(outputs, strings.TrimSpace(block[2]))
			} else {
				language, program = block[1], program+block[2]
			}
		}
		if program == "" {
			continue
		}
		sections++
		title, _, _ := strings.Cut(section, "\n")
		t.Run(title, func(t *testing.T) {
			cmd := snippet(t, language, program)
			cmd.Env = append(os.Environ(), "RELAY="+defaultRelay(t), "GOPROXY=off", "GOWORK=off")
			out, err := cmd.CombinedOutput()
			if err != nil || len(outputs) == 0 {
				t.Fatalf("%v, and the guide shows %d outputs:\n%s", err, len(outputs), out)
			}
			for _, want := range outputs {
				if !strings.Contains(string(out), want) {
					t.Errorf("the guide shows\n%s\nand the output is\n%s", want, out)
				}
			}
		})
	}
	if sections < 4 {
		t.Errorf("only %d sections have snippets", sections)
	}
}

func snippet(t *testing.T, language, program string) (cmd *exec.Cmd) {
	dir := t.TempDir()
	switch language {
	case "sh":
		need.Programs(t, "sh")
		if strings.Contains(program, "curl") {
			need.Programs(t, "curl", "jq", "openssl", "xxd")
		}
		cmd = exec.Command("sh", "-ec", program)
	case "go":
		cmd, dir = exec.Command("go", "run", "."), anotherModule(t, "main.go", "docs/buying.md", func(string) string { return program })
	case "js":
		need.Programs(t, "node", "npm")
		install := exec.Command("npm", "install", "--offline", "--no-audit", "--prefix", dir, need.Root(t))
		install.Env = append(os.Environ(), "npm_config_cache="+filepath.Join(dir, "cache"))
		if out, err := install.CombinedOutput(); err != nil {
			t.Fatalf("npm install: %v\n%s", err, out)
		}
		cmd = exec.Command("node", "--input-type=module", "-e", program)
	default:
		t.Fatalf("a snippet is in %q, which this test cannot run", language)
	}
	cmd.Dir = dir
	return cmd
}

func defaultRelay(t *testing.T) (url string) {
	settings := wire.DefaultSettings()
	settings.Enabled = true
	d, err := impl.Open(t.TempDir(), settings, impl.WithLogger(slog.New(slog.DiscardHandler)))
	fatal.If(t, err)
	r, _ := relay.New(d, relay.Options{}) // The default limits are in range.
	server := httptest.NewServer(r)
	t.Cleanup(func() {
		r.Close()
		server.Close()
		_ = d.Close()
	})
	return server.URL
}
