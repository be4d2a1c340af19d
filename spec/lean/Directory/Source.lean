/-! # Sources, and the networks that they belong to -/

namespace Directory

inductive Address
  | v4 (bits : Nat)
  | v6 (bits : Nat)
  deriving DecidableEq

/-- Clears all but the first `length` bits. -/
def Address.keep (length : Nat) : Address → Address
  | .v4 bits => .v4 (bits >>> (32 - length) <<< (32 - length))
  | .v6 bits => .v6 (bits >>> (128 - length) <<< (128 - length))

structure Prefix where
  address : Address
  length : Nat

def Prefix.contains (p : Prefix) (a : Address) : Bool := a.keep p.length = p.address.keep p.length

/-- An IPv4 /24 or an IPv6 /48, given by its first address. -/
abbrev Network := Address

/-- Whoever a publish comes from. Publishes with the same `name` share a quota. -/
structure Source where
  name : String
  address : Option Address := none
  deriving DecidableEq

/-- Loopback, and a source that is no address, belong to no network. -/
def Source.network (s : Source) : Option Network :=
  match s.address with
  | some (.v4 bits) => if bits >>> 24 = 127 then none else some (.keep 24 (.v4 bits))
  | some (.v6 bits) => if bits = 1 then none else some (.keep 48 (.v6 bits))
  | none => none

/-- How a record reaches a relay. -/
inductive Route
  /-- A publish, taken in one step. -/
  | client (source : Source)
  /-- The later step of a publish that is taken in two (PUB-19). -/
  | admitted (source : Source)
  /-- From a followed peer, or by the operator's import (REP-1). -/
  | peer
  deriving DecidableEq

def Route.source : Route → Option Source
  | .client source | .admitted source => some source
  | .peer => none

def Route.network (route : Route) : Option Network := route.source.bind (·.network)

end Directory
