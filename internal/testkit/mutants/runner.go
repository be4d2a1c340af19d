package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
)

// A runner builds test programs with mutants in them, and runs them.
type runner struct {
	root     string
	parallel int
	timeout  time.Duration
	verbose  bool

	scratch string

	mu                sync.Mutex // guards the fields below
	out               io.Writer
	caught, byVectors int
	brokenChecks      int
	missed            []mutant
}

// A program is the tests of one package, and the mutants that are built into it.
type program struct {
	pkg     string
	race    bool
	files   func() map[string]string // the overlay
	mutants []mutant
	tests   []string // to run with no mutant on
}

// plan returns one woven program for each package, with and without the race
// detector, and one more for each mutant that cannot be woven.
func plan(root string, mutants []mutant) (programs []*program, err error) {
	type shared struct {
		*program
		*weave
	}
	woven, checked := map[catcher]shared{}, map[catcher]bool{}
	for _, m := range mutants {
		source, offset, err := m.locate(root)
		if err != nil {
			return nil, err
		}
		key := catcher{pkg: m.pkg, race: m.race}
		s, ok := woven[key]
		if !ok {
			w := newWeave()
			s = shared{&program{pkg: m.pkg, race: m.race, files: w.files}, w}
			woven[key], programs = s, append(programs, s.program)
		}
		key.test = m.test
		if !checked[key] {
			checked[key], s.tests = true, append(s.tests, m.test)
		}
		if fits, err := s.add(m, source, offset); err != nil {
			return nil, err
		} else if fits {
			s.mutants = append(s.mutants, m)
			continue
		}
		files := func() map[string]string {
			return map[string]string{m.file: source[:offset] + m.new + source[offset+len(m.old):]}
		}
		programs = append(programs, &program{pkg: m.pkg, race: m.race, files: files, mutants: []mutant{m}})
	}
	return programs, nil
}

func (r *runner) run(ctx context.Context, mutants []mutant) (err error) {
	began := time.Now()
	programs, err := plan(r.root, mutants)
	if err != nil {
		return err
	}
	if r.scratch, err = os.MkdirTemp("", "mutants"); err != nil {
		return err
	}
	defer os.RemoveAll(r.scratch)

	var tests errgroup.Group
	tests.SetLimit(max(r.parallel, 1))
	for _, p := range programs {
		var binary string
		if binary, err = r.build(ctx, p); err != nil {
			if rest := withoutUncompilable(mutants, err.Error()); len(rest) < len(mutants) && p == programs[0] {
				fmt.Fprintf(r.out, "%d mutants do not compile, and are left out\n", len(mutants)-len(rest))
				return r.run(ctx, rest)
			}
			break
		}
		for _, test := range p.tests {
			tests.Go(func() error { return r.check(ctx, binary, p.pkg, test) })
		}
		for _, m := range p.mutants {
			tests.Go(func() error { return r.try(ctx, binary, m) })
		}
	}
	if err = cmp.Or(tests.Wait(), err); err != nil {
		return err
	}
	fmt.Fprintf(r.out, "\n%d of %d mutants caught, %d of them by the vectors with the right rule, in %.0f s\n",
		r.caught, len(mutants), r.byVectors, time.Since(began).Seconds())
	if len(r.missed)+r.brokenChecks > 0 {
		return fmt.Errorf("mutants missed: %d; tests that do not pass without a mutant: %d", len(r.missed), r.brokenChecks)
	}
	return nil
}

const overlayFile = "overlay.json"

// writeOverlay puts the files in dir, and returns the value for go's flag -overlay.
func writeOverlay(dir, root string, files map[string]string) (string, error) {
	replace := map[string]string{}
	for file, text := range files {
		path := filepath.Join(dir, strings.ReplaceAll(file, "/", "-"))
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			return "", err
		}
		replace[filepath.Join(root, file)] = path
	}
	overlay := filepath.Join(dir, overlayFile)
	data, _ := json.Marshal(map[string]any{"Replace": replace}) // Maps of strings always encode.
	return overlay, os.WriteFile(overlay, data, 0o600)
}

func (r *runner) build(ctx context.Context, p *program) (string, error) {
	dir, err := os.MkdirTemp(r.scratch, "build")
	if err != nil {
		return "", err
	}
	overlay, err := writeOverlay(dir, r.root, p.files())
	if err != nil {
		return "", err
	}
	binary := filepath.Join(dir, "test.exe")
	cmd := exec.CommandContext(ctx, "go", "test", "-c", "-vet=off", "-ldflags=-s -w", "-gcflags=-e", fmt.Sprint("-race=", p.race),
		"-overlay", overlay, "-o", binary, "./"+p.pkg)
	cmd.Dir = r.root
	if out, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("the tests of %s do not compile with their mutants: %w\n%s", p.pkg, err, out)
	}
	return binary, nil
}

// test runs one test with m on, or with none if m has no name.
func (r *runner) test(ctx context.Context, binary string, m mutant, flags ...string) (output string, passed bool) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	pattern := "^" + strings.ReplaceAll(m.test, "/", "$/^") + "$"
	cmd := exec.CommandContext(ctx, binary, append(flags, "-test.run", pattern, "-test.failfast", "-test.timeout", r.timeout.String())...)
	cmd.Dir, cmd.WaitDelay = filepath.Join(r.root, m.pkg), 10*time.Second
	// What a failing test saves for its reader must not outlive the run.
	cmd.Env = append(os.Environ(), switchVariable+"="+m.name, "SIGNEDDIR_LONG=", "TMPDIR="+r.scratch,
		"RAPID_NOFAILFILE=true", "RAPID_SHRINKTIME=0s", "GORACE=halt_on_error=1",
		"GOFLAGS=-overlay="+filepath.Join(filepath.Dir(binary), overlayFile)) // for the commands that the test builds
	out := &transcript{grown: func(text string) {
		// The later cases add nothing, and with some bugs they take minutes.
		if m.test == vectors.test && !r.verbose && slices.Contains(namedRules(text), m.rule) {
			stop()
		}
	}}
	cmd.Stdout, cmd.Stderr = out, out
	err := cmd.Run()
	return out.text.String(), err == nil
}

// A transcript is a test's output, which is watched as it grows.
type transcript struct {
	text  strings.Builder
	grown func(text string)
}

func (t *transcript) Write(p []byte) (int, error) {
	t.text.Write(p)
	t.grown(t.text.String())
	return len(p), nil
}

// check requires that a test exists, is not skipped, and passes with no mutant.
func (r *runner) check(ctx context.Context, binary, pkg, test string) error {
	output, passed := r.test(ctx, binary, mutant{catcher: catcher{test: test, pkg: pkg}}, "-test.v")
	r.mu.Lock()
	defer r.mu.Unlock()
	if ctx.Err() == nil && (!passed || !strings.Contains(output, "--- PASS: "+test+" (")) {
		r.brokenChecks++
		fmt.Fprintf(r.out, "BROKEN  %s does not pass without a mutant:\n%s\n", test, tail(output))
	}
	return ctx.Err()
}

// tries is how often a concurrent test may run to meet a schedule that shows the bug.
const tries = 3

func (r *runner) try(ctx context.Context, binary string, m mutant) error {
	began, count := time.Now(), tries
	if m.test == vectors.test || m.generated() {
		count = 1
	}
	output, passed := r.test(ctx, binary, m, fmt.Sprint("-test.count=", count))
	if ctx.Err() != nil {
		return ctx.Err()
	}
	how, caught := "the test passes", false
	if !passed {
		how, caught = m.judge(output)
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	word := "caught"
	if caught {
		r.caught++
		if m.test == vectors.test {
			r.byVectors++
		}
	} else {
		r.missed, word = append(r.missed, m), "MISSED"
	}
	fmt.Fprintf(r.out, "%s  %-7s %-34s %5.1f s  %s: %s\n", word, m.rule, m.name, time.Since(began).Seconds(), m.test, how)
	if r.verbose {
		fmt.Fprintln(r.out, output)
	}
	return nil
}

func tail(output string) string { return output[max(len(output)-2000, 0):] }
