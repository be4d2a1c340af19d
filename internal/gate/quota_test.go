package gate

import (
	"fmt"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/signeddir/signeddir/internal/testkit/fatal"
)

// A crowd takes from one quota, and notes who had to yield.
type crowd struct {
	*Quota
	dropped []string
}

func (c *crowd) take(client string, n int64) error {
	_, err := NewHolder(SourceOf(client), func() { c.dropped = append(c.dropped, client) }).Take(c.Quota, n)
	return err
}

// LIM-5
func TestWhoYields(t *testing.T) {
	type claim struct {
		client string
		n      int64
	}
	for name, c := range map[string]struct {
		held    []claim // these fill the quota
		last    claim
		dropped []string // nil if the last is refused
	}{
		"the heaviest source":       {[]claim{{"a", 3}, {"b", 2}, {"b", 2}}, claim{"c", 1}, []string{"b"}},
		"the oldest among equals":   {[]claim{{"a", 3}, {"b", 3}}, claim{"c", 1}, []string{"a"}},
		"as many as it takes":       {[]claim{{"a", 1}, {"a", 1}, {"a", 1}, {"a", 1}}, claim{"c", 2}, []string{"a", "a"}},
		"nobody to an equal":        {[]claim{{"a", 1}, {"b", 1}}, claim{"c", 1}, nil},
		"nobody to a near equal":    {[]claim{{"a", 5}, {"b", 2}}, claim{"b", 1}, nil},
		"nobody in vain":            {[]claim{{"a", 1}, {"a", 1}, {"a", 1}, {"a", 1}}, claim{"c", 3}, nil},
		"a neighbour":               {[]claim{{"192.0.2.1", 2}, {"192.0.2.2", 3}}, claim{"192.0.2.3", 1}, []string{"192.0.2.2"}},
		"a network of light ones":   {[]claim{{"a", 3}, {"2001:db8:0:1::", 2}, {"2001:db8:0:2::", 2}}, claim{"c", 1}, []string{"2001:db8:0:1::"}},
		"nobody to a heavy network": {[]claim{{"a", 2}, {"192.0.2.1", 1}, {"192.0.2.2", 1}, {"192.0.2.3", 1}}, claim{"192.0.2.4", 1}, nil},
	} {
		var most int64
		for _, h := range c.held {
			most += h.n
		}
		q := &crowd{Quota: NewQuota("most", most, most)}
		for _, h := range c.held {
			fatal.If(t, q.take(h.client, h.n))
		}
		err := q.take(c.last.client, c.last.n)
		if !slices.Equal(q.dropped, c.dropped) || (err == nil) != (c.dropped != nil) || err != nil && q.Usage().Held != most {
			t.Errorf("%s: dropped %q, want %q; %v; %+v", name, q.dropped, c.dropped, err, q.Usage())
		}
	}
}

func TestTheOperatorsOwnNeverYields(t *testing.T) {
	q := &crowd{Quota: NewQuota("most", 10, 10)}
	_ = q.take("a", 2)
	if _, err := NewHolder(SourceOf("peer"), nil).Take(q.Quota, 10); err != nil || len(q.dropped) != 1 {
		t.Fatalf("%v; dropped %q", err, q.dropped)
	}
	if q.take("b", 1) == nil {
		t.Error("it yielded")
	}
}

// LIM-2: in any order of calls, a quota counts exactly the live leases, keeps its
// limits, and is empty once its holders are closed.
func TestQuotaKeepsItsBooks(t *testing.T) {
	const most, share = 20, 8
	type holder struct {
		*Holder
		leases []Lease
		gone   bool
	}
	rapid.Check(t, func(t *rapid.T) {
		q := NewQuota("most", most, share)
		var holders []*holder
		open := func(t *rapid.T) {
			h := new(holder)
			client := fmt.Sprintf("192.0.%d.%d", rapid.IntRange(0, 2).Draw(t, "network"), rapid.IntRange(0, 2).Draw(t, "host"))
			h.Holder = NewHolder(SourceOf(client), func() {
				if h.gone {
					t.Fatal("a closed holder was dropped")
				}
				h.gone = true
			})
			holders = append(holders, h)
		}
		for range 6 {
			open(t)
		}
		pick := func(t *rapid.T) *holder { return holders[rapid.IntRange(0, len(holders)-1).Draw(t, "holder")] }
		take := func(t *rapid.T) {
			h := pick(t)
			if l, err := h.Take(q, rapid.Int64Range(1, share).Draw(t, "n")); err == nil {
				h.leases = append(h.leases, l)
			}
		}
		t.Repeat(map[string]func(*rapid.T){
			"open": open, "take": take, "take more": take, "take yet more": take,
			"release twice": func(t *rapid.T) {
				if h := pick(t); len(h.leases) > 0 {
					h.leases[0].Release()
					h.leases[0].Release()
					h.leases = h.leases[1:]
				}
			},
			"close": func(t *rapid.T) {
				h := pick(t)
				h.Close()
				h.gone = true
			},
			"": func(t *rapid.T) {
				var total int64
				bySource := map[Source]int64{}
				for _, h := range holders {
					for _, l := range h.leases {
						if !h.gone {
							total += l.n
							bySource[h.source] += l.n
						}
					}
					if bySource[h.source] > share {
						t.Fatalf("%v is over its share", h.source)
					}
				}
				if total > most || total != q.Usage().Held {
					t.Fatalf("leases hold %d, and the quota says %+v", total, q.Usage())
				}
			},
		})
		for _, h := range holders {
			h.Close()
		}
		if q.Usage().Held != 0 || len(q.sources)+len(q.networks)+q.stakes.Len() != 0 {
			t.Fatalf("left over: %+v", q.Usage())
		}
	})
}
