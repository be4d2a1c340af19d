package node_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/signeddir/signeddir/internal/dacs/fake"
	"github.com/signeddir/signeddir/internal/dacs/node"
	"github.com/signeddir/signeddir/internal/testkit/fatal"
	"github.com/signeddir/signeddir/internal/testkit/need"
)

func client(t *testing.T, transport http.RoundTripper) *node.Client {
	t.Helper()
	c, err := node.New(fake.URL, transport)
	fatal.If(t, err)
	return c
}

// fixed answers every request with this text.
type fixed string

func (f fixed) RoundTrip(*http.Request) (*http.Response, error) {
	return &http.Response{StatusCode: 200, Body: io.NopCloser(strings.NewReader(string(f)))}, nil
}

// DX-SCAN-4
func TestClassify(t *testing.T) {
	read := func(name, data string) string {
		return fmt.Sprintf(`{"success":true,"owner":"o","programName":%q, "data" : %s}`, name, data)
	}
	nested := func(n int) string { return `{"a":` + strings.Repeat("[", n-1) + strings.Repeat("]", n-1) + `}` }
	sized := func(n int) string { return `{ "a": "` + strings.Repeat("x", n-8) + `"}` }
	padded := func(n int) string { return read("n", "{}") + strings.Repeat(" ", n-len(read("n", "{}"))) }
	for i, c := range []struct {
		status int
		body   string
		want   node.Code
	}{
		{404, padded(node.MaxBody + 1), node.Unavailable},
		{404, `{"success":false}`, node.Unavailable},
		{404, `{"success":false,"errorCode":"NOT_FOUND"}`, node.NotFound},
		{401, `{"errorCode":"UNAUTHORIZED"}`, node.Unavailable},
		{403, "", node.Unavailable},
		{403, `{"success":false,"errorCode":"PERMISSION_DENIED"}`, node.NotPublic},
		{200, "<html>" + padded(node.MaxBody), node.Unavailable},
		{200, read("n", `{},"storageAddress":"`+fake.Locator("b")+`"`), node.InvalidResponse},
		{200, read("n", `{},"storageAddress":"`+fake.Locator("a")+`"`), ""},
		{200, padded(node.MaxBody + 1), node.Rejected},
		{200, padded(node.MaxBody), ""},
		{500, padded(node.MaxBody + 1), node.Unavailable},
		{500, `{"errorCode":"NOT_FOUND"}`, node.Unavailable},
		{400, `{"errorCode":" program_not_found "}`, node.NotFound},
		{200, `{"errorCode":"PERMISSION_DENIED"}`, node.NotPublic},
		{429, read("n", "{}"), node.Unavailable},
		{200, `<html>`, node.InvalidResponse},
		{200, read("n", "{}") + "x", node.InvalidResponse},
		{200, read("n", "{"), node.InvalidResponse},
		{200, `{"success":"true","owner":"o","programName":"n"}`, node.InvalidResponse},
		{200, read("", "{}"), node.InvalidResponse},
		{200, read(strings.Repeat("n", 1025), "{}"), node.Rejected},
		{200, read("notes", `"text"`), ""},
		{200, read("notes", `[1e400]`), ""},
		{200, read("dacs1-x", `null`), ""},
		{200, read("dacs1-x", `[]`), node.Rejected},
		{200, read("dacs5%3Ax", `"text"`), node.Rejected},
		{200, read("n", nested(128)), ""},
		{200, read("n", nested(129)), node.Rejected},
		{200, read("n", nested(20000)), node.Rejected},
		{200, read("n", sized(262144)), ""},
		{200, read("n", sized(262145)), node.Rejected},
		{200, read("n", `{"a":1,"a":1}`), node.Rejected},
		{200, read("n", `{},"data":{}`), node.Rejected},
		{200, read("n", `{"a":"\ud800"}`), node.Rejected},
		{200, read("n", `{"a":9007199254740992}`), node.Rejected},
		{200, read("n", `{"a":1},"metadata":{"a":1,"a":1e400}`), ""},
	} {
		if _, got := node.Classify(fake.Locator("a"), c.status, strings.NewReader(c.body)); got != c.want {
			t.Errorf("case %d, %d %.70s: got %q, want %q", i, c.status, c.body, got, c.want)
		}
	}
	if _, got := node.Classify(fake.Locator("a"), 200, iotest.ErrReader(io.ErrUnexpectedEOF)); got != node.Unavailable {
		t.Errorf("a broken stream gave %q", got)
	}
}

type endless struct{ served int }

func (e *endless) Read(p []byte) (int, error) {
	e.served += len(p)
	p[0] = '{'
	return len(p), nil
}

// DX-SCAN-4
func TestCeilingIsCountedWhileStreaming(t *testing.T) {
	body := new(endless)
	if _, code := node.Classify(fake.Locator("a"), 200, body); code != node.Rejected || body.served != node.MaxBody+1 {
		t.Errorf("got %q after %d bytes", code, body.served)
	}
}

func TestRedirectsAreNotFollowed(t *testing.T) {
	s := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/elsewhere" {
			t.Error("the redirect was followed")
		}
		http.Redirect(w, r, "/elsewhere", http.StatusFound)
	}))
	defer s.Close()
	c, _ := node.New(s.URL, nil)
	defer c.Close()
	if _, code := c.Read(t.Context(), fake.Locator("a")); code != node.Unavailable {
		t.Errorf("got %q", code)
	}
}

// DX-SCAN-3
func TestMentions(t *testing.T) {
	a, b := fake.Locator("a"), fake.Locator("b")
	within := func(depth int) string {
		return fmt.Sprintf(`{"x":%s%q%s}`, strings.Repeat("[", depth-1), a, strings.Repeat("]", depth-1))
	}
	for tx, want := range map[string][]string{
		`{"to":"` + a + `","c":"{\"r\":\"` + b + a + `\"}"}`: {a, b},
		`{"c":"stor-stor-` + a[5:] + `G"}`:                   {a},
		`{"c":"` + a + `0","d":"` + a[:44] + `"}`:            nil,
		`{"` + a + `":{"k":{},"` + a + `":"` + b + `"}}`:     {b},
		`{"n":1e400,"n":"\ud800` + a + `"}`:                  {a},
		`["` + a + `"]`:                                      {a},
		within(8):                                            {a},
		within(9):                                            nil,
		within(20000):                                        nil,
	} {
		page, err := client(t, fixed(`{"response":[`+tx+`,{"id":7}],"result":200}`)).Transactions(t.Context(), node.Latest, 2)
		if err != nil || len(page) != 2 || !slices.Equal(page[0].Locators, want) || page[0].ID != 0 || page[1].ID != 7 {
			t.Errorf("%.80s: got %v, %v; want %v", tx, page, err, want)
		}
	}
}

func TestNodeCallFailures(t *testing.T) {
	for reply, ok := range map[fixed]bool{
		fake.EmptyPage: true, fake.UnknownCall: false, `{"result":200,"response":[]}`: true,
		`{"result":200,"response":null}`: false, `{"result":500,"response":[]}`: false, `{"result":"200","response":[]}`: false,
		`{"result":200,"response":{}}`: false, `{"result":200}`: false, `{"result":200,"response":[{"id":1}`: false, `[]`: false,
	} {
		if _, err := client(t, reply).Tip(t.Context()); (err == nil) != ok {
			t.Errorf("%s: error %v", reply, err)
		}
	}
}

func TestRecordedReplies(t *testing.T) {
	recorded := func(name string) string {
		text, err := os.ReadFile(need.Shared(t, "dacs/data/real/"+name))
		fatal.If(t, err)
		return string(text)
	}
	if _, err := client(t, fixed(recorded("node-not-found.json"))).Tip(t.Context()); err == nil || !strings.Contains(err.Error(), "404") {
		t.Errorf("result 404 gave %v", err)
	}
	var payment struct{ Response json.RawMessage }
	fatal.If(t, json.Unmarshal([]byte(recorded("node-transaction-873.json")), &payment))
	page, err := client(t, fixed(`{"result":200,"response":[`+string(payment.Response)+`]}`)).Transactions(t.Context(), node.Latest, 1)
	if err != nil || len(page) != 1 || page[0].ID != 0 || page[0].Locators != nil {
		t.Errorf("a payment gave %v, %v", page, err)
	}
}

// DX-DUP-3
func TestResolve(t *testing.T) {
	me, other := fake.NewAgent("me"), fake.NewAgent("other")
	const name = "dacs1:listing:x"
	for _, c := range []struct {
		what  string
		setup func(n *fake.Node, mine string)
		want  string // in the error
	}{
		{"alone", func(*fake.Node, string) {}, ""},
		{"beside another owner's", func(n *fake.Node, _ string) { n.Anchor(other.Owner, name, nil) }, ""},
		{"spelled with %3A", func(n *fake.Node, mine string) { n.Put(mine, me.Owner, "dacs1%3Alisting%3Ax", nil) }, ""},
		{"only another owner's", func(n *fake.Node, mine string) { n.Put(mine, other.Owner, name, nil) }, node.ErrAbsent.Error()},
		{"twice", func(n *fake.Node, _ string) { n.Anchor(me.Owner, name, nil) }, "several"},
		{"once in each spelling", func(n *fake.Node, _ string) { n.Anchor(me.Owner, "dacs1%3Alisting%3Ax", nil) }, "several"},
		{"among 32", func(n *fake.Node, _ string) {
			for range 31 {
				n.Anchor(other.Owner, name, nil)
			}
		}, "32 results"},
		{"beside one that fails the preflight", func(n *fake.Node, _ string) { n.Anchor(other.Owner, name, "text") }, "ARTIFACT_REJECTED"},
		{"under another name when read", func(n *fake.Node, mine string) { n.Reply(mine, 200, `{"success":true,"owner":"o","programName":"y"}`) }, "name"},
		{"with the node down", func(n *fake.Node, _ string) { n.SetDown(true) }, "down"},
	} {
		n := new(fake.Node)
		mine := n.Anchor(me.Owner, name, nil)
		c.setup(n, mine)
		got, err := client(t, n).Resolve(t.Context(), me.Claim, name)
		if c.want == "" && got != mine || c.want != "" && (err == nil || !strings.Contains(err.Error(), c.want)) {
			t.Errorf("%s: got %q, %v", c.what, got, err)
		}
	}
	for _, response := range []string{`[` + strings.Repeat(" ", node.MaxBody) + `]`, `null`, `[{"programName":"n","storageAddress":"../x"}]`} {
		if _, err := client(t, fixed(`{"result":200,"response":`+response+`}`)).Resolve(t.Context(), me.Claim, "n"); err == nil || errors.Is(err, node.ErrAbsent) {
			t.Errorf("search reply %.50q: error %v, want indeterminate", response, err)
		}
	}
}
