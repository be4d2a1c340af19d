package main

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"maps"
	"path"
	"slices"
	"strings"
)

// switchVariable names the one mutant that is on in a run of a woven program.
const switchVariable = "SIGNEDDIR_MUTANT"

const switchSource = `package %s

import mutantOS "os"

var mutantOn = mutantOS.Getenv(%q)

func mutantValue[T any](name string, wrong, right T) T {
	if mutantOn == name {
		return wrong
	}
	return right
}
`

// A weave is many mutants in one program, since a build costs far more than a
// test. A function with a mutant starts by calling a changed copy of itself if
// that mutant is on, and a package's variable takes one of two values. So
// mutants may overlap, and their texts know nothing of the switch.
type weave struct {
	sources map[string]string         // by file
	inserts map[string]map[int]string // by file and offset
}

func newWeave() *weave { return &weave{map[string]string{}, map[string]map[int]string{}} }

// add reports false if m is in no function body and no variable's value. It
// then needs a program of its own.
func (w *weave) add(m mutant, source string, offset int) (bool, error) {
	if path.Ext(m.file) != ".go" {
		return false, nil
	}
	f, err := parser.ParseFile(token.NewFileSet(), m.file, source, parser.SkipObjectResolution)
	if err != nil {
		return false, err
	}
	start := func(n ast.Node) int { return int(n.Pos() - f.FileStart) }
	end := func(n ast.Node) int { return int(n.End() - f.FileStart) }
	holds := func(n ast.Node) bool { return start(n) <= offset && offset+len(m.old) <= end(n) }
	changed := func(n ast.Node) string {
		line := func(at int) int { return 1 + strings.Count(source[:at], "\n") }
		return fmt.Sprintf("/*line %s:%d*/%s/*line %s:%d*/", m.label(), line(start(n)),
			source[start(n):offset]+m.new+source[offset+len(m.old):end(n)], path.Base(m.file), line(start(n)))
	}

	inserts := map[int]string{}
	for _, decl := range f.Decls {
		switch d := decl.(type) {
		case *ast.FuncDecl:
			if d.Body == nil || !holds(d.Body) {
				continue
			}
			call := fmt.Sprintf("func() %s(); return", changed(d.Body))
			if results := d.Type.Results; results != nil {
				call = fmt.Sprintf("return func() %s %s()", source[start(results):end(results)], changed(d.Body))
			}
			inserts[start(d.Body)+1] = fmt.Sprintf("if mutantOn == %q { %s };", m.name, call)
		case *ast.GenDecl:
			for _, spec := range d.Specs {
				if v, ok := spec.(*ast.ValueSpec); ok && d.Tok == token.VAR && len(v.Names) == 1 && v.Type == nil && holds(v.Values[0]) {
					inserts[start(v.Values[0])] = fmt.Sprintf("mutantValue(%q, %s, ", m.name, changed(v.Values[0]))
					inserts[end(v)] = ")"
				}
			}
		}
	}
	if len(inserts) == 0 {
		return false, nil
	}
	if w.inserts[m.file] == nil {
		w.sources[m.file], w.inserts[m.file] = source, map[int]string{}
		w.sources[path.Join(path.Dir(m.file), "mutant_switch.go")] = fmt.Sprintf(switchSource, f.Name.Name, switchVariable)
	}
	for at, text := range inserts {
		w.inserts[m.file][at] += text
	}
	return true, nil
}

// files returns the text of each file that is changed or new.
func (w *weave) files() map[string]string {
	files := map[string]string{}
	for file, source := range w.sources {
		var text strings.Builder
		from := 0
		for _, at := range slices.Sorted(maps.Keys(w.inserts[file])) {
			text.WriteString(source[from:at] + w.inserts[file][at])
			from = at
		}
		files[file] = text.String() + source[from:]
	}
	return files
}
