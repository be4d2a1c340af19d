import Guarantees.Convergence
import Proofs.Settled

/-! # The invariant of a fleet: a cursor passes only records that its follower has settled -/

namespace Directory
open Relay
variable [Crypto] {f : Fleet} {link : Link} {e : Entry}

/-- A replicated record that is not deferred is settled once it is answered. -/
theorem Sound.replicate {d : Relay} {r} (h : Sound d) (ok : Acceptable d r)
    (due : d.ahead r.timestamp = false) : Settled (d.step spec (.arrive .peer r)) r := by
  rcases h.arrive .peer r with ⟨refused, idle⟩ | ⟨_, _, stores⟩
  case inr => obtain ⟨e, live, rfl⟩ := stores.holds; exact settled_of_live live
  refine idle.settled ?_
  cases alive : d.expired r.timestamp
  case true => exact .inl alive
  have shows := h.place .peer r
  simp only [spec, screen_peer ok (by simp [visible, alive, due])] at refused
  generalize d.place .peer r = verdict at shows refused
  cases verdict with
  | refuse row =>
    cases row
    case POL_8 => simpa [overShare, newCharge, Route.network, Route.source] using shows.1
    all_goals exact .inr shows.1
  | _ => cases refused

structure Fleet.Sound (f : Fleet) : Prop where
  each : ∀ i, Directory.Sound (f.relay i)
  settings : ∀ i j, (f.relay i).settings = (f.relay j).settings
  policy : ∀ i j, (f.relay i).policy = (f.relay j).policy
  published : ∀ i, ∀ e ∈ (f.relay i).held, e.toRecord ∈ f.published
  issued : ∀ link, f.cursor link ≤ (f.relay link.peer).head
  passed : ∀ link, ∀ e ∈ (f.relay link.peer).live, e.position ≤ f.cursor link →
    Settled (f.relay link.follower) e.toRecord

theorem Fleet.Sound.later (h : f.Sound) {event : Directory.Event} (steady : event.steady) (i j) :
    Later (f.relay j) ((f.change spec i event).relay j) := by
  simp only [change]; split
  next same => exact same ▸ (h.each j).later steady
  next => exact ⟨rfl, rfl, Nat.le_refl _, Nat.le_refl _, fun _ => .inl⟩

theorem Fleet.Sound.change (h : f.Sound) {event : Directory.Event} (i) (steady : event.steady)
    (known : ∀ route r, event = .arrive route r → r ∈ f.published) : (f.change spec i event).Sound where
  each j := by simp only [Fleet.change]; split; exact (h.each i).step steady; exact h.each j
  settings j k := by rw [(h.later steady i j).settings, (h.later steady i k).settings, h.settings]
  policy j k := by rw [(h.later steady i j).policy, (h.later steady i k).policy, h.policy]
  published j e held := by
    simp only [Fleet.change] at held; split at held
    · exact (mem_step held).elim (h.published i e) fun ⟨_, eq, _⟩ => known _ _ eq
    · exact h.published j e held
  issued link := Nat.le_trans (h.issued link) (h.later steady i _).head
  passed link e live passed := by
    have settled := h.passed link e
      ((h.later steady i _).live live (Nat.le_trans passed (h.issued link))) passed
    simp only [Fleet.change]; split
    next same => exact (same ▸ settled).step (h.each i) steady
    next => exact settled

theorem Fleet.Sound.wanted (h : f.Sound) : e ∈ (f.relay link.peer).wanted 0 (f.cursor link) ↔
    e ∈ (f.relay link.peer).live ∧ f.cursor link < e.position := by
  rw [mem_wanted, (h.each _).readable]
  refine ⟨fun ⟨live, after, _⟩ => ⟨live, after⟩, fun ⟨live, after⟩ => ⟨live, after, ?_⟩⟩
  grind [((h.each _).acceptable e (mem_live.1 live).1).wellFormed, Record.wellFormed]

/-- The record that is due is the first live one after the cursor. -/
theorem Fleet.Sound.due (h : f.Sound) (due : f.due link = some e) :
    e ∈ (f.relay link.peer).held ∧ f.cursor link < e.position ∧
    (f.relay link.follower).ahead e.timestamp = false ∧
    ∀ x ∈ (f.relay link.peer).live, x.position ≤ e.position → x.position ≤ f.cursor link ∨ x = e := by
  obtain ⟨first, due⟩ := Option.filter_eq_some_iff.1 due
  obtain ⟨rest, all⟩ := List.head?_eq_some_iff.1 first
  have mem {x} := all ▸ h.wanted (link := link) (e := x)
  have ordered := (List.pairwise_cons.1 (all ▸ (h.each link.peer).inOrder.wantedOrdered)).1
  obtain ⟨live, after⟩ := mem.1 List.mem_cons_self
  exact ⟨(mem_live.1 live).1, after, by simpa using due, fun x _ _ => by grind [@mem x, ordered x]⟩

theorem Fleet.Sound.step (h : f.Sound) {event : Fleet.Event} (steady : event.steady) :
    (f.step spec event).Sound := by
  cases event with
  | «at» i event =>
    cases event with
    | arrive route r =>
      have more : Fleet.Sound { f with published := r :: f.published } :=
        ⟨h.each, h.settings, h.policy, fun i e he => .tail _ (h.published i e he), h.issued, h.passed⟩
      exact more.change i steady (by simp)
    | _ => exact h.change i steady (by simp)
  | deliver i r =>
    simp only [Fleet.step]; split
    · exact h.change i rfl (by simp_all)
    · exact h
  | pull link =>
    simp only [Fleet.step]; split
    case h_2 => exact h
    next e due =>
    obtain ⟨held, _, due, first⟩ := h.due due
    have after := h.change (event := .arrive .peer e.toRecord) link.follower rfl
      fun _ _ eq => by cases eq; exact h.published _ e held
    have later := h.later (event := .arrive .peer e.toRecord) rfl link.follower link.peer
    have issued := (h.each _).inOrder.positions e held
    refine ⟨after.each, after.settings, after.policy, after.published, fun l => ?_, fun l x live => ?_⟩
    all_goals dsimp only; split
    next same => subst same; exact Nat.le_trans issued later.head
    next => exact after.issued l
    next same =>
      subst same; intro passed
      rcases first x (later.live live (by omega)) passed with passed | rfl
      · exact after.passed l x live passed
      · simpa [Fleet.change] using (h.each l.follower).replicate
          (((h.each _).acceptable x held).congr (h.settings ..) (h.policy ..)) due
    next => exact after.passed l x live

theorem Fleet.Reachable.sound (h : Fleet.Reachable spec f) : f.Sound := by
  obtain ⟨_, _, _, valid, history, steady, rfl⟩ := h
  refine List.foldlRecOn (motive := Fleet.Sound) history _ ?_ fun _ ih _ mem => ih.step (steady _ mem)
  refine ⟨fun _ => sound_new valid, ?_, ?_, ?_, ?_, ?_⟩ <;> simp [Fleet.new, Relay.new, live]

end Directory
