package config

import (
	"bytes"
	"crypto/ecdh"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/rsa"
	"crypto/x509"
	"encoding/hex"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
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

const makeOne = `make a key with "signeddir keygen"`

// ParseKey reads an Ed25519 secret key: a seed in hex, libsodium's seed and
// public key in hex, or PKCS #8 as OpenSSL writes it. Its errors say what else
// the data is, and quote nothing of a secret.
func ParseKey(data []byte) (ed25519.PrivateKey, error) {
	if _, err := x509.ParsePKCS8PrivateKey(data); err == nil {
		return fromPKCS8(data)
	}
	if _, err := x509.ParsePKIXPublicKey(data); err == nil {
		return nil, errors.New("it is a public key, and signing needs the secret key")
	}
	text := strings.TrimSpace(string(textfile.Decode(data)))
	switch {
	case text == "":
		return nil, errors.New("it is empty; " + makeOne)
	case strings.Contains(text, "-----BEGIN"):
		return fromPEM(text)
	case sshPublicKey.MatchString(text):
		return nil, errors.New("it is an SSH public key, and signing needs a secret key; " + makeOne)
	case strings.HasPrefix(text, "PuTTY-User-Key-File"):
		return nil, errLoginKey
	}
	return fromHex(strings.TrimPrefix(strings.ToLower(text), "0x"))
}

var (
	sshPublicKey = regexp.MustCompile(`^(sk-)?(ssh|ecdsa)-\S+ AAAA`)
	lineBreak    = regexp.MustCompile(`\s*[\r\n]\s*`)

	errLoginKey = errors.New("it is an SSH login key, and a directory key must sign nothing else; " + makeOne)
)

func fromHex(text string) (ed25519.PrivateKey, error) {
	const want = "a key file holds an Ed25519 secret key, as 64 or 128 hex digits or in PEM"
	if other := strings.IndexFunc(text, func(r rune) bool { return !strings.ContainsRune("0123456789abcdef", r) }); other >= 0 {
		return nil, fmt.Errorf("character %d is not a hex digit; %s", other+1, want)
	}
	if len(text) != 2*ed25519.SeedSize && len(text) != 2*ed25519.PrivateKeySize {
		return nil, fmt.Errorf("it has %d hex digits; %s", len(text), want)
	}
	given, _ := hex.DecodeString(text)
	key := ed25519.NewKeyFromSeed(given[:ed25519.SeedSize])
	if !bytes.HasPrefix(key, given) {
		return nil, errors.New("it has 128 hex digits, but the second half is not the public key of the first, as it is in libsodium's secret keys")
	}
	return key, nil
}

// fromPEM reads the one secret key among the blocks, which may also hold its
// public key, parameters or a certificate.
func fromPEM(text string) (ed25519.PrivateKey, error) {
	var secrets []*pem.Block
	kind := ""
	rest := []byte(lineBreak.ReplaceAllString(text, "\n")) // Pasting often indents it.
	for block, rest := pem.Decode(rest); block != nil; block, rest = pem.Decode(rest) {
		kind = block.Type
		if strings.HasSuffix(kind, "PRIVATE KEY") {
			secrets = append(secrets, block)
		}
	}
	if len(secrets) > 1 {
		return nil, fmt.Errorf("it holds %d secret keys; keep one", len(secrets))
	} else if len(secrets) == 1 {
		kind = secrets[0].Type
	}
	switch kind {
	case "PRIVATE KEY":
		return fromPKCS8(secrets[0].Bytes)
	case "ENCRYPTED PRIVATE KEY":
		return nil, errors.New("it is encrypted; write it without its password by: openssl pkey -in FILE -out seller.key")
	case "OPENSSH PRIVATE KEY":
		return nil, errLoginKey
	case "RSA PRIVATE KEY", "EC PRIVATE KEY", "DSA PRIVATE KEY":
		return nil, otherAlgorithm(strings.Fields(kind)[0])
	case "PUBLIC KEY", "RSA PUBLIC KEY", "CERTIFICATE":
		return nil, fmt.Errorf("it is a %s, and signing needs the secret key", strings.ToLower(kind))
	}
	if strings.Contains(text, "-----BEGIN PGP") {
		return nil, errors.New("it is a PGP key or message; " + makeOne)
	}
	return nil, errors.New("it is in PEM form, but holds no whole PRIVATE KEY block")
}

func fromPKCS8(der []byte) (ed25519.PrivateKey, error) {
	parsed, _ := x509.ParsePKCS8PrivateKey(der)
	switch key := parsed.(type) {
	case ed25519.PrivateKey:
		return key, nil
	case *rsa.PrivateKey:
		return nil, otherAlgorithm("RSA")
	case *ecdsa.PrivateKey:
		return nil, otherAlgorithm("EC (ECDSA)")
	case *ecdh.PrivateKey:
		return nil, otherAlgorithm("X25519")
	}
	return nil, errors.New("it is damaged, or a key of another algorithm than Ed25519, such as Ed448 or secp256k1; " + makeOne)
}

func otherAlgorithm(name string) error {
	return fmt.Errorf("it is a key of the algorithm %s, and records need Ed25519; %s", name, makeOne)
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
