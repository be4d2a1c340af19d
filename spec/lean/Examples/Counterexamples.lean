import Examples.Small

/-! # The rules are needed

Each table here is SPEC.md's with one rule taken out. The very statement that is proved of
SPEC.md's table is false of it, and the proof is the history that shows why.
-/

namespace Examples.Counterexample
open Directory

/-- SPEC.md's table, with another verdict wherever it would refuse by one of these rows. -/
def instead (rows : List Refusal) (other : Table) : Table := fun d route r =>
  if spec d route r ∈ rows.map .refuse then other d route r else spec d route r

def evictAnyway : Table := fun d _ _ => (d.victim d.counted).elim .add .evict

def withoutPUB6 : Table := instead [.PUB_6] Relay.place

theorem forgery_without_PUB6 : ¬Authentic withoutPUB6 := fun h =>
  let forged := { record 1 1000 with signature := 2 }
  absurd (h (small 1) {} 1000 [.arrive client forged] (entry forged 1) (.inr ⟨1, by decide⟩)) (by decide)

def withoutPUB11 : Table := instead [.PUB_11] fun _ _ _ => .add

theorem over_cap_without_PUB11 : ¬WithinCaps withoutPUB11 := fun h =>
  absurd ((h _ (reachable _ (small 2) [publish 1 1000, publish 1 999])).1 1) (by decide)

def withoutPUB5 : Table := instead [.PUB_5] Relay.place

theorem over_quota_without_PUB5 : ¬WithinQuota withoutPUB5 := fun h =>
  absurd (h _ [publish 1 1000, publish 1 1001] "a" 1000
    (reachable _ { small 1 with publishRatePerMinute := 1 } []) (by decide)) (by decide)

def withoutPUB12 : Table := instead [.PUB_12] evictAnyway

/-- Author 2 evicts author 1's record, and a replay of an older one of author 1's evicts that. -/
theorem rollback_without_PUB12 : ¬NoRollback withoutPUB12 := fun h =>
  absurd (h _ _ (entry (record 1 1000) 1) (entry (record 1 999) 3) (reachable _ (small 1) [publish 1 1000])
    (.inr ⟨1, by decide⟩) ⟨[publish 2 1001, publish 1 999], by decide, rfl⟩ (by decide)) (by decide)

/-- The window of PUB-4 refuses old records only. -/
def oneSidedWindow : Table := instead [.PUB_4] fun d route r =>
  if d.ahead r.timestamp then d.place route r else .refuse .PUB_4

theorem squatting_with_one_sided_window : ¬NeverStoresAhead oneSidedWindow := fun h =>
  absurd (h (after spec (small 1) []) client (record 1 5000) (by decide)) (by decide)

/-- A record from the future evicts author 1's, and then gives way to an older one of author 1's. -/
theorem rollback_with_one_sided_window : ¬NoRollback oneSidedWindow := fun h =>
  absurd (h _ _ (entry (record 1 1000) 1) (entry (record 1 999) 3) (reachable _ (small 1) [publish 1 1000])
    (.inr ⟨1, by decide⟩) ⟨[publish 2 5000, publish 1 999], by decide, rfl⟩ (by decide)) (by decide)

/-- A hidden record keeps its place. -/
def withoutEVI3 : Table := fun d route r =>
  match spec d route r with
  | .replace old => if d.ahead old.timestamp then .refuse .PUB_11 else .replace old
  | verdict => verdict

theorem in_the_way_without_EVI3 : ¬HiddenGiveWay withoutEVI3 := fun h =>
  absurd (h (after spec (small 1) [publish 1 1009, .setClock 995]) client (record 1 995) .PUB_11
    (by decide)).1 (by decide)

private def both : List Link := [⟨0, 1⟩, ⟨1, 0⟩]

private def exchanges (n : Nat) : List Fleet.Event := (List.replicate n (both.map .pull)).flatten

def withoutREP4 : Table := instead [.REP_4] evictAnyway

/-- Two full relays evict each other's records in turn, here until the bound is passed. -/
theorem chatter_without_REP4 : ¬FallsSilent withoutREP4 := fun h =>
  absurd (h _ ⟨0, 1⟩ (exchanges 8) (fleetReachable _ (small 2)
    [.at 0 (publish 1 1000), .at 0 (publish 2 1000), .at 1 (publish 3 1000), .at 1 (publish 4 1000)])
    (by decide)) (by decide +kernel)

/-- PUB-4's window applies to replicated records too. -/
def withoutREP3 : Table := fun d route r =>
  if d.inWindow r.timestamp then spec d route r else .refuse .PUB_4

private theorem there : Flows both 0 1 := .further ⟨0, 1⟩ (by decide) .here

private theorem back : Flows both 1 0 := .further ⟨1, 0⟩ (by decide) .here

/-- A follower that was away for longer than the tolerance never catches up. -/
theorem divergence_without_REP3 : ¬Agrees withoutREP3 := fun h =>
  absurd (h _ both 0 1 (entry (record 1 1000) 1)
    (fleetReachable _ (small 2) ([.at 0 (publish 1 1000), .at 1 (.wait 20)] ++ exchanges 1))
    there back (by decide) (by decide) (by decide)) (by decide)

/-- Of two records with one author and timestamp, the first to arrive stays. -/
def withoutPUB8 : Table := fun d route r =>
  match spec d route r with
  | .replace old => if old.timestamp = r.timestamp then .refuse .PUB_9 else .replace old
  | verdict => verdict

theorem divergence_without_PUB8 : ¬Agrees withoutPUB8 := fun h =>
  absurd (h _ both 0 1 (entry (record 1 1000) 1)
    (fleetReachable _ (small 2) ([.at 0 (publish 1 1000), .at 1 (publish 1 1000 1)] ++ exchanges 1))
    there back (by decide) (by decide) (by decide)) (by decide)

/-- POL-8 counts the live records only, and not the places in grace. -/
def graceUncounted : Table := fun d route r =>
  if (d.inherited r.author).isSome then spec d route r else spec { d with held := d.live, swept := [] } route r

/-- The attacker fills the open places, lets them expire, fills them again with other keys, and
revives the first keys, which take over their charges. -/
def doubleFlood : List Event :=
  flood [1, 2, 3] 1000 ++ [.wait 101] ++ flood [4, 5, 6, 1, 2] 1101

theorem reserve_lost_with_grace_uncounted : ¬ReserveHolds graceUncounted := fun h =>
  absurd (h _ [network 1] (reachable _ (small 5) doubleFlood reserve) (by decide +kernel)) (by decide +kernel)

theorem flood_with_grace_uncounted : ¬FloodBound graceUncounted := fun h =>
  absurd (h (small 5) reserve 1000 crowd doubleFlood (clientIn 2) (record 9 1100)
    (by decide) crowd_fits (by decide) (by decide)).1 (by decide +kernel)

/-- Why `HiddenGiveWay` leaves out POL-8. By SPEC.md's own table, an author whose hidden record
has its network's share is refused a second place, which it would otherwise get. -/
theorem hidden_counts_in_the_reserve :
    let verdict history := spec (after spec { small 2 with maxEntriesPerAuthor := 2 } history reserve)
      (clientIn 1) (record 1 900)
    verdict (flood [1] 1000 ++ [.setClock 900]) = .refuse .POL_8 ∧ verdict [.setClock 900] = .add := by
  decide

end Examples.Counterexample
