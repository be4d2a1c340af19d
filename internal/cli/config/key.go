package config

import (
	"bytes"
	"crypto/ed25519"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/signeddir/signeddir/internal/text/textfile"
)

// LoadKey is ParseKey of a file.
func LoadKey(path string) (ed25519.PrivateKey, error) {
	data, err := readFile(path, 16<<10)
	var key ed25519.PrivateKey
	if err == nil {
		key, err = ParseKey(data)
	}
	return key, inFile("key file", path, err)
}

// ParseKey reads an Ed25519 seed in hex of either case, with or without 0x, and
// with white space around it. Its errors quote nothing of the secret.
func ParseKey(data []byte) (ed25519.PrivateKey, error) {
	const want = "a key file holds a 32-byte Ed25519 seed as 64 hex digits"
	text := strings.TrimPrefix(strings.ToLower(string(bytes.TrimSpace(textfile.Decode(data)))), "0x")
	other := strings.IndexFunc(text, func(r rune) bool { return !strings.ContainsRune("0123456789abcdef", r) })
	switch {
	case text == "":
		return nil, errors.New("it is empty; " + want)
	case strings.HasPrefix(text, "-----begin"):
		return nil, errors.New("it is in PEM form; " + want)
	case other >= 0:
		return nil, fmt.Errorf("character %d is not a hex digit; %s", other+1, want)
	case len(text) == 4*ed25519.SeedSize:
		return nil, errors.New("it has 128 hex digits; if that is a seed and then its public key, keep the first 64")
	case len(text) != 2*ed25519.SeedSize:
		return nil, fmt.Errorf("it has %d hex digits; %s", len(text), want)
	}
	seed, _ := hex.DecodeString(text)
	return ed25519.NewKeyFromSeed(seed), nil
}

// CreateKey draws a key and syncs it to a new file that only its owner can
// read. It never replaces a file.
func CreateKey(path string) (ed25519.PrivateKey, error) {
	_, key, err := ed25519.GenerateKey(nil)
	if err != nil {
		return nil, err
	}
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if errors.Is(err, fs.ErrExist) {
		err = errors.New("it already exists, and was left as it is")
	}
	if err != nil {
		return nil, inFile("key file", path, err)
	}
	_, err = fmt.Fprintf(f, "%x\n", key.Seed())
	if err = errors.Join(err, f.Sync(), f.Close()); err != nil {
		_ = os.Remove(path)
		return nil, inFile("key file", path, err)
	}
	if folder, err := os.Open(filepath.Dir(path)); err == nil {
		_ = folder.Sync() // Not every system can.
		_ = folder.Close()
	}
	return key, nil
}
