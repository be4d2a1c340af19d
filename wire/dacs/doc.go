// Package dacs reads and verifies the signed JSON artifacts of DACS, a standard
// for commerce between agents: listings, revocation markers, agreements,
// attestation bundles, bundle bindings and directory registrations.
//
// Call [Parse] on the text, then the Verify function for the kind of artifact
// that you expect. Hashes cover the parsed tree, members that this package does
// not know included, so never decode an artifact into a struct first.
//
// Nothing here does I/O or reads a clock. A verified artifact is well formed
// and signed by the right keys. To check what a bundle cites as well, give
// [Bundle.Resolve] a function that reads programs.
package dacs
