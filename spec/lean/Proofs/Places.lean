import Proofs.Invariant

/-! # How the places of the reserve rule change -/

namespace Directory
open Relay
variable {d : Relay} {q q₁ q₂ : Option Network → Author → Bool} {route : Route} {r : Record} {a : Author}

/-- The number of places whose charge and author satisfy `q`. -/
def tally (d : Relay) (q : Option Network → Author → Bool) : Nat :=
  d.places.countP fun e => q e.charge e.author

theorem tally_mono (h : ∀ c a, q₁ c a → q₂ c a) : tally d q₁ ≤ tally d q₂ :=
  List.countP_mono_left fun _ _ => h _ _

theorem tally_split (h : ∀ c a, q c a → q₁ c a ∨ q₂ c a) : tally d q ≤ tally d q₁ + tally d q₂ := by
  unfold tally
  induction d.places with
  | nil => simp
  | cons e rest ih => simp only [List.countP_cons]; grind [h e.charge e.author]

theorem tally_parts : tally d q = d.live.countP (fun e => q e.charge e.author && !d.pinned e.author) +
    d.inGrace.countP (fun e => q e.charge e.author && !d.pinned e.author) := by
  simp only [tally, places, List.countP_filter, List.countP_append]

/-- Expiry and sweeping only move a place between lists. -/
private theorem tally_lasting : tally d q =
    (d.held ++ d.swept).countP fun e => q e.charge e.author && !d.pinned e.author && d.lasts e.timestamp := by
  simp only [tally_parts, live, inGrace, List.countP_filter, List.countP_append]
  induction d.held with
  | nil => simp
  | cons e rest ih => simp only [List.countP_cons]; grind [expired, lasts]

private theorem tally_of_swept {d' : Relay} (policy : d'.policy = d.policy) : tally d' q ≤
    (d'.held ++ d'.swept).countP fun e => q e.charge e.author && !d.pinned e.author := by
  rw [tally_lasting, pinned_congr policy]
  exact List.countP_mono_left (by grind)

theorem takesOver_some {g} (h : d.takesOver a = some g) : g ∈ d.inGrace ∧ g.author = a := by
  obtain ⟨_, -, h⟩ := Option.bind_eq_some_iff.1 h
  have := List.minOn?_mem h
  simp_all

theorem takesOver_none (h : d.takesOver a = none) : ∀ g ∈ d.inGrace, g.author ≠ a := by
  intro g mem author
  simp only [takesOver] at h
  have own : g ∈ d.inGrace.filter (·.author = a) := by simp [mem, author]
  generalize d.inGrace.filter (·.author = a) = all at h own
  cases oldest : (all.map (·.timestamp)).min? with
  | none => simp_all
  | some t =>
    obtain ⟨x, hx⟩ := List.mem_map.1 (List.min?_mem oldest)
    have := (List.isSome_minOn?_iff (f := fun e : Entry => e.position)
      (xs := all.filter (·.timestamp = t))).2 (List.ne_nil_of_mem (a := x) (by simpa using hx))
    simp_all

private theorem tally_put {charge out taken} (live : ∀ x, out = some x → x ∈ d.live)
    (grace : ∀ g, taken = some g → g ∈ d.inGrace) :
    tally (d.put r charge out taken) q + (out.any fun e => q e.charge e.author && !d.pinned e.author).toNat
      + (taken.any fun e => q e.charge e.author && !d.pinned e.author).toNat
      ≤ tally d q + (q charge r.author && !d.pinned r.author).toNat := by
  have after := tally_of_swept (q := q) (d := d) (d' := d.put r charge out taken) rfl
  have := countP_without (q := fun e => q e.charge e.author && !d.pinned e.author) live
  have := countP_without (q := fun e => q e.charge e.author && !d.pinned e.author) grace
  rw [tally_parts (d := d)]
  generalize tally _ q = n at after
  simp only [put, List.countP_append, List.countP_singleton] at after
  grind

/-- An unpinned record that inherits no charge took a place, which is charged to its network. -/
structure Claims (d : Relay) (route : Route) (a : Author) (d' : Relay) : Prop where
  unpinned : d.pinned a = false
  uninherited : d.inherited a = none
  belowCap : ¬AuthorFull d a 0
  inShare : d.overShare route a = false
  tally : ∀ q, tally d' q + ((d.takesOver a).isSome && q none a).toNat ≤ tally d q + (q route.network a).toNat

private theorem new_place {out} (live : ∀ x, out = some x → x ∈ d.live)
    (needs : d.pinned r.author = false → Shows.needsPlace d route r) {d'}
    (eq : d' = d.put r (carryOut.charge d route r) out (d.takesOver r.author)) :
    (∀ q, tally d' q ≤ tally d q) ∨ Claims d route r.author d' := by
  have bound q := eq ▸ tally_put (q := q) (r := r) (charge := carryOut.charge d route r)
    (taken := d.takesOver r.author) live fun _ h => (takesOver_some h).1
  have author {g} (h : d.takesOver r.author = some g) := (takesOver_some h).2
  cases pin : d.pinned r.author
  case true => exact .inl fun q => by have := bound q; simp [pin] at this; omega
  cases charged : d.inherited r.author with
  | some n =>
    obtain ⟨g, taken, charge⟩ := Option.bind_eq_some_iff.1 charged
    refine .inl fun q => ?_
    have := bound q
    simp [carryOut.charge, charged, taken, charge, author taken] at this; omega
  | none =>
    refine .inr ⟨pin, charged, (needs pin).1, (needs pin).2, fun q => ?_⟩
    have := bound q
    cases taken : d.takesOver r.author with
    | none => simp [carryOut.charge, newCharge, charged, taken, pin] at this ⊢; omega
    | some g =>
      have free : g.charge = none := by simpa [inherited, taken] using charged
      simp [carryOut.charge, newCharge, charged, taken, pin, author taken, free] at this ⊢; omega

/-- A steady event adds to no tally, unless it makes a claim. -/
theorem Sound.places [Crypto] {event : Event} (h : Sound d) (steady : event.steady) :
    (∀ q, tally (d.step spec event) q ≤ tally d q) ∨
    ∃ route r, event = .arrive route r ∧ Claims d route r.author (d.step spec event) := by
  have swept {swept} (sub : swept.Sublist d.inGrace) (q) : tally { d.sweep with swept } q ≤ tally d q := by
    refine Nat.le_trans (tally_of_swept (d := d) rfl) ?_
    rw [tally_parts, List.countP_append]
    exact Nat.add_le_add_left sub.countP_le _
  have same q := Nat.le_refl (tally d q)
  cases event with
  | get => exact .inl same
  | wait =>
    refine .inl fun q => ?_
    rw [tally_lasting, tally_lasting]
    exact List.countP_mono_left (by simp [Relay.step, lasts, pinned]; grind)
  | sweep => simp only [Relay.step]; split; exact .inl (swept (.refl _)); exact .inl same
  | restart =>
    obtain ⟨_, eq | ⟨_, sub, eq⟩⟩ := h.restart <;> rw [Relay.step, eq]
    · exact .inl same
    · exact .inl (swept sub)
  | setClock | restartWith | setPolicy => cases steady
  | arrive route r =>
    suffices (∀ q, tally (d.carryOut route r (spec d route r)) q ≤ tally d q) ∨
        Claims d route r.author (d.carryOut route r (spec d route r)) from
      this.imp id fun c => ⟨route, r, rfl, c.1, c.2, c.3, c.4, c.5⟩
    rcases spec_cases d route r with ⟨_, _, verdict⟩ | ⟨_, verdict⟩ <;> rw [verdict]
    · exact .inl same
    have shows := h.place route r
    generalize d.place route r = verdict at shows
    cases verdict with
    | refuse => exact .inl same
    | replace old =>
      refine .inl fun q => ?_
      simpa [shows.2, carryOut] using
        tally_put (q := q) (r := r) (charge := old.charge) (taken := none) shows.1.mem (by simp)
    | evict => exact new_place shows.1.mem (fun _ => shows.2.1) rfl
    | add => exact new_place shows.1.mem shows.2 rfl

end Directory
