import Directory.Eviction
import Directory.Policy

/-! # The table that judges a record (SPEC.md, sections 3 and 7) -/

namespace Directory

/-- The rows that store nothing. -/
inductive Refusal
  | PUB_1 | PUB_2 | PUB_3 | POL_2 | PUB_4 | REP_3 | PUB_5 | PUB_6 | PUB_19
  | PUB_7 | PUB_9 | PUB_11 | POL_8 | PUB_12 | REP_4
  deriving DecidableEq

inductive Verdict
  | refuse (row : Refusal)
  /-- The record takes the place of one of its author's. -/
  | replace (old : Entry)
  /-- The record takes a new place, for which another is evicted. -/
  | evict (victim : Entry)
  /-- The record takes a new place. -/
  | add
  deriving DecidableEq

def Verdict.stored : Verdict → Bool
  | .refuse _ => false
  | _ => true

def Verdict.status : Verdict → String
  | .refuse .PUB_1 => "disabled"
  | .refuse .PUB_2 => "malformed"
  | .refuse .PUB_3 => "too_large"
  | .refuse .POL_2 => "blocked"
  | .refuse .PUB_4 | .refuse .REP_3 | .refuse .PUB_19 => "bad_timestamp"
  | .refuse .PUB_5 => "rate_limited"
  | .refuse .PUB_6 => "bad_signature"
  | .refuse .PUB_7 => "duplicate"
  | .refuse .PUB_9 | .refuse .PUB_11 => "stale"
  | .refuse .POL_8 => "over_share"
  | .refuse .PUB_12 | .refuse .REP_4 => "full"
  | .replace _ | .evict _ | .add => "stored"

namespace Relay
variable [Crypto] (d : Relay) (route : Route) (r : Record)

/-- `abs(now - timestamp) < tolerance`. -/
def inWindow (timestamp : Nat) : Bool :=
  d.now < timestamp + d.settings.tolerance && timestamp < d.now + d.settings.tolerance

/-- The times of the attempts that count against a source (RATE-1). -/
def attemptsOf (source : Source) : List Nat := (d.limiter.check d.now).against source.name

/-- The rows that depend on the route. PUB-5 does not apply to a peer (REP-2). -/
def admission : Option Refusal :=
  match route with
  | .client source =>
    if !d.inWindow r.timestamp || d.expired r.timestamp then some .PUB_4
    else if (d.attemptsOf source).length ≥ d.settings.publishRatePerMinute then some .PUB_5
    else none
  | .admitted _ => none
  | .peer => if !d.visible r.timestamp then some .REP_3 else none

/-- The rows that do not look at the records held. -/
def screen : Option Refusal :=
  if !d.settings.enabled then some .PUB_1
  else if !r.wellFormed then some .PUB_2
  else if r.payload.size > d.settings.maxEntryBytes then some .PUB_3
  else if d.blocksAuthor r.author || d.blocksSource route then some .POL_2
  else if let some row := d.admission route r then some row
  else if !verify r then some .PUB_6
  else if !d.visible r.timestamp then some .PUB_19
  else none

/-- The rows that find the record a place. -/
def place : Verdict :=
  if let some twin := (d.own r.author).find? (·.timestamp = r.timestamp) then
    if digest r = digest twin.toRecord then .refuse .PUB_7
    else if digest r < digest twin.toRecord then .replace twin      -- PUB-8
    else .refuse .PUB_9
  else if let some old := d.givesWay (d.own r.author) d.settings.maxEntriesPerAuthor then
    if d.ahead old.timestamp then .replace old                      -- EVI-3
    else if r.timestamp > old.timestamp then .replace old           -- PUB-10
    else .refuse .PUB_11
  else if d.pinned r.author then .add                               -- POL-4
  else if d.overShare route r.author then .refuse .POL_8
  else if let some victim := d.givesWay d.counted d.settings.maxTotalEntries then
    if d.ahead victim.timestamp then .evict victim                  -- EVI-3
    else if r.timestamp < victim.timestamp then .refuse .PUB_12
    else if r.timestamp = victim.timestamp ∧ route = .peer then .refuse .REP_4
    else .evict victim                                              -- PUB-13
  else .add                                                         -- PUB-14

end Relay

/-- A way to judge records. The guarantees take one as a parameter, so that the same statement
can be proved of SPEC.md's table and refuted for a table that lacks a rule. -/
abbrev Table := Relay → Route → Record → Verdict

/-- SPEC.md's table: the first row that applies. -/
def spec [Crypto] : Table := fun d route r =>
  match d.screen route r with
  | some row => .refuse row
  | none => d.place route r

end Directory
