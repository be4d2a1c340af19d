package main

import (
	"bytes"
	"fmt"
	"math/big"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/signeddir/signeddir/internal/testkit/need"
	"github.com/signeddir/signeddir/model"
	"github.com/signeddir/signeddir/wire"
)

func TestCommittedFilesAreCurrent(t *testing.T) {
	for name, want := range files() {
		if got, err := os.ReadFile(filepath.Join("..", "..", name)); err != nil || !bytes.Equal(got, want) {
			t.Errorf("%s is not what `go generate ./vectors` writes (%v)", name, err)
		}
	}
}

func TestScenariosCannotDemandWhatIsOpen(t *testing.T) {
	for want, write := range map[string]func(c *scenario){
		"sweep first": func(c *scenario) { c.fill(sample); c.clock(100_000); c.clock(0) },
		"live again":  func(c *scenario) { c.fill(sample); c.clock(100_000); c.restart(ttl(200_000)) },
		"ended early": func(c *scenario) { c.fill(sized("a", 0, 65536), sample); c.holds() },
		"not PUB-7":   func(c *scenario) { c.publish(sample, "PUB-7") },
		"limiter's table": func(c *scenario) {
			c.restart(rate(1))
			for _, c.source = range []string{"s1", "s2", "s3"} {
				c.fill(rec(c.source, 0))
			}
		},
	} {
		func() {
			defer func() {
				if got := fmt.Sprint(recover()); !strings.Contains(got, want) {
					t.Errorf("the generator said %q, want %q", got, want)
				}
			}()
			write(new(suite).scenario("test", maxBytes(65536)))
		}()
	}
}

// The two verifiers rest on different libraries. A third opinion is what the
// construction of each signature says that its verdict must be.
func TestVerifiersAgreeOnEdgePoints(t *testing.T) {
	n, seed := 3000, uint64(1)
	if need.Long() {
		n, seed = 300_000, rand.Uint64()
	}
	random, small := rand.New(rand.NewPCG(seed, 0)), smallPoints()
	draw := func() (p point, allowed bool) {
		switch kind := random.IntN(10); kind {
		case 0, 1:
			return small[random.IntN(len(small))], false
		case 2: // a y just below or above p, with either sign
			y := new(big.Int).Add(fieldOrder, big.NewInt(random.Int64N(38)-19))
			return point{scalarOne, 0, flipped(toBytes(y), 31, byte(random.IntN(2)<<7))}, false
		default:
			return pointOf(scalarOf(fmt.Sprint(random.Uint64())), random.IntN(8)*(kind%2)), true
		}
	}
	var valid, validMixed int
	for i := range n {
		a, goodKey := draw()
		nonce, goodNonce := draw()
		r, holds, _ := signWith(a, nonce, model.Record{Timestamp: t0, Payload: fmt.Append(nil, i)})
		want := holds && goodKey && goodNonce
		switch random.IntN(10) {
		case 0:
			r, want = addToS(r, new(big.Int).Mul(groupOrder, big.NewInt(1+random.Int64N(14)))), false
		case 1:
			r.Signature, want = flipped(r.Signature, random.IntN(64), 1<<random.IntN(8)), false
		}
		got := wire.Record{Author: wire.PublicKey(r.Author), Timestamp: r.Timestamp, Payload: r.Payload, Signature: [64]byte(r.Signature)}.Verify()
		if got != want || r.Valid() != want {
			t.Fatalf("REC-4, REC-5: seed %d, key %x, payload %q, signature %x: wire says %v, model %v, the construction %v",
				seed, r.Author, r.Payload, r.Signature, got, r.Valid(), want)
		}
		if want {
			valid, validMixed = valid+1, validMixed+min(a.torsion, 1)
		}
	}
	if valid < n/10 || validMixed < n/100 {
		t.Errorf("of %d signatures only %d were valid, and %d of those had a key of mixed order", n, valid, validMixed)
	}
}
