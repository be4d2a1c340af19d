// Package spec holds the machine-checked form of SPEC.md: Promela models, SMT
// proofs and the CDDL of the wire format. It has no API. Its tests run Spin and
// Z3 on the models, and on a broken twin of each property, as
// docs/formal-models.md describes.
package spec
