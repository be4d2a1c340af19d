package dacsworld

// Draws what people write to a DACS chain: mostly what honest software would,
// with each part now and then missing, misplaced or forged.

import (
	"fmt"
	"slices"
	"strings"

	"pgregory.net/rapid"

	"github.com/signeddir/signeddir/harness/internal/rig"
	"github.com/signeddir/signeddir/internal/dacs/fake"
	dmodel "github.com/signeddir/signeddir/model/dacs"
	"github.com/signeddir/signeddir/wire/dacs"
)

// A Writer does the same to each of its worlds, and sees the first.
type Writer struct {
	T      *rapid.T
	Worlds []*World
	Label  string // keeps its locators apart from another writer's
	Keys   Keys   // those it stores and signs as
	Cast   Keys   // those it writes about

	// mayRelay says which of the chain's artifacts it may repeat, if not all.
	MayRelay func(Artifact) bool
	// mayRegister says for whom it may submit a registration, if not for all.
	mayRegister func(fake.Agent) bool
	// oneSigner leaves out the listing that either of two can sign.
	oneSigner bool

	// aims holds the kinds of program that it overwrites, mentions and fails, if not all.
	Aims []func(Program) bool

	Written []string
	firsts  map[string]Artifact // what each overwritten program held at first
}

func (g *Writer) Each(do func(*World)) {
	for _, w := range g.Worlds {
		do(w)
	}
}

func (g *Writer) OneIn(n int, what string) bool {
	return rig.Pick(g.T, what, append(make([]bool, n-1), true)...)
}

// usually returns the first choice five times in six.
func usually[T any](g *Writer, what string, usual T, others ...T) T {
	if len(others) > 0 && g.OneIn(6, "unusual "+what) {
		return rig.Pick(g.T, what, others...)
	}
	return usual
}

// ring returns the keys to sign one artifact with, which may lack one.
func (g *Writer) ring(signer fake.Agent) Keys {
	if g.OneIn(12, "forged") {
		return g.Keys.without(signer)
	}
	return g.Keys
}

// anchor stores an artifact as the given owner, if the writer can and cares to.
func (g *Writer) anchor(owner fake.Agent, name string, a Artifact) string {
	if !g.Keys.Holds(owner.Claim) || g.OneIn(16, "another owner") {
		owner = rig.Pick(g.T, "owner", g.Keys...)
	}
	p := Program{fake.Locator(fmt.Sprint(g.Label, len(g.Written))), owner, strings.ReplaceAll(name, "#", fmt.Sprint(len(g.Written))), a}
	if g.OneIn(8, "escaped name") {
		p.Name = strings.ReplaceAll(p.Name, ":", "%3A")
	}
	g.Written = append(g.Written, p.Locator)
	g.put(p)
	return p.Locator
}

func (g *Writer) put(p Program) {
	g.T.Logf("%s stores %q at %s: %T%+v", p.Owner.Name, p.Name, p.Locator, p.Truth, p.Truth)
	g.Each(func(w *World) { w.write(p) })
}

// find draws one of the programs on the chain that meet a condition.
func (g *Writer) find(what string, fits func(Program) bool) (p Program, ok bool) {
	var all []Program
	for _, p := range g.Worlds[0].Programs {
		if fits(p) {
			all = append(all, p)
		}
	}
	if len(all) == 0 {
		return p, false
	}
	slices.SortFunc(all, func(a, b Program) int { return strings.Compare(a.Locator, b.Locator) })
	return rig.Pick(g.T, what, all...), true
}

func Holds[T any](p Program) bool {
	_, ok := p.Truth.(T)
	return ok
}

// target draws a program, with even chances for each kind of content.
func (g *Writer) target(also func(Program) bool) (Program, bool) {
	if g.Aims == nil {
		g.Aims = append(g.Aims, Holds[dmodel.Listing], Holds[dmodel.Marker], Holds[dmodel.Agreement], Holds[dmodel.Copy], Any)
	}
	kind := rig.Pick(g.T, "kind", g.Aims...)
	if p, ok := g.find("target", func(p Program) bool { return kind(p) && also(p) }); ok {
		return p, true
	}
	return g.find("target", also)
}

func Any(Program) bool { return true }

func (g *Writer) drawListing() (listing Artifact, seller fake.Agent) {
	seller = usually(g, "seller", Seller, g.Cast...)
	id, signer := rig.Pick(g.T, "listing", "x", "x", "y", "brief", "shared"), seller
	if id == "shared" && !g.oneSigner {
		signer = rig.Pick(g.T, "signer", seller, OtherSeller)
	}
	return g.ring(signer).Listing(seller, signer, id), seller
}

func (g *Writer) Listing() {
	listing, seller := g.drawListing()
	g.anchor(seller, rig.Pick(g.T, "name", "dacs1:listing:#", "offer #"), listing)
}

// drawMarker returns a marker for a listing that is seldom valid, so that queues last.
func (g *Writer) drawMarker(listing Artifact) Artifact {
	signer := agentOf(listing.Truth.(dmodel.Listing).Signer)
	keys, version := g.Keys, 1
	switch rig.Pick(g.T, "marker", "forged", "forged", "forged", "forged", "forged", "forged", "other signer", "other signer", "other version", "valid") {
	case "forged":
		keys = keys.without(signer)
	case "other signer":
		signer = rig.Pick(g.T, "signer", g.Cast.without(signer)...)
	case "other version":
		version = 2
	}
	return keys.Marker(signer, listing, version, rig.Pick(g.T, "reason", "", "", "", "sold out"))
}

func agentOf(claim string) fake.Agent {
	return Everyone[slices.IndexFunc(Everyone, func(a fake.Agent) bool { return a.Claim == claim })]
}

// Markers stores several markers for one listing, which may not be there yet.
func (g *Writer) Markers() {
	p, ok := g.find("listing", Holds[dmodel.Listing])
	if !ok || g.OneIn(8, "unlisted") {
		p.Artifact, p.Owner = g.drawListing()
	}
	for range rig.Pick(g.T, "markers", 1, 2, 3, 5) {
		g.anchor(rig.Pick(g.T, "stored by", p.Owner, Stranger, OtherBuyer), "dacs1-revoked:#", g.drawMarker(p.Artifact))
	}
}

func (g *Writer) drawJob() fake.Job {
	j := fake.Job{ID: rig.Pick(g.T, "job", "job 1", "job 1", "job 2")}
	j.Buyer = usually(g, "buyer", rig.Pick(g.T, "buyer", Buyer, g.Keys[0], g.Keys[len(g.Keys)/2]), g.Cast...)
	j.Seller = usually(g, "seller", rig.Pick(g.T, "seller", Seller, g.Keys[1]), g.Cast...)
	return j
}

// endings holds how buyer and seller tell a deal's end. The last two disagree.
var endings = [][2]string{
	{"completed", "completed"}, {"completed", "completed"}, {"completed", "completed"}, {"failed-perm", "failed-counterparty"},
	{"aborted-by-self", "aborted-by-other"}, {"aborted-by-other", "aborted-by-self"},
	{"aborted-by-self", "aborted-by-self"}, {"completed", "failed-perm"},
}

func (g *Writer) drawCopy(j fake.Job, role, outcome string) Artifact {
	alone := g.OneIn(map[bool]int{true: 2, false: 16}[strings.HasPrefix(outcome, "aborted")], "signed alone")
	story := rig.Pick(g.T, "story", append(slices.Repeat([]string{"ok"}, 11), "fail")...)
	return g.ring(j.Seller).Copy(j, role, outcome, story, alone)
}

func (g *Writer) drawAgreement(j fake.Job) Artifact {
	return g.ring(j.Seller).Agreement(j, rig.Pick(g.T, "rail", "pay-dem", "pay-dem", "pay-dem", "pay-x402"), g.OneIn(16, "buyer alone"))
}

func (g *Writer) drawBinding(bundle Artifact, locator string, flawed bool) Artifact {
	c, flaw := bundle.Truth.(dmodel.Copy), ""
	signer := agentOf(map[string]string{"buyer": c.Buyer, "seller": c.Seller}[c.Role])
	if flawed && g.OneIn(4, "another signer") {
		signer = rig.Pick(g.T, "signer", g.Keys...)
	} else if flawed {
		flaw = rig.Pick(g.T, "flaw", bindingFlaws...)
	}
	return g.ring(signer).Binding(signer, bundle, locator, flaw)
}

func (g *Writer) side(j fake.Job, role, outcome string) (locator string) {
	bundle, party := g.drawCopy(j, role, outcome), holderOf(j, role)
	locator = g.anchor(party, rig.Pick(g.T, "name", j.CopyName(role), "copy #", "copy #"), bundle)
	if !g.OneIn(10, "unbound") {
		g.anchor(party, "binding #", g.drawBinding(bundle, locator, g.OneIn(6, "flawed")))
	}
	return locator
}

// agreement seldom repeats a name, since the duplicate spoils its deal for good.
func (g *Writer) agreement(j fake.Job) {
	found, _ := g.find("agreement", func(p Program) bool {
		return p.Owner.Claim == j.Buyer.Claim && strings.ReplaceAll(p.Name, "%3A", ":") == j.AgreementName()
	})
	if found.Locator == "" || g.OneIn(5, "repeated") {
		g.anchor(j.Buyer, j.AgreementName(), g.drawAgreement(usually(g, "agreed job", j, j, g.drawJob())))
	}
}

func (g *Writer) Deal() {
	j, ending := g.drawJob(), rig.Pick(g.T, "ending", endings...)
	if g.Keys.Holds(j.Seller.Claim) && !g.OneIn(8, "no listing") {
		g.Each(func(w *World) { w.anchorOnce(j.Seller, "service", g.Keys.Listing(j.Seller, j.Seller, "service")) })
	}
	if !g.OneIn(6, "no agreement") {
		g.agreement(j)
	}
	g.side(j, "buyer", ending[0])
	if !g.OneIn(6, "no seller's copy") {
		g.side(j, "seller", ending[1])
	}
}

// NearMiss writes a deal for a new job that would verify, but for one binding.
// Among the flaws of a drawn deal, one seldom decides alone.
func (g *Writer) NearMiss() {
	j := fake.Job{ID: fmt.Sprint("near miss ", len(g.Written)), Buyer: Buyer, Seller: Seller}
	roles := rig.Pick(g.T, "sound, flawed", [2]string{"buyer", "seller"}, [2]string{"seller", "buyer"})
	g.Each(func(w *World) {
		w.Anchor(j.Buyer, j.AgreementName(), g.Keys.Agreement(j, "pay-dem", false))
		w.AnchorSide(j, roles[0])
	})
	party, bundle := holderOf(j, roles[1]), g.Keys.Copy(j, roles[1], "completed", "ok", false)
	flaw := rig.Pick(g.T, "flaw", "other hash", "wrong address", "signed by another", "copy of another party")
	if flaw == "copy of another party" {
		bundle, flaw = g.Keys.Copy(fake.Job{ID: j.ID, Buyer: OtherBuyer, Seller: OtherSeller}, roles[1], "completed", "ok", false), ""
	}
	g.anchor(party, "binding #", g.Keys.Binding(party, bundle, g.anchor(party, "copy #", bundle), flaw))
}

// jobOnChain draws the job of some copy, or else any.
func (g *Writer) jobOnChain() fake.Job {
	if p, ok := g.find("copy", Holds[dmodel.Copy]); ok {
		c := p.Truth.(dmodel.Copy)
		return fake.Job{ID: c.Job, Buyer: agentOf(c.Buyer), Seller: agentOf(c.Seller)}
	}
	return g.drawJob()
}

// Part adds one more piece to a deal.
func (g *Writer) Part() {
	j := g.jobOnChain()
	if g.OneIn(3, "agreement") {
		g.agreement(j)
	} else {
		g.side(j, rig.Pick(g.T, "role", "buyer", "seller"), rig.Pick(g.T, "ending", endings...)[0])
	}
}

func (g *Writer) Bindings() {
	if p, ok := g.find("copy", Holds[dmodel.Copy]); ok {
		for range rig.Pick(g.T, "bindings", 1, 2, 5) {
			g.anchor(p.Owner, "binding #", g.drawBinding(p.Artifact, p.Locator, !g.OneIn(4, "sound")))
		}
	}
}

// Squat has the last two of the writer's agents lay claim to somebody's copy,
// with bindings that they sign themselves, and perhaps with a deal of their own.
func (g *Writer) Squat() {
	p, ok := g.find("copy", Holds[dmodel.Copy])
	if !ok {
		return
	}
	c := p.Truth.(dmodel.Copy)
	j := fake.Job{ID: c.Job, Buyer: g.Keys[len(g.Keys)-2], Seller: g.Keys[len(g.Keys)-1]}
	for i := range rig.Pick(g.T, "bindings", 1, 1, 1, 5) {
		g.anchor(j.Buyer, "binding #", g.Keys.Binding(holderOf(j, c.Role), p.Artifact, p.Locator, fmt.Sprint("anchorTx ", i)))
	}
	if g.OneIn(2, "with a deal") {
		g.agreement(j)
		own, other := g.side(j, "buyer", "completed"), g.side(j, "seller", "completed")
		d := map[string]dacs.Deal{"buyer": j.Declared(p.Locator, other), "seller": j.Declared(own, p.Locator)}[c.Role]
		if g.mayRegister == nil || g.mayRegister(j.Seller) {
			g.Submit(Registration{Seller: j.Seller, Signed: true, Deals: []dacs.Deal{d}})
		}
	}
}

func (g *Writer) Junk() {
	for range rig.Pick(g.T, "junk", 1, 3, 5) {
		g.anchor(Stranger, "junk #", Junk)
	}
}

// Misnamed stores something under a name that promises something else.
func (g *Writer) Misnamed() {
	j := g.jobOnChain()
	name := rig.Pick(g.T, "name", j.CopyName("buyer"), j.CopyName("seller"), j.AgreementName(), "dacs1-#")
	g.anchor(rig.Pick(g.T, "owner", j.Buyer, j.Seller), name, rig.Pick(g.T, "content", NoArtifact, Null, g.drawCopy(j, "buyer", "completed")))
}

func (g *Writer) relayable(p Program) bool {
	return g.MayRelay == nil || g.MayRelay(p.Artifact)
}

// Relay stores somebody's artifact again, as it is.
func (g *Writer) Relay() {
	if p, ok := g.find("original", g.relayable); ok {
		g.anchor(rig.Pick(g.T, "owner", g.Keys...), p.Name, p.Artifact)
	}
}

// Overwrite replaces one of the writer's programs, mostly with its own kind.
func (g *Writer) Overwrite() (locator string) {
	p, ok := g.target(func(p Program) bool { return g.Keys.Holds(p.Owner.Claim) })
	if !ok {
		return ""
	}
	if g.firsts == nil {
		g.firsts = map[string]Artifact{}
	}
	if _, ok := g.firsts[p.Locator]; !ok {
		g.firsts[p.Locator] = p.Artifact
	}
	next := rig.Pick(g.T, "content", NoArtifact, Null, Junk)
	if !g.OneIn(3, "another kind") {
		switch truth := p.Truth.(type) {
		case dmodel.Marker:
			listing, ok := g.find("listing", func(p Program) bool { l, _ := p.Truth.(dmodel.Listing); return l.Hash == truth.ListingHash })
			if ok && g.OneIn(3, "signature repaired") {
				next = g.Keys.Marker(agentOf(truth.Signer), listing.Artifact, 1, p.object()["reason"].(string))
			} else if ok {
				next = g.drawMarker(listing.Artifact)
			}
		case dmodel.Agreement:
			next = g.drawAgreement(fake.Job{ID: truth.Job, Buyer: p.Owner, Seller: g.drawJob().Seller})
		case dmodel.Copy:
			next = g.drawCopy(g.jobOnChain(), truth.Role, truth.Outcome)
		case dmodel.Listing:
			next, _ = g.drawListing()
		default:
			next = g.firsts[p.Locator]
		}
	}
	p.Artifact = next
	g.put(p)
	return p.Locator
}

func (g *Writer) Mention() {
	var locators []string
	for range rig.Pick(g.T, "mentions", 0, 1, 3) {
		if p, ok := g.target(Any); ok {
			locators = append(locators, p.Locator)
		}
	}
	g.T.Logf("mention %v", locators)
	g.Each(func(w *World) { w.Mention(locators...) })
}

func (g *Writer) DrawRegistration() Registration {
	j := g.jobOnChain()
	r := Registration{Seller: usually(g, "registered", rig.Pick(g.T, "registered", j.Seller, j.Seller, g.Keys[len(g.Keys)-1]), g.Cast...)}
	r.Signed = g.Keys.Holds(r.Seller.Claim) && !g.OneIn(3, "unsigned")
	if p, ok := g.find("anchor", Holds[dmodel.Listing]); ok {
		r.anchors = []string{p.Locator}
	}
	ref := func(role string) string {
		anyCopy := g.OneIn(4, "any copy")
		p, _ := g.find("ref", func(p Program) bool {
			c, ok := p.Truth.(dmodel.Copy)
			return ok && (anyCopy || c.Job == j.ID && c.Role == role)
		})
		if p.Locator != "" && g.OneIn(3, "with a binding") {
			r.Bindings = append(r.Bindings, g.drawBinding(p.Artifact, p.Locator, g.OneIn(2, "flawed")))
		}
		return p.Locator
	}
	for range rig.Pick(g.T, "deals", 0, 1, 1, 2) {
		if buyerRef := ref("buyer"); buyerRef != "" {
			r.Deals = append(r.Deals, usually(g, "declared job", j, g.drawJob()).Declared(buyerRef, ref("seller")))
		}
	}
	return r
}

func (g *Writer) Register() {
	if r := g.DrawRegistration(); g.mayRegister == nil || g.mayRegister(r.Seller) {
		g.Submit(r)
	}
}

func (g *Writer) Submit(r Registration) {
	_, truth := r.Forms(0)
	g.T.Logf("register %s: %+v", r.Seller.Name, truth)
	g.Each(func(w *World) { w.Register(r) })
}

// An Action is a step that Repeat may take.
type Action struct {
	weight int
	do     func()
}

// Do makes an action, whose chance goes by its weight.
func Do(weight int, do func()) Action { return Action{weight, do} }

// Additions returns the writes that only add to the chain.
func (g *Writer) Additions() []Action {
	return []Action{{3, g.Listing}, {4, g.Markers}, {4, g.Deal}, {3, g.Part}, {2, g.Bindings}, {1, g.Squat}, {1, g.Junk}, {1, g.Misnamed}, {1, g.Relay}, {2, g.Mention}}
}

// Repeat has rapid take the actions by weight, several in each of its steps.
func Repeat(t *rapid.T, burst int, actions ...Action) {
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
