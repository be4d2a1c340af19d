// Package spec holds the machine-checked form of SPEC.md: definitions and proofs
// in Lean, Promela models, and the CDDL of the wire format. It has no API. Its
// tests run Lean and Spin, as docs/formal-models.md describes.
package spec
