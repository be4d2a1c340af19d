package main

import (
	"encoding/hex"
	"fmt"
	"net/netip"
	"strings"

	"github.com/signeddir/signeddir/model"
)

// The scenarios of the feature `policy` (SPEC.md, section 15).

// A policyScenario is a scenario whose subject has a policy. A policy is
// written as its JSON object, with the authors' names in place of their keys.
type policyScenario struct{ *scenario }

type names []string

func (s *suite) policyScenario(name string, p object, options ...option) policyScenario {
	c := policyScenario{s.scenario(name, options...)}
	c.Features, c.source = []string{"policy"}, "192.0.2.1"
	written, meant := c.readPolicy(p)
	c.Steps[0].Request["policy"] = written
	for _, d := range c.models {
		d.SetPolicy(c.now, meant)
	}
	return c
}

// readPolicy returns p as the subject gets it, and as the model does. Every
// second key is written in upper case.
func (c policyScenario) readPolicy(p object) (written object, meant model.Policy) {
	written, meant = object{}, model.Policy{ReservedEntries: c.settings.MaxTotalEntries / 5, NetworkShare: 4}
	numbers := map[string]*int64{"reservedEntries": &meant.ReservedEntries, "networkShare": &meant.NetworkShare}
	lists := map[string]*[][]byte{
		"pinnedAuthors": &meant.PinnedAuthors, "blockedAuthors": &meant.BlockedAuthors, "allowedAuthors": &meant.AllowedAuthors,
	}
	for key, value := range p {
		written[key] = value
		switch value := value.(type) {
		case int:
			*numbers[key] = int64(value)
		case names:
			keys, texts := [][]byte{}, []string{}
			for i, name := range value {
				keys, texts = append(keys, keyOf(name)[32:]), append(texts, hex.EncodeToString(keyOf(name)[32:]))
				if i%2 == 1 {
					texts[i] = strings.ToUpper(texts[i])
				}
			}
			*lists[key], written[key] = keys, texts
		case []string:
			for _, text := range value {
				if a, err := netip.ParseAddr(text); err == nil {
					text = fmt.Sprint(text, "/", a.BitLen())
				}
				meant.BlockedSources = append(meant.BlockedSources, netip.MustParsePrefix(text))
			}
		}
	}
	return written, meant
}

func (c policyScenario) change(p object) {
	written, meant := c.readPolicy(p)
	for _, d := range c.models {
		d.SetPolicy(c.now, meant)
	}
	c.add(step{Rules: []string{"POL-10"}, Request: object{"op": "policy", "policy": written}, Expect: object{}})
}

// restartWith takes nil for no policy at all.
func (c policyScenario) restartWith(p object, options ...option) {
	c.configure(options)
	request, meant := object{"op": "restart", "settings": c.settings}, model.Policy{}
	if p != nil {
		request["policy"], meant = c.readPolicy(p)
	}
	for i, d := range c.models {
		d.RestartWith(c.now, c.modelSettings(i), meant)
	}
	c.swept()
	clear(c.subscriptions)
	c.add(step{Rules: []string{"RUN-1", "POL-9"}, Request: request, Expect: object{}})
}

// from publishes r from a source.
func (c policyScenario) from(source string, r record, rule string, further ...string) {
	usual := c.source
	c.source = source
	c.publish(r, rule, further...)
	c.source = usual
}

const (
	elsewhere = "198.51.100.1"
	thirdNet  = "203.0.113.1"
)

// strict keeps the reserve reached from the start, in a directory of 10.
var strict = object{"reservedEntries": 10, "networkShare": 1}

func policyRanges(s *suite) {
	for _, bad := range []struct {
		key   string
		value any
	}{
		{"reservedEntries", -1}, {"reservedEntries", 11}, {"networkShare", 0}, {"networkShare", maxInteger + 1},
		{"pinnedAuthors", []string{"00"}}, {"blockedAuthors", []string{strings.Repeat("g", 64)}},
		{"allowedAuthors", []string{""}}, {"blockedSources", []string{"192.0.2.0/33"}},
	} {
		c := s.policyScenario(fmt.Sprintf("no policy with %s %.12s", bad.key, fmt.Sprint(bad.value)), object{"blockedAuthors": names{"a"}}, total(10))
		refused := step{Rules: []string{"POL-1"}, Expect: object{"errorNames": bad.key}}
		refused.Request = object{"op": "policy", "policy": object{bad.key: bad.value}}
		c.add(refused)
		c.publish(rec("a", 0), "POL-2", "POL-1")
		refused.Request = object{"op": "reset", "settings": c.settings, "now": t0, "policy": object{bad.key: bad.value}}
		c.add(refused)
	}
}

func blocking(s *suite) {
	c := s.policyScenario("a blocked author is refused by every route", object{"blockedAuthors": names{"a", "b"}}, rate(1), maxBytes(4))
	c.publish(sized("a", 0, 5), "PUB-3", "POL-2")
	c.publish(rec("a", 60), "POL-2")
	c.publish(forged(rec("a", 0)), "POL-2")
	c.publish(rec("b", 0), "POL-2")
	c.replicate(rec("a", 0), "POL-2")
	c.replicate(rec("a", 60), "POL-2")
	c.publish(rec("c", 0), "PUB-14", "POL-2")
	c.publish(rec("a", 0), "POL-2")
	c.holds("POL-2")

	c = s.policyScenario("blocking removes at once, and unblocking brings nothing back", object{}, perAuthor(2))
	c.subscribe("start", "SUB-1")
	c.fill(rec("a", 0), rec("b", 0), rec("a", 1))
	c.change(object{"blockedAuthors": names{"a"}})
	c.get("a", "POL-3")
	c.poll("POL-3", "POL-10")
	c.change(object{})
	c.holds("POL-3")
	c.replicate(rec("a", 0), "PUB-14", "POL-10")
	c.poll("POL-10")
	c.restartWith(object{"blockedAuthors": names{"b"}}, disabled)
	c.restartWith(object{"blockedAuthors": names{"a"}}, enabled)
	c.restartWith(nil)
	c.holds("POL-3")

	c = s.policyScenario("blocked wins over pinned and allowed", object{"blockedAuthors": names{"a"}, "pinnedAuthors": names{"a", "b"}, "allowedAuthors": names{"a"}})
	c.publish(rec("a", 0), "POL-2")
	c.publish(rec("b", 0), "POL-2")

	c = s.policyScenario("only allowed authors are taken, and nothing is removed", object{})
	c.fill(rec("a", 0))
	c.change(object{"allowedAuthors": names{"b", "c"}})
	c.publish(rec("a", 1), "POL-2")
	c.replicate(rec("d", 0), "POL-2")
	c.publish(rec("b", 0), "PUB-14", "POL-2")
	c.replicate(rec("c", 0), "PUB-14", "POL-2")
	c.restartWith(object{"allowedAuthors": names{}})
	c.publish(rec("b", 1), "POL-2")
	c.holds("POL-3")

	c = s.policyScenario("a blocked source cannot publish, and can read", object{})
	c.fill(rec("a", 0))
	c.change(object{"blockedSources": []string{"192.0.2.0/25", "198.51.100.7", "2001:db8::7"}})
	c.publish(rec("a", 1), "POL-2")
	c.from("::ffff:192.0.2.127", rec("b", 0), "POL-2")
	c.from("198.51.100.7", rec("b", 0), "POL-2")
	c.from("2001:db8::7", rec("b", 0), "POL-2")
	c.from("192.0.2.128", rec("b", 0), "PUB-14", "POL-2")
	c.from("198.51.100.6", rec("c", 0), "PUB-14", "POL-2")
	c.from("2001:db8:0:1::7", rec("d", 0), "PUB-14", "POL-2")
	c.change(object{"blockedSources": []string{"0.0.0.0/0", "::/0"}})
	c.replicate(rec("e", 0), "PUB-14", "POL-2")
	c.from("s1", rec("f", 0), "PUB-14", "POL-2")
	c.holds("POL-2", "POL-3")
}

func pinning(s *suite) {
	pins := object{"pinnedAuthors": names{"p", "q"}}
	c := s.policyScenario("pinned authors stand outside the cap", pins, total(2), ttl(100))
	c.fill(rec("p", -9))
	c.publish(rec("a", 0), "PUB-14", "POL-4")
	c.publish(rec("b", 0), "PUB-14", "POL-4")
	c.publish(rec("q", -9), "PUB-14", "POL-4")
	c.publish(rec("c", -1), "PUB-12", "POL-4")
	c.publish(rec("c", 1), "PUB-13", "POL-4")
	c.publish(rec("q", -8), "PUB-10", "POL-4")
	c.holds("POL-4")
	c.restartWith(pins, total(1))
	c.holds("POL-4", "RUN-3")
	c.clock(92)
	c.holds("POL-4", "TIME-1")

	c = s.policyScenario("a hidden record of a pinned author keeps its place", pins, total(1))
	c.fill(rec("p", 59), rec("a", -50))
	c.clock(-10)
	c.publish(rec("b", -10), "PUB-13", "POL-4")
	c.clock(0)
	c.holds("POL-4")

	c = s.policyScenario("pinning makes room, and unpinning evicts", object{}, total(2))
	c.fill(rec("p", 0), rec("a", -1))
	c.change(pins)
	c.publish(rec("b", 1), "PUB-14", "POL-4")
	c.publish(rec("q", -2), "PUB-14", "POL-4")
	c.change(object{"pinnedAuthors": names{"q"}})
	c.holds("POL-10")
	c.restartWith(object{})
	c.holds("POL-4", "RUN-3")

	c = s.policyScenario("pinned authors stand outside the reserve", object{"reservedEntries": 8, "networkShare": 1}, total(10))
	c.fill(rec("p", 0), rec("a", 0))
	c.publish(rec("q", 0), "POL-8")
	c.change(object{"reservedEntries": 8, "networkShare": 1, "pinnedAuthors": names{"p", "q"}})
	c.publish(rec("b", 0), "PUB-14", "POL-8")
	c.publish(rec("q", 0), "PUB-14", "POL-7")
	c.change(object{"reservedEntries": 8, "networkShare": 3, "pinnedAuthors": names{"p"}})
	c.publish(rec("c", 0), "PUB-14", "POL-7", "POL-8")
	c.change(object{"reservedEntries": 8, "networkShare": 4})
	c.publish(rec("d", 0), "POL-8")
}

func reserve(s *suite) {
	c := s.policyScenario("the default reserve is a fifth, and the share is 4", object{}, total(14))
	for i := range 12 {
		c.publish(rec(fmt.Sprint("a", i), 0), "PUB-14", "POL-8")
	}
	c.publish(rec("b", 0), "POL-8")
	for i := range 4 {
		c.from(elsewhere, rec(fmt.Sprint("b", i), 0), []string{"PUB-14", "PUB-13"}[i/2], "POL-8")
	}
	c.from(elsewhere, rec("c", 0), "POL-8")
	c.change(object{"reservedEntries": 0})
	c.from(elsewhere, rec("c", 0), "PUB-13", "POL-8")
	c.restartWith(nil)
	c.from(elsewhere, rec("d", 0), "PUB-13", "POL-8")

	c = s.policyScenario("a network is a /24 or a /48", object{"reservedEntries": 20, "networkShare": 1}, total(20))
	c.from("192.0.2.0", rec("a", 0), "PUB-14", "POL-5")
	c.from("192.0.2.255", rec("b", 0), "POL-8", "POL-5")
	c.from("::ffff:192.0.2.9", rec("b", 0), "POL-8", "POL-5")
	c.from("192.0.3.0", rec("b", 0), "PUB-14", "POL-5")
	c.from("2001:db8::1", rec("c", 0), "PUB-14", "POL-5")
	c.from("2001:db8:0:ffff::1", rec("d", 0), "POL-8", "POL-5")
	c.from("2001:db8:1::1", rec("d", 0), "PUB-14", "POL-5")
	for i, source := range []string{"127.0.0.1", "127.0.0.2", "::1", "::1", "s1", "s1"} {
		c.from(source, rec(fmt.Sprint("e", i), 0), "PUB-14", "POL-5")
	}
	c.replicate(rec("f", 0), "PUB-14", "POL-5")
	c.replicate(rec("g", 0), "PUB-14", "POL-5")

	c = s.policyScenario("over_share comes after stale and before full, and uses quota", object{"reservedEntries": 1, "networkShare": 1}, total(1), rate(6))
	c.fill(rec("a", 0))
	c.publish(forged(rec("b", 0)), "PUB-6", "POL-8")
	c.publish(rec("a", 0), "PUB-7", "POL-8")
	c.publish(rec("a", -1), "PUB-11", "POL-8")
	c.publish(rec("b", -1), "POL-8")
	c.publish(rec("b", 1), "POL-8")
	c.publish(rec("b", 1), "PUB-5", "RATE-1")
	c.holds("PUB-17")

	c = s.policyScenario("a charge ends with its record's eviction or removal", object{"reservedEntries": 1, "networkShare": 1}, total(1))
	c.fill(rec("a", 0))
	c.from(elsewhere, rec("b", 1), "PUB-13", "POL-8")
	c.publish(rec("c", 2), "PUB-13", "POL-6")
	c.change(object{"reservedEntries": 1, "networkShare": 1, "blockedAuthors": names{"c"}})
	c.publish(rec("d", 2), "PUB-14", "POL-6")

	c = s.policyScenario("an author's second record is a second charge", strict, total(10), perAuthor(2))
	c.fill(rec("a", 0))
	c.publish(rec("a", 1), "POL-8", "POL-7")
	c.from(elsewhere, rec("a", 1), "PUB-14", "POL-7")
	c.publish(rec("a", 2), "PUB-10", "POL-7")

	c = s.policyScenario("charges are kept while the rule is off, and through a restart", object{"reservedEntries": 0}, total(10))
	c.fill(rec("a", 0))
	c.restartWith(strict)
	c.publish(rec("b", 0), "POL-8", "POL-7", "POL-9")
}

func inheritance(s *suite) {
	c := s.policyScenario("a replacement inherits its charge by every route", strict, total(10))
	low, high := rivals("a", 3, nil)
	c.fill(rec("a", 0))
	c.publish(rec("a", 1), "PUB-10", "POL-7")
	c.from(elsewhere, rec("a", 2), "PUB-10", "POL-7")
	c.replicate(high, "PUB-10", "POL-7")
	c.from("127.0.0.1", low, "PUB-8", "POL-7")
	c.replicate(rec("a", 59), "PUB-10", "POL-7")
	c.clock(-1)
	c.from(elsewhere, rec("a", 0), "EVI-3", "POL-7")
	c.publish(rec("b", 0), "POL-8", "POL-7")
	c.from(elsewhere, rec("b", 0), "PUB-14", "POL-7")

	c = s.policyScenario("a replacement inherits the lack of a charge", strict, total(10))
	c.replicate(rec("a", 0), "PUB-14")
	c.publish(rec("a", 1), "PUB-10", "POL-7")
	c.publish(rec("b", 0), "PUB-14", "POL-7")
	c.publish(rec("a", 2), "PUB-10", "POL-7")
}

func grace(s *suite) {
	for _, between := range []struct {
		name string
		do   func(c policyScenario)
	}{
		{"unswept", func(policyScenario) {}},
		{"swept", func(c policyScenario) { c.sweep() }},
		{"swept, with two restarts", func(c policyScenario) { c.sweep(); c.restartWith(strict); c.restartWith(strict) }},
	} {
		expired := func(name string) policyScenario {
			c := s.policyScenario(name+": "+between.name, strict, total(10), ttl(100), tolerance(10))
			c.fill(rec("a", 0))
			c.replicate(rec("u", 0), "PUB-14")
			c.clock(101)
			between.do(c)
			c.clock(110)
			return c
		}
		c := expired("a charge lasts through its grace")
		c.publish(rec("b", 110), "POL-8", "POL-6", "POL-9")
		c.clock(111)
		c.publish(rec("b", 110), "PUB-14", "POL-6")
		c.publish(rec("a", 110), "POL-8", "POL-6")

		c = expired("a replicated record takes over a charge in grace")
		c.replicate(rec("a", 100), "PUB-14", "POL-7")
		c.clock(111)
		c.publish(rec("b", 111), "POL-8", "POL-7", "POL-9")

		c = expired("a publish takes over a charge in grace, and not the lack of one")
		c.from(elsewhere, rec("b", 110), "PUB-14")
		c.from(elsewhere, rec("a", 110), "PUB-14", "POL-7", "POL-9")
		c.from(elsewhere, rec("u", 110), "POL-8", "POL-7")
		c.from(thirdNet, rec("u", 110), "PUB-14", "POL-7")
		c.clock(111)
		c.publish(rec("c", 111), "POL-8", "POL-7")
		c.from(thirdNet, rec("c", 111), "POL-8", "POL-7")
	}

	twoOpen := object{"reservedEntries": 8, "networkShare": 1}
	c := s.policyScenario("places in grace keep the reserve reached, charged or not", twoOpen, total(10), ttl(100), tolerance(10))
	c.fill(rec("a", 0))
	c.replicate(rec("u", 0), "PUB-14")
	c.clock(110)
	c.restartWith(twoOpen)
	c.publish(rec("b", 110), "POL-8", "POL-6", "POL-9")
	c.clock(111)
	c.fill(rec("b", 111), rec("c", 111))

	c = s.policyScenario("one network cannot fill the open places twice", object{"reservedEntries": 2, "networkShare": 1}, total(4), ttl(200))
	c.fill(rec("a", 0), rec("b", 0))
	c.clock(201)
	c.from(elsewhere, rec("honest", 200), "PUB-14")
	c.publish(rec("c", 201), "POL-8", "POL-12")
	c.publish(rec("d", 201), "POL-8", "POL-12")
	c.fill(rec("a", 201), rec("b", 201))
	c.holds("POL-12")

	c = s.policyScenario("a place that is taken over counts once", object{"reservedEntries": 10, "networkShare": 2}, total(10), ttl(100), perAuthor(3))
	c.fill(rec("a", 0))
	c.clock(101)
	c.sweep()
	c.publish(rec("a", 101), "PUB-14", "POL-7")
	c.restartWith(object{"reservedEntries": 10, "networkShare": 2})
	c.publish(rec("a", 102), "PUB-14", "POL-7", "POL-9")
	c.publish(rec("a", 103), "POL-8", "POL-7")

	c = s.policyScenario("the oldest place in grace is taken over first", strict, total(10), ttl(100), tolerance(10), perAuthor(2))
	c.fill(rec("a", 1))
	c.from(elsewhere, rec("a", 0), "PUB-14")
	c.clock(102)
	c.replicate(rec("a", 102), "PUB-14", "POL-7")
	c.clock(112)
	c.from(elsewhere, rec("b", 112), "POL-8", "POL-7")
	c.publish(rec("b", 112), "PUB-14", "POL-7")

	c = s.policyScenario("a place in grace fills no cap, and ends when its author is blocked", object{"reservedEntries": 1, "networkShare": 1}, total(1), ttl(100))
	c.fill(rec("a", 0))
	c.clock(101)
	c.from(elsewhere, rec("b", 101), "PUB-14", "TIME-1")
	c.publish(rec("c", 102), "POL-8", "POL-6")
	c.change(object{"reservedEntries": 1, "networkShare": 1, "blockedAuthors": names{"a"}})
	c.restartWith(object{"reservedEntries": 1, "networkShare": 1})
	c.publish(rec("c", 102), "PUB-13", "POL-3")
}
