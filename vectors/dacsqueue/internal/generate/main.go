// Generate writes the revocation queue's vectors to the file that it is given.
// It runs each scenario on the model, and records what the model does.
package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"slices"
	"strconv"

	"github.com/signeddir/signeddir/internal/dacs/fake"
	model "github.com/signeddir/signeddir/model/dacs"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: generate FILE")
	}
	if err := os.WriteFile(os.Args[1], generate(), 0o644); err != nil {
		log.Fatal(err)
	}
}

// generate returns the file, with each artifact and each step on one line.
func generate() []byte {
	var b bytes.Buffer
	fmt.Fprintf(&b, "{\n\"now\": %d,\n\"owners\": %s,\n\"listingHashes\": %s,\n\"artifacts\": {", int64(fake.Epoch),
		encode(map[string]string{seller.Name: seller.Owner, stranger.Name: stranger.Owner}),
		encode(map[string]string{"x": fake.Hash(x), "y": fake.Hash(y)}))
	for i, a := range artifacts {
		fmt.Fprintf(&b, "%s\n  %q: %s", comma(i), a.label, encode(a.value))
	}
	b.WriteString("\n},\n\"scenarios\": [")
	for i, s := range scenarios() {
		r := &recorder{
			indexer: model.New(model.Bounds{Markers: s.markers, Retries: 100, DeadLetterAfter: 5, MaxTxs: 100_000, Patience: 16, Audits: 400}),
			chain:   model.Chain{Programs: map[string]model.Program{}},
		}
		s.play(r)
		fmt.Fprintf(&b, "%s\n  {\"name\": %q, \"rules\": %s, \"markers\": %d, \"steps\": [", comma(i), s.name, encode(s.rules), s.markers)
		for i, step := range r.steps {
			fmt.Fprintf(&b, "%s\n    %s", comma(i), encode(step))
		}
		b.WriteString("\n  ]}")
	}
	b.WriteString("\n]\n}\n")
	return b.Bytes()
}

func comma(i int) string { return ","[:min(i, 1)] }

func encode(v any) []byte {
	text, err := json.Marshal(v)
	if err != nil {
		panic(err)
	}
	return text
}

type step struct {
	Write    []int            `json:"write,omitempty"`
	Owner    string           `json:"owner,omitempty"`
	Artifact string           `json:"artifact,omitempty"`
	Mention  []int            `json:"mention,omitempty"`
	Fail     []int            `json:"fail,omitempty"`
	Heal     []int            `json:"heal,omitempty"`
	Pass     map[string]queue `json:"pass,omitzero"`
}

type queue struct {
	Examined  []int  `json:"examined,omitempty"`
	Verdicts  string `json:"verdicts,omitempty"`
	Pending   []int  `json:"pending,omitempty"`
	Rejected  []int  `json:"rejected,omitempty"`
	RevokedBy int    `json:"revokedBy,omitempty"`
}

// A recorder plays steps on the model and keeps them.
type recorder struct {
	indexer *model.Indexer
	chain   model.Chain
	steps   []step
}

func locator(n int) string { return fmt.Sprintf("stor-%040d", n) }

func number(locator string) int {
	n, _ := strconv.Atoi(locator[len("stor-"):])
	return n
}

// store creates so many programs, and returns their numbers.
func (r *recorder) store(count int, owner fake.Agent, label string) (programs []int) {
	for i := range count {
		programs = append(programs, len(r.chain.Programs)+i+1)
	}
	r.write(programs, owner.Name, label)
	return programs
}

func (r *recorder) overwrite(program int, label string) {
	r.write([]int{program}, r.chain.Programs[locator(program)].Owner, label)
}

func (r *recorder) write(programs []int, owner, label string) {
	a := artifacts[slices.IndexFunc(artifacts, func(a artifact) bool { return a.label == label })]
	for _, n := range programs {
		r.chain.Programs[locator(n)] = model.Program{
			Failure: r.chain.Programs[locator(n)].Failure, Owner: owner, Name: fmt.Sprint("program ", n), Data: a.truth,
		}
		r.transact(locator(n))
	}
	r.steps = append(r.steps, step{Write: programs, Owner: owner, Artifact: label})
}

func (r *recorder) mention(programs ...int) {
	var locators []string
	for _, n := range programs {
		locators = append(locators, locator(n))
	}
	r.transact(locators...)
	r.steps = append(r.steps, step{Mention: programs})
}

func (r *recorder) transact(mentions ...string) {
	r.chain.Txs = append(r.chain.Txs, model.Tx{ID: len(r.chain.Txs) + 1, Mentions: mentions})
}

func (r *recorder) fail(programs ...int) {
	r.setFailure(programs, model.Unavailable, step{Fail: programs})
}
func (r *recorder) heal(programs ...int) { r.setFailure(programs, "", step{Heal: programs}) }

func (r *recorder) setFailure(programs []int, how model.Failure, s step) {
	for _, n := range programs {
		p := r.chain.Programs[locator(n)]
		p.Failure = how
		r.chain.Programs[locator(n)] = p
	}
	r.steps = append(r.steps, s)
}

func (r *recorder) passes(count int) {
	for range count {
		out, queues := r.indexer.Pass(fake.Epoch, r.chain), map[string]queue{}
		for id, candidates := range out.Queues {
			var q queue
			for _, e := range out.Examined[id] {
				q.Examined, q.Verdicts = append(q.Examined, number(e.Locator)), q.Verdicts+e.Verdict[:1]
			}
			for _, c := range candidates {
				switch c.State {
				case "pending":
					q.Pending = append(q.Pending, number(c.Locator))
				case "rejected":
					q.Rejected = append(q.Rejected, number(c.Locator))
				default:
					q.RevokedBy = number(c.Locator)
				}
			}
			slices.Sort(q.Rejected)
			queues[id] = q
		}
		r.steps = append(r.steps, step{Pass: queues})
	}
}
