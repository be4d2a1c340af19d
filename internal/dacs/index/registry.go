package index

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/signeddir/signeddir/wire/dacs"
)

const registrySchema = `CREATE TABLE registrations (
	position INTEGER PRIMARY KEY, claim TEXT NOT NULL UNIQUE, signed INTEGER NOT NULL, json TEXT NOT NULL
)`

const signatureWindow = 10 * time.Minute

// The refusals of Register.
var (
	ErrNotOwner = errors.New("this claim is registered already: replacing its registration needs the owner's signature")
	ErrFull     = errors.New("the directory is full")
)

// InvalidError is the refusal of a registration's shape, binding or signature.
type InvalidError struct{ error }

// Register stores a submitted registration, which the next pass takes up, and
// reports whether its owner signed it.
func (ix *Indexer) Register(ctx context.Context, o dacs.Object) (signed bool, err error) {
	g, err := dacs.ParseRegistration(o)
	if err != nil {
		return false, InvalidError{err}
	}
	if signed = g.OwnerSigned(); g.HasSignature && !signed {
		return false, InvalidError{errors.New("ownerSignature is not the owner's signature of this registration")}
	}
	if now := ix.cfg.Now(); signed && now.Sub(time.UnixMilli(g.SignedAt)).Abs() > signatureWindow {
		return false, InvalidError{fmt.Errorf("ownerSignature.signedAt must be within 10 minutes of now, which is %d", now.UnixMilli())}
	}
	for i, b := range g.Bindings {
		if _, err := dacs.VerifyBinding(b); err != nil {
			return false, InvalidError{fmt.Errorf("bundleBindings[%d]: %w", i, err)}
		}
	}
	return signed, write(ctx, ix.registry, func(t *txn) {
		var known bool
		var total, unsigned int
		t.get(into{&known, &total, &unsigned}, `SELECT coalesce(max(claim = ?), 0), count(*), coalesce(sum(NOT signed), 0) FROM registrations`, g.Claim)
		// Anyone who has seen an earlier registration could submit it again.
		outdated := t.get(into{new(int)}, `SELECT 1 FROM registrations WHERE claim = ? AND signed AND json ->> '$.ownerSignature.signedAt' > ?`, g.Claim, g.SignedAt)
		switch {
		case known && !signed:
			t.fail(ErrNotOwner)
		case outdated:
			t.fail(InvalidError{errors.New("ownerSignature.signedAt is older than that of the stored registration")})
		case !known && total >= ix.cfg.Registrations:
			t.fail(ErrFull)
		case !known && !signed && unsigned >= ix.cfg.Unsigned:
			t.fail(fmt.Errorf("%w for unsigned registrations: add the owner's signature", ErrFull))
		}
		_ = t.storeRegistration(o, true) // its shape and signature were checked above
	})
}

// storeRegistration returns what is wrong with the registration, if anything.
// A malformed one is kept for passes to skip and count, but replaces nothing.
func (t *txn) storeRegistration(v any, replace bool) (malformed error) {
	compact, err := dacs.Compact(v)
	t.fail(err)
	g, malformed := dacs.ParseRegistration(object(v))
	claim := text(object(v)["primaryClaim"])
	if claim == "" {
		claim = string(compact)
	}
	t.exec(`INSERT INTO registrations (claim, signed, json) VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET signed = ?2, json = ?3 WHERE ?4`,
		claim, g.OwnerSigned(), string(compact), replace && malformed == nil)
	if malformed == nil && g.HasSignature && !g.OwnerSigned() {
		return errors.New("its ownerSignature does not verify, so it counts as unsigned")
	}
	return malformed
}

// Merge stores the operator's own registrations, by claim and whatever their
// age. The warnings name those that passes will skip or treat as unsigned.
func (ix *Indexer) Merge(ctx context.Context, registrations ...any) (warnings []error, err error) {
	err = write(ctx, ix.registry, func(t *txn) {
		for i, v := range registrations {
			if warning := t.storeRegistration(v, true); warning != nil {
				warnings = append(warnings, fmt.Errorf("entry %d: %w", i+1, warning))
			}
		}
	})
	return warnings, err
}

// ParseRegistrations reads a file that holds a JSON array of registrations. It
// may begin with a byte order mark, of UTF-8 or UTF-16.
func ParseRegistrations(file []byte) ([]any, error) {
	file, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), file)
	if err != nil {
		return nil, err
	}
	if len(bytes.TrimSpace(file)) == 0 {
		return nil, errors.New("the file is empty, but must hold a JSON array of registrations")
	}
	v, err := dacs.Parse(file)
	if err == nil && !is[[]any](v) {
		err = errors.New("the file must hold a JSON array of registrations, in [ and ]")
	}
	return array(v), err
}
