// Package vectors embeds the test vectors of the signed directory: JSON files
// that any implementation, in any language, can be held against. README.md in
// this folder describes them, and the command signeddir-conform runs them.
package vectors

import "embed"

//go:generate go run ./internal/generate

// FS holds records.json, messages.json, scenarios.json and large.json, a file for
// each optional feature, and schema.json, the JSON Schema of all the others.
//
//go:embed *.json
var FS embed.FS
