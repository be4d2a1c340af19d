import Guarantees.Terms

/-! # G-1 to G-4: what one relay never does -/

namespace Directory
open Relay
variable (table : Table)

/-- G-1: each record served has a valid signature. Here the history may also move the clock back,
and change the settings and the policy. -/
def Authentic [Crypto] : Prop :=
  ∀ settings policy now history e,
    ((new settings policy now).run table history).Serves e → verify e.toRecord

/-- G-2: neither cap is ever exceeded. -/
def WithinCaps : Prop := ∀ d, Reachable table d → d.InCaps

/-- The time of each attempt that a source makes in a history (RATE-1). -/
def attempts (source : String) : Relay → List Event → List Nat
  | _, [] => []
  | d, event :: rest =>
    let later := attempts source (d.step table event) rest
    match event with
    | .arrive (.client s) r =>
      if s.name = source ∧ (table d (.client s) r).isAttempt then d.now :: later else later
    | _ => later

/-- G-2: between restarts, no 60 seconds hold more attempts of a source than its quota, however
small the limiter's table is (RATE-4). -/
def WithinQuota : Prop :=
  ∀ d history source start, Reachable table d →
    (∀ event ∈ history, event.steady ∧ !event matches .restart) →
    (attempts table source d history).countP (fun t => start ≤ t ∧ t < start + 60)
      ≤ d.settings.publishRatePerMinute

/-- G-2, G-3: a relay in any state at all serves no record that is expired or ahead. -/
def ServesOnlyVisible : Prop :=
  ∀ (d : Relay) e, d.Serves e → !d.expired e.timestamp ∧ !d.ahead e.timestamp

/-- G-3, TIME-2: a relay in any state stores no record that is ahead. -/
def NeverStoresAhead : Prop :=
  ∀ d route r, (table d route r).stored → !d.ahead r.timestamp

/-- G-3, EVI-3: in any state, hidden records are in nobody's way. A record is `duplicate` or
`stale` only if `get` shows one of its author's that is as new, and the directory is `full` only
if nothing in it is hidden. POL-8 is an exception: see `hidden_counts_in_the_reserve`. -/
def HiddenGiveWay : Prop :=
  ∀ d route r row, table d route r = .refuse row →
    (row ∈ [.PUB_7, .PUB_9, .PUB_11] → ∃ e ∈ d.get r.author, r.timestamp ≤ e.timestamp) ∧
    (row ∈ [.PUB_12, .REP_4] → ∀ e ∈ d.counted, !d.ahead e.timestamp)

/-- G-4: once a record has been served, nothing older is served as its author's newest. -/
def NoRollback : Prop :=
  ∀ d later served newest, Reachable table d → d.Serves served → d.Becomes table later →
    (later.get served.author).head? = some newest → served.timestamp ≤ newest.timestamp

end Directory
