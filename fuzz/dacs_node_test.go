package fuzz

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"math"
	"net/http"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/signeddir/signeddir/internal/dacs/fake"
	"github.com/signeddir/signeddir/internal/dacs/node"
	"github.com/signeddir/signeddir/internal/testkit/fatal"
	"github.com/signeddir/signeddir/wire/dacs"
)

// FuzzDACSNodeReply gives one reply to each of the client's three readers, which
// stream, and compares them with readers that hold the whole tree (DX-SCAN-3,
// DX-SCAN-4, DX-DUP-3).
func FuzzDACSNodeReply(f *testing.F) {
	a, b := fake.Locator("a"), fake.Locator("b")
	const program = `{"success":true,"owner":"0xAB","programName":"dacs1%3Ax","data":`
	for _, body := range []string{
		program + `{"a":[1,"e\u0301"],"signature":{}}}`, program + `null}`, program + `[1]}`, program + `{"a":1,"a":2}}`,
		program + `{"a":1e400}}`, program + `{"a":1e20}}`, program + `{"a":"\ud800"}}`, program + `{},"data":{}}`,
		program + strings.Repeat(`{"a":`, 129) + "1" + strings.Repeat("}", 130),
		`{"errorCode":" not_found "}`, `{"errorCode":"UNAUTHORIZED"}`, `<html>`, ``,
		`{"result":200,"response":[{"id":2,"to":"` + a + `","content":"{\"x\":\"` + b + `\"}"},{"id":1.5,"` + a + `":"` + b + `0"},"` + a + `"]}`,
		`{"response":[{"id":1,"a":[[[[[[["` + a + `",["` + b + `"]]]]]]]]}],"result":200}`,
		fake.EmptyPage, fake.UnknownCall, `{"result":200,"response":null}`, `{"result":500,"response":[]}`, `{"result":200,"response":[]}`,
		`{"result":200,"response":[{"storageAddress":"` + a + `","programName":"name"}]}`,
	} {
		f.Add(uint16(0), []byte(body))
	}
	for _, status := range []uint16{302, 401, 404, 429, 503} {
		f.Add(status-200, []byte(program+`{}}`))
	}
	f.Fuzz(func(t *testing.T, above200 uint16, body []byte) {
		status := 200 + int(above200)%400
		dacsCheckRead(t, status, body)

		client, err := node.New(fake.URL, dacsReply{status, body})
		fatal.If(t, err)
		page, pageErr := client.Transactions(t.Context(), node.Latest, 100)
		locator, searchErr := client.Resolve(t.Context(), dacsSeller.Owner, "name")
		for _, tx := range page {
			if tx.ID < 0 || tx.ID >= 1<<53 || slices.ContainsFunc(tx.Locators, func(l string) bool { return !dacs.IsLocator(l) }) {
				t.Fatalf("an impossible transaction: %+v", tx)
			}
		}
		tree, plain := dacsReferenceParse(body)
		if !plain {
			// Whatever a stranger puts into a transaction, its page stays readable.
			wrapped := dacsReply{200, slices.Concat([]byte(`{"result":200,"response":[{"content":`), body, []byte(`,"id":7}]}`))}
			client, _ = node.New(fake.URL, wrapped)
			if tip, err := client.Tip(t.Context()); json.Valid(body) && tip != 7 {
				t.Fatalf("a transaction's content hides its page: %d, %v", tip, err)
			}
			return
		}
		reply, _ := tree.(dacs.Object)
		response, answered := reply["response"]
		items, isList := response.([]any)
		good := status/100 == 2 && reply["result"] == 200.0 && answered
		empty := status/100 == 2 && reply["result"] == 404.0 && reply["extra"] == "No transactions found"
		if empty {
			items = nil
		}
		if want := good && isList || empty; want != (pageErr == nil) {
			t.Fatalf("Transactions: %v, but the reply is a page: %v", pageErr, want)
		}
		if pageErr == nil && len(page) != len(items) {
			t.Fatalf("%d transactions of %d", len(page), len(items))
		}
		for i, tx := range page {
			o, _ := items[i].(dacs.Object)
			id, _ := o["id"].(float64)
			if id < 1 || id >= 1<<53 || id != math.Trunc(id) {
				id = 0
			}
			want := slices.Compact(slices.Sorted(slices.Values(dacsMentions(items[i], 0))))
			if tx.ID != int64(id) || !slices.Equal(slices.Sorted(slices.Values(tx.Locators)), want) {
				t.Fatalf("transaction %d is %+v, want id %v and %v", i, tx, id, want)
			}
		}

		// Every storage read gives the seller's program, so only the search decides.
		var named []any
		for _, item := range items {
			if o, _ := item.(dacs.Object); o["programName"] == "name" {
				named = append(named, o["storageAddress"])
			}
		}
		switch complete := good && isList && len(items) < 32; {
		case searchErr == nil && (!complete || len(named) == 0 || slices.ContainsFunc(named, func(l any) bool { return l != locator })):
			t.Fatalf("present at %s, from the results %v", locator, named)
		case errors.Is(searchErr, node.ErrAbsent) && (!complete || len(named) > 0):
			t.Fatalf("absent, from the results %v", named)
		}
	})
}

// dacsReply is the answer to every node call.
type dacsReply struct {
	status int
	body   []byte
}

func (r dacsReply) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.Method == http.MethodGet {
		r = dacsReply{200, []byte(`{"success":true,"owner":"` + dacsSeller.Owner + `","programName":"name"}`)}
	}
	return &http.Response{StatusCode: r.status, Body: io.NopCloser(bytes.NewReader(r.body))}, nil
}

var (
	dacsMention  = regexp.MustCompile(`stor-[0-9a-f]*`)
	dacsReserved = regexp.MustCompile(`^dacs[0-9]+(:|-|%3A)`)
)

func dacsMentions(v any, depth int) (locators []string) {
	if s, ok := v.(string); ok && depth <= 8 {
		return slices.DeleteFunc(dacsMention.FindAllString(s, -1), func(m string) bool { return len(m) != 45 })
	}
	for _, child := range dacsChildren(v) {
		locators = append(locators, dacsMentions(child, depth+1)...)
	}
	return locators
}

func dacsCheckRead(t *testing.T, status int, body []byte) {
	if len(body) > node.MaxBody/8 { // the size limits have tests of their own
		return
	}
	p, code := node.Classify(fake.Locator("a"), status, bytes.NewReader(body))
	if code != "" && !reflect.DeepEqual(p, node.Program{}) {
		t.Fatalf("a failed read (%s) keeps content: %+v", code, p)
	}
	tree, plain := dacsReferenceParse(body)
	if !plain && json.Valid(body) {
		// Bad content is its writer's doing, and must never count against the node.
		wrapped := slices.Concat([]byte(`{"data":{"a":`), body, []byte(`},"success":true,"owner":"o","programName":"n"}`))
		if _, code := node.Classify(fake.Locator("a"), 200, bytes.NewReader(wrapped)); code != node.Rejected {
			t.Fatalf("ambiguous data gives %q", code)
		}
		return
	}
	if !plain && code == node.Rejected && bytes.Count(body, []byte("["))+bytes.Count(body, []byte("{")) > 10000 {
		return // too deep for encoding/json to judge
	}
	reply, _ := tree.(dacs.Object)
	if want := dacsReadTable(status, reply); code != want {
		t.Fatalf("the read gives %q, want %q", code, want)
	}
	if data, _ := reply["data"].(dacs.Object); code == "" && !reflect.DeepEqual(p.Data, data) {
		t.Fatalf("the data is %v, want %v", p.Data, data)
	}
}

// dacsReadTable returns the first row that applies to a storage read.
func dacsReadTable(status int, reply dacs.Object) node.Code {
	text := func(name string) string { s, _ := reply[name].(string); return s }
	units := func(name string) int { return len(utf16.Encode([]rune(text(name)))) }
	errorCode := strings.ToUpper(strings.TrimSpace(text("errorCode")))
	data, isObject := reply["data"].(dacs.Object)
	address, addressed := reply["storageAddress"].(string)
	hashed := maps.Clone(data)
	delete(hashed, "signature")
	delete(hashed, "signatures")
	outOfRange, _ := dacsQuirks(hashed)
	switch {
	case status >= 500:
		return node.Unavailable
	case errorCode == "NOT_FOUND" || errorCode == "STORAGE_NOT_FOUND" || errorCode == "PROGRAM_NOT_FOUND" || errorCode == "DELETED":
		return node.NotFound
	case errorCode == "PERMISSION_DENIED":
		return node.NotPublic
	case status >= 300:
		return node.Unavailable
	case reply["success"] != true || text("owner") == "" || text("programName") == "" || addressed && address != fake.Locator("a"):
		return node.InvalidResponse
	case units("owner") > 512 || units("programName") > 1024,
		!isObject && reply["data"] != nil && dacsReserved.MatchString(text("programName")),
		isObject && (dacsDepth(data) > 128 || outOfRange):
		return node.Rejected
	}
	return ""
}
