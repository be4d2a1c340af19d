import Guarantees.Terms

/-! # G-7: the feed is complete -/

namespace Directory
open Relay
variable (table : Table)

/-- `Follows table since start d cursor given`: a reader began at the cursor `start`, and has
asked for each page from the cursor of the page before, with any limits. Anything steady may have
happened in between. The relay is now `d`, and the reader has `cursor` and was `given` these. -/
inductive Follows (since start : Nat) : Relay → Nat → List Entry → Prop
  | begin {d} : Reachable table d → start ≤ d.head → Follows since start d start []
  | wait {d cursor given} (event : Event) : Follows since start d cursor given → event.steady →
      Follows since start (d.step table event) cursor given
  | read {d cursor given} (limit : Nat) : Follows since start d cursor given →
      Follows since start d (d.list since cursor limit).cursor
        (given ++ (d.list since cursor limit).entries)

/-- G-7: at a page that says that no more follow, the reader has been given every record that the
relay serves after `start`. -/
def NoGap : Prop :=
  ∀ since start d cursor given limit, Follows table since start d cursor given →
    (d.list since cursor limit).more = false →
    d.wanted since start ⊆ given ++ (d.list since cursor limit).entries

/-- G-7: a reader is given positions in rising order, and so none twice. -/
def NoRepeat : Prop :=
  ∀ since start d cursor given, Follows table since start d cursor given →
    given.Pairwise (·.position < ·.position)

/-- G-7: any other page leaves fewer records to read, so the last page comes once stores stop. -/
def PagesAdvance : Prop :=
  ∀ d since cursor limit, Reachable table d → (d.list since cursor limit).more →
    (d.wanted since (d.list since cursor limit).cursor).length < (d.wanted since cursor).length

end Directory
