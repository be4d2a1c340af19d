import Directory.Table
import Directory.Reading

/-! # What can happen to a relay, and what it changes -/

namespace Directory

def without (entries : List Entry) : Option Entry → List Entry
  | some e => entries.erase e
  | none => entries

namespace Relay
variable (d : Relay)

/-- Deletes the expired records (TIME-1), and keeps their places (POL-6). -/
def sweep : Relay := { d with held := d.live, swept := d.inGrace }

/-- Stores a record at the next position (FEED-1), which is a use of it (EVI-2). It sweeps too,
or a clock that went back could revive more records than a cap allows (TIME-3). -/
def put (r : Record) (charge : Option Network) (displaced takenOver : Option Entry) : Relay :=
  { d with
    held := without d.live displaced ++ [{ r with position := d.head + 1, charge }]
    swept := without d.inGrace takenOver
    head := d.head + 1
    uses := (d.head + 1) :: d.uses }

/-- Carries out a verdict. A refusal changes nothing (PUB-17). The charges are POL-7's. -/
def carryOut (route : Route) (r : Record) : Verdict → Relay
  | .refuse _ => d
  | .replace old => d.put r old.charge old none
  | .evict victim => d.put r charge victim (d.takesOver r.author)
  | .add => d.put r charge none (d.takesOver r.author)
where
  charge := (d.inherited r.author).or (d.newCharge route r.author)

end Relay

/-- Whether a publish got as far as PUB-5. -/
def Verdict.reachedLimiter (v : Verdict) : Bool :=
  v ∉ [.PUB_1, .PUB_2, .PUB_3, .POL_2, .PUB_4].map refuse

/-- RATE-1: an attempt is a publish that passes PUB-5, whatever its answer. -/
def Verdict.isAttempt (v : Verdict) : Bool := v.reachedLimiter && v ≠ refuse .PUB_5

inductive Event
  | arrive (route : Route) (r : Record)
  | get (author : Author)
  | sweep
  | wait (seconds : Nat)
  | restart
  | setClock (now : Nat)
  | restartWith (settings : Settings) (policy : Policy)
  | setPolicy (policy : Policy)

/-- The events that keep the settings and the policy, and cannot take the clock back. -/
def Event.steady : Event → Bool
  | .setClock _ | .restartWith .. | .setPolicy _ => false
  | _ => true

namespace Relay
variable (d : Relay)

/-- The limiter after a record has been judged. Only a client uses quota (REP-2). -/
def limiterAfter (v : Verdict) : Route → Limiter
  | .client source =>
    if v.isAttempt then (d.limiter.check d.now).add d.settings.maxSources source.name d.now
    else if v.reachedLimiter then d.limiter.check d.now
    else d.limiter
  | _ => d.limiter

def remove (gone : List Entry) : Relay := { d with held := d.held.filter (· ∉ gone) }

/-- POL-3. -/
def dropBlocked : Relay :=
  { d with
    held := d.held.filter (·.author ∉ d.policy.blockedAuthors)
    swept := d.swept.filter (·.author ∉ d.policy.blockedAuthors) }

def trimAuthors : Relay :=
  d.remove <| (d.held.map (·.author)).eraseDups.flatMap fun author =>
    d.excess (d.own author) d.settings.maxEntriesPerAuthor

def trimDirectory : Relay := d.remove (d.excess d.counted d.settings.maxTotalEntries)

/-- Removes what the settings and the policy exclude (RUN-3, POL-10). -/
def enforce : Relay :=
  if d.settings.enabled then d.sweep.dropBlocked.trimAuthors.trimDirectory else d

/-- RUN-1 to RUN-3. -/
def restart : Relay :=
  enforce { d with limiter := {}, uses := (d.held.map (·.position)).reverse }

def step (table : Table) (d : Relay) : Event → Relay
  | .arrive route r =>
    let verdict := table d route r
    { d.carryOut route r verdict with limiter := d.limiterAfter verdict route }
  | .get author => d.afterGet author
  | .sweep => if d.settings.enabled then d.sweep else d
  | .wait seconds => { d with now := d.now + seconds }
  | .restart => d.restart
  | .setClock now => { d with now }
  | .restartWith settings policy => restart { d with settings, policy }
  | .setPolicy policy => enforce { d with policy }

/-- The relay after a history. -/
def run (table : Table) (d : Relay) (history : List Event) : Relay := history.foldl (step table) d

/-- A relay with an empty store. -/
def new (settings : Settings) (policy : Policy) (now : Nat) : Relay := { settings, policy, now }

end Relay

end Directory
