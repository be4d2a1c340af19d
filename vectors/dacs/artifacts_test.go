package dacs_test

import (
	"encoding/hex"
	"encoding/json"
	"errors"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/signeddir/signeddir/wire/dacs"
)

func casesOf[T any](t *testing.T, name string) []T {
	t.Helper()
	var file struct{ Cases []T }
	text, err := os.ReadFile(name)
	if err == nil {
		err = json.Unmarshal(text, &file)
	}
	if err != nil || len(file.Cases) == 0 {
		t.Fatalf("%s has no cases: %v", name, err)
	}
	return file.Cases
}

func TestCanonicalVectors(t *testing.T) {
	for _, c := range casesOf[struct {
		Name, Input, InputHex, Canonical, ContentHash, Failure string
		Rules                                                  []string
	}](t, "canonical.json") {
		input, _ := hex.DecodeString(c.InputHex)
		var canonical []byte
		var failure, hash string
		v, err := dacs.Parse(append(input, c.Input...))
		if err != nil {
			failure = "unreadable"
		} else if canonical, err = dacs.Canonical(v); err != nil {
			failure = "no-canonical-form"
		} else if c.ContentHash != "" {
			hash, err = dacs.ContentHash(v.(dacs.Object))
		}
		if failure != c.Failure || string(canonical) != c.Canonical || hash != c.ContentHash {
			t.Errorf("%v, %s: got %+q %s %s (%v), want %+q %s %s", c.Rules, c.Name, canonical, hash, failure, err, c.Canonical, c.ContentHash, c.Failure)
		}
	}
}

func TestArtifactVectors(t *testing.T) {
	for _, c := range casesOf[struct {
		Name, Kind, Failure       string
		Rules                     []string
		Artifact, Against, Expect dacs.Object
	}](t, "artifacts.json") {
		t.Run(c.Name, func(t *testing.T) {
			facts, err := judge(t, c.Kind, c.Artifact, c.Against)
			switch {
			case (err == nil) != (c.Failure == ""):
				t.Errorf("%v: got the error %v, want the failure %q", c.Rules, err, c.Failure)
			case err == nil && !cmp.Equal(facts, c.Expect):
				t.Errorf("%v: %s", c.Rules, cmp.Diff(c.Expect, facts))
			case err != nil && c.Failure != "signature" && strings.Contains(err.Error(), "does not verify"):
				t.Errorf("%v: the case is badly signed, so it does not test its %s: %v", c.Rules, c.Failure, err)
			}
		})
	}
}

func judge(t *testing.T, kind string, o, against dacs.Object) (facts dacs.Object, err error) {
	given := func(errs ...error) {
		if err := errors.Join(errs...); err != nil {
			t.Fatalf("an artifact that the case takes as valid is not: %v", err)
		}
	}
	switch kind {
	case "listing":
		l, err := dacs.VerifyListing(o)
		return dacs.Object{"id": l.ID, "version": float64(l.Version), "hash": l.Hash, "profile": l.Profile, "seller": l.Seller, "signer": l.Signer}, err
	case "marker":
		l, err := dacs.VerifyListing(against)
		given(err)
		if _, ok := dacs.MarkerTarget(o); !ok {
			return nil, errors.New("not a marker")
		}
		hash, err := dacs.VerifyRevocation(o, l)
		return dacs.Object{"hash": hash}, err
	case "agreement":
		a, err := dacs.VerifyAgreement(o)
		return dacs.Object{"jobId": a.JobID, "buyer": a.Buyer, "seller": a.Seller, "rail": a.Rail}, err
	case "copy":
		b, err := dacs.VerifyBundle(o)
		return dacs.Object{"jobId": b.JobID, "hash": b.Hash, "role": b.Role, "outcome": b.Outcome, "signedByAll": b.SignedByAll}, err
	case "pair":
		ours, err := dacs.VerifyBundle(o)
		theirs, other := dacs.VerifyBundle(against)
		given(err, other)
		return nil, ours.Reconcile(theirs)
	case "binding":
		b, err := dacs.VerifyBinding(o)
		return dacs.Object{"jobId": b.JobID, "role": b.Role, "signer": b.Signer, "locator": b.Locator, "bundleHash": b.BundleHash, "hash": b.Hash}, err
	case "bound":
		b, err := dacs.VerifyBinding(o)
		bundle, other := dacs.VerifyBundle(against)
		given(err, other)
		return nil, b.Accept(bundle)
	case "registration":
		g, err := dacs.ParseRegistration(o)
		return dacs.Object{"ownerSigned": g.OwnerSigned()}, err
	}
	t.Fatalf("unknown kind %q", kind)
	return nil, nil
}
