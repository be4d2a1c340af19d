// Package fake is a Demos node in memory and a generator of signed DACS
// artifacts, for tests and for the demo. Everything in it is deterministic: the
// same calls give the same keys, signatures and locators.
package fake

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"

	"github.com/signeddir/signeddir/wire/dacs"
)

// URL is a base URL to use with a Node as the transport. Nothing dials it.
const URL = "http://127.0.0.1:1"

// A node's answers when it has no transaction to give, and to a call that it lacks.
const (
	EmptyPage   = `{"result":404,"response":"error","extra":"No transactions found"}`
	UnknownCall = `{"result":404,"response":{"error":"Unknown message"},"extra":""}`
)

// Node is a chain and its storage. It is an http.Handler, and also an
// http.RoundTripper that needs no socket. The zero value is an empty chain.
type Node struct {
	mu       sync.Mutex // guards all below
	txs      []transaction
	programs map[string]program
	faults   map[string]fault
	reads    map[string]int
	calls    int
	down     bool
	skipped  int64 // ids that the next transaction leaves out
	// These outlive a reset, so that no locator and no hash repeats.
	created, resets int
}

type transaction struct {
	id   int64
	text json.RawMessage
}

type program struct {
	owner, name string
	data        json.RawMessage
}

type fault struct {
	status int
	body   string
}

// Locator returns a well-formed locator that depends only on the label.
func Locator(label string) string { return fmt.Sprintf("stor-%x", sha256.Sum256([]byte(label)))[:45] }

// encode passes a json.RawMessage through unchecked, so that it can be malformed.
func encode(v any) json.RawMessage {
	if raw, ok := v.(json.RawMessage); ok {
		return raw
	}
	text, err := json.Marshal(v)
	if err != nil {
		panic(err)
	}
	return text
}

// Anchor stores data in a new program, in a new transaction, and returns its
// locator. The data is any value that encoding/json takes, or a json.RawMessage.
func (n *Node) Anchor(owner, name string, data any) string {
	n.mu.Lock()
	n.created++
	locator := Locator(fmt.Sprintf("%s:%s:%d:", dacs.CanonOwner(owner), name, n.created))
	n.mu.Unlock()
	n.AnchorAt(locator, owner, name, data)
	return locator
}

// AnchorAt is Anchor at a chosen locator.
func (n *Node) AnchorAt(locator, owner, name string, data any) {
	text := encode(data)
	n.Put(locator, owner, name, text)
	content := fmt.Sprintf(`{"type":"storageProgram","data":["storageProgram",{"operation":"WRITE_STORAGE","storageAddress":%q,"data":%s}]}`, locator, text)
	n.Append(dacs.Object{"type": "storageProgram", "to": locator, "content": content})
}

// Overwrite replaces a program's data, in a new transaction.
func (n *Node) Overwrite(locator string, data any) {
	n.mu.Lock()
	p := n.programs[locator]
	n.mu.Unlock()
	n.AnchorAt(locator, p.owner, p.name, data)
}

// Delete removes a program, in a new transaction.
func (n *Node) Delete(locator string) {
	n.mu.Lock()
	delete(n.programs, locator)
	n.mu.Unlock()
	n.Append(dacs.Object{"type": "storageProgram", "to": locator, "content": `{"operation":"DELETE_STORAGE_PROGRAM"}`})
}

// Put stores a program without a transaction, so that no scan finds it.
func (n *Node) Put(locator, owner, name string, data any) {
	n.mu.Lock()
	defer n.mu.Unlock()
	put(&n.programs, locator, program{owner, name, encode(data)})
}

func put[V any](m *map[string]V, key string, v V) {
	if *m == nil {
		*m = map[string]V{}
	}
	(*m)[key] = v
}

// Mention adds a transaction that names the locators and changes nothing.
func (n *Node) Mention(locators ...string) {
	n.Append(dacs.Object{"type": "native", "content": dacs.Object{"memo": strings.Join(locators, " ")}})
}

// Pad adds empty transactions. Two make all before them final by default.
func (n *Node) Pad(count int) {
	for range count {
		n.Mention()
	}
}

// Append adds a transaction with the next id.
func (n *Node) Append(tx dacs.Object) {
	n.mu.Lock()
	defer n.mu.Unlock()
	id := n.tip() + n.skipped + 1
	n.skipped = 0
	hash := fmt.Sprintf("%x", sha256.Sum256(fmt.Append(nil, n.resets, id)))
	full := dacs.Object{"id": id, "hash": hash, "blockNumber": id, "status": "confirmed"}
	maps.Copy(full, tx)
	n.txs = append(n.txs, transaction{id, encode(full)})
}

// Skip leaves a gap of so many ids before the next transaction.
func (n *Node) Skip(ids int64) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.skipped += ids
}

// AppendRaw adds a transaction's text as it is. Its id, which places it in the
// pages whatever the text says, must be above the tip.
func (n *Node) AppendRaw(id int64, text string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.txs = append(n.txs, transaction{id, json.RawMessage(text)})
}

// Tip returns the id of the newest transaction.
func (n *Node) Tip() int64 {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.tip()
}

func (n *Node) tip() int64 {
	if len(n.txs) == 0 {
		return 0
	}
	return n.txs[len(n.txs)-1].id
}

var refusals = map[int]string{
	http.StatusNotFound:  `{"success":false,"errorCode":"NOT_FOUND"}`,
	http.StatusForbidden: `{"success":false,"errorCode":"PERMISSION_DENIED"}`,
}

// Fail makes reads of a locator end in an HTTP status until Heal. 404 and 403 come
// with the node's own word for them, and any other is an outage.
func (n *Node) Fail(locator string, status int) {
	n.Reply(locator, status, cmp.Or(refusals[status], `{"success":false}`))
}

// Reply makes reads of a locator give exactly this reply until Heal.
func (n *Node) Reply(locator string, status int, body string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	put(&n.faults, locator, fault{status, body})
}

// Heal undoes Fail and Reply.
func (n *Node) Heal(locator string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	delete(n.faults, locator)
}

// SetDown makes every request fail, or work again.
func (n *Node) SetDown(down bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.down = down
}

// Reset empties the chain and its storage, as when a testnet restarts.
func (n *Node) Reset() {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.txs, n.programs, n.faults, n.skipped = nil, nil, nil, 0
	n.resets++
}

// TakeCounts returns the storage reads by locator and the number of node calls
// since it was last called.
func (n *Node) TakeCounts() (reads map[string]int, calls int) {
	n.mu.Lock()
	defer n.mu.Unlock()
	reads, calls, n.reads, n.calls = n.reads, n.calls, nil, 0
	return reads, calls
}

// RoundTrip serves a request in process.
func (n *Node) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.Body != nil {
		defer r.Body.Close()
	}
	n.mu.Lock()
	down := n.down
	n.mu.Unlock()
	if down {
		return nil, errors.New("the fake node is down")
	}
	w := httptest.NewRecorder()
	n.ServeHTTP(w, r)
	return w.Result(), nil
}

func (n *Node) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var call struct{ Params []nodeCall }
	locator, isRead := strings.CutPrefix(r.URL.Path, "/storage-program/")
	if !isRead && (r.Method != http.MethodPost || json.NewDecoder(r.Body).Decode(&call) != nil || len(call.Params) != 1) {
		http.Error(w, "not a node call", http.StatusBadRequest)
		return
	}
	status, body := http.StatusOK, ""
	n.mu.Lock()
	switch {
	case n.down:
		status = http.StatusServiceUnavailable
	case isRead:
		status, body = n.read(locator)
	default:
		body = n.call(call.Params[0])
	}
	n.mu.Unlock()
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	fmt.Fprint(w, body)
}

func (n *Node) read(locator string) (status int, body string) {
	put(&n.reads, locator, n.reads[locator]+1)
	if f, ok := n.faults[locator]; ok {
		return f.status, f.body
	}
	p, ok := n.programs[locator]
	if !ok {
		return http.StatusNotFound, refusals[http.StatusNotFound]
	}
	return http.StatusOK, fmt.Sprintf(`{"success":true,"storageAddress":%s,"owner":%s,"programName":%s,"data":%s}`,
		encode(locator), encode(p.owner), encode(p.name), p.data)
}

type nodeCall struct {
	Message string
	Data    struct {
		Start   any
		Limit   int
		Query   string
		Options struct{ Limit int }
	}
}

func (n *Node) call(c nodeCall) string {
	n.calls++
	var items []string
	switch c.Message {
	case "getTransactions":
		end := len(n.txs)
		if start, ok := c.Data.Start.(float64); ok {
			end, _ = slices.BinarySearchFunc(n.txs, int64(start)+1, func(tx transaction, id int64) int { return int(tx.id - id) })
		}
		for i := end - 1; i >= 0 && len(items) < min(c.Data.Limit, 100); i-- {
			items = append(items, string(n.txs[i].text))
		}
		if items == nil {
			return EmptyPage
		}
	case "searchStoragePrograms":
		for _, locator := range slices.Sorted(maps.Keys(n.programs)) {
			if name := n.programs[locator].name; name == c.Data.Query && len(items) < c.Data.Options.Limit {
				items = append(items, string(encode(dacs.Object{"storageAddress": locator, "programName": name})))
			}
		}
	default:
		return UnknownCall
	}
	return `{"result":200,"response":[` + strings.Join(items, ",") + `]}`
}
