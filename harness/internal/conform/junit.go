package conform

import (
	"cmp"
	"encoding/xml"
	"fmt"
	"io"
	"strings"

	"github.com/signeddir/signeddir/internal/text/printable"
)

type junitSuite struct {
	Name     string      `xml:"name,attr"`
	Tests    int         `xml:"tests,attr"`
	Failures int         `xml:"failures,attr"`
	Errors   int         `xml:"errors,attr"`
	Skipped  int         `xml:"skipped,attr"`
	Cases    []junitCase `xml:"testcase"`
}

type junitCase struct {
	Class   string        `xml:"classname,attr"`
	Name    string        `xml:"name,attr"`
	Failure *junitMessage `xml:"failure"`
	Error   *junitMessage `xml:"error"` // The case did not finish.
	Skipped *junitMessage `xml:"skipped"`
}

type junitMessage struct {
	Message string `xml:"message,attr"`
	Text    string `xml:",chardata"`
}

// WriteJUnit writes a suite with a test for each rule, and then one for each file.
func (r *Report) WriteJUnit(w io.Writer) error {
	var all struct {
		XMLName xml.Name      `xml:"testsuites"`
		Suites  []*junitSuite `xml:"testsuite"`
	}
	add := func(c junitCase) {
		if n := len(all.Suites); n == 0 || all.Suites[n-1].Name != c.Class {
			all.Suites = append(all.Suites, &junitSuite{Name: c.Class})
		}
		s := all.Suites[len(all.Suites)-1]
		s.Tests, s.Cases = s.Tests+1, append(s.Cases, c)
		switch {
		case c.Failure != nil:
			s.Failures++
		case c.Error != nil:
			s.Errors++
		case c.Skipped != nil:
			s.Skipped++
		}
	}
	for _, t := range r.tallies() {
		c := junitCase{Class: "rules", Name: t.rule}
		switch word, detail := t.verdict(); word {
		case "FAIL":
			c.Failure = &junitMessage{Message: detail}
			for _, o := range t.failed {
				c.Failure.Text += printable.String(o.Suite+": "+o.Name) + "\n  " + strings.Join(o.explain(), "\n  ") + "\n"
			}
		case "skip", "part", "n/a":
			c.Skipped = &junitMessage{Message: detail}
		}
		add(c)
	}
	for _, o := range r.Outcomes {
		c := junitCase{Class: o.Suite, Name: o.Name}
		switch {
		case o.Failure != nil:
			c.Failure = &junitMessage{strings.Join(sortRules(o.Failure.Rules), " "), strings.Join(o.explain(), "\n")}
		case o.Unfinished:
			c.Error = &junitMessage{Message: o.Skipped}
		case o.NotRun || o.Skipped != "":
			c.Skipped = &junitMessage{Message: cmp.Or(o.Skipped, "the run ended before this case")}
		}
		add(c)
	}
	data, err := xml.MarshalIndent(all, "", "  ")
	if err == nil {
		_, err = fmt.Fprintf(w, "%s%s\n", xml.Header, data)
	}
	return err
}
