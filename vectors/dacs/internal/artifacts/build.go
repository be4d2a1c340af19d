package main

import (
	"crypto/ed25519"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"log"
	"strconv"
	"strings"
)

type (
	object = map[string]any
	list   = []any
)

const t0 = 1_800_000_000_000

// A party's seed is the SHA-256 of its name.
type party string

const seller, buyer, third party = "seller", "buyer", "third"

func (p party) key() ed25519.PrivateKey {
	seed := sha256.Sum256([]byte(p))
	return ed25519.NewKeyFromSeed(seed[:])
}

func (p party) digits() string { return hex.EncodeToString(p.key()[32:]) }
func (p party) claim() string  { return "did:demos:agent:" + p.digits() }

func (p party) signature(message string) string {
	return base64.RawURLEncoding.EncodeToString(ed25519.Sign(p.key(), []byte(message)))
}

func (p party) sign(domain string, o object) object {
	return with(o, "signature", object{"algorithm": "ed25519", "signer": p.claim(), "value": p.signature(domain + hash(o))})
}

// cosign signs an agreement or a copy.
func cosign(domain string, o object, signers ...party) object {
	signatures := list{}
	for _, p := range signers {
		signatures = append(signatures, object{"party": p.claim(), "algorithm": "ed25519", "value": p.signature(domain + bundleHash(o))})
	}
	return with(o, "signatures", signatures)
}

func hash(o object) string       { return sha(encode(with(o, "signature", absent, "signatures", absent))) }
func bundleHash(o object) string { return hash(with(o, "anchoredByRole", absent)) }
func locator(label string) string {
	return "stor-" + sha([]byte(label))[:40]
}

// absent, as a value for with, removes a member.
var absent = new(int)

// with returns a copy of o, changed by pairs of a dotted path and a value.
func with(o object, changes ...any) object {
	for i := 0; ; i += 2 {
		var fresh object
		if err := json.Unmarshal(encode(o), &fresh); err != nil {
			log.Fatal(err)
		}
		o = fresh
		if i == len(changes) {
			return o
		}
		set(o, strings.Split(changes[i].(string), "."), changes[i+1])
	}
}

func set(v any, path []string, value any) {
	o, isObject := v.(object)
	i, _ := strconv.Atoi(path[0])
	switch last := len(path) == 1; {
	case isObject && last && value == any(absent):
		delete(o, path[0])
	case isObject && last:
		o[path[0]] = value
	case isObject:
		set(o[path[0]], path[1:], value)
	case last:
		v.(list)[i] = value
	default:
		set(v.(list)[i], path[1:], value)
	}
}

// sized signs o with padding that brings it to exactly n bytes.
func sized(n int, sign func(object) object, o object) object {
	return sign(with(o, "padding", strings.Repeat("p", n-len(encode(sign(with(o, "padding", "")))))))
}

func letters(n int) string { return strings.Repeat("a", n) }

func repeat(n int, v any) (all list) {
	for range n {
		all = append(all, v)
	}
	return all
}

type artifactCase struct {
	Name     string   `json:"name"`
	Rules    []string `json:"rules"`
	Kind     string   `json:"kind"`
	Failure  string   `json:"failure,omitempty"`
	Expect   object   `json:"expect,omitempty"`
	Artifact object   `json:"artifact"`
	Against  object   `json:"against,omitempty"`
}

// The classes of failure.
const (
	shape     = "shape"     // a member is missing, ill-typed or out of range
	signature = "signature" // a needed signature is missing or wrong
	mismatch  = "mismatch"  // the artifact is valid, but does not fit the other one
)

// A suite gathers cases. Each takes the kind, rule and second artifact last set.
type suite struct {
	cases []artifactCase
	artifactCase
}

func (s *suite) about(kind string, against object, rules ...string) {
	s.artifactCase = artifactCase{Kind: kind, Against: against, Rules: rules}
}

func (s *suite) add(name, failure string, o, expect object) {
	c := s.artifactCase
	c.Name, c.Failure, c.Artifact, c.Expect = c.Kind+": "+name, failure, o, expect
	s.cases = append(s.cases, c)
}

func (s *suite) valid(name string, o, expect object)    { s.add(name, "", o, expect) }
func (s *suite) invalid(name, failure string, o object) { s.add(name, failure, o, nil) }

// misshapen adds a case for each change, correctly signed: a name, then the
// arguments of with.
func (s *suite) misshapen(sign func(object) object, base object, changes ...list) {
	for _, c := range changes {
		s.invalid(c[0].(string), shape, sign(with(base, c[1:]...)))
	}
}
