package main

import (
	"fmt"
	"math/rand/v2"
	"strings"

	"github.com/signeddir/signeddir/internal/dacs/fake"
	model "github.com/signeddir/signeddir/model/dacs"
	"github.com/signeddir/signeddir/wire/dacs"
)

var (
	seller, stranger = fake.NewAgent("seller"), fake.NewAgent("stranger")
	x, y             = seller.Listing("x"), seller.Listing("y")
)

// An artifact's truth is what the model is told. There a listing's id stands for
// its hash, and an agent's name for its claim.
type artifact struct {
	label        string
	value, truth any
}

func listing(id string) model.Listing {
	return model.Listing{Hash: id, Seller: seller.Name, Signer: seller.Name, Valid: true}
}

func marker(label string, value dacs.Object, signer fake.Agent, valid bool) artifact {
	return artifact{label, value, model.Marker{ListingHash: label[:1], Signer: signer.Name, Valid: valid, Rest: label}}
}

var artifacts = []artifact{
	{"x", x, listing("x")},
	{"y", y, listing("y")},
	marker("x valid", seller.Marker(x), seller, true),
	marker("x valid, hash in capitals", seller.Marker(x, fake.Set("listingContentHash", strings.ToUpper(fake.Hash(x)))), seller, true),
	marker("x forged", fake.Forge(seller.Marker(x)), seller, false),
	marker("x by the stranger", stranger.Marker(x), stranger, true),
	marker("x of version 2", seller.Marker(x, fake.Set("listingVersion", 2)), seller, false),
	marker("y valid", seller.Marker(y), seller, true),
	marker("y forged", fake.Forge(seller.Marker(y)), seller, false),
	{"other", dacs.Object{"note": "not a marker"}, "other"},
	{"null", nil, nil},
}

type scenario struct {
	name    string
	rules   []string
	markers int
	play    func(*recorder)
}

// listed returns a scenario at the default bound, in which program 1 is listing x.
func listed(name, rules string, play func(*recorder)) scenario {
	return scenario{name, strings.Fields(rules), 16, func(r *recorder) {
		r.store(1, seller, "x")
		play(r)
	}}
}

func scenarios() []scenario {
	all := []scenario{
		listed("only a marker by the listing's signer, for its version, revokes", "DX-ART-3 DX-QUEUE-3", func(r *recorder) {
			for _, label := range []string{"x forged", "x by the stranger", "x of version 2", "x valid, hash in capitals"} {
				r.store(1, seller, label)
				r.passes(1)
			}
		}),
		listed("the owner's marker passes any number of strangers'", "DX-QUEUE-2 DX-G-2", func(r *recorder) {
			r.store(100, stranger, "x forged")
			r.store(1, seller, "x valid")
			r.passes(2)
		}),
		listed("a marker that a stranger stores waits its turn, and later ones do not pass it", "DX-QUEUE-1 DX-G-3", func(r *recorder) {
			r.store(32, stranger, "x forged")
			r.store(1, stranger, "x valid")
			for range 3 {
				r.store(5, stranger, "x forged")
				r.passes(1)
			}
		}),
		listed("others get what the owner's candidates leave of a turn", "DX-QUEUE-2", func(r *recorder) {
			r.store(20, stranger, "x forged")
			r.store(19, seller, "x forged")
			r.passes(4)
		}),
		listed("an unreadable candidate goes to the back", "DX-QUEUE-3 DX-QUEUE-4", func(r *recorder) {
			r.store(16, stranger, "x forged")
			late := r.store(20, stranger, "x forged")
			r.passes(1)
			r.overwrite(late[0], "null")
			r.overwrite(late[1], "null")
			r.passes(2)
			r.overwrite(late[0], "x forged")
			r.passes(1)
		}),
		listed("a marker that has been read once revokes, though its reads now fail", "DX-QUEUE-3 DX-NODE-5", func(r *recorder) {
			r.store(16, stranger, "x forged")
			valid := r.store(1, stranger, "x valid")
			r.passes(1)
			r.fail(valid...)
			r.passes(1)
		}),
		listed("a marker that comes while every read fails revokes afterwards", "DX-NODE-2 DX-NODE-3", func(r *recorder) {
			r.passes(1)
			valid := r.store(1, seller, "x valid")[0]
			r.fail(1, valid)
			r.passes(6)
			r.heal(1, valid)
			r.passes(1)
		}),
		listed("sixteen unreadable candidates of the owner shut the others out, and fifteen do not", "DX-QUEUE-2 DX-G-3", func(r *recorder) {
			r.store(16, seller, "x forged")
			own := r.store(16, seller, "x forged")
			r.store(1, stranger, "x valid")
			r.passes(1)
			r.write(own, seller.Name, "null")
			r.passes(2)
			r.overwrite(own[0], "x forged")
			r.passes(2)
		}),
		listed("a mention moves no candidate and revives none", "DX-QUEUE-1", func(r *recorder) {
			theirs := r.store(40, stranger, "x forged")
			r.passes(1)
			r.mention(theirs[0], theirs[16], theirs[39])
			r.overwrite(theirs[1], "x forged")
			r.overwrite(theirs[17], "x by the stranger")
			r.passes(2)
		}),
		listed("a rejected candidate returns with new content, be it only the signature", "DX-QUEUE-1", func(r *recorder) {
			theirs := r.store(20, stranger, "x forged")
			r.passes(1)
			r.overwrite(theirs[0], "x valid")
			r.passes(1)
		}),
		listed("a marker that was swapped out when it was examined returns", "DX-QUEUE-1 DX-QUEUE-3", func(r *recorder) {
			r.store(16, stranger, "x forged")
			valid := r.store(1, stranger, "x valid")[0]
			r.passes(1)
			r.overwrite(valid, "other")
			r.passes(1)
			r.overwrite(valid, "x valid")
			r.passes(1)
		}),
		listed("a revocation ends the turn, and is final", "DX-QUEUE-3 DX-QUEUE-4", func(r *recorder) {
			valid := r.store(2, seller, "x valid")
			r.passes(1)
			r.fail(valid...)
			r.passes(1)
			r.heal(valid...)
			r.overwrite(valid[0], "x forged")
			r.passes(1)
		}),
		listed("candidates wait for their listing", "DX-QUEUE-2 DX-QUEUE-4", func(r *recorder) {
			r.store(1, seller, "y valid")
			r.passes(2)
			r.store(1, seller, "y")
			r.passes(1)
		}),
		listed("each hash gets one turn, however often it is stored", "DX-QUEUE-2", func(r *recorder) {
			r.store(2, seller, "x")
			r.store(1, seller, "y")
			r.store(17, stranger, "x forged")
			r.store(17, stranger, "y forged")
			r.passes(2)
		}),
		listed("a listing that is kept through an outage gets its turn", "DX-NODE-4 DX-QUEUE-2", func(r *recorder) {
			r.passes(1)
			r.fail(1)
			r.store(1, seller, "x valid")
			r.passes(1)
		}),
	}
	for _, k := range []int{15, 16, 31, 32} {
		all = append(all, listed(fmt.Sprintf("the owner's marker behind %d of the owner's", k), "DX-G-2", func(r *recorder) {
			r.store(20, stranger, "x forged")
			r.store(k, seller, "x forged")
			r.store(1, seller, "x valid")
			r.passes(k/16 + 1)
		}))
	}
	for seed := range 6 {
		all = append(all, scenario{fmt.Sprint("random ", seed), []string{"DX-QUEUE-1", "DX-QUEUE-2", "DX-QUEUE-3"}, 1 + seed%3, random(uint64(seed))})
	}
	return all
}

// random plays 50 steps, with valid markers only among the last.
func random(seed uint64) func(*recorder) {
	return func(r *recorder) {
		source := rand.NewPCG(seed, 0)
		draw := func(n int) int { return int(source.Uint64() % uint64(n)) }
		labels := []string{"x forged", "x forged", "x by the stranger", "x of version 2", "y forged", "other", "null"}
		r.store(1, seller, "x")
		r.store(1, seller, "y")
		r.store(3, stranger, "x forged")
		for i := range 50 {
			if i == 35 {
				labels = append(labels, "x valid", "y valid")
			}
			program, label := 3+draw(len(r.chain.Programs)-2), labels[draw(len(labels))]
			switch draw(12) {
			case 0, 1:
				r.store(1+draw(4), stranger, label)
			case 2:
				r.store(1+draw(3), seller, label)
			case 3, 4, 5:
				r.overwrite(program, label)
			case 6:
				r.mention(program)
			case 7:
				r.fail(program)
			case 8:
				r.heal(program)
			default:
				r.passes(1)
			}
		}
		r.passes(2)
	}
}
