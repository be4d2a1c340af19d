import Proofs.Invariant

/-! # The quota of G-2

The attempts that the limiter holds against a source are never fewer than those that the source
really made, now or at any later time.
-/

namespace Directory
open Relay

namespace Limiter
variable {l : Limiter} {now t : Nat} {source : String} {past : List Nat}

/-- The number of an account's attempts that will still count at time `t`. -/
private def counting (l : Limiter) (account : Option String) (t : Nat) : Nat :=
  (l.times account).countP (t < · + 60)

private theorem counting_anti {account} (h : now ≤ t) : l.counting account t ≤ l.counting account now :=
  List.countP_mono_left (by grind)

private theorem times_check (h : l.lastCheck ≤ now) (account) :
    (l.check now).times account = (l.times account).filter (now < · + 60) := by
  simp [times, check, Nat.not_lt.2 h, List.filter_map, Bool.and_comm]

private theorem counting_check (h : l.lastCheck ≤ now) (le : now ≤ t) (account) :
    (l.check now).counting account t = l.counting account t := by
  simp only [counting, times_check h, List.countP_filter]
  exact List.countP_congr (by grind)

private theorem tracks_check (h : l.lastCheck ≤ now) :
    (l.check now).tracks source ↔ 0 < l.counting (some source) now := by
  simp [tracks, times_check h, counting]

private theorem times_add {size other account} : (l.add size other now).times account = l.times account ++
    if l.tracks other then (if some other = account then [now] else [])
    else if l.tracked.length < size then (if some other = account then l.times none ++ [now] else [])
    else if none = account then [now] else [] := by
  rw [times]
  simp only [add, List.filter_append, List.map_append]
  congr 1
  repeat' split
  all_goals simp [List.filter_map, Function.comp_def, *]

/-- The limiter holds against the source at least the attempts that it made at the times `past`. -/
private structure Covers (l : Limiter) (now : Nat) (source : String) (past : List Nat) : Prop where
  checked : l.lastCheck ≤ now
  enough : ∀ t, now ≤ t → past.countP (t < · + 60) ≤
    if 0 < l.counting (some source) now then l.counting (some source) t else l.counting none t

private theorem Covers.wait (h : Covers l now source past) {later} (le : now ≤ later) :
    Covers l later source past :=
  ⟨Nat.le_trans h.checked le, fun t ht => by
    grind [h.enough t (by omega), counting_anti (l := l) (account := some source) le,
      counting_anti (l := l) (account := some source) ht]⟩

private theorem Covers.check (h : Covers l now source past) : Covers (l.check now) now source past :=
  ⟨Nat.le_refl _, fun t ht => by
    simpa only [counting_check h.checked ht, counting_check h.checked (Nat.le_refl _)] using h.enough t ht⟩

private theorem Covers.against (h : Covers l now source past) :
    past.countP (now < · + 60) ≤ ((l.check now).against source).length := by
  have := h.enough now (Nat.le_refl _)
  simp only [Limiter.against, tracks_check h.checked, times_check h.checked]
  split <;> simp_all only [if_true, if_false] <;> rwa [← List.countP_eq_length_filter]

private theorem Covers.add (h : Covers l now source past) (size other) :
    Covers ((l.check now).add size other now) now source (if other = source then now :: past else past) := by
  refine ⟨Nat.le_refl _, fun t ht => ?_⟩
  have enough := h.check.enough t ht
  have tracks := tracks_check (source := source) h.checked
  rw [← counting_check h.checked (Nat.le_refl _)] at tracks
  generalize l.check now = l at *
  simp only [counting, times_add, List.countP_append] at *
  by_cases same : other = source <;> by_cases tracked : l.tracks other <;>
    by_cases room : l.tracked.length < size <;>
    simp [same, tracked, room, List.countP_cons, -List.countP_pos_iff] <;> grind

end Limiter

variable [Crypto] {d : Relay}

private theorem lastCheck_le (h : Reachable spec d) : d.limiter.lastCheck ≤ d.now := by
  obtain ⟨_, _, _, valid, becomes⟩ := h
  refine (becomes.keeps (P := fun d => d.limiter.lastCheck ≤ d.now) (sound_new valid) (Nat.zero_le _)
    fun d event sound steady ih => Nat.le_trans ?_ (sound.later steady).now).2
  cases event with
  | arrive route r => simp only [step, limiterAfter]; grind [Limiter.add, Limiter.check]
  | restart => obtain ⟨_, eq | ⟨_, _, eq⟩⟩ := sound.restart <;> simp [step, eq]
  | sweep => simp only [step]; split <;> exact ih
  | get | wait => exact ih
  | _ => cases steady

private theorem quota_left {source r} (h : (spec d (.client source) r).isAttempt) :
    (d.attemptsOf source).length < d.settings.publishRatePerMinute := by
  refine Nat.lt_of_not_le fun spent => ?_
  have : ∃ row ∈ [.PUB_1, .PUB_2, .PUB_3, .POL_2, .PUB_4, Refusal.PUB_5],
      d.screen (.client source) r = some row := by
    simp only [screen, admission, ge_iff_le, spent, if_true]
    by_cases late : (!d.inWindow r.timestamp || d.expired r.timestamp) <;> simp only [late]
    all_goals repeat' split
    all_goals simp_all
  obtain ⟨row, early, refused⟩ := this
  simp only [spec, refused] at h
  cases row <;> revert h early <;> decide

private theorem attempts_le {source start} (history : List Event) (sound : Sound d) {past}
    (steady : ∀ event ∈ history, event.steady ∧ !event matches .restart)
    (covers : d.limiter.Covers d.now source past)
    (within : past.countP (fun t => start ≤ t ∧ t < start + 60) ≤ d.settings.publishRatePerMinute) :
    (past ++ attempts spec source d history).countP (fun t => start ≤ t ∧ t < start + 60)
      ≤ d.settings.publishRatePerMinute := by
  induction history generalizing d past with
  | nil => simpa [attempts] using within
  | cons event rest ih =>
    obtain ⟨⟨first, running⟩, others⟩ := List.forall_mem_cons.1 steady
    have later := sound.later first
    have next {past} (c : (d.step spec event).limiter.Covers d.now source past) :=
      later.settings ▸ ih (sound.step first) others (c.wait later.now)
    cases event with
    | get | wait => exact next covers within
    | sweep => exact next (by simp only [step]; split <;> exact covers) within
    | restart => cases running
    | setClock | restartWith | setPolicy => cases first
    | arrive route r =>
      cases route with
      | admitted | peer => exact next covers within
      | client s =>
        simp only [attempts]
        rw [show (d.step spec (.arrive (.client s) r)).limiter
          = d.limiterAfter (spec d (.client s) r) (.client s) from rfl] at next
        simp only [limiterAfter] at next
        by_cases attempt : (spec d (.client s) r).isAttempt
        case neg =>
          simp only [attempt, Bool.false_eq_true, and_false, if_false] at next ⊢
          exact next (by split; exact covers.check; exact covers) within
        have next := next (by rw [if_pos attempt]; exact covers.add _ s.name)
        by_cases same : s.name = source
        case neg => simp only [same, false_and, if_false] at next ⊢; exact next within
        have left := quota_left attempt
        rw [attemptsOf, same] at left
        have := covers.against
        have : d.now < start + 60 → past.countP (fun t => start ≤ t ∧ t < start + 60)
            ≤ past.countP (d.now < · + 60) := fun _ => List.countP_mono_left (by grind)
        simp only [same, attempt, and_self, if_true, List.countP_append, List.countP_cons] at next ⊢
        grind

theorem withinQuota : WithinQuota spec := fun _ history _ _ reachable steady =>
  attempts_le (past := []) history reachable.sound steady ⟨lastCheck_le reachable, by simp⟩ (by simp)

end Directory
