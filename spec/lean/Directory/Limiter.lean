/-! # The rate limit (SPEC.md, section 5) -/

namespace Directory

structure Attempt where
  /-- A tracked source, or `none` for the quota that untracked sources share (RATE-4). -/
  account : Option String
  time : Nat

structure Limiter where
  /-- Each account's attempts stand oldest first. -/
  attempts : List Attempt := []
  /-- When a publish last reached PUB-5. -/
  lastCheck : Nat := 0

namespace Limiter

/-- Forgets the attempts that no longer count (RATE-1), or all if the clock went back (RATE-5). -/
def check (l : Limiter) (now : Nat) : Limiter where
  attempts := if now < l.lastCheck then [] else l.attempts.filter (now < ·.time + 60)
  lastCheck := now

def times (l : Limiter) (account : Option String) : List Nat :=
  (l.attempts.filter (·.account = account)).map (·.time)

/-- RATE-4. -/
def tracks (l : Limiter) (source : String) : Bool := l.times (some source) ≠ []

def tracked (l : Limiter) : List String := (l.attempts.filterMap (·.account)).eraseDups

/-- The times of the attempts that count against a source. -/
def against (l : Limiter) (source : String) : List Nat :=
  if l.tracks source then l.times (some source) else l.times none

/-- Notes an attempt. A source that enters the table starts with the shared attempts (RATE-4). -/
def add (l : Limiter) (maxSources : Nat) (source : String) (now : Nat) : Limiter :=
  let new : List Attempt :=
    if l.tracks source then [⟨some source, now⟩]
    else if l.tracked.length < maxSources then (l.times none ++ [now]).map (⟨some source, ·⟩)
    else [⟨none, now⟩]
  { l with attempts := l.attempts ++ new }

end Limiter

end Directory
