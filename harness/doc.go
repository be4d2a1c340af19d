// Package harness checks the implementations against their models and against
// SPEC.md: random sequences, concurrent histories, faults, simulated clusters
// and real processes. It also holds the benchmarks.
//
// Run it with `go test ./harness`, which needs only Go. docs/assurance.md says
// what each part shows, and how to run it for longer.
package harness
