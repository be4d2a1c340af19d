import Proofs.AnyState

/-! # Positions and pages, whatever happens to the clock and the settings -/

namespace Directory
open Relay
variable {d : Relay} {since cursor limit : Nat} {e : Entry} {table : Table}

/-- FEED-1. -/
structure InOrder (d : Relay) : Prop where
  ordered : d.held.Pairwise (·.position < ·.position)
  positions : ∀ e ∈ d.held, e.position ≤ d.head

theorem enforce_same (d : Relay) :
    d.enforce.head = d.head ∧ d.enforce.settings = d.settings ∧ d.enforce.policy = d.policy := by
  unfold enforce; split <;> exact ⟨rfl, rfl, rfl⟩

/-- An event deletes records, and may add one at the next position. -/
theorem step_feed (table : Table) (d : Relay) (event : Event) : ∃ kept, kept.Sublist d.held ∧
    ((d.step table event).held = kept ∧ (d.step table event).head = d.head ∨
     ∃ e, (d.step table event).held = kept ++ [e] ∧ e.position = d.head + 1 ∧
      (d.step table event).head = d.head + 1) := by
  cases event with
  | arrive route r =>
    simp only [step]
    cases table d route r
    · exact ⟨_, .refl _, .inl ⟨rfl, rfl⟩⟩
    all_goals exact ⟨_, (without_sublist ..).trans List.filter_sublist, .inr ⟨_, rfl, rfl, rfl⟩⟩
  | sweep =>
    simp only [step]; split
    · exact ⟨_, List.filter_sublist, .inl ⟨rfl, rfl⟩⟩
    · exact ⟨_, .refl _, .inl ⟨rfl, rfl⟩⟩
  | get | wait | setClock => exact ⟨_, .refl _, .inl ⟨rfl, rfl⟩⟩
  | restart | restartWith | setPolicy =>
    refine ⟨_, ?_, .inl ⟨rfl, (enforce_same _).1⟩⟩
    simp only [step, restart]
    generalize same : Relay.mk .. = changed
    exact (enforce_sublist changed).trans (same ▸ .refl _)

theorem step_grows (table : Table) (d : Relay) (event : Event) : d.head ≤ (d.step table event).head ∧
    ∀ e ∈ (d.step table event).held, e ∈ d.held ∨ d.head < e.position := by
  obtain ⟨kept, sub, ⟨held, head⟩ | ⟨new, held, position, head⟩⟩ := step_feed table d event <;>
    rw [held, head]
  · exact ⟨Nat.le_refl _, fun e he => .inl (sub.subset he)⟩
  · exact ⟨Nat.le_succ _, fun e he => (List.mem_append.1 he).imp (sub.subset ·) (by simp_all)⟩

theorem InOrder.step (h : InOrder d) (event : Event) : InOrder (d.step table event) := by
  obtain ⟨kept, sub, ⟨held, head⟩ | ⟨new, held, position, head⟩⟩ := step_feed table d event
  all_goals have below e (mem : e ∈ kept) := h.positions e (sub.subset mem)
  · exact ⟨held ▸ h.ordered.sublist sub, by rwa [held, head]⟩
  · constructor <;> rw [held]
    · exact List.pairwise_append.2 ⟨h.ordered.sublist sub, by simp, fun e mem _ last => by
        cases List.mem_singleton.1 last; have := below e mem; omega⟩
    · intro e mem
      rcases List.mem_append.1 mem with mem | last
      · have := below e mem; omega
      · cases List.mem_singleton.1 last; omega

theorem InOrder.wantedOrdered (h : InOrder d) : (d.wanted since cursor).Pairwise (·.position < ·.position) :=
  h.ordered.sublist (List.filter_sublist.trans List.filter_sublist)

theorem InOrder.wantedBelow (h : InOrder d) (mem : e ∈ d.wanted since cursor) : e.position ≤ d.head :=
  h.positions e (mem_live.1 (mem_readable.1 (mem_wanted.1 mem).1).1).1

/-- The first `n` of an ordered list are those up to the position of the last of them. -/
private theorem take_last {all : List Entry} (ordered : all.Pairwise (·.position < ·.position)) (n) {last}
    (final : (all.take n).getLast? = some last) : e ∈ all.take n ↔ e ∈ all ∧ e.position ≤ last.position := by
  obtain ⟨before, taken⟩ := List.getLast?_eq_some_iff.1 final
  have whole := List.take_append_drop n all
  rw [taken] at whole ⊢
  generalize all.drop n = after at whole
  subst whole
  obtain ⟨front, _, across⟩ := List.pairwise_append.1 ordered
  refine ⟨fun mem => ⟨List.mem_append_left _ mem, ?_⟩, fun ⟨mem, upTo⟩ => ?_⟩
  · rcases List.mem_append.1 mem with mem | mem
    · exact Nat.le_of_lt ((List.pairwise_append.1 front).2.2 e mem last (by simp))
    · exact List.mem_singleton.1 mem ▸ Nat.le_refl _
  · exact (List.mem_append.1 mem).resolve_right fun mem => Nat.not_le.2 (across last (by simp) e mem) upTo

/-- LIST-1 to LIST-3, as facts about a page. -/
structure Paged (d : Relay) (since cursor : Nat) (page : Page) : Prop where
  range : cursor ≤ d.head → cursor ≤ page.cursor ∧ page.cursor ≤ d.head
  entries : ∀ e, e ∈ page.entries ↔ e ∈ d.wanted since cursor ∧ e.position ≤ page.cursor
  more : page.more → page.entries ≠ []
  done : page.more = false → d.wanted since cursor ⊆ page.entries
  hidden : ∀ e ∈ d.held, d.ahead e.timestamp → cursor < e.position → e.position ≤ page.cursor →
    ∃ given ∈ page.entries, e.position ≤ given.position

theorem InOrder.paged (h : InOrder d) (since cursor limit) : Paged d since cursor (d.list since cursor limit) := by
  have size : 0 < pageSize limit := by unfold pageSize; split <;> omega
  simp only [list]
  generalize taken : (d.wanted since cursor).take (pageSize limit) = entries
  generalize at_ : entries.getLast?.elim cursor (·.position) = last
  have ⟨exact, range, reached⟩ : (∀ e, e ∈ entries ↔ e ∈ d.wanted since cursor ∧ e.position ≤ last) ∧
      (cursor ≤ d.head → cursor ≤ last ∧ last ≤ d.head) ∧
      ∀ p, cursor < p → p ≤ last → ∃ given ∈ entries, p ≤ given.position := by
    cases final : entries.getLast? <;> simp only [final, Option.elim] at at_ <;> subst at_
    · cases List.getLast?_eq_none_iff.1 final
      exact ⟨fun e => by simp [mem_wanted]; omega, by omega, by omega⟩
    · have exact e := taken ▸ take_last (e := e) h.wantedOrdered _ (taken ▸ final)
      have mem := List.mem_of_getLast? final
      have wanted := ((exact _).1 mem).1
      exact ⟨exact, fun _ => ⟨Nat.le_of_lt (mem_wanted.1 wanted).2.1, h.wantedBelow wanted⟩,
        fun _ _ le => ⟨_, mem, le⟩⟩
  split
  next long =>
    refine ⟨range, exact, fun _ empty => ?_, nofun, fun e _ _ => reached _⟩
    have := congrArg List.length (taken.trans empty)
    rw [List.length_take, List.length_nil] at this; omega
  next short =>
  rw [List.take_of_length_le (by omega)] at taken
  subst taken
  split
  next first found =>
    obtain ⟨is, before, after, held, earlier⟩ := List.find?_eq_some_iff_append.1 found
    have beyond : last < first.position := (of_decide_eq_true is).1
    have below := h.positions first (List.mem_of_find?_eq_some found)
    refine ⟨fun le => by have := range le; dsimp only; omega,
      fun e => ⟨fun mem => ⟨mem, by have := ((exact e).1 mem).2; dsimp only; omega⟩, (·.1)⟩,
      nofun, fun _ => List.Subset.refl _, fun e mem ahead after upTo => reached _ after ?_⟩
    have later := (List.pairwise_cons.1 (List.pairwise_append.1 (held ▸ h.ordered)).2.1).1 e
    dsimp only at upTo
    rcases List.mem_append.1 (held ▸ mem) with mem | mem
    · simpa [ahead] using earlier e mem
    · rcases List.mem_cons.1 mem with rfl | mem
      · omega
      · have := later mem; omega
  next none =>
    refine ⟨fun le => ⟨le, Nat.le_refl _⟩, fun e => ⟨fun mem => ⟨mem, h.wantedBelow mem⟩, (·.1)⟩,
      nofun, fun _ => List.Subset.refl _, fun e mem ahead after _ => reached _ after ?_⟩
    simpa [ahead] using List.find?_eq_none.1 none e mem

/-- A reader has been given records in order, and none beyond its cursor. -/
structure Reader (d : Relay) (cursor : Nat) (given : List Entry) : Prop where
  inOrder : InOrder d
  issued : cursor ≤ d.head
  ordered : given.Pairwise (·.position < ·.position)
  behind : ∀ e ∈ given, e.position ≤ cursor

variable {given : List Entry}

theorem Reader.wait (h : Reader d cursor given) (event : Event) : Reader (d.step table event) cursor given :=
  ⟨h.inOrder.step event, Nat.le_trans h.issued (step_grows ..).1, h.ordered, h.behind⟩

theorem Reader.read (h : Reader d cursor given) (since limit) :
    Reader d (d.list since cursor limit).cursor (given ++ (d.list since cursor limit).entries) := by
  have paged := h.inOrder.paged since cursor limit
  have range := paged.range h.issued
  refine ⟨h.inOrder, range.2, List.pairwise_append.2 ⟨h.ordered, ?_, fun x hx y hy => ?_⟩, fun e mem => ?_⟩
  · exact list_entries ▸ h.inOrder.wantedOrdered.sublist (List.take_sublist ..)
  · exact Nat.lt_of_le_of_lt (h.behind x hx) (mem_wanted.1 ((paged.entries y).1 hy).1).2.1
  · rcases List.mem_append.1 mem with old | new
    · exact Nat.le_trans (h.behind e old) range.1
    · exact ((paged.entries e).1 new).2

theorem wanted_after {start} (mem : e ∈ d.wanted since start) (after : ¬e.position ≤ cursor) :
    e ∈ d.wanted since cursor :=
  mem_wanted.2 ⟨(mem_wanted.1 mem).1, Nat.not_le.1 after, (mem_wanted.1 mem).2.2⟩

end Directory
