package conform

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"

	"github.com/signeddir/signeddir/internal/testkit/convert"
	"github.com/signeddir/signeddir/model"
	"github.com/signeddir/signeddir/wire"
)

// policySources are two clients in one network, two in others, and two in none.
var policySources = []string{"192.0.2.1", "192.0.2.1", "192.0.2.200", "198.51.100.1", "2001:db8:1:2::1", "127.0.0.1", "s1"}

// policySequence is [Sequence] for a subject with the feature policy. Its clock
// never goes back and its settings stay, since a place that had ended may then
// come back or not (POL-6). Its quota is ample, whatever the limiter's size.
func policySequence(seed uint64, n int) Case {
	g := &generator{Rand: rand.New(rand.NewPCG(^seed, uint64(n))), now: randomStart}
	g.settings = g.drawSettings()
	g.settings.MaxEntryBytes, g.settings.PublishRatePerMinute = 3, randomSteps
	g.settings.TTLSeconds, g.settings.MaxTotalEntries = pick[int64](g, 3, 6, 70), pick[int64](g, 2, 3, 4, 6)
	policy := g.drawPolicy()
	g.add(Step{Request: Request{Op: "reset", Settings: new(g.settings), Policy: policy, Now: new(g.now)}})
	for len(g.steps) < randomSteps {
		switch n := g.IntN(100); {
		case n < 55:
			r, label := g.record()
			g.send(Step{Note: "publish", Record: label}, wire.Request{Type: wire.TypePublish, Record: r})
			g.steps[len(g.steps)-1].Request.Source = pick(g, policySources...)
		case n < 63:
			r, label := g.record()
			data, _ := r.MarshalCBOR() // It cannot fail.
			g.add(Step{Record: label, Request: Request{Op: "replicate", Bytes: data}})
		case n < 72:
			g.read("list", wire.Request{Type: wire.TypeList})
		case n < 92:
			g.now += pick(g, 1, 1, 2, g.settings.ClockSkewToleranceSeconds, g.settings.TTLSeconds)
			g.add(Step{Request: Request{Op: "clock", Now: new(g.now)}})
		case n < 95:
			g.add(Step{Request: Request{Op: "sweep"}})
		case n < 98:
			policy = g.drawPolicy()
			g.add(Step{Request: Request{Op: "policy", Policy: policy}})
		default:
			g.add(Step{Request: Request{Op: "restart", Settings: new(g.settings), Policy: policy}})
		}
	}
	return Case{Name: fmt.Sprintf("seed %d, sequence %d with a policy", seed, n), Features: []string{"policy"}, Steps: predict(g.steps)}
}

func (g *generator) drawPolicy() json.RawMessage {
	p := map[string]any{"reservedEntries": g.Int64N(g.settings.MaxTotalEntries + 1), "networkShare": pick(g, 1, 1, 2)}
	seldom := func(key string, count int) {
		var authors []Hex
		for range pick(g, 0, 0, 0, count) {
			_, private := g.author()
			authors = append(authors, Hex(private[32:]))
			p[key] = authors
		}
	}
	seldom("pinnedAuthors", 2)
	seldom("blockedAuthors", 1)
	seldom("allowedAuthors", 8)
	if g.IntN(4) == 0 {
		p["blockedSources"] = []string{pick(g, "192.0.2.128/25", "2001:db8::/32")}
	}
	return json.RawMessage(compact(p))
}

// modelPolicy returns the policy of a request that the generator wrote.
func modelPolicy(r Request, s wire.Settings) model.Policy {
	p, _ := policyOf(r, s)
	return convert.ModelPolicy(p)
}
