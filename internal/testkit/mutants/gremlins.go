package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// operators is what each kind of gremlins' mutants does to an operator.
var operators = map[string]map[string]string{
	"ARITHMETIC_BASE":       {"+": "-", "-": "+", "*": "/", "/": "*", "%": "*"},
	"CONDITIONALS_BOUNDARY": {"<": "<=", "<=": "<", ">": ">=", ">=": ">"},
	"CONDITIONALS_NEGATION": {"==": "!=", "!=": "==", "<": ">=", "<=": ">", ">": "<=", ">=": "<"},
	"INCREMENT_DECREMENT":   {"++": "--", "--": "++"},
	"INVERT_LOGICAL":        {"&&": "||", "||": "&&"},
}

var operator = regexp.MustCompile(`^(\+\+|--|&&|\|\||[<>=!]=|[-+*/%<>])`)

// rounds has the tests for a package's generated mutants, the quickest first.
var rounds = map[string][]catcher{
	"model": {{test: "TestDecisions", pkg: "model"}, {test: "TestCommittedFilesAreCurrent", pkg: "vectors/internal/generate"}},
	"impl": {
		{test: "TestDecisions", pkg: "impl"}, {test: "TestFaultGetWaitsForItsEviction", pkg: "harness"},
		{test: "TestMachine/memory", pkg: "harness"}, {test: "TestLinearizableInProcess", pkg: "harness"},
	},
}

// runRounds gives each test the mutants that those before it have missed.
func (r *runner) runRounds(ctx context.Context, mutants []mutant, tests []catcher) (err error) {
	for _, c := range tests {
		for i := range mutants {
			mutants[i].test, mutants[i].pkg = c.test, c.pkg
		}
		r.caught, r.missed = 0, nil
		err = r.run(ctx, mutants)
		if len(r.missed) == 0 || ctx.Err() != nil {
			break
		}
		mutants = r.missed
	}
	return err
}

// fromGremlins returns the mutants in gremlins' report on the folder pkg. Gremlins
// would build once for each, leave out the conditions of switch cases, and count
// one that does not compile as killed.
func fromGremlins(root, pkg, reportFile string) (mutants []mutant, err error) {
	if rounds[pkg] == nil {
		return nil, fmt.Errorf("-package is %q, and must be model or impl", pkg)
	}
	var report struct {
		Files []struct {
			Name      string `json:"file_name"`
			Mutations []struct {
				Type         string
				Line, Column int
			}
		}
	}
	data, err := os.ReadFile(reportFile)
	if err == nil {
		err = json.Unmarshal(data, &report)
	}
	if err != nil || len(report.Files) == 0 {
		return nil, fmt.Errorf("%s is not a report of gremlins: %w", reportFile, cmp.Or(err, os.ErrInvalid))
	}
	for _, f := range report.Files {
		file := path.Join(pkg, f.Name)
		source, err := readSource(filepath.Join(root, file))
		if err != nil {
			return nil, err
		}
		lines := strings.SplitAfter(source, "\n")
		for _, m := range f.Mutations {
			offset := min(len(strings.Join(lines[:min(max(m.Line-1, 0), len(lines))], ""))+max(m.Column-1, 0), len(source))
			old := operator.FindString(source[offset:])
			changed, ok := operators[m.Type][old]
			if !ok {
				return nil, fmt.Errorf("%s:%d:%d has no operator for %s; run gremlins again", file, m.Line, m.Column, m.Type)
			}
			name := fmt.Sprintf("%s:%d:%d %s to %s", file, m.Line, m.Column, old, changed)
			// The spaces keep the new operator apart from its neighbours.
			mutants = append(mutants, mutant{name, "", file, old, " " + changed + " ", catcher{pkg: pkg, offset: offset}})
		}
	}
	slices.SortFunc(mutants, func(a, b mutant) int { return cmp.Or(cmp.Compare(a.file, b.file), a.offset-b.offset) })
	return mutants, nil
}

// withoutUncompilable drops those of gremlins' mutants that a compiler's output
// blames, such as the difference of two strings.
func withoutUncompilable(mutants []mutant, output string) []mutant {
	return slices.DeleteFunc(slices.Clone(mutants), func(m mutant) bool {
		return m.generated() && strings.Contains(output, m.label()+":")
	})
}
