// Command mutants tests the tests. It puts each deliberate bug of the catalogue
// into the product, through an overlay that leaves the source as it is, and
// requires the test that the bug names to catch it.
//
//	go run ./internal/testkit/mutants [-v] [-parallel N] [PATTERN]
//
// PATTERN is a regular expression, which selects the mutants whose whole name,
// rule, test, file or package it matches. The exit status is 1 if one is not
// caught or does not compile, or if a test fails with no bug switched on.
//
//	go run ./internal/testkit/mutants -gremlins REPORT -package FOLDER [PATTERN]
//
// runs the mutants that gremlins lists in place of the catalogue.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"
)

func main() {
	r := runner{out: os.Stdout}
	flag.BoolVar(&r.verbose, "v", false, "print the output of each test")
	flag.IntVar(&r.parallel, "parallel", runtime.GOMAXPROCS(0), "how many tests run at once")
	flag.DurationVar(&r.timeout, "timeout", 5*time.Minute, "for each test; one that times out has caught nothing")
	report := flag.String("gremlins", "", "run the mutants in this report of gremlins, and not the catalogue")
	pkg := flag.String("package", "", "the folder that gremlins was run on")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, &r, *report, *pkg, flag.Args())
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "mutants:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, r *runner, report, pkg string, patterns []string) (err error) {
	if r.root, err = moduleRoot(); err != nil {
		return err
	}
	all := catalogue
	if report != "" {
		if all, err = fromGremlins(r.root, pkg, report); err != nil {
			return err
		}
	}
	chosen, err := choose(all, patterns)
	if err != nil {
		return err
	}
	if report != "" {
		return r.runRounds(ctx, chosen, rounds[pkg])
	}
	return r.run(ctx, chosen)
}

func choose(all []mutant, patterns []string) (chosen []mutant, err error) {
	if len(patterns) == 0 {
		return all, nil
	}
	pattern, err := regexp.Compile("^(?:" + strings.Join(patterns, "|") + ")$")
	if err != nil {
		return nil, err
	}
	for _, m := range all {
		if slices.ContainsFunc([]string{m.name, m.rule, m.test, m.file, m.pkg}, pattern.MatchString) {
			chosen = append(chosen, m)
		}
	}
	if chosen == nil {
		return nil, fmt.Errorf("no mutant has a name, rule, test, file or package that matches %q", patterns)
	}
	return chosen, nil
}

func moduleRoot() (string, error) {
	out, err := exec.Command("go", "env", "GOMOD").Output()
	path := strings.TrimSpace(string(out))
	if err != nil || filepath.Base(path) != "go.mod" {
		return "", errors.Join(errors.New("run this inside the checkout"), err)
	}
	return filepath.Dir(path), nil
}
