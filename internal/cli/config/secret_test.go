package config_test

import (
	"strings"
	"testing"

	"github.com/signeddir/signeddir/impl/client"
	"github.com/signeddir/signeddir/internal/cli/config"
)

// However a peer is mistyped, it is refused, and its password is not shown.
func TestMistypedPeerKeepsItsPassword(t *testing.T) {
	for _, peers := range []string{
		`["htps://user:hunter2@relay.example"]`,
		`["user:hunter2@relay.example"]`,
		`["https:/user:hunter2@relay.example"]`,
		`["https//user:hunter2@relay.example"]`,
		`["https://https://user:hunter2@relay.example"]`,
		`["https://user:hunter2.relay.example"]`,
		`["https://user:12/hunter2@relay.example"]`,
		`["https://user:hunter2#@relay.example"]`,
		`["relay.example/?token=hunter2"]`,
		`"https://user:hunter2@relay.example"`,
		`[{"url": "https://user:hunter2@relay.example"}]`,
		`[["https://a:hunter2@a.example", "https://b:hunter2@b.example"]]`,
	} {
		c, err := config.Parse([]byte(`{"signedDirectory": {"peers": ` + peers + `}}`))
		if err == nil {
			_, err = client.New(c.Peers[0], client.Options{})
		}
		if err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: %v", peers, err)
		}
	}
}
