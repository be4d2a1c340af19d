package index

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/signeddir/signeddir/internal/text/textfile"
	"github.com/signeddir/signeddir/wire/dacs"
)

const registrySchema = `CREATE TABLE registrations (
	position INTEGER PRIMARY KEY, claim TEXT NOT NULL UNIQUE, signed INTEGER NOT NULL, json TEXT NOT NULL
)`

const (
	signatureWindow = 10 * time.Minute

	// The limits on the operator's file, and on one entry of it. The second has room
	// for all the deals and bindings that a registration may hold.
	maxRegistrationFile = 16 << 20
	maxRegistration     = 256 << 10
)

// The refusals of Register.
var (
	ErrNotOwner = errors.New("this claim is registered already: replacing its registration needs the owner's signature")
	ErrFull     = errors.New("the directory is full")

	errFullForUnlisted = fmt.Errorf("%w, except to a seller who has a listing on the chain and signs the registration", ErrFull)
	errFullForUnsigned = fmt.Errorf("%w for unsigned registrations: add the owner's signature", ErrFull)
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
	store := func(listed bool) error {
		return ix.changeRegistry(ctx, func(t *txn) {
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
			case known || listed:
			case total >= ix.cfg.Registrations:
				t.fail(errFullForUnlisted)
			case !signed && unsigned >= ix.cfg.Unsigned:
				t.fail(errFullForUnsigned)
			}
			_ = t.storeRegistration(o, true) // Its shape was checked above.
		})
	}
	// Keys cost nothing, but a listing on the chain does.
	if err = store(false); errors.Is(err, ErrFull) && signed && ix.hasListing(ctx, g) {
		err = store(true)
	}
	return signed, err
}

// hasListing looks in the catalog, and then at the registration's first anchor, for
// a listing that may be too new for the last pass.
func (ix *Indexer) hasListing(ctx context.Context, g dacs.Registration) bool {
	if c, err := ix.Catalog(ctx); err == nil && c.lists(g.Claim) {
		return true
	}
	if len(g.Anchors) == 0 {
		return false
	}
	program, _ := ix.Read(ctx, g.Anchors[0])
	l, err := dacs.VerifyListing(program.Data)
	return err == nil && l.Seller == g.Claim && program.Owner == dacs.CanonOwner(g.Claim)
}

func (c *Catalog) lists(claim string) bool {
	s, _ := c.Seller(claim)
	return len(s.Listings) > 0
}

// changeRegistry succeeds only if the change is in the data directory.
func (ix *Indexer) changeRegistry(ctx context.Context, fn func(*txn)) error {
	return cmp.Or(write(ctx, ix.registry, fn), ix.checkFiles())
}

// storeRegistration stores nothing if the registration is malformed, and says why.
func (t *txn) storeRegistration(v any, replace bool) (malformed error) {
	g, err := dacs.ParseRegistration(object(v))
	if err != nil {
		return err
	}
	compact, err := dacs.Compact(v)
	if err != nil {
		return err
	}
	if len(compact) > maxRegistration {
		return fmt.Errorf("it has %d bytes, and a registration may have %d", len(compact), maxRegistration)
	}
	t.exec(`INSERT INTO registrations (claim, signed, json) VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET signed = ?2, json = ?3 WHERE ?4`,
		g.Claim, g.OwnerSigned(), string(compact), replace)
	return nil
}

// Merge stores the operator's own registrations, by claim and whatever their
// age. The warnings name those that were skipped, or that count as unsigned.
func (ix *Indexer) Merge(ctx context.Context, registrations ...any) (warnings []error, err error) {
	err = ix.changeRegistry(ctx, func(t *txn) {
		for i, v := range registrations {
			if malformed := t.storeRegistration(v, true); malformed != nil {
				warnings = append(warnings, fmt.Errorf("entry %d: %w; it is skipped", i+1, malformed))
			} else if g, _ := dacs.ParseRegistration(object(v)); !g.OwnerSigned() {
				warnings = append(warnings, fmt.Errorf("entry %d: it has no ownerSignature that verifies, so its name and its deals are not shown", i+1))
			}
		}
	})
	return warnings, err
}

// Unregister removes registrations, and returns how many there were. The next pass
// takes their names, anchors, deals and bindings out of the catalog.
func (ix *Indexer) Unregister(ctx context.Context, claims ...string) (removed int64, err error) {
	err = ix.changeRegistry(ctx, func(t *txn) {
		removed = t.exec(`DELETE FROM registrations WHERE claim IN (SELECT value FROM json_each(?))`, t.list(claims))
	})
	return removed, err
}

// Unlisted returns the registered claims that have no listing and no verified deal
// in the catalog, as a flood of throwaway keys leaves them.
func (ix *Indexer) Unlisted(ctx context.Context) (claims []string, err error) {
	c, err := ix.Catalog(ctx)
	if err != nil {
		return nil, err
	}
	if c.GeneratedAt == 0 {
		return nil, errors.New("no pass has succeeded yet, so it is not known who has a listing")
	}
	err = view(ctx, ix.registry, func(t *txn) { claims = t.texts(`SELECT claim FROM registrations ORDER BY position`) })
	return slices.DeleteFunc(claims, func(claim string) bool {
		s, _ := c.Seller(claim)
		return c.lists(claim) || slices.ContainsFunc(s.Deals, func(d Deal) bool { return d.RefsVerified })
	}), err
}

// ParseRegistrations reads a file that holds a JSON array of registrations. It
// may begin with a byte order mark, of UTF-8 or UTF-16.
func ParseRegistrations(r io.Reader) ([]any, error) {
	file, err := io.ReadAll(io.LimitReader(textfile.NewReader(r), maxRegistrationFile+1))
	if err != nil {
		return nil, err
	}
	if len(file) > maxRegistrationFile {
		return nil, fmt.Errorf("the file is over %d MiB: split it, and merge one part at a time", maxRegistrationFile>>20)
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
