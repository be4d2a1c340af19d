package config

import (
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/signeddir/signeddir/internal/testkit/fatal"
	"github.com/signeddir/signeddir/wire"
)

func TestPOL1PolicyIsRead(t *testing.T) {
	key := func(first string) string { return `"` + first + strings.Repeat("0", 62) + `"` }
	for members, want := range map[string]wire.Policy{
		`"enabled": true`:       {ReservedEntries: 2000, NetworkShare: 4},
		`"maxTotalEntries": 14`: {ReservedEntries: 2, NetworkShare: 4},
		`"reservedEntries": 0`:  {NetworkShare: 4},
		`"allowedAuthors": []`:  {ReservedEntries: 2000, NetworkShare: 4, AllowedAuthors: []wire.PublicKey{}},
		`"reservedEntries": 20000, "networkShare": 1, "maxTotalEntries": 20000, "pinnedAuthors": [` + key("ab") + `],
		 "blockedAuthors": [` + key("CD") + `], "allowedAuthors": [` + key(" ef") + `], "blockedSources": ["::ffff:192.0.2.1", "2001:db8::1/32"]`: {
			ReservedEntries: 20000, NetworkShare: 1,
			PinnedAuthors: []wire.PublicKey{{0xab}}, BlockedAuthors: []wire.PublicKey{{0xcd}}, AllowedAuthors: []wire.PublicKey{{0xef}},
			BlockedSources: []netip.Prefix{netip.MustParsePrefix("192.0.2.1/32"), netip.MustParsePrefix("2001:db8::/32")},
		},
	} {
		for form, data := range saved(`{"signedDirectory": {` + members + `}}`) {
			if got, err := Parse(data); err != nil || !reflect.DeepEqual(got.Policy, want) {
				t.Errorf("%s as %s: got %+v, %v", members, form, got.Policy, err)
			}
		}
	}
	for members, says := range map[string]string{
		`"reservedEntries": 11, "maxTotalEntries": 10`: "signedDirectory.reservedEntries must be a whole number from 0 to maxTotalEntries (10)",
		`"blockedAuthors": [` + key("ab") + `, "abc"]`: "signedDirectory.blockedAuthors[1] must be a key of 64 hex digits",
		`"blockedAuthors": ` + key("ab"):               "signedDirectory.blockedAuthors must be an array",
		`"blockedSources": ["example.com"]`:            "signedDirectory.blockedSources[0] must be an address or a prefix",
	} {
		_, err := Parse([]byte(`{"signedDirectory": {` + members + `}}`))
		wantError(t, members, err, says)
	}
}

func TestAHundredThousandKeysFit(t *testing.T) {
	keys := make([]string, 100_000)
	for i := range keys {
		keys[i] = fmt.Sprintf(`      "%064x"`, i)
	}
	path := filepath.Join(t.TempDir(), "config.json")
	text := `{"signedDirectory": {"blockedAuthors": [` + strings.Join(keys, ",\n") + `]}}`
	fatal.If(t, os.WriteFile(path, []byte(text), 0o600))
	if c, err := Load(path); err != nil || len(c.Policy.BlockedAuthors) != len(keys) {
		t.Errorf("got %d keys, %v", len(c.Policy.BlockedAuthors), err)
	}
}

func TestReloadSuitsTheRunningRelay(t *testing.T) {
	path := filepath.Join(t.TempDir(), "config.json")
	reload := func(text string) (Config, []string, error) {
		fatal.If(t, os.WriteFile(path, []byte(text), 0o600))
		return Reload(path, Default())
	}
	c, restart, err := reload(`{"signedDirectory": {"maxTotalEntries": 1e6, "limits": {"maxSources": 1}, "trustedProxies": ["::1"],
		"networkShare": 9, "peers": ["http://a.example"]}}`)
	if want := "[maxTotalEntries limits.maxSources trustedProxies]"; err != nil || fmt.Sprint(restart) != want {
		t.Errorf("got %v, %v; want %s", restart, err, want)
	}
	if c.Policy.ReservedEntries != 2000 || c.Policy.NetworkShare != 9 {
		t.Errorf("the default reserve is not a fifth of the running cap: %+v", c.Policy)
	}
	for text, says := range map[string]string{
		`{"signeddirectory": {}}`: "no signedDirectory object",
		`{"signedDirectory": {"maxTotalEntries": 1e6, "reservedEntries": 1e5}}`: "reservedEntries must be a whole number from 0 to maxTotalEntries (10000)",
		`{"signedDirectory": {"maxTotalEntries": 10, "reservedEntries": 11}}`:   "reservedEntries must be a whole number from 0 to maxTotalEntries (10)",
	} {
		_, _, err := reload(text)
		wantError(t, text, err, says)
	}
}
