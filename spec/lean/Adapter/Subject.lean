import Directory.Step
import Adapter.Messages

/-! # A relay with connections: section 9 of SPEC.md, without the socket

Every decision is left to the definitions in `Directory`.
-/

namespace Adapter
open Directory

structure Subscription where
  id : Nat
  position : Nat
  authors : Option (List Author)

structure Subject where
  relay : Relay
  /-- Drawn at each start (FEED-4). -/
  epoch : String
  /-- The position at which each earlier epoch ended. -/
  ended : List (String × Nat) := []
  /-- The store, its epoch and its earlier ones, at the last `backup`. -/
  backup : Option (Relay × String × List (String × Nat)) := none
  /-- By connection. The first for a name stands (WS-5). -/
  subscriptions : List (String × Subscription) := []

namespace Subject
variable (s : Subject)

def step (event : Event) : Subject := { s with relay := s.relay.step spec event }

def restart (settings : Settings) (policy : Policy) (epoch : String) : Subject :=
  { s.step (.restartWith settings policy) with
    epoch, ended := (s.epoch, s.relay.head) :: s.ended, subscriptions := [] }

def backUp : Subject := { s with backup := (s.relay, s.epoch, s.ended) }

/-- Puts the last backup in the store's place. A `restart` has to follow. -/
def restored : Option Subject :=
  s.backup.map fun (relay, epoch, ended) =>
    { s with relay := relay.step spec (.setClock s.relay.now), epoch, ended }

/-- FEED-4: a cursor holds its epoch, and the end of the feed when it was issued. -/
def cursor (position : Nat) : String := s!"{s.epoch}.{s.relay.head}.{position}"

/-- FEED-4: a cursor that this store cannot have issued is read as `start`. -/
def position (cursor : String) : Nat := Option.getD (dflt := 0) do
  let [epoch, seen, position] := cursor.splitOn "." | none
  let last ← ((s.epoch, s.relay.head) :: s.ended).lookup epoch
  let seen ← seen.toNat?
  position.toNat?.filter (· ≤ seen ∧ seen ≤ last)

/-- The message that brings these entries, after which the subscription stands as given. -/
def feed (entries : List Entry) (sub : Subscription) : Reply :=
  .feed (entries.map fun e => (s.cursor e.position, e.toRecord)) (s.cursor sub.position)
    ((s.relay.only sub.authors).wanted 0 sub.position).length s.relay.now s.epoch

def subscribe (connection : String) (sub : Subscription) : Subject :=
  { s with subscriptions := (connection, sub) :: s.subscriptions }

/-- PUB-18. -/
def result (source : Source) (r : Record) (verdict : Verdict) : Reply :=
  let d := s.relay
  match verdict.status with
  | status@"bad_timestamp" | status@"full" => .result status status d.now d.settings.tolerance
  | status@"stale" =>
    .result status status (heldTimestamp := (d.get r.author).head?.elim 0 (·.timestamp))
  | status@"rate_limited" =>
    .result status status (retryAfter := (d.attemptsOf source).headD 0 + 60 - d.now)
  | status => .result status status

def answer (connection : String) (source : Source) (id : Nat) : Request → Reply × Subject
  | .publish r =>
    (s.result source r (spec s.relay (.client source) r), s.step (.arrive (.client source) r))
  | .list since cursor limit authors =>
    let page := (s.relay.only authors).list since (s.position cursor) limit
    (.page (page.entries.map (·.toRecord)) (s.cursor page.cursor) page.more, s)
  | .get author => (.records ((s.relay.get author).map (·.toRecord)), s.step (.get author))
  | .subscribe cursor authors =>
    let position := if cursor.isEmpty then s.relay.head else s.position cursor
    (s.feed [] { id, position, authors }, s.subscribe connection { id, position, authors })

/-- One message arrives. `disabled` comes before `malformed` (READ-1, WS-6). -/
def send (connection : String) (source : Source) (data : ByteArray) : Item × Subject :=
  let item := parse data
  let id := (item >>= readId).toOption.getD 0
  Prod.map (writeReply id) (·) <|
    if !s.relay.settings.enabled then (.result "disabled" "disabled", s)
    else match item >>= readRequest with
      | .ok (_, request) => s.answer connection source id request
      | .error problem => (.result "malformed" problem, s)

/-- One record arrives from a peer. -/
def replicate (data : ByteArray) : String × Subject :=
  match parse data >>= readRecord with
  | .ok r => ((spec s.relay .peer r).status, s.step (.arrive .peer r))
  | .error _ => (if s.relay.settings.enabled then "malformed" else "disabled", s)

/-- SUB-2. Fifteen records of the greatest length fit in one `feed` (WS-5). -/
def poll (connection : String) : Array Item × Subject := Id.run do
  let some start := s.subscriptions.lookup connection | return (#[], s)
  let mut (messages, sub) := (#[], start)
  repeat
    let page := (s.relay.only sub.authors).list 0 sub.position 15
    sub := { sub with position := page.cursor }
    unless page.entries.isEmpty do
      messages := messages.push (writeReply sub.id (s.feed page.entries sub))
    unless page.more do break
  return (messages, s.subscribe connection sub)

end Subject

end Adapter
