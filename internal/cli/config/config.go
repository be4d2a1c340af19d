// Package config reads what users bring to the signeddir command: a relay's
// configuration ([Load]), a key ([LoadKey]), saved records
// ([NewRecordReader]), and times typed as flags. Files may be UTF-8, or UTF-16
// with its mark, with any line ending. Every error names its cause, and is safe
// to print.
package config

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"reflect"
	"strings"

	"github.com/signeddir/signeddir/internal/text/jsonobject"
	"github.com/signeddir/signeddir/internal/text/printable"
	"github.com/signeddir/signeddir/internal/text/textfile"
	"github.com/signeddir/signeddir/wire"
)

// A Config is the signedDirectory object of a configuration file.
type Config struct {
	Settings          wire.Settings
	Policy            wire.Policy
	Limits            wire.Limits
	Peers             []string
	TrustedProxies    []netip.Prefix
	TrustedHiveRelays []wire.PublicKey
	TrustedBridges    []wire.PublicKey
}

// Default is what an empty file says: the defaults, which are not enabled.
func Default() Config {
	s := wire.DefaultSettings()
	return Config{Settings: s, Policy: wire.DefaultPolicy(s), Limits: wire.DefaultLimits()}
}

// Load is Parse of a file.
func Load(path string) (Config, error) { return load(path, nil) }

func load(path string, running *wire.Settings) (Config, error) {
	data, err := readFile(path, 64<<20) // Half a million keys fit.
	var c Config
	if err == nil {
		c, err = parse(data, running)
	}
	return c, inFile("config", path, err)
}

// Parse reads a configuration. It ignores other top-level keys, and refuses an
// unknown key or an impossible value inside signedDirectory (SET-1).
func Parse(data []byte) (Config, error) { return parse(data, nil) }

// parse gives the policy for a relay that is running on other settings, if
// running is not nil.
func parse(data []byte, running *wire.Settings) (Config, error) {
	const section = "signedDirectory"
	data = textfile.Decode(data)
	if err := checkSyntax(data); err != nil {
		return Config{}, err
	}
	top, ok := jsonobject.Split(data)
	if !ok {
		return Config{}, mustBe("the file", "a JSON object", data)
	}
	c, seen := Default(), false
	for _, m := range top {
		if m.Name != section {
			continue
		}
		if seen {
			return Config{}, errors.New(section + " is given twice")
		}
		seen = true
		if string(m.Value) != "null" {
			if err := readObject(section, m.Value, c.readers()); err != nil {
				return Config{}, err
			}
		}
	}
	if running != nil && !seen { // It would unblock and unpin everyone, and is more likely a slip.
		return Config{}, errors.New("the file has no " + section + " object")
	}
	if err := c.Settings.Validate(); err != nil {
		return Config{}, errors.New(section + "." + printable.Cut(err.Error(), 200))
	}
	if err := finishPolicy(&c.Policy, c.Settings, running); err != nil {
		return Config{}, fmt.Errorf("%s.%w", section, err)
	}
	if err := c.Limits.Validate(); err != nil {
		return Config{}, fmt.Errorf("%s.limits.%w", section, err)
	}
	return c, nil
}

const (
	aKey    = "a key of 64 hex digits"
	aPrefix = `an address or a prefix, such as "10.0.0.0/8"`
)

func (c *Config) readers() map[string]reader {
	r := fieldReaders(&c.Settings)
	addPolicyReaders(r, &c.Policy)
	r["limits"] = func(name string, value json.RawMessage) error {
		return readObject(name, value, fieldReaders(&c.Limits))
	}
	r["peers"] = listReader(&c.Peers, "a relay's base URL, such as \"https://relay.example\"", parsePeer)
	r["trustedProxies"] = listReader(&c.TrustedProxies, aPrefix, parsePrefix)
	r["trustedHiveRelays"] = listReader(&c.TrustedHiveRelays, aKey, parsePublicKey)
	r["trustedBridges"] = listReader(&c.TrustedBridges, aKey, parsePublicKey)
	return r
}

func parsePublicKey(text string) (wire.PublicKey, bool) {
	key, err := wire.ParsePublicKey(text)
	return key, err == nil
}

// fieldReaders returns a reader for each field of a struct, by its JSON name.
func fieldReaders(pointer any) map[string]reader {
	r := map[string]reader{}
	for field, value := range reflect.ValueOf(pointer).Elem().Fields() {
		r[field.Tag.Get("json")] = scalarReader(value.Addr().Interface())
	}
	return r
}

// parsePeer looks only at the scheme: whoever dials checks the rest.
func parsePeer(text string) (string, bool) {
	scheme, rest, _ := strings.Cut(text, "://")
	switch strings.ToLower(scheme) {
	case "http", "https", "ws", "wss":
		return text, rest != ""
	}
	return "", false
}

// parsePrefix unmaps IPv4-mapped addresses, as the relay does with its clients'.
func parsePrefix(text string) (netip.Prefix, bool) {
	if a, err := netip.ParseAddr(text); err == nil {
		a = a.Unmap()
		return netip.PrefixFrom(a, a.BitLen()), true
	}
	p, err := netip.ParsePrefix(text)
	if err == nil && p.Addr().Is4In6() && p.Bits() >= 96 {
		p = netip.PrefixFrom(p.Addr().Unmap(), p.Bits()-96)
	}
	return p.Masked(), err == nil
}
