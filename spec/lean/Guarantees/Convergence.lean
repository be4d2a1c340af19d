import Guarantees.Terms

/-! # G-8: any number of relays converge

`FallsSilent` says that the links run out of work, and `Agrees` says what holds when they have.
That a link which has work does it in the end is left to REP-9.
-/

namespace Directory
variable (table : Table)

def Fleet.Event.publishes : Fleet.Event → Bool
  | .at _ (.arrive ..) => true
  | _ => false

/-- The number of records that a link's durable cursor passes in a history. -/
def carried (link : Link) : Fleet → List Fleet.Event → Nat
  | _, [] => 0
  | f, event :: rest =>
    carried link (f.step table event) rest + match event with
      | .pull l => if l = link ∧ (f.due link).isSome then 1 else 0
      | _ => 0

/-- G-8: once publishing stops, each link carries a bounded number of records, however long the
history is and whatever the other links do. -/
def FallsSilent : Prop :=
  ∀ f link history, Fleet.Reachable table f →
    (∀ event ∈ history, event.steady ∧ !event.publishes) →
    carried table link f history ≤ (f.relay link.peer).head + f.published.length

/-- Records can flow from one relay to another, along these links. -/
inductive Flows (links : List Link) : Nat → Nat → Prop
  | here {i} : Flows links i i
  | further {i} (link : Link) : link ∈ links → Flows links i link.peer → Flows links i link.follower

/-- G-8's exception: the relay is full, and the record is at or below its lowest timestamp. -/
def Relay.crowdsOut (d : Relay) (r : Record) : Bool :=
  !d.pinned r.author && d.counted.length ≥ d.settings.maxTotalEntries &&
    d.counted.all (r.timestamp ≤ ·.timestamp)

/-- G-8: if no link has a record to send, then what relay `i` serves, relay `j` serves too, with
the same digest. This covers each record that is live on every clock and is crowded out nowhere.
A deferred record is still to be sent, so none is ahead at a follower. -/
def Agrees [Crypto] : Prop :=
  ∀ f links i j e, Fleet.Reachable table f → Flows links i j → Flows links j i →
    (∀ link ∈ links, f.next link = none) →
    e ∈ (f.relay i).readable →
    (∀ link ∈ links, ∀ k ∈ [link.peer, link.follower],
      !(f.relay k).expired e.timestamp ∧ !(f.relay k).crowdsOut e.toRecord) →
    ∃ copy ∈ (f.relay j).readable, copy.author = e.author ∧ copy.timestamp = e.timestamp ∧
      digest copy.toRecord = digest e.toRecord

end Directory
