package main

import "fmt"

// seenSignatures catches a cache of verdicts that goes by less than the whole record.
func seenSignatures(s *suite) {
	genuine := rec("a", 0)
	for _, misuse := range []struct {
		what   string
		change func(*record)
	}{
		{"another timestamp and payload", func(r *record) { r.Timestamp, r.Payload = r.Timestamp+1, []byte("forged") }},
		{"another timestamp", func(r *record) { r.Timestamp++ }},
		{"another payload", func(r *record) { r.Payload = []byte("forged") }},
		{"another author", func(r *record) { r.Author = keyOf("b")[32:] }},
		{"another signature", func(r *record) { *r = forged(*r) }},
	} {
		forgery := genuine
		misuse.change(&forgery)
		forgery.label = fmt.Sprintf("%s with %s", genuine.label, misuse.what)
		c := s.scenario("a record that was verified does not vouch for one with " + misuse.what)
		c.fill(genuine)
		c.publish(forgery, "PUB-6", "G-1")
		c.publish(forgery, "PUB-6", "G-1")
		c.replicate(forgery, "PUB-6", "REP-1", "G-1")
		c.restart()
		c.publish(forgery, "PUB-6", "G-1")
		c.holds("G-1", "PUB-17")
	}
}
