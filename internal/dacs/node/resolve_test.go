package node_test

import (
	"crypto/ed25519"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/signeddir/signeddir/internal/dacs/fake"
	"github.com/signeddir/signeddir/internal/dacs/node"
)

// DX-DUP-3
func TestSearchInItsOtherForms(t *testing.T) {
	me := fake.NewAgent("me")
	for _, form := range []string{"GET", "gcr_routine", "none"} {
		for _, unknown := range []string{fake.UnknownCall, `{"result":200,"response":"{ error: \"Unknown message\"}"}`} {
			chain := new(fake.Node)
			mine := chain.Anchor(me.Owner, "a b&c", nil)
			found := func(name string) string {
				if name != "a b&c" {
					return "[]"
				}
				return fmt.Sprintf(`[{"storageAddress":%q,"programName":%q}]`, mine, name)
			}
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				var call struct {
					Method string
					Params [1]struct{ Params [1]string }
				}
				_ = json.NewDecoder(r.Body).Decode(&call) // A GET has no body.
				switch {
				case r.URL.Path == "/storage-program/search" && form == "GET":
					fmt.Fprintf(w, `{"success":true,"programs":%s}`, found(r.FormValue("q")))
				case r.Method == http.MethodGet:
					chain.ServeHTTP(w, r)
				case call.Method == form && authenticated(r.Header):
					fmt.Fprintf(w, `{"result":200,"response":%s}`, found(call.Params[0].Params[0]))
				default:
					fmt.Fprint(w, unknown)
				}
			}))
			c, _ := node.New(server.URL, nil)
			got, err := c.Resolve(t.Context(), me.Claim, "a b&c")
			_, missing := c.Resolve(t.Context(), me.Claim, "missing")
			if known := form != "none"; (got == mine) != known || errors.Is(missing, node.ErrAbsent) != known || errors.Is(err, node.ErrAbsent) {
				t.Errorf("%s: got %q, %v, and for a missing name %v", form, got, err, missing)
			}
			if _, err := c.Resolve(t.Context(), me.Claim, "name "); err == nil || errors.Is(err, node.ErrAbsent) {
				t.Errorf("%s: a name that the node would trim gave %v", form, err)
			}
			c.Close()
			server.Close()
		}
	}
}

func authenticated(h http.Header) bool {
	key, _ := hex.DecodeString(strings.TrimPrefix(h.Get("identity"), "ed25519:0x"))
	signature, _ := hex.DecodeString(strings.TrimPrefix(h.Get("signature"), "0x"))
	sum := sha256.Sum256([]byte(h.Get("identity") + ":" + h.Get("timestamp")))
	return len(key) == ed25519.PublicKeySize && ed25519.Verify(key, []byte(hex.EncodeToString(sum[:])), signature)
}
