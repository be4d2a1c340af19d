package index

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/signeddir/signeddir/wire/dacs"
)

// sideSteps names the checks of one side, in order, by the constants below.
var sideSteps = [...]string{
	"signed a binding", "bindings within limits", "copy is valid and as bound", "evidence resolves", "copy fits its listing", "copy is unambiguous",
}

const (
	stepBinding = iota
	stepLimits
	stepCopy
	stepEvidence
	stepListing
	stepChoice
	stepsPassed
)

// A bundleCopy is a program that a party has bound.
type bundleCopy struct {
	dacs.Bundle
	locator string
	err     error // why it is not a valid copy

	accepted bool // by a binding, and only then is its graph read
	graph    dacs.Graph
	cites    []Cited
	rail     string // that its agreement names
	fault    error  // of its graph
}

// resolution is how far one side got with rules BB-5 and BB-6.
type resolution struct {
	copies []*bundleCopy // those that are valid and as bound, in the order of their bindings
	work   Work
	// unavailable says that the node has not served something that the side needs.
	unavailable bool

	passed int   // how many of sideSteps
	why    error // the next one did not

	// The rest depends on the record, and is set by choose.
	chosen  *bundleCopy // nil if the side is indeterminate
	listing *Listing    // that chosen names
	shown   *bundleCopy // chosen, or else the first of copies
}

var (
	errNoBinding = errors.New("no binding by the party is known for this job and role")
	errNoListing = errors.New("the listing that the copy names is not in this seller's record: it may have expired, or been overwritten")
)

// resolve reads the copies that a party has bound, and what they cite.
func (r *reader) resolve(b bound, maxCopies int) (res resolution) {
	if b.overflow {
		return res.stop(stepLimits, errors.New("the party signed more bindings for this job and role than are kept"))
	}
	var bindings []dacs.Binding
	copies := map[string]*bundleCopy{}
	for _, stored := range b.bindings {
		res.work.Bindings++
		r.count(Work{Bindings: 1})
		v, _ := dacs.Parse([]byte(stored))
		if binding, err := dacs.VerifyBinding(object(v)); err == nil && (side{binding.JobID, binding.Role, binding.Signer}) == b.side {
			bindings, copies[binding.Locator] = append(bindings, binding), nil
		}
	}
	if len(bindings) == 0 {
		return res.stop(stepBinding, errNoBinding)
	}
	if len(copies) > maxCopies {
		return res.stop(stepLimits, fmt.Errorf("the party bound %d addresses, and at most %d are read", len(copies), maxCopies))
	}

	var refusal error
	for _, binding := range bindings {
		c := copies[binding.Locator]
		if c == nil {
			c = r.readCopy(binding.Locator)
			copies[binding.Locator] = c
			res.work.Reads++
		}
		if c.err != nil {
			refusal = cmp.Or(refusal, c.err)
		} else if err := binding.Accept(c.Bundle); err != nil {
			refusal = cmp.Or(refusal, fmt.Errorf("%s: %w", c.locator, err))
		} else if !c.accepted {
			c.accepted, res.copies = true, append(res.copies, c)
			res.work.Reads += r.walk(c)
		}
		res.unavailable = res.unavailable || errors.Is(c.err, errOutage) || errors.Is(c.fault, errOutage)
	}
	if len(res.copies) == 0 {
		return res.stop(stepCopy, refusal)
	}
	return res
}

func (res resolution) stop(passed int, why error) resolution {
	res.passed, res.why = passed, why
	return res
}

func (r *reader) readCopy(locator string) *bundleCopy {
	c := &bundleCopy{locator: locator}
	data, err := r.data(locator)
	if err != nil {
		c.err = err
		return c
	}
	r.count(Work{Bundles: 1})
	if c.Bundle, err = dacs.VerifyBundle(data); err != nil {
		c.err = fmt.Errorf("%s: %w", locator, err)
	}
	return c
}

// A listingFinder returns the listing that stands in a record under a
// reference, or nil.
type listingFinder func(record string, ref dacs.ListingRef) *Listing

// choose finishes a side's resolution for one record. It reads nothing, so a
// side costs the same however many records hold its deal.
func (res resolution) choose(record string, find listingFinder) resolution {
	// Each bundle hash is represented by its first fully signed copy, or else by its first.
	groups := map[string]*bundleCopy{}
	for _, c := range res.copies {
		step, err := stepEvidence, c.fault
		if err == nil {
			step, err = stepListing, c.fits(find(record, c.Listing))
		}
		res.unavailable = res.unavailable || errors.Is(err, errOutage)
		if first := groups[c.Hash]; err == nil && (first == nil || c.SignedByAll && !first.SignedByAll) {
			groups[c.Hash] = c
		}
		if res.shown == nil {
			res.shown, res.passed, res.why = c, step, err
		}
	}
	if len(groups) == 0 {
		return res
	}
	var winners []*bundleCopy
	for _, c := range groups {
		if len(groups) == 1 || c.SignedByAll {
			winners = append(winners, c)
		}
	}
	if len(winners) != 1 {
		res.shown = nil
		return res.stop(stepChoice, fmt.Errorf("the party bound %d different bundles, of which %d are signed by all parties", len(groups), len(winners)))
	}
	res.chosen, res.shown, res.listing = winners[0], winners[0], find(record, winners[0].Listing)
	return res.stop(stepsPassed, nil)
}

// fits is the part of DX-EV-8 that needs the listing.
func (c *bundleCopy) fits(l *Listing) error {
	switch {
	case l == nil:
		return errNoListing
	case c.graph.Agreement == nil:
		return nil
	case l.Profile == dacs.ProfileCurrent && l.Facts.Pipeline.Commit == "":
		// The entry is from an import or an older format, and has not been read since.
		return fmt.Errorf("%s: %w", l.Anchor.Locator, errOutage)
	}
	return c.graph.Agreement.Follows(l.Facts.Pipeline)
}

// excused reports whether the node, and not the party, may be why the side did
// not resolve. While the scan is incomplete, what is missing may only be unread.
func (res resolution) excused(incomplete bool) bool {
	return res.unavailable || incomplete && (errors.Is(res.why, errNoBinding) || errors.Is(res.why, errNoListing) || errors.Is(res.why, errNotStored))
}

func (res resolution) checks(role string, incomplete bool) (all []Check) {
	for i, step := range sideSteps {
		c := Check{Name: role + " " + step, Result: Skipped}
		if i > stepBinding {
			c.Name = role + "'s " + step
		}
		switch {
		case i < res.passed:
			c.Result = Pass
		case i > res.passed:
		case res.excused(incomplete):
			c.Result, c.Detail = Unknown, notKnown
		default:
			c.Result, c.Detail = Fail, res.why.Error()
		}
		all = append(all, c)
	}
	return all
}

const notKnown = "not known yet: the node has not served every program"
