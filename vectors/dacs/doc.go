// Package dacs has no code. Its folder holds test vectors for DACS readers and
// indexers in any language, which README.md there describes.
package dacs

//go:generate go run ./internal/artifacts
