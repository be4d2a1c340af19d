import Directory.Record
import Directory.Source
import Directory.Limiter

/-! # Settings, time and the state of a relay (SPEC.md, section 2) -/

namespace Directory

structure Settings where
  enabled : Bool
  maxEntryBytes : Nat
  ttlSeconds : Nat
  maxEntriesPerAuthor : Nat
  publishRatePerMinute : Nat
  maxTotalEntries : Nat
  /-- `clockSkewToleranceSeconds`. -/
  tolerance : Nat
  /-- The size of the rate limiter's table (RATE-4). -/
  maxSources : Nat

/-- The part of SET-1 that the theorems need. -/
def Settings.Valid (s : Settings) : Prop := 0 < s.maxEntriesPerAuthor ∧ 0 < s.maxTotalEntries

/-- The operator's policy. `{}` is a relay that has none. -/
structure Policy where
  reservedEntries : Nat := 0
  networkShare : Nat := 4
  pinnedAuthors : List Author := []
  blockedAuthors : List Author := []
  allowedAuthors : Option (List Author) := none
  blockedSources : List Prefix := []

/-- A record that a relay has stored. -/
structure Entry extends Record where
  /-- FEED-1. -/
  position : Nat
  /-- The network that is charged for its place. -/
  charge : Option Network
  deriving DecidableEq

structure Relay where
  settings : Settings
  policy : Policy := {}
  now : Nat
  /-- The records that have not been deleted, in feed order. -/
  held : List Entry := []
  /-- The last position given out. -/
  head : Nat := 0
  /-- The position of the record of each use, latest first (EVI-2). -/
  uses : List Nat := []
  /-- Expired records that were deleted while their charges still stood. -/
  swept : List Entry := []
  limiter : Limiter := {}

namespace Relay
variable (d : Relay)

/-- TIME-1. -/
def expired (timestamp : Nat) : Bool := d.now > timestamp + d.settings.ttlSeconds

/-- TIME-2. -/
def ahead (timestamp : Nat) : Bool := timestamp ≥ d.now + d.settings.tolerance

def visible (timestamp : Nat) : Bool := !d.expired timestamp && !d.ahead timestamp

def pinned (author : Author) : Bool := author ∈ d.policy.pinnedAuthors

/-- A relay behaves as though it held these records only (TIME-1). -/
def live : List Entry := d.held.filter (!d.expired ·.timestamp)

/-- The records that count against an author's cap. -/
def own (author : Author) : List Entry := d.live.filter (·.author = author)

/-- The records that count against the directory's cap. -/
def counted : List Entry := d.live.filter (!d.pinned ·.author)

end Relay

end Directory
