// Package hiverelay has no API. Its vectors.json holds cases for any
// implementation of SPEC.md, annex B; the file's member "about" gives the format.
//
// The cases are spelled out in the tests of this package, which use no encoder
// to build them. To write the file again:
//
//	go test ./vectors/hiverelay -update
package hiverelay
