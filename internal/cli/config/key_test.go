package config

import (
	"crypto/ecdh"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/hex"
	"encoding/pem"
	"fmt"
	"strings"
	"testing"
)

var testSeed = strings.Repeat("a1", 32)

func asPEM(kind string, der []byte) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
}

func asPKCS8(key any, err error) string {
	der, marshalErr := x509.MarshalPKCS8PrivateKey(key)
	if err != nil || marshalErr != nil {
		panic(fmt.Sprint(err, marshalErr))
	}
	return asPEM("PRIVATE KEY", der)
}

func TestKeysAsUsersBringThem(t *testing.T) {
	der, _ := hex.DecodeString("302e020100300506032b657004220420" + testSeed) // RFC 8410
	want, block := ed25519.NewKeyFromSeed(der[16:]), asPEM("PRIVATE KEY", der)
	for _, text := range []string{
		testSeed, "\n  " + strings.ToUpper(testSeed) + " \t\n\n", "0x" + testSeed + "\n", hex.EncodeToString(want) + "\n",
		block, "  " + strings.ReplaceAll(block, "\n", " \n\n  "), asPEM("PUBLIC KEY", der) + block + "ED25519 Private-Key:\npriv:\n",
	} {
		for form, data := range saved(text) {
			if key, err := ParseKey(data); err != nil || !key.Equal(want) {
				t.Errorf("%q as %s: %v", text, form, err)
			}
		}
	}
	if key, err := ParseKey(der); err != nil || !key.Equal(want) {
		t.Errorf("in DER: %v", err)
	}
}

func TestWhatIsNoKeyIsNamed(t *testing.T) {
	secret := []byte(testSeed)
	public, key, err := ed25519.GenerateKey(nil)
	publicDER, _ := x509.MarshalPKIXPublicKey(public)
	for says, text := range map[string]string{
		"empty":              "\n",
		"62 hex digits":      testSeed[2:],
		"66 hex digits":      testSeed + "00",
		"not the public key": testSeed + testSeed,
		"character 65":       testSeed + "\n" + testSeed,
		"no whole":           "-----BEGIN PRIVATE KEY-----",
		"2 secret keys":      strings.Repeat(asPKCS8(key, err), 2),
		"encrypted":          asPEM("ENCRYPTED PRIVATE KEY", secret),
		"is a public key":    asPEM("PUBLIC KEY", secret),
		"needs the secret":   string(publicDER),
		"is a certificate":   asPEM("CERTIFICATE", secret),
		"SSH login key":      asPEM("OPENSSH PRIVATE KEY", secret),
		"SSH public key":     "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5 me@host",
		"algorithm RSA":      asPKCS8(rsa.GenerateKey(rand.Reader, 1024)),
		"ECDSA":              asPKCS8(ecdsa.GenerateKey(elliptic.P256(), rand.Reader)),
		"algorithm EC,":      asPEM("EC PARAMETERS", secret) + asPEM("EC PRIVATE KEY", secret),
		"X25519":             asPKCS8(ecdh.X25519().GenerateKey(rand.Reader)),
		"damaged":            asPEM("PRIVATE KEY", secret),
	} {
		_, err := ParseKey([]byte(text))
		wantError(t, text, err, says)
		if strings.Contains(fmt.Sprint(err), "a1a1") {
			t.Errorf("the error quotes the secret: %v", err)
		}
	}
}
