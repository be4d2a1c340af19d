/-! # Records (SPEC.md, section 1) -/

namespace Directory

/-- An Ed25519 public key: its 32 bytes, read as one number. -/
abbrev Author := Nat

structure Record where
  author : Author
  timestamp : Nat
  payload : ByteArray
  /-- The 64 bytes, read as one number. -/
  signature : Nat
  deriving DecidableEq

/-- REC-1. -/
def Record.wellFormed (r : Record) : Bool :=
  r.author < 2 ^ 256 && 1 ≤ r.timestamp && r.timestamp < 2 ^ 53 && r.signature < (2 ^ 256) ^ 2

/-- Hashing and signatures are parameters. The theorems hold for any two such functions. -/
class Crypto where
  /-- REC-2, with the first byte most significant, so that `<` compares bytes from the first. -/
  digest : Record → Nat
  /-- REC-3 to REC-5. -/
  verify : Record → Bool

export Crypto (digest verify)

end Directory
