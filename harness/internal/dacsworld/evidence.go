package dacsworld

// Deals with evidence graphs, in both forms, and what they add up to.

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/signeddir/signeddir/harness/internal/rig"
	"github.com/signeddir/signeddir/internal/dacs/fake"
	"github.com/signeddir/signeddir/internal/dacs/index"
	dmodel "github.com/signeddir/signeddir/model/dacs"
	"github.com/signeddir/signeddir/wire/dacs"
)

// A cite is a citation in both forms.
type cite struct {
	json  dacs.Object
	truth dmodel.Citation
}

func split(cites []cite) (refs []any, truths []dmodel.Citation) {
	refs = []any{}
	for _, c := range cites {
		refs, truths = append(refs, c.json), append(truths, c.truth)
	}
	return refs, truths
}

// A dossier draws the artifacts of one deal. At most one thing is wrong with it,
// or among so many one flaw would seldom decide alone.
type dossier struct {
	*Writer
	job    fake.Job
	flaw   string
	skip   int // how many chances for the flaw to let pass
	stored []cite
}

var dossierFlaws = []string{
	"forged", "stranger", "another job", "another hash", "not stored", "logical, by a stranger", "cited again", "another role",
	"no agreement", "agreed under another listing", "agreed with another buyer", "another type", "another's listing", "phase cites a rating",
}

func (d *dossier) flawed(flaw string) bool {
	if d.flaw != flaw {
		return false
	}
	d.skip--
	return d.skip == -1
}

// store anchors an artifact, and cites it as a kind.
func (d *dossier) store(kind string, a Artifact) cite {
	if len(d.stored) > 0 && kind != "agreement" && d.flawed("cited again") {
		c := rig.Pick(d.T, "cited again", d.stored...)
		c.truth.Kind = kind
		return c
	}
	owner, logical := rig.Pick(d.T, "stored by", d.job.Buyer, d.job.Seller), d.OneIn(3, "logical")
	if d.flawed("logical, by a stranger") {
		owner, logical = Stranger, true
	} else if !logical && d.OneIn(4, "stored by a stranger") {
		owner = Stranger
	}
	p := Program{fake.Locator(fmt.Sprint(d.Label, len(d.Written))), owner, fmt.Sprint("cited ", len(d.Written)), a}
	d.Written = append(d.Written, p.Locator)
	if !d.flawed("not stored") {
		d.put(p)
	}
	ref := dmodel.Ref{Address: p.Locator, Hash: fake.Hash(a.object()), Logical: logical}
	if logical {
		ref.Address = "dacs4:" + p.Name
	}
	if d.flawed("another hash") {
		ref.Hash = strings.Repeat("7", 64)
	}
	c := cite{dacs.Object{"anchor": dacs.Object{"kind": "storage-program", "locator": ref.Address}, "contentHash": ref.Hash}, dmodel.Citation{Kind: kind, Ref: ref}}
	d.stored = append(d.stored, c)
	return c
}

// signed stores what make signs, as the given signer and for the job, flaws aside.
func (d *dossier) signed(citedAs string, signer fake.Agent, truth dmodel.Cited, make func(fake.Job, fake.Agent) dacs.Object) cite {
	j := d.job
	if d.flawed("stranger") {
		signer = Stranger
	}
	if d.flawed("another job") {
		j.ID = "another job"
	}
	o := make(j, signer)
	truth.Hash, truth.Job, truth.Signer, truth.Valid = fake.Hash(o), j.ID, signer.Claim, !d.flawed("forged")
	truth.Rating.Rater, truth.Rating.Hash = signer.Claim, truth.Hash
	if !truth.Valid {
		o = fake.Forge(o)
	}
	return d.store(citedAs, Artifact{o, &truth})
}

// serial gives artifacts that are otherwise equal different hashes.
func (d *dossier) serial() fake.Edit { return fake.Set("serial", len(d.Written)) }

func (d *dossier) attestation() cite {
	o := fake.Clone(dacs.Object{}, d.serial())
	return d.store("attestation", Artifact{o, &dmodel.Cited{Kind: "attestation", Hash: fake.Hash(o)}})
}

func (d *dossier) evidence(citedAs string, depth int) cite {
	at := fake.Epoch - rig.Pick[int64](d.T, "observed", 0, 1)
	truth, edits := dmodel.Cited{Kind: "evidence"}, []fake.Edit{fake.Set("observedAt", at)}
	if tx := rig.Pick(d.T, "payment", "", "", "aa", "aa", "bb", strconv.Itoa(len(d.Written))); tx != "" {
		spelled := rig.Pick[any](d.T, "spelled", "demos:"+tx, dacs.Object{"kind": "demos", "txHash": "0x" + strings.ToUpper(tx)})
		truth.Payments, edits = []dmodel.Payment{{ID: "demos:" + tx, ObservedAt: at}}, append(edits, fake.Set("paymentTxRefs", []any{spelled}))
	}
	nest := func(member string, c cite, asList bool) {
		truth.Cites, edits = append(truth.Cites, c.truth), append(edits, fake.Set(member, map[bool]any{false: c.json, true: []any{c.json}}[asList]))
	}
	if d.OneIn(4, "attested") {
		nest("attestationRef", d.attestation(), false)
	}
	if depth > 0 && d.OneIn(6, "amended") {
		nest("amendmentRefs", d.evidence("amendment", depth-1), true)
	}
	if depth > 0 && d.OneIn(6, "supersedes") {
		nest("supersedesEvidenceRef", d.evidence("evidence", depth-1), false)
	}
	return d.signed(citedAs, rig.Pick(d.T, "signer", d.job.Buyer, d.job.Seller), truth, func(j fake.Job, a fake.Agent) dacs.Object {
		return j.Evidence(a, append(edits, d.serial())...)
	})
}

func (d *dossier) vetting() cite {
	proof := d.attestation()
	result := d.signed("verify result", Ally, dmodel.Cited{Kind: "verify result", Cites: []dmodel.Citation{proof.truth}}, func(_ fake.Job, a fake.Agent) dacs.Object {
		return a.VerifyResult(proof.json)
	})
	refs, truths := split(slices.Repeat([]cite{result}, rig.Pick(d.T, "results", 1, 2)))
	return d.signed("vetting record", Ally, dmodel.Cited{Kind: "vetting record", Cites: truths}, func(j fake.Job, a fake.Agent) dacs.Object { return j.Vetting(a, refs) })
}

func (d *dossier) rating() cite {
	r := dmodel.Rating{Target: d.job.Seller.Claim, TargetRole: "seller", Value: rig.Pick(d.T, "stars", 1, 2, 4, 5), RatedAt: rig.Pick[int64](d.T, "rated", 1, 2)}
	if d.flawed("another role") {
		r.TargetRole = "buyer"
	}
	return d.signed("rating", rig.Pick(d.T, "rater", d.job.Buyer, d.job.Buyer, d.job.Seller), dmodel.Cited{Kind: "rating", Rating: r}, func(j fake.Job, a fake.Agent) dacs.Object {
		return j.Rating(a, r.Value, fake.Set("ratedAt", r.RatedAt), fake.Set("targetRole", r.TargetRole))
	})
}

func (d *dossier) agreement(listing Artifact) cite {
	j, price := d.job, dmodel.Price{Thousandths: rig.Pick(d.T, "price", 100, 200, 1250, 99_995), Currency: rig.Pick(d.T, "currency", "DEM", "DEM", "USDC")}
	if d.flawed("agreed under another listing") {
		listing = d.Keys.Listing(j.Seller, j.Seller, "y")
	}
	if d.flawed("agreed with another buyer") {
		j.Buyer = Stranger
	}
	truth := dmodel.Agreement{Job: j.ID, Buyer: j.Buyer.Claim, Seller: j.Seller.Claim, Rail: "pay-dem", Valid: true, Price: price, Listing: fake.Hash(listing.object())}
	otherType := d.flawed("another type")
	o := j.Agreement(fake.Under(listing.object()), func(o dacs.Object) {
		terms := o["terms"].(dacs.Object)
		terms["price"] = dacs.Object{"amount": decimal(price.Thousandths), "currency": price.Currency}
		if otherType {
			delete(o, "agreementVersion")
			o["payeeBoundAgreementVersion"], terms["payoutBindings"], truth.Pipeline = "1", []any{}, "payee-bound"
		}
	})
	truth.Hash = fake.Hash(o)
	return d.store("agreement", Artifact{o, truth})
}

func decimal(thousandths int) string {
	return strings.TrimSuffix(strings.TrimRight(fmt.Sprintf("%d.%03d", thousandths/1000, thousandths%1000), "0"), ".")
}

// Dossier writes a deal for a new job, with a drawn graph, whose agreement only
// its copies lead to.
func (g *Writer) Dossier() {
	d := &dossier{Writer: g, job: fake.Job{ID: fmt.Sprint("dossier ", len(g.Written)), Buyer: rig.Pick(g.T, "buyer", Buyer, OtherBuyer), Seller: Seller}}
	if g.OneIn(3, "flawed") {
		d.flaw = rig.Pick(g.T, "flaw", dossierFlaws...)
		if slices.Index(dossierFlaws, d.flaw) < 6 {
			d.skip = rig.Pick(g.T, "flaw's place", 0, 0, 1, 2)
		}
	}
	lister, id := Seller, rig.Pick(g.T, "listing", "data", "data", "data.weather", "database", "brief")
	if d.flawed("another's listing") {
		lister = OtherSeller
	}
	listing := g.Keys.Listing(lister, lister, id)
	g.Each(func(w *World) { w.anchorOnce(lister, id, listing) })

	ending := rig.Pick(g.T, "ending", append(slices.Clone(endings[:6]), [2]string{"failed-counterparty", "failed-perm"}, [2]string{"failed-substrate", "failed-substrate"})...)
	abort := strings.HasPrefix(ending[0], "aborted")
	contents := &dmodel.Contents{Listing: fake.Hash(listing.object()), FinalisedAt: fake.Epoch + rig.Pick[int64](g.T, "finalised", 0, 0, 0, 10_000, 1e9)}
	phase := dacs.Object{"index": 0, "kind": "commit-agreement", "outcome": rig.Pick(g.T, "commit", "ok", "fail")}
	edits := []fake.Edit{fake.Under(listing.object()), fake.Set("finalisedAt", contents.FinalisedAt), func(o dacs.Object) { delete(o, "agreementRef") }}
	if !g.OneIn(3, "no cancellation") {
		contents.Cancelled, edits = phase["outcome"] == "fail", append(edits, fake.Set("cancellation", dacs.Object{"claimedPolicy": "pre-commit"}))
	}
	if !d.flawed("no agreement") && (!abort || g.OneIn(2, "agreed")) {
		c := d.agreement(listing)
		contents.Cites, edits = append(contents.Cites, c.truth), append(edits, fake.Set("agreementRef", c.json))
	}
	list := func(member string, n int, draw func() cite) (cites []cite) {
		for range n {
			cites = append(cites, draw())
		}
		if member == "ratingRefs" && n > 0 && g.OneIn(4, "rating repeated") {
			cites = append(cites, cites[0])
		}
		refs, truths := split(cites)
		contents.Cites, edits = append(contents.Cites, truths...), append(edits, fake.Set(member, refs))
		return cites
	}
	paid := list("settlementEvidence", rig.Pick(g.T, "evidence", 1, 1, 2), func() cite { return d.evidence("evidence", 2) })
	list("vetRecords", rig.Pick(g.T, "vettings", 0, 0, 1), d.vetting)
	ratings := list("ratingRefs", rig.Pick(g.T, "ratings", 0, 1, 2), d.rating)
	list("amendments", rig.Pick(g.T, "amendments", 0, 0, 0, 1), func() cite {
		amended := paid[0]
		return d.signed("amendment", Seller, dmodel.Cited{Kind: "amendment", Cites: []dmodel.Citation{amended.truth}}, func(j fake.Job, a fake.Agent) dacs.Object {
			return j.Refund(a, amended.json)
		})
	})
	cited := paid[0]
	if len(ratings) > 0 && d.flawed("phase cites a rating") {
		cited = ratings[0]
	}
	phase["attestationRef"], contents.Phases = cited.json, []dmodel.Ref{cited.truth.Ref}

	for i, role := range []string{"buyer", "seller"} {
		o, party := d.job.Copy(role, append(edits, fake.Set("outcome", ending[i]), fake.Set("phaseSummary", []any{phase}))...), holderOf(d.job, role)
		bundle := Artifact{o, dmodel.Copy{
			Job: d.job.ID, Role: role, Buyer: d.job.Buyer.Claim, Seller: Seller.Claim, Hash: fake.Hash(o, "anchoredByRole"),
			Outcome: ending[i], Story: fmt.Sprint("commit ", phase["outcome"]), Valid: true, SignedByAll: true, Contents: contents,
		}}
		g.Each(func(w *World) {
			ref := w.Anchor(party, d.job.CopyName(role), bundle)
			w.Anchor(party, "binding of "+ref, Everyone.Binding(party, bundle, ref, ""))
		})
		g.Written = append(g.Written, fake.Locator(party.Name+d.job.CopyName(role)))
	}
}

// anchorOnce stores a listing under its id, unless it is there.
func (w *World) anchorOnce(seller fake.Agent, id string, listing Artifact) {
	if _, stored := w.Programs[fake.Locator(seller.Name+"offer of "+id)]; !stored {
		w.Anchor(seller, "offer of "+id, listing)
	}
}

// graphOf is the model's Verdict.Graph.
func graphOf(d index.Deal) string {
	if !d.SignatureVerified {
		return ""
	}
	c := d.Evidence.Copy(d.AnchoredByRole)
	if c.Shared {
		c = &d.Evidence.Copies[0]
	}
	var parts []string
	for _, a := range c.Cites {
		parts = append(parts, a.Kind+" "+a.Locator)
	}
	return strings.Join(parts, ", ")
}

func quotient(a, b int) *float64 {
	if b == 0 {
		return nil
	}
	return new(float64(a) / float64(b))
}

// compareReputation holds each record's scores and hints against the model's.
func (w *World) compareReputation(want dmodel.Catalog) {
	c := w.Catalog()
	for _, s := range c.Sellers {
		r, m := s.Reputation, want.Reputation(s.Claim, c.GeneratedAt)
		Equal(w.t, "DX-EV-9, DX-EV-10, DX-REP-1, DX-REP-2: the deals that count", r.Tally, dacs.Tally{Deals: m.N, Completed: m.C, Neutral: m.Z, Counterparty: m.F})
		Equal(w.t, "DX-REP-2, DX-REP-3: the rates and the rating",
			[]*float64{r.CompletionRate(), r.AdjustedCompletionRate(), r.CounterpartyFaultRate(), r.AverageRating},
			[]*float64{quotient(m.C, m.N-m.Z), quotient(m.C, m.N-m.Z-m.F), quotient(m.F, m.N-m.Z), quotient(m.Stars, m.Ratings)})
		volumes, sums := map[string]string{}, map[string]string{}
		for _, v := range r.Volumes {
			volumes[v.Currency] = v.Amount
		}
		for currency, sum := range m.Volume {
			sums[currency] = decimal(sum)
		}
		Equal(w.t, "DX-REP-4: the volumes", volumes, sums)
		w.met.Note(m.N < s.Totals.Verified, "verified deal does not count")
		w.met.Note(m.Ratings > 1, "several ratings")
		w.met.Note(slices.ContainsFunc(s.Deals, func(d index.Deal) bool { return d.Counted && d.Cancelled() }), "neutral cancellation")
	}
	for _, l := range want.Listings {
		all, counted := want.Hint(l.Listing, c.GeneratedAt)
		h := c.ListingAt(l.Locator).Hint
		Equal(w.t, "DX-REP-5: the hint of "+l.Locator, []any{h.Deals, h.CompletionRate, h.AverageRating},
			[]any{all.N, quotient(all.C, all.N-all.Z), quotient(counted.Stars, counted.Ratings)})
	}
	for _, v := range want.Deals {
		for _, kind := range []string{"amendment", "attestation", "verify result", "rating"} {
			w.met.Note(v.Verified && strings.Contains(v.Graph, kind), "verified with a cited "+kind)
		}
		w.met.Note(!v.SignatureVerified && strings.HasPrefix(v.Job, "dossier"), "refused for its evidence")
	}
}
