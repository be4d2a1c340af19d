import Guarantees.Safety
import Proofs.Rows

/-! # G-1 and G-3, which hold whatever happens to the clock and the settings -/

namespace Directory
open Relay

theorem servesOnlyVisible : ServesOnlyVisible := fun d e h => by
  have := h.readable
  simp_all [Relay.readable, visible]

theorem without_sublist (entries out) : (without entries out).Sublist entries := by
  cases out <;> simp [without, List.erase_sublist]

theorem enforce_sublist (d : Relay) : d.enforce.held.Sublist d.held := by
  unfold enforce; split
  · exact List.filter_sublist.trans <| List.filter_sublist.trans <|
      List.filter_sublist.trans List.filter_sublist
  · exact .refl _

/-- A record that is held after an event was held before it, or has just been stored. -/
theorem mem_step {table : Table} {d : Relay} {event e} (h : e ∈ (d.step table event).held) :
    e ∈ d.held ∨ ∃ route, event = .arrive route e.toRecord ∧ (table d route e.toRecord).stored := by
  cases event with
  | arrive route r =>
    have old {out} (h : e ∈ without d.live out) := (mem_live.1 ((without_sublist ..).subset h)).1
    simp only [step] at h
    cases verdict : table d route r <;> simp only [verdict, carryOut, put] at h
    · exact .inl h
    all_goals
      rcases List.mem_append.1 h with h | h
      · exact .inl (old h)
      · cases List.mem_singleton.1 h; exact .inr ⟨route, rfl, by rw [verdict]; rfl⟩
  | sweep =>
    simp only [step] at h; split at h
    · exact .inl (mem_live.1 h).1
    · exact .inl h
  | get | wait | setClock => exact .inl h
  | restart | restartWith | setPolicy => have := (enforce_sublist _).subset h; exact .inl this

variable [Crypto]

theorem authentic : Authentic spec := fun settings policy now history e served => by
  have : ∀ e ∈ ((new settings policy now).run spec history).held, verify e.toRecord := by
    refine List.foldlRecOn (motive := fun d : Relay => ∀ e ∈ d.held, verify e.toRecord) history _
      (by simp [new]) fun d ih event _ e h => ?_
    rcases mem_step h with h | ⟨_, _, stored⟩
    · exact ih e h
    · exact (screen_none (screen_of_stored stored)).1.signed
  exact this e (mem_live.1 (mem_readable.1 served.readable).1).1

theorem neverStoresAhead : NeverStoresAhead spec := fun d route r stored => by
  have := (screen_none (screen_of_stored stored)).2
  simp_all [visible]

theorem hiddenGiveWay : HiddenGiveWay spec := fun d route r row h => by
  rcases spec_cases d route r with ⟨_, early, refused⟩ | ⟨passed, placed⟩
  · have := screen_some early; grind
  obtain ⟨ok, shown⟩ := screen_none passed
  have visible {e} (own : e ∈ d.own r.author) (h : d.ahead e.timestamp = false) :
      e ∈ d.get r.author := by
    simp_all [mem_get, mem_readable, mem_own, ok.enabled]
  rw [placed] at h; unfold place at h
  split at h
  next twin found =>
    have same : twin.timestamp = r.timestamp := by simpa using List.find?_some found
    have := visible (List.mem_of_find?_eq_some found) (by simp_all [Relay.visible])
    exact ⟨fun _ => ⟨twin, this, by omega⟩, by grind⟩
  split at h
  next old found =>
    have := visible (givesWay_some found).1
    exact ⟨fun _ => ⟨old, by grind, by grind⟩, by grind⟩
  refine ⟨by grind, ?_⟩
  cases found : d.givesWay d.counted d.settings.maxTotalEntries with
  | none => grind
  | some victim => have := (givesWay_some found).2.2; grind

end Directory
