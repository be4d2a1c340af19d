package config

import (
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"sync"

	"github.com/signeddir/signeddir/internal/text/printable"
	"github.com/signeddir/signeddir/internal/text/textfile"
)

// LoadTLS returns a server's configuration for a certificate chain and its key,
// in PEM files. It reads them again when they change, so a renewal needs no
// restart. While they do not make a pair, the last good one is served.
func LoadTLS(certPath, keyPath string, log *slog.Logger) (*tls.Config, error) {
	var mu sync.Mutex // guards seen and current
	seen := stamp(certPath) + stamp(keyPath)
	current, err := loadPair(certPath, keyPath)
	if err != nil {
		return nil, err
	}
	return &tls.Config{GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
		mu.Lock()
		defer mu.Unlock()
		if now := stamp(certPath) + stamp(keyPath); now != seen {
			seen = now
			if pair, err := loadPair(certPath, keyPath); err != nil {
				log.Warn("the changed TLS certificate is not usable; serving the one before", "error", err)
			} else {
				current = pair
				log.Info("loaded the changed TLS certificate", "file", certPath)
			}
		}
		return current, nil
	}}, nil
}

// stamp changes when the file does.
func stamp(path string) string {
	info, err := os.Stat(path)
	if err != nil {
		return "absent;"
	}
	return fmt.Sprint(info.ModTime().UnixNano(), info.Size(), ";")
}

func loadPair(certPath, keyPath string) (*tls.Certificate, error) {
	cert, err := readFile(certPath, 1<<20)
	if err != nil {
		return nil, inFile("TLS certificate", certPath, err)
	}
	key, err := readFile(keyPath, 1<<20)
	if err != nil {
		return nil, inFile("TLS key", keyPath, err)
	}
	pair, err := tls.X509KeyPair(textfile.Decode(cert), textfile.Decode(key))
	if err != nil {
		return nil, errors.New(printable.String(fmt.Sprintf("TLS certificate %s and key %s: %v", certPath, keyPath, err)))
	}
	return &pair, nil
}
