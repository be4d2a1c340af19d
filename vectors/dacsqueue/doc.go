// Package dacsqueue holds queue.json, language-neutral scenarios for the DACS
// indexer's revocation queue. It has no API; README.md describes the file.
package dacsqueue

//go:generate go run ./internal/generate queue.json
