import Guarantees.Terms

/-! # What the parts of the table and the reads mean, in any state -/

namespace Directory
open Relay
variable {d : Relay} {e : Entry} {among : List Entry} {cap : Nat} {a : Author}

theorem mem_live : e ∈ d.live ↔ e ∈ d.held ∧ d.now ≤ e.timestamp + d.settings.ttlSeconds := by
  simp [live, expired]

theorem mem_own : e ∈ d.own a ↔ e ∈ d.live ∧ e.author = a := by simp [own]

theorem mem_counted : e ∈ d.counted ↔ e ∈ d.live ∧ d.pinned e.author = false := by simp [counted]

theorem mem_readable :
    e ∈ d.readable ↔ e ∈ d.live ∧ d.settings.enabled ∧ d.ahead e.timestamp = false := by
  simp [readable, live, visible]; grind

theorem mem_wanted {since cursor} :
    e ∈ d.wanted since cursor ↔ e ∈ d.readable ∧ cursor < e.position ∧ since < e.timestamp := by
  simp [wanted]

private theorem mem_insert {x} : e ∈ newestFirst.insert x among ↔ e = x ∨ e ∈ among := by
  induction among <;> grind [newestFirst.insert]

private theorem mem_newestFirst : e ∈ newestFirst among ↔ e ∈ among := by
  induction among <;> simp_all [newestFirst, mem_insert]

theorem mem_get : e ∈ d.get a ↔ e ∈ d.readable ∧ e.author = a := by
  simp [Relay.get, mem_newestFirst]

theorem newestFirst_sorted : (newestFirst among).Pairwise (·.timestamp ≥ ·.timestamp) := by
  induction among with
  | nil => simp [newestFirst]
  | cons x rest ih =>
    show (newestFirst.insert x (newestFirst rest)).Pairwise _
    generalize newestFirst rest = sorted at ih
    induction sorted with
    | nil => simp [newestFirst.insert]
    | cons first others step =>
      rw [List.pairwise_cons] at ih
      unfold newestFirst.insert
      split <;> simp only [List.pairwise_cons, mem_insert] <;> grind

theorem list_entries {since cursor limit} :
    (d.list since cursor limit).entries = (d.wanted since cursor).take (pageSize limit) := by
  simp only [list]; split
  · rfl
  · split <;> rfl

theorem Relay.Serves.readable (h : d.Serves e) : e ∈ d.readable := by
  rcases h with ⟨_, _, _, h⟩ | ⟨_, h⟩
  · exact (mem_wanted.1 (List.mem_of_mem_take (list_entries ▸ h))).1
  · exact (mem_get.1 h).1

private theorem victim_some (h : d.victim among = some e) :
    e ∈ among ∧ ∀ x ∈ among, e.timestamp ≤ x.timestamp := by
  obtain ⟨t, lowest, h⟩ := Option.bind_eq_some_iff.1 h
  have := List.maxOn?_mem h
  have := (List.min?_eq_some_iff.1 lowest).2
  simp_all

private theorem victim_none (h : d.victim among = none) : among = [] := by
  cases lowest : (among.map (·.timestamp)).min? with
  | none => simpa using lowest
  | some t =>
    obtain ⟨x, hx⟩ := List.mem_map.1 (List.min?_mem lowest)
    have := (List.isSome_maxOn?_iff (f := d.idle) (xs := among.filter (·.timestamp = t))).2
      (List.ne_nil_of_mem (a := x) (by simpa using hx))
    simp_all [victim]

private theorem topHidden_some (h : d.topHidden among = some e) :
    e ∈ among ∧ d.ahead e.timestamp := by
  obtain ⟨t, -, h⟩ := Option.bind_eq_some_iff.1 h
  split at h
  · have := List.minOn?_mem h; simp_all
  · cases h

private theorem topHidden_none (h : d.topHidden among = none) (he : e ∈ among) :
    d.ahead e.timestamp = false := by
  cases highest : (among.map (·.timestamp)).max? with
  | none => simp_all
  | some t =>
    obtain ⟨x, hx⟩ := List.mem_map.1 (List.max?_mem highest)
    have found := (List.isSome_minOn?_iff (f := d.idle) (xs := among.filter (·.timestamp = t))).2
      (List.ne_nil_of_mem (a := x) (by simpa using hx))
    have := (List.max?_eq_some_iff.1 highest).2 _ (List.mem_map_of_mem he)
    simp only [topHidden, highest, Option.bind_some] at h
    grind [ahead]

/-- What gives way is hidden, or else it is the oldest and nothing is hidden. -/
theorem givesWay_some (h : d.givesWay among cap = some e) :
    e ∈ among ∧ cap ≤ among.length ∧
      (d.ahead e.timestamp = false →
        ∀ x ∈ among, e.timestamp ≤ x.timestamp ∧ d.ahead x.timestamp = false) := by
  unfold givesWay at h
  split at h
  · cases h
  rcases Option.or_eq_some_iff.1 h with h | ⟨none, h⟩
  · have := topHidden_some h; grind
  · have := victim_some h
    exact ⟨this.1, by omega, fun _ x hx => ⟨this.2 x hx, topHidden_none none hx⟩⟩

theorem givesWay_none (h : d.givesWay among cap = none) (valid : 0 < cap) : among.length < cap := by
  unfold givesWay at h
  split at h
  · assumption
  · simpa [victim_none (Option.or_eq_none_iff.1 h).2]

variable [Crypto] {route : Route} {r : Record}

/-- The record passes the rows that depend only on the settings and the policy. -/
structure Acceptable (d : Relay) (r : Record) : Prop where
  enabled : d.settings.enabled
  wellFormed : r.wellFormed
  small : r.payload.size ≤ d.settings.maxEntryBytes
  allowed : d.blocksAuthor r.author = false
  signed : verify r

theorem Acceptable.congr {d' : Relay} (h : Acceptable d r) (settings : d'.settings = d.settings)
    (policy : d'.policy = d.policy) : Acceptable d' r :=
  ⟨settings ▸ h.1, h.2, settings ▸ h.3, by simpa [blocksAuthor, policy] using h.4, h.5⟩

theorem screen_none (h : d.screen route r = none) : Acceptable d r ∧ d.visible r.timestamp := by
  unfold screen at h
  repeat' split at h
  any_goals cases h
  refine ⟨⟨?_, ?_, ?_, ?_, ?_⟩, ?_⟩ <;> simp_all

theorem screen_peer (h : Acceptable d r) (visible : d.visible r.timestamp) :
    d.screen .peer r = none := by
  simp [screen, admission, blocksSource, Route.source, h.1, h.2, h.3, h.4, h.5, visible]

theorem screen_some {row} (h : d.screen route r = some row) :
    row ∈ [.PUB_1, .PUB_2, .PUB_3, .POL_2, .PUB_4, .REP_3, .PUB_5, .PUB_6, .PUB_19] := by
  have : d.admission route r = some row → row ∈ [.PUB_4, .REP_3, .PUB_5] := by
    cases route <;> grind [admission]
  unfold screen at h
  repeat' split at h
  all_goals cases h
  all_goals first | decide | grind

theorem spec_cases (d : Relay) (route r) :
    (∃ row, d.screen route r = some row ∧ spec d route r = .refuse row) ∨
    (d.screen route r = none ∧ spec d route r = d.place route r) := by
  unfold spec; split <;> simp_all

theorem screen_of_stored (h : (spec d route r).stored) : d.screen route r = none := by
  rcases spec_cases d route r with ⟨_, _, refused⟩ | ⟨passed, _⟩
  · simp [refused, Verdict.stored] at h
  · exact passed

end Directory
