import Guarantees.Feed
import Proofs.Invariant

/-! # G-7 -/

namespace Directory
open Relay
variable [Crypto] {d : Relay} {since start cursor : Nat} {given : List Entry}

/-- A reader has been given all that it wants up to its cursor. -/
private theorem upToDate (h : Follows spec since start d cursor given) :
    Sound d ∧ Reader d cursor given ∧ ∀ e ∈ d.wanted since start, e.position ≤ cursor → e ∈ given := by
  induction h with
  | begin reachable issued =>
    exact ⟨reachable.sound, ⟨reachable.sound.inOrder, issued, .nil, nofun⟩,
      fun e he => by have := (mem_wanted.1 he).2.1; omega⟩
  | wait event _ steady ih =>
    obtain ⟨sound, reader, complete⟩ := ih
    refine ⟨sound.step steady, reader.wait event, fun e he passed => complete e ?_ passed⟩
    rw [mem_wanted, (sound.step steady).readable] at he
    rw [mem_wanted, sound.readable]
    exact ⟨(sound.later steady).live he.1 (Nat.le_trans passed reader.issued), he.2⟩
  | @read d cursor given limit _ ih =>
    obtain ⟨sound, reader, complete⟩ := ih
    refine ⟨sound, reader.read since limit, fun e he upTo => List.mem_append.2 ?_⟩
    exact (Decidable.em (e.position ≤ cursor)).imp (complete e he) fun after =>
      ((sound.inOrder.paged ..).entries e).2 ⟨wanted_after he after, upTo⟩

theorem noRepeat : NoRepeat spec := fun _ _ _ _ _ h => (upToDate h).2.1.ordered

theorem noGap : NoGap spec := fun _ _ _ cursor _ _ h last e he =>
  let ⟨sound, _, complete⟩ := upToDate h
  List.mem_append.2 <| (Decidable.em (e.position ≤ cursor)).imp (complete e he) fun after =>
    (sound.inOrder.paged ..).done last (wanted_after he after)

theorem pagesAdvance : PagesAdvance spec := fun d since cursor limit reachable more => by
  have paged := reachable.sound.inOrder.paged since cursor limit
  obtain ⟨e, mem⟩ := List.exists_mem_of_ne_nil _ (paged.more more)
  obtain ⟨mem, upTo⟩ := (paged.entries e).1 mem
  obtain ⟨served, after, newer⟩ := mem_wanted.1 mem
  simp only [wanted, ← List.countP_eq_length_filter]
  exact countP_lt (by simp; omega) served (by simp; omega) (by simp; omega)

end Directory
