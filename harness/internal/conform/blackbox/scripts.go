package blackbox

import (
	"fmt"
	"math/rand/v2"
)

// With these, a record at +1000 is hidden, and one at -1000 has expired.
var (
	narrow = config{tolerance: 600}
	wide   = config{tolerance: 7200}
	brief  = config{ttl: 500}
)

func scriptChecks() []check {
	return []check{
		newScript(config{maxBytes: 20},
			publish("a", 0), publish("a", 0), publish("a", 0), publish("a", 0),
			publishSized("b", 0, 21), publishSized("b", 0, 20), publishSized("c", 0, 0), publishSized("d", 0, 0), publishSized("e", 0, 0),
			get("c"), get("c"), get("c"), publish("f", 9000), publish("f", -9000), publishForged("f", 0),
			publishRival("g", 0, 1), publishRival("g", 0, 2), publish("h", 0), publishRival("g", 0, 0), publishRival("g", 0, 1),
			publish("a", 1), publish("a", 0), publish("a", -1), publish("a", -2), get("a"), restart(nil),
			publish("a", 0), publish("a", 1), publishRival("g", 0, 1), publishRival("g", 0, 0), get("c"),
		).check("each row of the table, by each route and after a kill", "PUB-17 PUB-18 REC-1 FEED-1 GET-1 ENC-5 ENC-6 G-4"),

		newScript(config{perAuthor: 3, total: 5},
			publish("a", 1), publish("a", 3), publish("b", 9), publish("a", -2), get("a"), get("a"), get("a"),
			publish("a", -3), publish("a", 2), get("a"), publish("c", 5), publish("d", 0), publish("d", 0), publish("d", 0),
			publish("d", 1), publish("e", 7), publish("a", 1), restart(config{total: 9, perAuthor: 4}), get("a"),
		).check("both caps, and what is evicted stays gone", "GET-1 EVI-1 G-2 G-4 RUN-1"),

		newScript(config{total: 7},
			publish("a", 0), publish("b", 0), publish("c", 0), publish("d", 0), publish("e", 0), publish("f", 0), publish("g", 0),
			get("a"), get("b"), get("c"), publish("d", 0), publish("e", -1),
			list("", "", always, 5), list("", "", always, 5), list("", "", always, 5), watch("", ""), watch("", ""),
			publish("h", 0), publish("i", 0), publish("j", 0), publish("k", 0), publish("l", 0),
			get("b"), restart(nil), publish("m", 0), get("c"), publish("n", 0),
		).check("get is a use by every route, and a restart forgets it", "EVI-1 EVI-2 RUN-2"),

		newScript(nil,
			publish("a", 1), publish("b", 0), publish("c", 2), publish("d", -1), publish("e", 1), publish("f", 0),
			list("", "p", 0, 1), list("", "q", 0, 1), list("", "r", 0, 1), list("q", "q", 0, 1), list("r", "r", 0, 1), list("p", "p", 0, 1),
			list("p", "", always, 0), list("q", "q", 0, 1), list("r", "r", 0, 2), list("", "s", 2, 0), list("", "", always, 6), list("", "", always, 5),
			publish("b", 5), publish("g", -5), list("q", "", always, 0), list("r", "", always, 0), list("s", "", always, 0),
			watch("p", "w"), watch("p", "x"), list("w", "", always, 0), list("x", "", always, 0), watch("x", ""),
		).check("since, limit and cursors, by each route", "LIST-1 LIST-3 FEED-1 SUB-2"),

		newScript(config{perAuthor: 3, total: 9},
			publish("a", 3), publish("a", 1), publish("a", 2), publish("b", 0), publish("c", 0), publish("d", 4), publishSized("e", 5, 100),
			get("b"), lieDisabled, restart(config{perAuthor: 2, total: 5, maxBytes: 50}), restart(config{perAuthor: 3, total: 9}),
			publish("old", -1000), restart(brief), publish("old", -1000), get("old"),
		).check("a start applies lower caps for good, unless it is disabled", "RUN-1 RUN-3 TIME-1 G-2"),

		newScript(config{total: 4},
			publish("a", 0), publish("b", 1000), publish("c", 1100), publish("d", 1200), restart(narrow),
			get("b"), get("b"), get("b"), list("", "p", always, 0), list("", "q", always, 0), watch("", ""), watch("", ""),
			restart(wide), list("p", "", always, 0), list("q", "", always, 0), restart(narrow),
			publish("b", 1), publish("e", -5), restart(wide),
		).check("a lower tolerance hides records, which give way first", "TIME-2 EVI-3 LIST-3 G-3"),
	}
}

// randomChecks draw steps from a world small enough that timestamps tie and caps fill.
func randomChecks(seed uint64, count int) (checks []check) {
	for i := 1; i <= count; i++ {
		g := rand.New(rand.NewPCG(seed, uint64(i)))
		pick := func(choices ...int64) int64 { return choices[g.IntN(len(choices))] }
		author := func() string { return string(rune('a' + g.IntN(6))) }
		cursor := func() string { return fmt.Sprint("k", g.IntN(4)) }
		settings := func() config {
			return config{perAuthor: pick(1, 2, 3), total: pick(2, 3, 4, 6, 100), tolerance: pick(600, 7200)}
		}
		s := script{config: settings()}
		for n := range int64(100) {
			offset := pick(-1, 0, 0, 0, 1, 1, 2, 1000, -1000) + n/20
			var take func(*play, client)
			switch roll := g.IntN(100); {
			case n%34 == 33:
				take = restart(settings())
			case roll < 55:
				take = publishRival(author(), offset, g.IntN(3))
			case roll < 58:
				take = publishForged(author(), offset)
			case roll < 72:
				take = get(author())
			case roll < 92:
				take = list(cursor(), cursor(), pick(always, always, offset), pick(0, 1, 2))
			default:
				take = watch(cursor(), cursor())
			}
			s.steps = append(s.steps, step{routes[g.IntN(len(routes))], take})
		}
		checks = append(checks, s.check(fmt.Sprintf("seed %d, sequence %d", seed, i), ""))
	}
	return checks
}
