package main

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/signeddir/signeddir/internal/dacs/fake"
	"github.com/signeddir/signeddir/internal/testkit/need"
)

func TestMain(m *testing.M) { testscript.Main(m, map[string]func(){"dacs-indexer": main}) }

// scripts gives each script the demo's chain at $NODE, its registrations in
// demo.json, and one of its sellers as $SELLER.
func scripts(dir string, env ...string) testscript.Params {
	return testscript.Params{
		Dir:  dir,
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"node": nodeCmd, "status": statusCmd, "await": awaitCmd, "http": httpCmd},
		Setup: func(e *testscript.Env) error {
			node, registrations := fake.Demo()
			server := httptest.NewServer(node)
			e.Defer(server.Close)
			e.Values["node"] = node
			e.Vars = append(append(e.Vars, env...), "NODE="+server.URL, "SELLER="+registrations[0]["primaryClaim"].(string))
			text, err := json.Marshal(registrations)
			if err != nil {
				return err
			}
			return os.WriteFile(e.WorkDir+"/demo.json", text, 0o600)
		},
	}
}

func TestScripts(t *testing.T) { testscript.Run(t, scripts("testdata/script")) }

func TestImportScript(t *testing.T) {
	testscript.Run(t, scripts("testdata/import", "UPSTREAM="+need.Shared(t, "dacs/data/generated/chain-directory-schema8.sqlite")))
}

// node down|up, node anchor OWNER NAME, node spoil LOCATOR, or node deal, which
// anchors one whose text is hostile and sets $BUYER_COPY and $SELLER_COPY.
func nodeCmd(ts *testscript.TestScript, _ bool, args []string) {
	switch node := ts.Value("node").(*fake.Node); args[0] {
	case "anchor":
		node.Anchor(args[1], args[2], nil)
	case "spoil":
		node.Overwrite(args[1], nil)
	case "deal":
		const hostile = "\x1b[2J\u009b\u202e\r\nforged\n"
		job := fake.Job{ID: hostile, Buyer: fake.NewAgent("buyer"), Seller: fake.NewAgent("seller")}
		refs := node.AnchorDeal(job)
		node.Anchor(job.Seller.Owner, "dacsx:delivery:"+job.ID, map[string]any{hostile: hostile})
		node.Pad(2)
		ts.Setenv("BUYER_COPY", refs.BuyerCopy)
		ts.Setenv("SELLER_COPY", refs.SellerCopy)
	default:
		node.SetDown(args[0] == "down")
	}
}

// status N ARG... runs dacs-indexer, which must exit with N.
func statusCmd(ts *testscript.TestScript, _ bool, args []string) {
	if err := ts.Exec("dacs-indexer", args[1:]...); err == nil || err.Error() != "exit status "+args[0] {
		ts.Fatalf("got %v, want exit status %s", err, args[0])
	}
}

// await FILE REGEXP waits for a match, and sets $MATCH to its last group.
func awaitCmd(ts *testscript.TestScript, _ bool, args []string) {
	var text []byte
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		text, _ = os.ReadFile(ts.MkAbs(args[0]))
		if m := regexp.MustCompile(args[1]).FindSubmatch(text); m != nil {
			ts.Setenv("MATCH", string(m[len(m)-1]))
			return
		}
	}
	ts.Fatalf("no match for %s in:\n%s", args[1], text)
}

// http URL [BODY] gets or posts, with $DACS_ADMIN_TOKEN, and prints the answer.
func httpCmd(ts *testscript.TestScript, neg bool, args []string) {
	method := http.MethodGet
	if len(args) > 1 {
		method = http.MethodPost
	}
	req, err := http.NewRequest(method, args[0], strings.NewReader(strings.Join(args[1:], "")))
	ts.Check(err)
	req.Header.Set("Authorization", "Bearer "+ts.Getenv("DACS_ADMIN_TOKEN"))
	res, err := http.DefaultClient.Do(req)
	ts.Check(err)
	defer res.Body.Close()
	_, err = io.Copy(ts.Stdout(), res.Body)
	ts.Check(err)
	if (res.StatusCode != http.StatusOK) != neg {
		ts.Fatalf("status %s", res.Status)
	}
}
