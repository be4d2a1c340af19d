package harness

// Draws what people write to a DACS chain: mostly what honest software would,
// with each part now and then missing, misplaced or forged.

import (
	"fmt"
	"slices"
	"strings"

	"pgregory.net/rapid"

	"github.com/signeddir/signeddir/harness/internal/rig"
	fake "github.com/signeddir/signeddir/internal/dacs/fake"
	dmodel "github.com/signeddir/signeddir/model/dacs"
	"github.com/signeddir/signeddir/wire/dacs"
)

// A dacsWriter does the same to each of its worlds, and sees the first.
type dacsWriter struct {
	t      *rapid.T
	worlds []*dacsWorld
	label  string   // keeps its locators apart from another writer's
	keys   dacsKeys // those it stores and signs as
	cast   dacsKeys // those it writes about

	// mayRelay says which of the chain's artifacts it may repeat, if not all.
	mayRelay func(dacsArtifact) bool
	// mayRegister says for whom it may submit a registration, if not for all.
	mayRegister func(fake.Agent) bool
	// oneSigner leaves out the listing that either of two can sign.
	oneSigner bool

	// aims holds the kinds of program that it overwrites, mentions and fails, if not all.
	aims []func(dacsProgram) bool

	written []string
	firsts  map[string]dacsArtifact // what each overwritten program held at first
}

func (g *dacsWriter) each(do func(*dacsWorld)) {
	for _, w := range g.worlds {
		do(w)
	}
}

func (g *dacsWriter) oneIn(n int, what string) bool {
	return rig.Pick(g.t, what, append(make([]bool, n-1), true)...)
}

// dacsUsually returns the first choice five times in six.
func dacsUsually[T any](g *dacsWriter, what string, usual T, others ...T) T {
	if len(others) > 0 && g.oneIn(6, "unusual "+what) {
		return rig.Pick(g.t, what, others...)
	}
	return usual
}

// ring returns the keys to sign one artifact with, which may lack one.
func (g *dacsWriter) ring(signer fake.Agent) dacsKeys {
	if g.oneIn(12, "forged") {
		return g.keys.without(signer)
	}
	return g.keys
}

// anchor stores an artifact as the given owner, if the writer can and cares to.
func (g *dacsWriter) anchor(owner fake.Agent, name string, a dacsArtifact) string {
	if !g.keys.holds(owner.Claim) || g.oneIn(16, "another owner") {
		owner = rig.Pick(g.t, "owner", g.keys...)
	}
	p := dacsProgram{fake.Locator(fmt.Sprint(g.label, len(g.written))), owner, strings.ReplaceAll(name, "#", fmt.Sprint(len(g.written))), a}
	if g.oneIn(8, "escaped name") {
		p.name = strings.ReplaceAll(p.name, ":", "%3A")
	}
	g.written = append(g.written, p.locator)
	g.put(p)
	return p.locator
}

func (g *dacsWriter) put(p dacsProgram) {
	g.t.Logf("%s stores %q at %s: %T%+v", p.owner.Name, p.name, p.locator, p.truth, p.truth)
	g.each(func(w *dacsWorld) { w.write(p) })
}

// find draws one of the programs on the chain that meet a condition.
func (g *dacsWriter) find(what string, fits func(dacsProgram) bool) (p dacsProgram, ok bool) {
	var all []dacsProgram
	for _, p := range g.worlds[0].programs {
		if fits(p) {
			all = append(all, p)
		}
	}
	if len(all) == 0 {
		return p, false
	}
	slices.SortFunc(all, func(a, b dacsProgram) int { return strings.Compare(a.locator, b.locator) })
	return rig.Pick(g.t, what, all...), true
}

func dacsHolds[T any](p dacsProgram) bool {
	_, ok := p.truth.(T)
	return ok
}

// target draws a program, with even chances for each kind of content.
func (g *dacsWriter) target(also func(dacsProgram) bool) (dacsProgram, bool) {
	if g.aims == nil {
		g.aims = append(g.aims, dacsHolds[dmodel.Listing], dacsHolds[dmodel.Marker], dacsHolds[dmodel.Agreement], dacsHolds[dmodel.Copy], dacsAny)
	}
	kind := rig.Pick(g.t, "kind", g.aims...)
	if p, ok := g.find("target", func(p dacsProgram) bool { return kind(p) && also(p) }); ok {
		return p, true
	}
	return g.find("target", also)
}

func dacsAny(dacsProgram) bool { return true }

func (g *dacsWriter) drawListing() (listing dacsArtifact, seller fake.Agent) {
	seller = dacsUsually(g, "seller", dacsSeller, g.cast...)
	id, signer := rig.Pick(g.t, "listing", "x", "x", "y", "brief", "shared"), seller
	if id == "shared" && !g.oneSigner {
		signer = rig.Pick(g.t, "signer", seller, dacsOtherSeller)
	}
	return g.ring(signer).listing(seller, signer, id), seller
}

func (g *dacsWriter) listing() {
	listing, seller := g.drawListing()
	g.anchor(seller, rig.Pick(g.t, "name", "dacs1:listing:#", "offer #"), listing)
}

// drawMarker returns a marker for a listing that is seldom valid, so that queues last.
func (g *dacsWriter) drawMarker(listing dacsArtifact) dacsArtifact {
	signer := dacsAgent(listing.truth.(dmodel.Listing).Signer)
	keys, version := g.keys, 1
	switch rig.Pick(g.t, "marker", "forged", "forged", "forged", "forged", "forged", "forged", "other signer", "other signer", "other version", "valid") {
	case "forged":
		keys = keys.without(signer)
	case "other signer":
		signer = rig.Pick(g.t, "signer", g.cast.without(signer)...)
	case "other version":
		version = 2
	}
	return keys.marker(signer, listing, version, rig.Pick(g.t, "reason", "", "", "", "sold out"))
}

func dacsAgent(claim string) fake.Agent {
	return dacsEveryone[slices.IndexFunc(dacsEveryone, func(a fake.Agent) bool { return a.Claim == claim })]
}

// markers stores several markers for one listing, which may not be there yet.
func (g *dacsWriter) markers() {
	p, ok := g.find("listing", dacsHolds[dmodel.Listing])
	if !ok || g.oneIn(8, "unlisted") {
		p.dacsArtifact, p.owner = g.drawListing()
	}
	for range rig.Pick(g.t, "markers", 1, 2, 3, 5) {
		g.anchor(rig.Pick(g.t, "stored by", p.owner, dacsStranger, dacsOtherBuyer), "dacs1-revoked:#", g.drawMarker(p.dacsArtifact))
	}
}

func (g *dacsWriter) drawJob() fake.Job {
	j := fake.Job{ID: rig.Pick(g.t, "job", "job 1", "job 1", "job 2")}
	j.Buyer = dacsUsually(g, "buyer", rig.Pick(g.t, "buyer", dacsBuyer, g.keys[0], g.keys[len(g.keys)/2]), g.cast...)
	j.Seller = dacsUsually(g, "seller", rig.Pick(g.t, "seller", dacsSeller, g.keys[1]), g.cast...)
	return j
}

// dacsEndings holds how buyer and seller tell a deal's end. The last two disagree.
var dacsEndings = [][2]string{
	{"completed", "completed"}, {"completed", "completed"}, {"completed", "completed"}, {"failed-perm", "failed-counterparty"},
	{"aborted-by-self", "aborted-by-other"}, {"aborted-by-other", "aborted-by-self"},
	{"aborted-by-self", "aborted-by-self"}, {"completed", "failed-perm"},
}

func (g *dacsWriter) drawCopy(j fake.Job, role, outcome string) dacsArtifact {
	alone := g.oneIn(map[bool]int{true: 2, false: 16}[strings.HasPrefix(outcome, "aborted")], "signed alone")
	story := rig.Pick(g.t, "story", append(slices.Repeat([]string{"ok"}, 11), "fail")...)
	return g.ring(j.Seller).copy(j, role, outcome, story, alone)
}

func (g *dacsWriter) drawAgreement(j fake.Job) dacsArtifact {
	return g.ring(j.Seller).agreement(j, rig.Pick(g.t, "rail", "pay-dem", "pay-x402"), g.oneIn(16, "buyer alone"))
}

func (g *dacsWriter) drawBinding(bundle dacsArtifact, locator string, flawed bool) dacsArtifact {
	c, flaw := bundle.truth.(dmodel.Copy), ""
	signer := dacsAgent(map[string]string{"buyer": c.Buyer, "seller": c.Seller}[c.Role])
	if flawed && g.oneIn(4, "another signer") {
		signer = rig.Pick(g.t, "signer", g.keys...)
	} else if flawed {
		flaw = rig.Pick(g.t, "flaw", dacsBindingFlaws...)
	}
	return g.ring(signer).binding(signer, bundle, locator, flaw)
}

func (g *dacsWriter) side(j fake.Job, role, outcome string) (locator string) {
	bundle, party := g.drawCopy(j, role, outcome), dacsHolder(j, role)
	locator = g.anchor(party, rig.Pick(g.t, "name", j.CopyName(role), "copy #", "copy #"), bundle)
	if !g.oneIn(10, "unbound") {
		g.anchor(party, "binding #", g.drawBinding(bundle, locator, g.oneIn(6, "flawed")))
	}
	return locator
}

// agreement seldom repeats a name, since the duplicate spoils its deal for good.
func (g *dacsWriter) agreement(j fake.Job) {
	found, _ := g.find("agreement", func(p dacsProgram) bool {
		return p.owner.Claim == j.Buyer.Claim && strings.ReplaceAll(p.name, "%3A", ":") == j.AgreementName()
	})
	if found.locator == "" || g.oneIn(5, "repeated") {
		g.anchor(j.Buyer, j.AgreementName(), g.drawAgreement(dacsUsually(g, "agreed job", j, j, g.drawJob())))
	}
}

func (g *dacsWriter) deal() {
	j, ending := g.drawJob(), rig.Pick(g.t, "ending", dacsEndings...)
	if !g.oneIn(6, "no agreement") {
		g.agreement(j)
	}
	g.side(j, "buyer", ending[0])
	if !g.oneIn(6, "no seller's copy") {
		g.side(j, "seller", ending[1])
	}
}

// nearMiss writes a deal for a new job that would verify, but for one binding.
// Among the flaws of a drawn deal, one seldom decides alone.
func (g *dacsWriter) nearMiss() {
	j := fake.Job{ID: fmt.Sprint("near miss ", len(g.written)), Buyer: dacsBuyer, Seller: dacsSeller}
	roles := rig.Pick(g.t, "sound, flawed", [2]string{"buyer", "seller"}, [2]string{"seller", "buyer"})
	g.each(func(w *dacsWorld) {
		w.anchor(j.Buyer, j.AgreementName(), g.keys.agreement(j, "pay-dem", false))
		w.anchorSide(j, roles[0])
	})
	party, bundle := dacsHolder(j, roles[1]), g.keys.copy(j, roles[1], "completed", "ok", false)
	flaw := rig.Pick(g.t, "flaw", "other hash", "wrong address", "signed by another", "copy of another party")
	if flaw == "copy of another party" {
		bundle, flaw = g.keys.copy(fake.Job{ID: j.ID, Buyer: dacsOtherBuyer, Seller: dacsOtherSeller}, roles[1], "completed", "ok", false), ""
	}
	g.anchor(party, "binding #", g.keys.binding(party, bundle, g.anchor(party, "copy #", bundle), flaw))
}

// jobOnChain draws the job of some copy, or else any.
func (g *dacsWriter) jobOnChain() fake.Job {
	if p, ok := g.find("copy", dacsHolds[dmodel.Copy]); ok {
		c := p.truth.(dmodel.Copy)
		return fake.Job{ID: c.Job, Buyer: dacsAgent(c.Buyer), Seller: dacsAgent(c.Seller)}
	}
	return g.drawJob()
}

// part adds one more piece to a deal.
func (g *dacsWriter) part() {
	if j := g.jobOnChain(); g.oneIn(3, "agreement") {
		g.agreement(j)
	} else {
		g.side(j, rig.Pick(g.t, "role", "buyer", "seller"), rig.Pick(g.t, "ending", dacsEndings...)[0])
	}
}

func (g *dacsWriter) bindings() {
	if p, ok := g.find("copy", dacsHolds[dmodel.Copy]); ok {
		for range rig.Pick(g.t, "bindings", 1, 2, 5) {
			g.anchor(p.owner, "binding #", g.drawBinding(p.dacsArtifact, p.locator, !g.oneIn(4, "sound")))
		}
	}
}

// squat has the last two of the writer's agents lay claim to somebody's copy,
// with bindings that they sign themselves, and perhaps with a deal of their own.
func (g *dacsWriter) squat() {
	p, ok := g.find("copy", dacsHolds[dmodel.Copy])
	if !ok {
		return
	}
	c := p.truth.(dmodel.Copy)
	j := fake.Job{ID: c.Job, Buyer: g.keys[len(g.keys)-2], Seller: g.keys[len(g.keys)-1]}
	for i := range rig.Pick(g.t, "bindings", 1, 1, 1, 5) {
		g.anchor(j.Buyer, "binding #", g.keys.binding(dacsHolder(j, c.Role), p.dacsArtifact, p.locator, fmt.Sprint("anchorTx ", i)))
	}
	if g.oneIn(2, "with a deal") {
		g.agreement(j)
		own, other := g.side(j, "buyer", "completed"), g.side(j, "seller", "completed")
		d := map[string]dacs.Deal{"buyer": j.Declared(p.locator, other), "seller": j.Declared(own, p.locator)}[c.Role]
		if g.mayRegister == nil || g.mayRegister(j.Seller) {
			g.submit(dacsRegistration{seller: j.Seller, signed: true, deals: []dacs.Deal{d}})
		}
	}
}

func (g *dacsWriter) junk() {
	for range rig.Pick(g.t, "junk", 1, 3, 5) {
		g.anchor(dacsStranger, "junk #", dacsJunk)
	}
}

// misnamed stores something under a name that promises something else.
func (g *dacsWriter) misnamed() {
	j := g.jobOnChain()
	name := rig.Pick(g.t, "name", j.CopyName("buyer"), j.CopyName("seller"), j.AgreementName(), "dacs1-#")
	g.anchor(rig.Pick(g.t, "owner", j.Buyer, j.Seller), name, rig.Pick(g.t, "content", dacsOther, dacsNull, g.drawCopy(j, "buyer", "completed")))
}

func (g *dacsWriter) relayable(p dacsProgram) bool {
	return g.mayRelay == nil || g.mayRelay(p.dacsArtifact)
}

// relay stores somebody's artifact again, as it is.
func (g *dacsWriter) relay() {
	if p, ok := g.find("original", g.relayable); ok {
		g.anchor(rig.Pick(g.t, "owner", g.keys...), p.name, p.dacsArtifact)
	}
}

// overwrite replaces one of the writer's programs, mostly with its own kind.
func (g *dacsWriter) overwrite() (locator string) {
	p, ok := g.target(func(p dacsProgram) bool { return g.keys.holds(p.owner.Claim) })
	if !ok {
		return ""
	}
	if g.firsts == nil {
		g.firsts = map[string]dacsArtifact{}
	}
	if _, ok := g.firsts[p.locator]; !ok {
		g.firsts[p.locator] = p.dacsArtifact
	}
	next := rig.Pick(g.t, "content", dacsOther, dacsNull, dacsJunk)
	if !g.oneIn(3, "another kind") {
		switch truth := p.truth.(type) {
		case dmodel.Marker:
			listing, ok := g.find("listing", func(p dacsProgram) bool { l, _ := p.truth.(dmodel.Listing); return l.Hash == truth.ListingHash })
			if ok && g.oneIn(3, "signature repaired") {
				next = g.keys.marker(dacsAgent(truth.Signer), listing.dacsArtifact, 1, p.object()["reason"].(string))
			} else if ok {
				next = g.drawMarker(listing.dacsArtifact)
			}
		case dmodel.Agreement:
			next = g.drawAgreement(fake.Job{ID: truth.Job, Buyer: p.owner, Seller: g.drawJob().Seller})
		case dmodel.Copy:
			next = g.drawCopy(g.jobOnChain(), truth.Role, truth.Outcome)
		case dmodel.Listing:
			next, _ = g.drawListing()
		default:
			next = g.firsts[p.locator]
		}
	}
	p.dacsArtifact = next
	g.put(p)
	return p.locator
}

func (g *dacsWriter) mention() {
	var locators []string
	for range rig.Pick(g.t, "mentions", 0, 1, 3) {
		if p, ok := g.target(dacsAny); ok {
			locators = append(locators, p.locator)
		}
	}
	g.t.Logf("mention %v", locators)
	g.each(func(w *dacsWorld) { w.mention(locators...) })
}

func (g *dacsWriter) drawRegistration() dacsRegistration {
	j := g.jobOnChain()
	r := dacsRegistration{seller: dacsUsually(g, "registered", rig.Pick(g.t, "registered", j.Seller, j.Seller, g.keys[len(g.keys)-1]), g.cast...)}
	r.signed = g.keys.holds(r.seller.Claim) && !g.oneIn(3, "unsigned")
	if p, ok := g.find("anchor", dacsHolds[dmodel.Listing]); ok {
		r.anchors = []string{p.locator}
	}
	ref := func(role string) string {
		anyCopy := g.oneIn(4, "any copy")
		p, _ := g.find("ref", func(p dacsProgram) bool {
			c, ok := p.truth.(dmodel.Copy)
			return ok && (anyCopy || c.Job == j.ID && c.Role == role)
		})
		if p.locator != "" && g.oneIn(3, "with a binding") {
			r.bindings = append(r.bindings, g.drawBinding(p.dacsArtifact, p.locator, g.oneIn(2, "flawed")))
		}
		return p.locator
	}
	for range rig.Pick(g.t, "deals", 0, 1, 1, 2) {
		if buyerRef := ref("buyer"); buyerRef != "" {
			r.deals = append(r.deals, dacsUsually(g, "declared job", j, g.drawJob()).Declared(buyerRef, ref("seller")))
		}
	}
	return r
}

func (g *dacsWriter) register() {
	if r := g.drawRegistration(); g.mayRegister == nil || g.mayRegister(r.seller) {
		g.submit(r)
	}
}

func (g *dacsWriter) submit(r dacsRegistration) {
	_, truth := r.forms(0)
	g.t.Logf("register %s: %+v", r.seller.Name, truth)
	g.each(func(w *dacsWorld) { w.register(r) })
}

type dacsAction struct {
	weight int
	do     func()
}

// additions returns the writes that only add to the chain.
func (g *dacsWriter) additions() []dacsAction {
	return []dacsAction{{3, g.listing}, {4, g.markers}, {4, g.deal}, {3, g.part}, {2, g.bindings}, {1, g.squat}, {1, g.junk}, {1, g.misnamed}, {1, g.relay}, {2, g.mention}}
}

// dacsRepeat has rapid take the actions by weight, several in each of its steps.
func dacsRepeat(t *rapid.T, burst int, actions ...dacsAction) {
	var weighted []int
	for i, a := range actions {
		weighted = append(weighted, slices.Repeat([]int{i}, a.weight)...)
	}
	t.Repeat(map[string]func(*rapid.T){"burst": func(t *rapid.T) {
		for range burst {
			actions[rig.Pick(t, "action", weighted...)].do()
		}
	}})
}
