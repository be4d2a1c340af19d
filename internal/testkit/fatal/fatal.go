// Package fatal ends a test at an error that it does not expect.
package fatal

// A T is a *testing.T, a *testing.B or a *rapid.T.
type T interface {
	Helper()
	Fatalf(format string, args ...any)
	Cleanup(func())
}

// If fails t unless err is nil.
func If(t T, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

// Must returns value, and panics unless err is nil.
func Must[V any](value V, err error) V {
	if err != nil {
		panic(err)
	}
	return value
}
