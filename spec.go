// Package signeddir holds the text of the specification, from which the
// conformance runner learns the rules that it reports on.
//
// To embed a relay, see package impl; to talk to one, package impl/client.
package signeddir

import _ "embed" // for Specification

// Specification is SPEC.md.
//
//go:embed SPEC.md
var Specification string
