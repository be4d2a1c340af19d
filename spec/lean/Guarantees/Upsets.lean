import Guarantees.Terms

/-! # G-9: what holds through jumps of the clock, and changes of settings and policy -/

namespace Directory
open Relay
variable (table : Table)

/-- An empty relay becomes `d` by any history at all, so long as its caps are never 0. -/
def Relay.Possible (d : Relay) : Prop :=
  ∃ settings policy now history, settings.Valid ∧
    (∀ s p, Event.restartWith s p ∈ history → s.Valid) ∧ (new settings policy now).run table history = d

/-- TIME-3, RUN-3, POL-10: an enabled relay is within the caps that it has now. -/
def AlwaysWithinCaps : Prop := ∀ d, Possible table d → d.settings.enabled → d.InCaps

/-- G-9, TIME-2: while the settings and the policy stay, a live record is deleted only to make way
for one that is stored. That is so of a hidden record too. -/
def KeepsLive : Prop :=
  ∀ d (event : Event), Possible table d → (event.steady || event matches .setClock _) →
    ∀ e ∈ d.live, e ∉ (d.step table event).held →
      ∃ route r, event = .arrive route r ∧ table d route r ∈ [.replace e, .evict e]

/-- G-9's excuses: the records that a page's cursor passes while they are expired, or passes while
they are hidden, on the way to a visible one. -/
def Relay.excused (d : Relay) (cursor : Nat) (page : Page) : List Entry :=
  d.held.filter fun e => cursor < e.position ∧ e.position ≤ page.cursor ∧
    (d.expired e.timestamp ∨ d.ahead e.timestamp ∧ ∃ given ∈ page.entries, e.position ≤ given.position)

/-- As `Follows`, but anything at all may happen between two pages. The last argument gathers the
records that were `excused`. -/
inductive FollowsThrough (since start : Nat) : Relay → Nat → List Entry → List Entry → Prop
  | begin {d} : Possible table d → start ≤ d.head → FollowsThrough since start d start [] []
  | wait {d cursor given missed} (event : Event) : FollowsThrough since start d cursor given missed →
      FollowsThrough since start (d.step table event) cursor given missed
  | read {d cursor given missed} (limit : Nat) : FollowsThrough since start d cursor given missed →
      d.settings.enabled →
      FollowsThrough since start d (d.list since cursor limit).cursor
        (given ++ (d.list since cursor limit).entries)
        (missed ++ d.excused cursor (d.list since cursor limit))

/-- G-9: such a reader is given no position twice, and misses only what is excused. -/
def MissesOnlyExcused : Prop :=
  ∀ since start d cursor given missed, FollowsThrough table since start d cursor given missed →
    given.Pairwise (·.position < ·.position) ∧
    ∀ limit, (d.list since cursor limit).more = false →
      d.wanted since start ⊆ given ++ missed ++ (d.list since cursor limit).entries

end Directory
