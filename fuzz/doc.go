// Package fuzz holds the native fuzz targets, and has no code of its own.
//
// Each target asserts properties: agreement with an independent reading of
// SPEC.md or with the model, round trips, and refusals that are typed and
// change nothing. `go test ./fuzz` runs the seeds and the corpus in testdata.
// To search for new inputs, name one target:
//
//	go test ./fuzz -run '^$' -fuzz '^FuzzRequest$' -fuzztime 5m
package fuzz
