import Guarantees.Convergence
import Guarantees.Feed
import Guarantees.Flood
import Guarantees.Safety
import Guarantees.Upsets

/-! # A small world, in which Lean's kernel can run a history -/

namespace Examples
open Directory

/-- A payload's length stands for its hash, and an author signs with its own number. -/
scoped instance : Crypto where
  digest r := r.payload.size
  verify r := r.signature = r.author

def record (author timestamp : Nat) (size := 0) : Record :=
  { author, timestamp, payload := ⟨(List.replicate size 0).toArray⟩, signature := author }

def entry (r : Record) (position : Nat) : Entry := { r with position, charge := none }

/-- The first address of the `n`th network. -/
def network (n : Nat) : Network := .v4 (n * 256)

def client : Route := .client { name := "a" }

def clientIn (n : Nat) : Route := .client { name := "a", address := network n }

def publish (author timestamp : Nat) (size := 0) : Event := .arrive client (record author timestamp size)

def small (total : Nat) : Settings where
  enabled := true
  maxEntryBytes := 8
  ttlSeconds := 100
  maxEntriesPerAuthor := 1
  publishRatePerMinute := 20
  maxTotalEntries := total
  tolerance := 10
  maxSources := 1

instance (s : Settings) : Decidable s.Valid := inferInstanceAs (Decidable (_ ∧ _))

/-- A relay whose clock starts at 1000, after a history. -/
def after (table : Table) (settings : Settings) (history : List Event) (policy : Policy := {}) : Relay :=
  (Relay.new settings policy 1000).run table history

theorem reachable (table settings history) (policy : Policy := {})
    (ok : settings.Valid ∧ ∀ event ∈ history, event.steady := by decide) :
    (after table settings history policy).Reachable table :=
  ⟨settings, policy, 1000, ok.1, history, ok.2, rfl⟩

theorem possible (table settings history)
    (ok : settings.Valid ∧ history.all fun | .restartWith s _ => s.Valid | _ => true := by decide) :
    (after table settings history).Possible table :=
  ⟨settings, {}, 1000, history, ok.1, fun _ _ mem => of_decide_eq_true (List.all_eq_true.1 ok.2 _ mem), rfl⟩

/-- Relays whose clocks start at 1000, 1001 and so on, after a history. -/
def fleetAfter (table : Table) (settings : Settings) (history : List Fleet.Event) : Fleet :=
  (Fleet.new settings {} (1000 + ·)).run table history

theorem fleetReachable (table settings history)
    (ok : settings.Valid ∧ ∀ event ∈ history, event.steady := by decide) :
    (fleetAfter table settings history).Reachable table :=
  ⟨settings, {}, _, ok.1, history, ok.2, rfl⟩

/-- Network 1 attacks, and author 9 publishes honestly from network 2. -/
def crowd : Crowd := { attackers := [network 1], honest := [9], locals := fun _ => [9] }

def reserve : Policy := { reservedEntries := 2, networkShare := 1 }

theorem crowd_fits : crowd.Fits (small 5) reserve := ⟨by decide, by decide, fun _ => Nat.le_refl 1⟩

/-- The attacker publishes with each of these keys. -/
def flood (authors : List Author) (timestamp : Nat) : List Event :=
  authors.map fun author => .arrive (clientIn 1) (record author timestamp)

end Examples
