import Guarantees.Flood
import Proofs.Places

/-! # The flood bound

Attackers hold at most the open places and their shares. Each honest author holds at most its cap
of places. Whichever of them needs a new place is strictly below that bound, so one is free.
-/

namespace Directory
open Relay
variable {d : Relay} {route : Route} {a : Author} {q : Option Network → Author → Bool}

private def Reserved (d : Relay) : Prop :=
  ∀ networks, d.chargedTo networks ≤ d.openPlaces + networks.length * d.policy.networkShare

private theorem chargedTo_eq {networks} : d.chargedTo networks = tally d fun c _ => c.any (· ∈ networks) := rfl

private theorem length_erase_mul {α} [BEq α] [LawfulBEq α] {l : List α} {x} (mem : x ∈ l) (n) :
    (l.erase x).length * n + n = l.length * n := by
  rw [(List.perm_cons_erase mem).length_eq, List.length_cons, Nat.succ_mul]

/-- POL-8 lets a new charge through only below the bound. -/
private theorem Reserved.room {networks} (h : Reserved d) (on : 0 < d.policy.reservedEntries)
    (unpinned : d.pinned a = false) (uninherited : d.inherited a = none)
    (inShare : d.overShare route a = false) (mem : route.network.any (· ∈ networks)) :
    d.chargedTo networks < d.openPlaces + networks.length * d.policy.networkShare := by
  obtain ⟨n, network, mem⟩ : ∃ n, route.network = some n ∧ n ∈ networks := by
    simpa [Option.any_eq_true] using mem
  have all : d.chargedTo networks ≤ d.places.length := List.countP_le_length
  have parts : d.chargedTo networks ≤ d.chargedTo (networks.erase n) + d.chargedTo [n] :=
    tally_split (d := d) (q := fun c _ => c.any (· ∈ networks))
      (q₁ := fun c _ => c.any (· ∈ networks.erase n)) (q₂ := fun c _ => c.any (· ∈ [n]))
      fun c _ => by cases c <;> simp; grind
  have := h (networks.erase n)
  have := length_erase_mul mem d.policy.networkShare
  simp [overShare, newCharge, unpinned, uninherited, network, on] at inShare
  omega

private theorem Reserved.step [Crypto] {event : Event} (h : Reserved d) (on : 0 < d.policy.reservedEntries)
    (sound : Sound d) (steady : event.steady) : Reserved (d.step spec event) := fun networks => by
  have later := sound.later steady
  rw [openPlaces, later.settings, later.policy, ← openPlaces, chargedTo_eq]
  have before := h networks
  rcases sound.places steady with fewer | ⟨route, r, _, claims⟩
  · exact Nat.le_trans (fewer _) before
  have := h.room (networks := networks) on claims.unpinned claims.uninherited claims.inShare
  have := claims.tally fun c _ => c.any (· ∈ networks)
  rw [chargedTo_eq] at *
  cases mem : route.network.any (· ∈ networks) <;> simp_all <;> omega

private theorem reserved_new {settings policy now} : Reserved (new settings policy now) :=
  fun _ => Nat.zero_le _

private theorem Relay.Reachable.reserved [Crypto] (h : Reachable spec d) :
    0 < d.policy.reservedEntries → Reserved d :=
  let ⟨_, _, _, valid, becomes⟩ := h
  (becomes.keeps (P := fun d => 0 < d.policy.reservedEntries → Reserved d) (sound_new valid)
    (fun _ => reserved_new) fun _ _ sound steady ih on =>
      have on := (sound.later steady).policy ▸ on
      (ih on).step on sound steady).2

theorem reserveHolds [Crypto] : ReserveHolds spec := fun _ networks h on => h.reserved on networks

private theorem Sound.lacksRoom [Crypto] {r} (h : Sound d) (lacks : (spec d route r).lacksRoom) :
    Shows.needsPlace d route r ∧ Shows.atCap d r := by
  rcases spec_cases d route r with ⟨row, early, verdict⟩ | ⟨_, verdict⟩ <;> rw [verdict] at lacks
  · have := screen_some early
    exfalso; cases row <;> revert this lacks <;> decide
  have shows := h.place route r
  generalize d.place route r = verdict at shows lacks
  unfold Verdict.lacksRoom at lacks; split at lacks
  · exact shows.2
  · exact shows.2 (.inl rfl)
  · exact shows.2 (.inr rfl)
  · cases lacks

private theorem Reserved.notFull {attackers r} (h : Reserved d) (on : 0 < d.policy.reservedEntries)
    (valid : d.policy.reservedEntries ≤ d.settings.maxTotalEntries)
    (fits : attackers.length * d.policy.networkShare + d.honestPlaces attackers route r
      ≤ d.policy.reservedEntries) : ¬(Shows.needsPlace d route r ∧ Shows.atCap d r) := by
  intro ⟨⟨_, inShare⟩, unpinned, full⟩
  have parts := tally_split (d := d) (q := fun _ _ => true) (q₁ := fun n _ => n.any (· ∈ attackers))
    (q₂ := fun n _ => !n.any (· ∈ attackers)) (by grind)
  rw [tally_parts, ← chargedTo_eq, tally] at parts
  simp only [Bool.true_and] at parts
  rw [DirectoryFull, count_zero] at full
  rw [honestPlaces] at fits
  have := h attackers
  have : d.openPlaces = d.settings.maxTotalEntries - d.policy.reservedEntries := rfl
  cases taken : d.takesOver r.author with
  | some g =>
    have : 0 < d.inGrace.countP (!d.pinned ·.author) :=
      List.countP_pos_iff.2 ⟨g, (takesOver_some taken).1, by simp [takesOver_some taken, unpinned]⟩
    omega
  | none =>
    by_cases attacker : route.network.any (· ∈ attackers)
    · have := h.room on unpinned (by simp [inherited, taken]) inShare attacker; omega
    · rw [if_neg (by simp [attacker, taken])] at fits; omega

theorem roomInFlood [Crypto] : RoomInFlood spec := fun _ _ _ _ h on valid fits =>
  Bool.eq_false_iff.2 fun lacks => (h.reserved on).notFull on valid fits (h.sound.lacksRoom lacks)

/-- An author with no place in grace has as many places as live records. -/
private theorem tally_author (h : d.takesOver a = none) : tally d (fun _ b => b = a) ≤ count d.live (· = a) 0 := by
  rw [tally_parts, count_zero, List.countP_eq_zero (l := d.inGrace).2 (by grind [takesOver_none h])]
  exact List.countP_mono_left (by grind)

private theorem mem_places {g} (h : d.takesOver a = some g) (unpinned : d.pinned a = false) :
    g ∈ d.places := by
  simp [places, takesOver_some h, unpinned]

private structure Calm [Crypto] (c : Crowd) (d : Relay) : Prop where
  sound : Sound d
  fits : c.Fits d.settings d.policy
  reserved : Reserved d
  perAuthor : ∀ a, tally d (fun _ b => b = a) ≤ d.settings.maxEntriesPerAuthor
  known : tally d (!c.allows · ·) = 0

variable [Crypto] {c : Crowd}

private theorem Calm.step {event} (h : Calm c d) (caused : c.causes event) : Calm c (d.step spec event) := by
  have steady : event.steady := by cases event <;> first | rfl | exact caused
  have later := h.sound.later steady
  refine ⟨h.sound.step steady, later.settings ▸ later.policy ▸ h.fits,
    h.reserved.step h.fits.reserve.1 h.sound steady, fun a => later.settings ▸ ?_, ?_⟩
  all_goals rcases h.sound.places steady with fewer | ⟨route, r, rfl, claims⟩
  · exact Nat.le_trans (fewer _) (h.perAuthor a)
  · have grown := claims.tally fun _ b => b = a
    have := h.perAuthor a
    by_cases same : r.author = a
    case neg => simp [same] at grown; omega
    subst same
    cases taken : d.takesOver r.author <;> simp [taken] at grown
    · have := tally_author taken; have := Nat.not_le.1 claims.belowCap; omega
    · omega
  · exact Nat.le_zero.1 (h.known ▸ fewer _)
  · have := claims.tally (!c.allows · ·)
    simp [h.known, show c.allows route.network r.author from caused] at this; omega

private theorem Calm.authors (h : Calm c d) (authors : List Author) :
    tally d (fun _ b => b ∈ authors) ≤ authors.length * d.settings.maxEntriesPerAuthor := by
  induction authors with
  | nil => simp [tally]
  | cons a rest ih =>
    rw [List.length_cons, Nat.succ_mul]
    exact Nat.le_trans (tally_split (by grind)) (Nat.add_le_add ih (h.perAuthor a))

/-- Bounds the places of a kind that only these authors have. -/
private theorem Calm.only (h : Calm c d) {authors : List Author}
    (only : ∀ n b, q n b → c.allows n b → b ∈ authors) :
    tally d q ≤ authors.length * d.settings.maxEntriesPerAuthor := by
  have := tally_split (d := d) (q := q) (q₁ := (!c.allows · ·)) (q₂ := fun _ b => b ∈ authors) (by grind)
  have := h.authors authors; have := h.known; omega

/-- The bound is strict if one of the authors is below its cap. -/
private theorem Calm.below (h : Calm c d) {authors : List Author}
    (only : ∀ n b, q n b → c.allows n b → b ∈ authors) (mem : a ∈ authors)
    (below : tally d (fun n b => q n b && b = a) < d.settings.maxEntriesPerAuthor) :
    tally d q < authors.length * d.settings.maxEntriesPerAuthor := by
  have := tally_split (d := d) (q := q) (q₁ := fun n b => q n b && b ≠ a) (q₂ := fun n b => q n b && b = a)
    (by grind)
  have := h.only (q := fun n b => q n b && b ≠ a) (authors := authors.erase a) (by grind)
  have := length_erase_mul mem d.settings.maxEntriesPerAuthor
  omega

omit [Crypto] in
private theorem below_cap (taken : d.takesOver a = none) (below : ¬AuthorFull d a 0) :
    tally d (fun n b => q n b && b = a) < d.settings.maxEntriesPerAuthor :=
  Nat.lt_of_le_of_lt (Nat.le_trans (tally_mono (by grind)) (tally_author taken)) (Nat.not_le.1 below)

private theorem Calm.notFull {r : Record} (h : Calm c d) (allowed : c.allows route.network r.author) :
    ¬(Shows.needsPlace d route r ∧ Shows.atCap d r) := by
  intro lacks
  refine h.reserved.notFull (attackers := c.attackers) h.fits.reserve.1 h.fits.reserve.2
    (Nat.le_trans (Nat.add_le_add_left ?_ _) h.fits.room) lacks
  have only n b (h : !n.any (· ∈ c.attackers)) (allowed : c.allows n b) : b ∈ c.honest := by
    grind [Crowd.allows]
  rw [honestPlaces]; split
  next => exact h.only only
  next new =>
    rw [Bool.or_eq_true, not_or] at new
    exact h.below only (only _ _ (by simpa using new.1) allowed) (below_cap (by simpa using new.2) lacks.1.1)

private theorem Calm.overShare (h : Calm c d) (allowed : c.allows route.network a)
    (over : d.overShare route a) (below : ¬AuthorFull d a 0) : route.network.any (· ∈ c.attackers) := by
  obtain ⟨n, new, over⟩ := Option.any_eq_true _ _ |>.1 over
  obtain ⟨⟨uninherited, unpinned⟩, network⟩ :
      (d.inherited a = none ∧ d.pinned a = false) ∧ route.network = some n := by
    simpa [newCharge] using new
  refine Classical.byContradiction fun honest => ?_
  have only m b (h : Option.any (· ∈ [n]) m) (allowed : c.allows m b) : b ∈ c.locals n := by
    cases m <;> simp_all [Crowd.allows]
  have := h.below only (only route.network a (by simp [network]) allowed) <| by
    cases taken : d.takesOver a with
    | none => exact below_cap taken below
    | some g =>
      have free : g.charge = none := by simpa [inherited, taken] using uninherited
      exact Nat.lt_of_lt_of_le (countP_lt (by grind) (mem_places taken unpinned) (by simp [free])
        (by simp [takesOver_some taken])) (h.perAuthor a)
  have := h.fits.share n
  have := (of_decide_eq_true over).2.2
  rw [chargedTo_eq] at this
  omega

theorem floodBound : FloodBound spec := fun settings policy now c history route r valid fits caused allowed => by
  have calm : Calm c ((new settings policy now).run spec history) :=
    List.foldlRecOn (motive := Calm c) history _
      ⟨sound_new valid, fits, reserved_new, fun _ => Nat.zero_le _, rfl⟩ fun _ ih _ mem => ih.step (caused _ mem)
  generalize (new settings policy now).run spec history = d at calm
  refine ⟨Bool.eq_false_iff.2 fun lacks => calm.notFull allowed (calm.sound.lacksRoom lacks), fun over => ?_⟩
  rcases spec_cases d route r with ⟨row, early, verdict⟩ | ⟨_, verdict⟩ <;> rw [verdict] at over
  · cases over; simpa using screen_some early
  · have shows : Shows d route r (.refuse .POL_8) := over ▸ calm.sound.place route r
    exact calm.overShare allowed shows.1 shows.2

end Directory
