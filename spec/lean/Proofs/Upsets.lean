import Guarantees.Upsets
import Proofs.Invariant

/-! # G-9 -/

namespace Directory
open Relay
variable {d : Relay} {route : Route} {r : Record}

private theorem excess_enough (d : Relay) (among : List Entry) {cap} (valid : 0 < cap) :
    among.countP (· ∉ d.excess among cap) ≤ cap := by
  unfold excess
  generalize over : among.length - cap = n
  induction n generalizing among with
  | zero => exact Nat.le_trans List.countP_le_length (by omega)
  | succ n ih =>
    cases found : d.givesWay among cap with
    | none => have := givesWay_none found valid; omega
    | some e =>
      have mem := (givesWay_some found).1
      refine Nat.le_trans ?_ (ih (among.erase e) (by rw [List.length_erase_of_mem mem]; omega))
      rw [(List.perm_cons_erase mem).countP_eq, List.countP_cons_of_neg (by simp [excess.go, found])]
      exact List.countP_mono_left (by simp +contextual [excess.go, found])

private theorem remove_enough {gone p cap} (swept : d.live = d.held) (valid : 0 < cap)
    (all : d.excess (d.live.filter p) cap ⊆ gone) : (d.remove gone).held.countP p ≤ cap := by
  refine Nat.le_trans ?_ (excess_enough d (d.live.filter p) valid)
  generalize d.excess _ cap = excess at all
  simp only [remove, swept, List.countP_filter]
  exact List.countP_mono_left fun e _ => by have := @all e; simp; grind

private theorem live_of_subset {d' : Relay} (sub : d'.held ⊆ d.live) (same : d'.expired = d.expired) :
    d'.live = d'.held :=
  List.filter_eq_self.2 fun _ mem => same ▸ (List.mem_filter.1 (sub mem)).2

private theorem enforce_enough (valid : d.settings.Valid) (enabled : d.settings.enabled) :
    d.enforce.Enforced := by
  rw [enforce, if_pos enabled]
  have live : d.sweep.dropBlocked.held ⊆ d.live := List.filter_sublist.subset
  refine ⟨⟨fun a => Nat.le_trans List.filter_sublist.countP_le ?_, ?_⟩, fun e mem => ?_⟩
  · by_cases holds : a ∈ d.sweep.dropBlocked.held.map (·.author)
    · exact remove_enough (live_of_subset live rfl) valid.1 fun e mem =>
        List.mem_flatMap.2 ⟨a, List.mem_eraseDups.2 holds, mem⟩
    · refine Nat.le_trans List.filter_sublist.countP_le ?_
      rw [List.countP_eq_zero.2 (by simpa using holds)]; exact Nat.zero_le _
  · exact remove_enough (live_of_subset (d := d) (fun _ mem => live (List.mem_filter.1 mem).1) rfl)
      valid.2 (List.Subset.refl _)
  · exact of_decide_eq_true (List.mem_filter.1 (List.mem_filter.1 (List.mem_filter.1 mem).1).1).2

variable [Crypto]

/-- In any state, a record is stored in place of one that counts as it does, or where there is room. -/
private theorem place_fits (valid : d.settings.Valid) :
    match d.place route r with
    | .replace x => x ∈ d.own r.author
    | .evict x => x ∈ d.counted ∧ (d.own r.author).length < d.settings.maxEntriesPerAuthor
    | .add => (d.own r.author).length < d.settings.maxEntriesPerAuthor ∧
        (d.pinned r.author ∨ d.counted.length < d.settings.maxTotalEntries)
    | .refuse _ => True := by
  unfold place
  cases twin : (d.own r.author).find? (·.timestamp = r.timestamp) with
  | some x => have := List.mem_of_find?_eq_some twin; grind
  | none =>
  cases old : d.givesWay (d.own r.author) d.settings.maxEntriesPerAuthor with
  | some x => have := (givesWay_some old).1; grind
  | none =>
  have := givesWay_none old valid.1
  cases victim : d.givesWay d.counted d.settings.maxTotalEntries with
  | some x => have := (givesWay_some victim).1; grind
  | none => have := givesWay_none victim valid.2; grind

omit [Crypto] in
private theorem put_enforced {charge out taken} (h : d.Enforced) (allowed : d.blocksAuthor r.author = false)
    (mem : ∀ x, out = some x → x ∈ d.live)
    (own : out.any (·.author = r.author) ∨ (d.own r.author).length < d.settings.maxEntriesPerAuthor)
    (total : out.any (!d.pinned ·.author) ∨ d.pinned r.author ∨ d.counted.length < d.settings.maxTotalEntries) :
    (d.put r charge out taken).Enforced := by
  rw [own_length, count_zero] at own
  rw [counted_length, count_zero] at total
  have live p : d.live.countP p ≤ d.held.countP p := List.filter_sublist.countP_le
  refine ⟨⟨fun a => ?_, ?_⟩, fun e he => ?_⟩
  · have := countP_without (q := (·.author = a)) mem
    have := Nat.le_trans (live _) (h.1.1 a)
    simp only [put, List.countP_append, List.countP_singleton, toNat_eq_ite] at *
    by_cases same : r.author = a
    · subst same; grind
    · simp only [same, decide_false]; grind
  · have := countP_without (q := (!d.pinned ·.author)) mem
    have := Nat.le_trans (live _) h.1.2
    rw [pinned_congr (d := d) (d' := d.put ..) rfl]
    simp only [put, List.countP_append, List.countP_singleton, toNat_eq_ite] at *
    grind
  · rcases List.mem_append.1 he with old | new
    · exact h.2 e (mem_live.1 ((without_sublist ..).subset old)).1
    · cases List.mem_singleton.1 new; simp_all [blocksAuthor, put]

private theorem arrive_enforced (valid : d.settings.Valid) (h : d.Enforced) :
    (d.carryOut route r (spec d route r)).Enforced := by
  rcases spec_cases d route r with ⟨_, _, verdict⟩ | ⟨passed, verdict⟩ <;> rw [verdict]
  · exact h
  have allowed := (screen_none passed).1.allowed
  have fits := place_fits (route := route) (r := r) valid
  generalize d.place route r = verdict at fits
  cases verdict with
  | refuse => exact h
  | replace x =>
    obtain ⟨live, author⟩ := mem_own.1 fits
    exact put_enforced h allowed (by simpa) (by simp [author]) (by cases pin : d.pinned r.author <;> simp [author, pin])
  | evict x =>
    obtain ⟨live, counts⟩ := mem_counted.1 fits.1
    exact put_enforced h allowed (by simpa) (.inr fits.2) (by simp [counts])
  | add => exact put_enforced h allowed nofun (.inr fits.1) (.inr fits.2)

private theorem Relay.Possible.facts (h : Possible spec d) :
    InOrder d ∧ d.settings.Valid ∧ (d.settings.enabled → d.Enforced) := by
  obtain ⟨_, _, _, history, valid, valids, rfl⟩ := h
  refine List.foldlRecOn (motive := fun d => InOrder d ∧ d.settings.Valid ∧ (d.settings.enabled → d.Enforced))
    history _ ⟨⟨.nil, nofun⟩, valid, fun _ => ⟨⟨fun _ => Nat.zero_le _, Nat.zero_le _⟩, nofun⟩⟩
    fun d ⟨inOrder, valid, ih⟩ event mem => ⟨inOrder.step event, ?_⟩
  have enforced {d : Relay} (valid : d.settings.Valid) :
      d.enforce.settings.Valid ∧ (d.enforce.settings.enabled → d.enforce.Enforced) := by
    rw [(enforce_same d).2.1]; exact ⟨valid, enforce_enough valid⟩
  cases event with
  | get | wait | setClock => exact ⟨valid, ih⟩
  | restart | setPolicy => exact enforced (by exact valid)
  | restartWith s p => exact enforced (by exact valids s p mem)
  | sweep =>
    simp only [step]; split
    next enabled =>
      obtain ⟨⟨own, total⟩, allowed⟩ := ih enabled
      exact ⟨valid, fun _ => ⟨⟨fun a => Nat.le_trans List.filter_sublist.countP_le (own a),
        Nat.le_trans List.filter_sublist.countP_le total⟩, fun e he => allowed e (mem_live.1 he).1⟩⟩
    next => exact ⟨valid, ih⟩
  | arrive route r =>
    have same : (d.step spec (.arrive route r)).settings = d.settings := by
      simp only [step]; cases spec d route r <;> rfl
    rw [same]
    exact ⟨valid, fun enabled => arrive_enforced valid (ih enabled)⟩

theorem alwaysWithinCaps : AlwaysWithinCaps spec := fun _ h enabled => (h.facts.2.2 enabled).1

theorem keepsLive : KeepsLive spec := fun d event possible same e live gone => by
  have held := (mem_live.1 live).1
  cases event with
  | get | wait | setClock => exact (gone held).elim
  | restartWith | setPolicy => cases same
  | sweep => simp only [step] at gone; split at gone <;> contradiction
  | restart =>
    rcases enforce_idle (d := { d with limiter := {}, uses := (d.held.map (·.position)).reverse })
      possible.facts.2.2 with eq | ⟨_, _, eq⟩ <;> rw [step, restart, eq] at gone
    · exact (gone held).elim
    · exact (gone live).elim
  | arrive route r =>
    refine ⟨route, r, rfl, ?_⟩
    simp only [step] at gone
    generalize spec d route r = verdict at gone
    cases verdict <;> simp [carryOut, put, without] at gone ⊢ <;> grind

private theorem givenOrExcused {since start cursor given missed}
    (h : FollowsThrough spec since start d cursor given missed) : Reader d cursor given ∧
      ∀ e ∈ d.held, start < e.position → since < e.timestamp → e.position ≤ cursor → e ∈ given ++ missed := by
  induction h with
  | begin possible issued => exact ⟨⟨possible.facts.1, issued, .nil, nofun⟩, by omega⟩
  | wait event _ ih =>
    exact ⟨ih.1.wait event, fun e held after newer passed => ih.2 e
      (((step_grows ..).2 e held).resolve_right (Nat.not_lt.2 (Nat.le_trans passed ih.1.issued))) after newer passed⟩
  | @read d cursor given missed limit _ enabled ih =>
    refine ⟨ih.1.read since limit, fun e held after newer upTo => ?_⟩
    have paged := ih.1.inOrder.paged since cursor limit
    have old := ih.2 e held after newer
    simp only [List.mem_append] at old ⊢
    by_cases passed : e.position ≤ cursor
    · exact (old passed).imp .inl .inl
    have beyond := Nat.not_le.1 passed
    by_cases unseen : d.expired e.timestamp ∨ d.ahead e.timestamp
    · exact .inr <| .inr <| List.mem_filter.2 ⟨held, decide_eq_true
        ⟨beyond, upTo, unseen.imp id fun ahead => ⟨ahead, paged.hidden e held ahead beyond upTo⟩⟩⟩
    · refine .inl <| .inr <| (paged.entries e).2 ⟨mem_wanted.2 ⟨?_, beyond, newer⟩, upTo⟩
      simpa [readable, visible, held, enabled] using unseen

theorem missesOnlyExcused : MissesOnlyExcused spec := fun _ _ _ cursor _ _ h =>
  let ⟨reader, complete⟩ := givenOrExcused h
  ⟨reader.ordered, fun _ last e he =>
    let ⟨served, after, newer⟩ := mem_wanted.1 he
    List.mem_append.2 <| (Decidable.em (e.position ≤ cursor)).imp
      (complete e (List.mem_filter.1 served).1 after newer) fun beyond =>
        (reader.inOrder.paged ..).done last (wanted_after he beyond)⟩

end Directory
