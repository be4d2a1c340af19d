package dacs

import (
	"crypto/ed25519"
	"encoding/base64"
	"encoding/hex"
	"strings"

	voi "github.com/oasisprotocol/curve25519-voi/primitives/ed25519"
)

const claimPrefix = "did:demos:agent:"

// ParseClaim returns the canonical spelling of a claim: "did:demos:agent:" and
// an Ed25519 public key in lowercase hex. Only "did" may be in another case.
func ParseClaim(s string) (claim string, ok bool) {
	if len(s) != len(claimPrefix)+64 || !strings.EqualFold(s[:3], "did") ||
		s[3:len(claimPrefix)] != claimPrefix[3:] || !isHex(s[len(claimPrefix):], 64) {
		return "", false
	}
	return "did" + s[3:], true
}

// CanonOwner returns the form in which storage owners and claims are compared:
// "0x" and the 64 hex digits that s ends in, or else all of s, in lowercase.
func CanonOwner(s string) string {
	if len(s) >= 64 {
		if digits := strings.ToLower(s[len(s)-64:]); isHex(digits, 64) {
			return "0x" + digits
		}
	}
	return strings.ToLower(s)
}

// OwnerClaim returns the claim of a storage owner, or "" if it names no key.
func OwnerClaim(owner string) string {
	if digits, ok := strings.CutPrefix(CanonOwner(owner), "0x"); ok && isHex(digits, 64) {
		return claimPrefix + digits
	}
	return ""
}

// IsLocator reports whether s is the native address of a storage program.
func IsLocator(s string) bool { return strings.HasPrefix(s, "stor-") && isHex(s[5:], 40) }

// cf4 escapes one segment of a logical address (rule CF-4).
var cf4 = strings.NewReplacer(":", "%3A", "?", "%3F", "&", "%26", "=", "%3D", "%", "%25")

// isHex reports whether s is n lowercase hex digits.
func isHex(s string, n int) bool {
	for i := range len(s) {
		if c := s[i]; (c < '0' || c > '9') && (c < 'a' || c > 'f') {
			return false
		}
	}
	return len(s) == n
}

// claimOf returns the string v, spelled canonically if it is a claim.
func claimOf(v any) string {
	if claim, ok := ParseClaim(str(v)); ok {
		return claim
	}
	return str(v)
}

// A keyring returns the key of a claim, or nil.
type keyring func(claim string) ed25519.PublicKey

func embeddedKey(claim string) ed25519.PublicKey {
	if _, ok := ParseClaim(claim); !ok {
		return nil
	}
	key, _ := hex.DecodeString(claim[len(claimPrefix):])
	return key
}

// verifyOptions give the verdicts of crypto/ed25519, which is slower.
var verifyOptions = &voi.Options{Verify: voi.VerifyOptionsStdLib}

func verify(key ed25519.PublicKey, message string, signature []byte) bool {
	return len(key) == ed25519.PublicKeySize && voi.VerifyWithOptions(voi.PublicKey(key), []byte(message), signature, verifyOptions)
}

// verifyEntry checks a signature object, {algorithm, value}.
func verifyEntry(key ed25519.PublicKey, message string, entry Object) bool {
	return entry["algorithm"] == "ed25519" && verify(key, message, lenientSignature(entry["value"]))
}

// lenientSignature decodes hex, after any number of "0x", or any base64.
func lenientSignature(v any) []byte {
	digits := str(v)
	for strings.HasPrefix(digits, "0x") || strings.HasPrefix(digits, "0X") {
		digits = digits[2:]
	}
	if b, err := hex.DecodeString(digits); err == nil && len(b) == ed25519.SignatureSize {
		return b
	}
	text := strings.ReplaceAll(strings.ReplaceAll(strings.TrimSuffix(str(v), "=="), "+", "-"), "/", "_")
	b, err := base64.RawURLEncoding.DecodeString(text)
	if err != nil || len(text) != 86 {
		return nil
	}
	return b
}

// strictSignature decodes the one spelling that rule SIG-6 allows.
func strictSignature(v any) []byte {
	b, err := base64.RawURLEncoding.DecodeString(str(v))
	if err != nil || base64.RawURLEncoding.EncodeToString(b) != str(v) {
		return nil
	}
	return b
}
