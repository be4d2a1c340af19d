import Directory.Relay

/-! # Reading (SPEC.md, section 6)

A cursor is a position here, and `start` is 0. A subscription is a reader that lists again and
again from its last cursor (SUB-2).
-/

namespace Directory

structure Page where
  entries : List Entry
  cursor : Nat
  more : Bool

/-- Sorts by insertion, which Lean's kernel can evaluate in the examples. -/
def newestFirst (entries : List Entry) : List Entry := entries.foldr insert []
where
  insert (e : Entry) : List Entry → List Entry
    | [] => [e]
    | first :: rest =>
      if first.timestamp ≤ e.timestamp then e :: first :: rest else first :: insert e rest

namespace Relay
variable (d : Relay)

/-- The records that can be read. A disabled relay gives none (READ-1). -/
def readable : List Entry := d.held.filter (d.settings.enabled && d.visible ·.timestamp)

/-- LIST-1, before the limit. -/
def wanted (since cursor : Nat) : List Entry :=
  d.readable.filter fun e => e.position > cursor ∧ e.timestamp > since

/-- LIST-2. -/
def pageSize (limit : Nat) : Nat := if limit = 0 then 500 else min limit 1000

/-- LIST-1 to LIST-3. -/
def list (since cursor limit : Nat) : Page :=
  let entries := (d.wanted since cursor).take (pageSize limit)
  let last := entries.getLast?.elim cursor (·.position)
  if (d.wanted since cursor).length > pageSize limit then { entries, cursor := last, more := true }
  else match d.held.find? fun e => e.position > last ∧ d.ahead e.timestamp with
    | some hidden => { entries, cursor := hidden.position - 1, more := false }
    | none => { entries, cursor := d.head, more := false }

/-- FIL-3: the relay as a reader of only these authors finds it. -/
def only (authors : Option (List Author)) : Relay :=
  { d with held := d.held.filter fun e => authors.all (e.author ∈ ·) }

/-- GET-1. -/
def get (author : Author) : List Entry := newestFirst (d.readable.filter (·.author = author))

/-- EVI-2: `get` uses what it returns, in that order. -/
def afterGet (author : Author) : Relay :=
  { d with uses := ((d.get author).map (·.position)).reverse ++ d.uses }

end Relay

end Directory
