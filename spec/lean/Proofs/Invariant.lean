import Proofs.Sound

/-! # Every steady event keeps a relay sound, which gives the caps of G-2 -/

namespace Directory
open Relay
variable {d d' : Relay} {route : Route} {r : Record} {out : Option Entry} {e : Entry} {event : Event}

theorem pinned_congr (policy : d'.policy = d.policy) : d'.pinned = d.pinned := by
  funext; simp [pinned, policy]

theorem Idle.sublist (h : Idle d d') : d'.held.Sublist d.held := by
  rcases h.held with same | same <;> simp [same, live]

/-- What is live afterwards is what was live before, and has not expired since. -/
theorem Idle.live (h : Idle d d') : d'.live = d.live.filter (!d'.expired ·.timestamp) := by
  have := h.now
  rcases h.held with same | same <;> simp only [Relay.live, same, List.filter_filter]
  exact List.filter_congr (by grind [expired, h.settings])

theorem Idle.count (h : Idle d d') {p t} (alive : d'.expired t = false) :
    count d'.live p t = count d.live p t := by
  simp only [h.live, Directory.count, List.countP_filter]
  exact List.countP_congr (by grind [expired])

private theorem excess_nil {among cap} (h : among.length ≤ cap) : d.excess among cap = [] := by
  simp [excess, Nat.sub_eq_zero_of_le h, excess.go]

private theorem remove_nil : d.remove [] = d := by
  rw [remove, List.filter_eq_self.2 (by simp)]

/-- The relay holds nothing that its settings and policy exclude. -/
def Relay.Enforced (d : Relay) : Prop := d.InCaps ∧ ∀ e ∈ d.held, e.author ∉ d.policy.blockedAuthors

/-- Such a relay has nothing to evict when it starts. -/
theorem enforce_idle (h : d.settings.enabled → d.Enforced) :
    d.enforce = d ∨ ∃ swept, swept.Sublist d.inGrace ∧ d.enforce = { d.sweep with swept } := by
  unfold enforce; split
  case isFalse => exact .inl rfl
  obtain ⟨⟨own, total⟩, allowed⟩ := h ‹_›
  refine .inr ⟨d.sweep.dropBlocked.swept, List.filter_sublist, ?_⟩
  have fewer p : (d.sweep.dropBlocked.live.filter p).length ≤ d.held.countP p :=
    List.countP_eq_length_filter ▸
      (List.filter_sublist.trans (List.filter_sublist.trans List.filter_sublist)).countP_le
  have : d.sweep.dropBlocked.trimAuthors = d.sweep.dropBlocked := by
    rw [trimAuthors, List.flatMap_eq_nil_iff.2, remove_nil]
    exact fun a _ => excess_nil (Nat.le_trans (fewer _) (own a))
  rw [this, trimDirectory, excess_nil (by exact Nat.le_trans (fewer _) total), remove_nil]
  simp only [dropBlocked, mk.injEq, true_and, and_true]
  exact List.filter_eq_self.2 fun e he => decide_eq_true (allowed e (mem_live.1 he).1)

variable [Crypto]

theorem Idle.sound (h : Idle d d') (sound : Sound d) : Sound d' where
  valid := h.settings ▸ sound.valid
  acceptable e he := (sound.acceptable e (h.sublist.subset he)).congr h.settings h.policy
  notAhead e he := by grind [sound.notAhead e (h.sublist.subset he), h.now, h.settings]
  noTwins := sound.noTwins.sublist h.sublist
  inOrder := ⟨sound.inOrder.ordered.sublist h.sublist,
    fun e he => h.head ▸ sound.inOrder.positions e (h.sublist.subset he)⟩
  authorCap a := h.settings ▸ Nat.le_trans h.sublist.countP_le (sound.authorCap a)
  totalCap := by
    rw [h.settings, pinned_congr h.policy]; exact Nat.le_trans h.sublist.countP_le sound.totalCap

theorem Stores.live (h : Stores d route r out d') : d'.live = d'.held := by
  obtain ⟨_, held⟩ := h.held
  have shown := h.visible
  refine List.filter_eq_self.2 fun e he => ?_
  have := fun h => (mem_live (d := d) (e := e)).1 ((without_sublist _ out).subset h)
  grind [expired, Relay.visible, h.now, h.settings]

theorem Stores.count (h : Stores d route r out d') (p t) :
    count d'.live p t + (out.any fun x => p x.author && t ≤ x.timestamp).toNat
      = count d.live p t + (p r.author && t ≤ r.timestamp).toNat := by
  obtain ⟨_, held⟩ := h.held
  have := countP_without (q := fun x => p x.author && t ≤ x.timestamp) h.room.mem
  simp only [h.live, held, Directory.count, List.countP_append, List.countP_singleton]
  grind

theorem Stores.mem (h : Stores d route r out d') (mem : e ∈ d'.held) :
    e ∈ d.live ∨ (e.toRecord = r ∧ e.position = d.head + 1) := by
  obtain ⟨_, held⟩ := h.held
  have := (without_sublist d.live out).subset (a := e)
  grind

theorem Stores.keeps (h : Stores d route r out d') (mem : e ∈ d.live) (other : out ≠ some e) :
    e ∈ d'.live := by
  obtain ⟨_, held⟩ := h.held
  rw [h.live, held]
  cases out <;> grind [without]

theorem Stores.holds (h : Stores d route r out d') : ∃ e ∈ d'.live, e.toRecord = r := by
  obtain ⟨_, held⟩ := h.held
  simp [h.live, held]

theorem Stores.sound (h : Stores d route r out d') (sound : Sound d) : Sound d' := by
  obtain ⟨_, held⟩ := h.held
  have sub : (without d.live out).Sublist d.held := (without_sublist ..).trans List.filter_sublist
  have old {e} (he : e ∈ d'.held) := (h.mem he).imp_left fun h => (mem_live.1 h).1
  refine ⟨h.settings ▸ sound.valid, fun e he => ?_, fun e he => ?_, ?_, ⟨?_, fun e he => ?_⟩,
    fun a => ?_, ?_⟩
  · refine Acceptable.congr ?_ h.settings h.policy
    rcases old he with he | ⟨rfl, _⟩
    · exact sound.acceptable e he
    · exact h.acceptable
  · rw [h.now, h.settings]
    rcases old he with he | ⟨rfl, _⟩
    · exact sound.notAhead e he
    · simpa [ahead] using (Bool.and_eq_true_iff.1 h.visible).2
  · rw [held]
    refine List.pairwise_append.2 ⟨sound.noTwins.sublist sub, by simp, fun e he _ new => ?_⟩
    cases List.mem_singleton.1 new
    have live := (without_sublist ..).subset he
    cases h.room with
    | @twin x mem author time =>
      have distinct : d.live.Nodup := sound.liveNoTwins.imp (by grind)
      have := (distinct.mem_erase_iff.1 he).1
      have := sound.liveNoTwins.eq live mem
      grind
    | newer _ _ _ fresh | evict _ _ _ _ _ fresh | add fresh => simpa using fresh e live
  · rw [held]
    refine List.pairwise_append.2 ⟨sound.inOrder.ordered.sublist sub, by simp, fun e he _ new => ?_⟩
    cases List.mem_singleton.1 new
    exact Nat.lt_succ_of_le (sound.inOrder.positions e (sub.subset he))
  · rw [h.head]
    exact (old he).elim (Nat.le_succ_of_le ∘ sound.inOrder.positions e) (Nat.le_of_eq ·.2)
  · have := h.count (· = a) 0
    have := sound.liveAuthorCap a
    rw [← h.live, h.settings]
    by_cases same : r.author = a
    · subst same; cases h.room <;> simp_all [AuthorFull] <;> omega
    · simp_all; omega
  · have := h.count (!d.pinned ·) 0
    have := sound.liveTotalCap
    rw [← h.live, h.settings, pinned_congr h.policy]
    cases pin : d.pinned r.author <;> cases h.room <;> simp_all [DirectoryFull] <;> omega

theorem Sound.inCaps (h : Sound d) : d.InCaps := by
  simpa [InCaps, count_zero] using And.intro h.authorCap h.totalCap

theorem Sound.restart (h : Sound d) : ∃ uses,
    d.restart = { d with uses, limiter := {} } ∨
    ∃ swept, swept.Sublist d.inGrace ∧ d.restart = { d.sweep with swept, uses, limiter := {} } :=
  ⟨_, enforce_idle (d := { d with limiter := {}, uses := (d.held.map (·.position)).reverse })
    fun _ => ⟨h.inCaps, fun e held => by
      have := (h.acceptable e held).allowed; simp_all [blocksAuthor]⟩⟩

theorem Sound.cases (h : Sound d) (steady : event.steady) :
    Idle d (d.step spec event) ∨
    ∃ route r out, event = .arrive route r ∧ Stores d route r out (d.step spec event) := by
  have same := Nat.le_refl d.now
  cases event with
  | arrive route r => exact (h.arrive route r).imp (·.2) fun ⟨_, out, h⟩ => ⟨_, _, out, rfl, h⟩
  | get => exact .inl ⟨rfl, rfl, same, rfl, .inl rfl⟩
  | wait => exact .inl ⟨rfl, rfl, Nat.le_add_right .., rfl, .inl rfl⟩
  | sweep =>
    simp only [step]; split
    · exact .inl ⟨rfl, rfl, same, rfl, .inr rfl⟩
    · exact .inl ⟨rfl, rfl, same, rfl, .inl rfl⟩
  | restart =>
    obtain ⟨_, eq | ⟨_, _, eq⟩⟩ := h.restart <;> rw [step, eq]
    · exact .inl ⟨rfl, rfl, same, rfl, .inl rfl⟩
    · exact .inl ⟨rfl, rfl, same, rfl, .inr rfl⟩
  | _ => cases steady

theorem Sound.step (h : Sound d) (steady : event.steady) : Sound (d.step spec event) := by
  rcases h.cases steady with change | ⟨_, _, _, _, change⟩ <;> exact change.sound h

/-- What is true of either kind of change. -/
structure Later (d d' : Relay) : Prop where
  settings : d'.settings = d.settings
  policy : d'.policy = d.policy
  now : d.now ≤ d'.now
  head : d.head ≤ d'.head
  mem : ∀ e ∈ d'.held, e ∈ d.held ∨ d.head < e.position

omit [Crypto] in
theorem Later.live (h : Later d d') (live : e ∈ d'.live) (old : e.position ≤ d.head) :
    e ∈ d.live := by
  rw [mem_live] at *; grind [h.mem e, h.now, h.settings]

theorem Sound.later (h : Sound d) (steady : event.steady) : Later d (d.step spec event) := by
  rcases h.cases steady with c | ⟨_, _, _, _, c⟩
  · exact ⟨c.settings, c.policy, c.now, Nat.le_of_eq c.head.symm, fun e he => .inl (c.sublist.subset he)⟩
  · exact ⟨c.settings, c.policy, Nat.le_of_eq c.now.symm, by simp [c.head],
      fun e he => (c.mem he).imp (fun h => (mem_live.1 h).1) (by omega)⟩

theorem sound_new {settings policy now} (valid : settings.Valid) : Sound (new settings policy now) := by
  exact ⟨valid, nofun, nofun, .nil, ⟨.nil, nofun⟩, fun _ => Nat.zero_le _, Nat.zero_le _⟩

/-- Induction over a steady history. -/
theorem Relay.Becomes.keeps {P : Relay → Prop} (h : d.Becomes spec d') (sound : Sound d) (first : P d)
    (next : ∀ d event, Sound d → event.steady → P d → P (d.step spec event)) : Sound d' ∧ P d' := by
  obtain ⟨history, steady, rfl⟩ := h
  exact List.foldlRecOn (motive := fun d => Sound d ∧ P d) history _ ⟨sound, first⟩
    fun d ih event mem => ⟨ih.1.step (steady _ mem), next d event ih.1 (steady _ mem) ih.2⟩

theorem Relay.Reachable.sound (h : Reachable spec d) : Sound d :=
  let ⟨_, _, _, valid, becomes⟩ := h
  (becomes.keeps (P := fun _ => True) (sound_new valid) trivial (by simp)).1

theorem withinCaps : WithinCaps spec := fun _ h => h.sound.inCaps

end Directory
