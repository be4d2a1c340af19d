import Guarantees.Terms

/-! # The flood bound, for one relay -/

namespace Directory
open Relay
variable (table : Table)

/-- POL-8: whatever they send, any `k` networks hold at most the open places and `k` shares. -/
def ReserveHolds : Prop :=
  ∀ d networks, Reachable table d → 0 < d.policy.reservedEntries →
    d.chargedTo networks ≤ d.openPlaces + networks.length * d.policy.networkShare

/-- The verdicts of a directory that has run out of room. -/
def Verdict.lacksRoom : Verdict → Bool
  | .evict _ | .refuse .PUB_12 | .refuse .REP_4 => true
  | _ => false

/-- `H`: the places that are not charged to the attackers, with the one that this record asks for. -/
def Relay.honestPlaces (d : Relay) (attackers : List Network) (route : Route) (r : Record) : Nat :=
  d.places.countP (!·.charge.any (· ∈ attackers)) +
    if route.network.any (· ∈ attackers) || (d.takesOver r.author).isSome then 0 else 1

/-- POL-12 for one relay: whatever came before, while `k * networkShare + H ≤ reservedEntries`
no record is evicted, or refused as `full`. -/
def RoomInFlood : Prop :=
  ∀ d attackers route r, Reachable table d →
    0 < d.policy.reservedEntries → d.policy.reservedEntries ≤ d.settings.maxTotalEntries →
    attackers.length * d.policy.networkShare + d.honestPlaces attackers route r
      ≤ d.policy.reservedEntries →
    (table d route r).lacksRoom = false

/-- Who sends records to a relay. -/
structure Crowd where
  attackers : List Network
  honest : List Author
  /-- The honest authors who publish from a network. -/
  locals : Network → List Author

/-- An attacker's network may send anything, with any number of keys. Every other record, from a
client or a peer, is an honest author's, and its network if it has one is a home of that author. -/
def Crowd.allows (c : Crowd) (network : Option Network) (author : Author) : Bool :=
  network.any (· ∈ c.attackers) || (author ∈ c.honest && network.all (author ∈ c.locals ·))

def Crowd.causes (c : Crowd) : Event → Bool
  | .arrive route r => c.allows route.network r.author
  | event => event.steady

/-- The reserve has room for a share of each attacking network and for all the honest records,
and no honest network has more than its share. An author stands for as many records as its cap. -/
structure Crowd.Fits (c : Crowd) (s : Settings) (p : Policy) : Prop where
  reserve : 0 < p.reservedEntries ∧ p.reservedEntries ≤ s.maxTotalEntries
  room : c.attackers.length * p.networkShare + c.honest.length * s.maxEntriesPerAuthor
    ≤ p.reservedEntries
  share : ∀ network, (c.locals network).length * s.maxEntriesPerAuthor ≤ p.networkShare

/-- POL-12 again, from hypotheses about the senders alone. If the crowd fits, then after any
history of its making no record is evicted or refused as `full`, and only an attacking network is
refused as `over_share`. -/
def FloodBound : Prop :=
  ∀ settings policy now (c : Crowd) history route r, settings.Valid → c.Fits settings policy →
    (∀ event ∈ history, c.causes event) → c.causes (.arrive route r) →
    let verdict := table ((new settings policy now).run table history) route r
    verdict.lacksRoom = false ∧ (verdict = .refuse .POL_8 → route.network.any (· ∈ c.attackers))

end Directory
