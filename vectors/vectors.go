// Package vectors embeds the test vectors of the signed directory: JSON files
// that any implementation, in any language, can be held against. README.md in
// this folder describes them, and the command signeddir-conform runs them.
package vectors

import "embed"

//go:generate go run ./internal/generate

// FS holds records.json, messages.json, scenarios.json and large.json, and
// schema.json, the JSON Schema of the other four.
//
//go:embed records.json messages.json scenarios.json large.json schema.json
var FS embed.FS
