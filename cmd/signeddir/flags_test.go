package main

// No flag or variable is added without a test of its effect, or a word in the manual.

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"github.com/signeddir/signeddir/internal/testkit/fatal"
)

func readAll(t *testing.T, patterns ...string) (text string) {
	for _, pattern := range patterns {
		names, _ := filepath.Glob(pattern)
		if len(names) == 0 {
			t.Fatalf("no file matches %s", pattern)
		}
		for _, name := range slices.DeleteFunc(names, func(name string) bool { return strings.HasSuffix(name, "_test.go") }) {
			data, err := os.ReadFile(name)
			fatal.If(t, err)
			text += string(data) + "\n"
		}
	}
	return text
}

// statedDefaults returns what the pages' tables give as the default of each key or flag.
func statedDefaults(t *testing.T, pages ...string) map[string][]string {
	stated := map[string][]string{}
	var heading []string
	for line := range strings.Lines(readAll(t, pages...)) {
		cells := strings.Split(strings.NewReplacer("`", "", ",", "").Replace(line), "|")
		if len(cells) < 4 {
			heading = nil
			continue
		} else if heading == nil {
			heading = cells
		}
		name, _, _ := strings.Cut(strings.TrimSpace(cells[1]), " ")
		for i, title := range heading[:min(len(heading), len(cells))] {
			suffix, isDefault := map[string]string{"Default": "", "In all": "", "For each source": "PerSource"}[strings.TrimSpace(title)]
			value := strings.TrimSpace(cells[i])
			if n, err := strconv.Atoi(strings.TrimSuffix(value, " MiB")); err == nil && strings.HasSuffix(value, " MiB") {
				value = fmt.Sprint(n << 20)
			}
			if isDefault && value != "" {
				stated[name+suffix] = append(stated[name+suffix], value)
			}
		}
	}
	return stated
}

func TestEveryFlag(t *testing.T) {
	scripts, manual := readAll(t, "testdata/*.txtar"), readAll(t, "../../docs/commands.md")
	scripts = regexp.MustCompile(`(?m)^relay \w+`).ReplaceAllString(scripts, "exec signeddir serve --listen ADDRESS --data NAME")
	stated := statedDefaults(t, "../../docs/commands.md")
	for _, cmd := range rootCommand().Commands() {
		cmd.Flags().VisitAll(func(f *pflag.Flag) {
			flag := "--" + f.Name
			// Wrong usage shows nothing of a flag's effect.
			if used := `(?m)^(exec signeddir|exits 1|start \w+) ` + cmd.Name() + `( .*)? ` + flag + `( |$)`; !f.Hidden && !regexp.MustCompile(used).MatchString(scripts) {
				t.Errorf("no script runs %s %s", cmd.Name(), flag)
			}
			if !regexp.MustCompile("[ `]" + flag + "[ `]").MatchString(manual) {
				t.Errorf("the manual lacks %s", flag)
			}
			value, said := strings.Trim(f.Value.String(), "[]"), slices.Compact(slices.Clone(stated[flag]))
			switch value {
			case "false":
				value = ""
			case "-":
				value = "standard output"
			}
			if flag == "--data" && cmd.Name() != "serve" { // No other command guesses a folder.
				said = nil
			}
			if value != strings.Join(said, " or ") {
				t.Errorf("%s %s is %q by default, and the manual says %q", cmd.Name(), flag, value, said)
			}
		})
	}
}

// The command's only variables are those that Go's own library reads.
func TestEveryVariable(t *testing.T) {
	source := readAll(t, "*.go", "../../wire/*.go", "../../impl/*.go", "../../impl/client/*.go", "../../impl/re*/*.go", "../../impl/internal/*/*.go",
		"../../impl/relay/internal/*/*.go", "../../internal/cli/*/*.go", "../../internal/directory/*/*.go", "../../internal/gate/*.go")
	if read := regexp.MustCompile(`.*os\.(Getenv|LookupEnv|Environ).*`).FindString(source); read != "" {
		t.Errorf("a variable needs a script, and a place in the manual: %s", read)
	}
	scripts := readAll(t, "testdata/*.txtar")
	for _, match := range regexp.MustCompile("`([A-Z]+_[A-Z_]+)`").FindAllStringSubmatch(readAll(t, "../../docs/commands.md"), -1) {
		if !regexp.MustCompile(`(?m)^env .*` + match[1] + `=`).MatchString(scripts) {
			t.Errorf("no script sets %s", match[1])
		}
	}
}
