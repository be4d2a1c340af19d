import Directory.Step

/-! # Relays that follow each other (SPEC.md, section 7)

Relays are named by numbers, and each has its own clock. A follower's work is split in two.
`pull` is the orderly part, which moves its durable cursor. `deliver` is everything else that a
link may do: read on past a deferred record, bring a record late, or bring it again after a
failure. It may bring any record that was ever sent, to any relay, at any time.
-/

namespace Directory

structure Link where
  peer : Nat
  follower : Nat
  deriving DecidableEq

structure Fleet where
  relay : Nat → Relay
  /-- The durable cursors (REP-6). -/
  cursor : Link → Nat := fun _ => 0
  /-- Every record that has been published or imported. -/
  published : List Record := []

inductive Fleet.Event
  /-- Something happens to one relay. A record that arrives this way comes from outside. -/
  | at (relay : Nat) (event : Directory.Event)
  | pull (link : Link)
  | deliver (relay : Nat) (r : Record)

namespace Fleet
variable (table : Table) (f : Fleet)

def change (i : Nat) (event : Directory.Event) : Fleet :=
  { f with relay := fun j => if j = i then (f.relay i).step table event else f.relay j }

/-- The record that the peer sends next (SUB-2). -/
def next (link : Link) : Option Entry := ((f.relay link.peer).wanted 0 (f.cursor link)).head?

/-- That record, unless the follower has to defer it (REP-7). -/
def due (link : Link) : Option Entry :=
  (f.next link).filter (!(f.relay link.follower).ahead ·.timestamp)

def step : Fleet.Event → Fleet
  | .at i (.arrive route r) =>
    { f.change table i (.arrive route r) with published := r :: f.published }
  | .at i event => f.change table i event
  | .pull link =>
    match f.due link with
    | some e =>
      { f.change table link.follower (.arrive .peer e.toRecord) with
        cursor := fun l => if l = link then e.position else f.cursor l }
    | none => f
  | .deliver i r => if r ∈ f.published then f.change table i (.arrive .peer r) else f

def run (history : List Fleet.Event) : Fleet := history.foldl (step table) f

/-- Empty relays with equal settings and policy. -/
def new (settings : Settings) (policy : Policy) (clocks : Nat → Nat) : Fleet :=
  { relay := fun i => .new settings policy (clocks i) }

end Fleet

end Directory
