import Proofs.Count
import Proofs.Page

/-! # The invariant of a relay, and the two kinds of change that it undergoes

Later proofs never unfold the table. They use `Room` and `NoRoom`, which say why a record was or
was not stored, and `Idle` and `Stores`, which say what an event changed.
-/

namespace Directory
open Relay
variable [Crypto] {d d' : Relay} {route : Route} {r : Record} {out : Option Entry} {e : Entry}

structure Sound (d : Relay) : Prop where
  valid : d.settings.Valid
  acceptable : ∀ e ∈ d.held, Acceptable d e.toRecord
  notAhead : ∀ e ∈ d.held, e.timestamp < d.now + d.settings.tolerance
  noTwins : NoTwins d.held
  inOrder : InOrder d
  authorCap : ∀ a, count d.held (· = a) 0 ≤ d.settings.maxEntriesPerAuthor
  totalCap : count d.held (!d.pinned ·) 0 ≤ d.settings.maxTotalEntries

theorem Sound.readable (h : Sound d) : e ∈ d.readable ↔ e ∈ d.live := by
  rw [mem_readable]
  refine ⟨(·.1), fun live => ?_⟩
  have held := (mem_live.1 live).1
  simpa [live, (h.acceptable e held).enabled, ahead] using h.notAhead e held

theorem Sound.liveNoTwins (h : Sound d) : NoTwins d.live := h.noTwins.sublist List.filter_sublist

theorem Sound.liveAuthorCap (h : Sound d) (a) :
    count d.live (· = a) 0 ≤ d.settings.maxEntriesPerAuthor :=
  Nat.le_trans count_live_le (h.authorCap a)

theorem Sound.liveTotalCap (h : Sound d) :
    count d.live (!d.pinned ·) 0 ≤ d.settings.maxTotalEntries :=
  Nat.le_trans count_live_le h.totalCap

/-- The author holds no record with this one's timestamp. -/
def Fresh (d : Relay) (r : Record) : Prop :=
  ∀ e ∈ d.live, e.author = r.author → e.timestamp ≠ r.timestamp

/-- The author is at its cap, with nothing older than `t`. -/
def AuthorFull (d : Relay) (a : Author) (t : Nat) : Prop :=
  d.settings.maxEntriesPerAuthor ≤ count d.live (· = a) t

/-- The directory is at its cap, with nothing older than `t`. -/
def DirectoryFull (d : Relay) (t : Nat) : Prop :=
  d.settings.maxTotalEntries ≤ count d.live (!d.pinned ·) t

/-- Why a record is stored, and which one makes way. -/
inductive Room (d : Relay) (route : Route) (r : Record) : Option Entry → Prop
  | twin {x} : x ∈ d.live → x.author = r.author → x.timestamp = r.timestamp →
      digest r < digest x.toRecord → Room d route r (some x)
  | newer {x} : x ∈ d.live → x.author = r.author → x.timestamp < r.timestamp → Fresh d r →
      AuthorFull d r.author x.timestamp → Room d route r (some x)
  | evict {x} : x ∈ d.live → d.pinned x.author = false → d.pinned r.author = false →
      x.timestamp ≤ r.timestamp → (route = .peer → x.timestamp < r.timestamp) → Fresh d r →
      ¬AuthorFull d r.author 0 → DirectoryFull d x.timestamp → Room d route r (some x)
  | add : Fresh d r → ¬AuthorFull d r.author 0 → (d.pinned r.author = false → ¬DirectoryFull d 0) →
      Room d route r none

theorem Room.mem (h : Room d route r out) : ∀ x, out = some x → x ∈ d.live := by
  cases h <;> grind

/-- Why a live record is not stored. -/
def NoRoom (d : Relay) (r : Record) : Prop :=
  (∃ e ∈ d.live, e.author = r.author ∧ e.timestamp = r.timestamp ∧ digest e.toRecord ≤ digest r) ∨
  AuthorFull d r.author (r.timestamp + 1) ∨
  (d.pinned r.author = false ∧ DirectoryFull d r.timestamp)

/-- What each verdict of `place` shows. -/
def Shows (d : Relay) (route : Route) (r : Record) : Verdict → Prop
  | .replace x => Room d route r (some x) ∧ x.author = r.author
  | .evict x => Room d route r (some x) ∧ needsPlace ∧ atCap
  | .add => Room d route r none ∧ (d.pinned r.author = false → needsPlace)
  | .refuse .POL_8 => d.overShare route r.author ∧ ¬AuthorFull d r.author 0
  | .refuse row => NoRoom d r ∧ (row = .PUB_12 ∨ row = .REP_4 → needsPlace ∧ atCap)
where
  needsPlace := ¬AuthorFull d r.author 0 ∧ d.overShare route r.author = false
  atCap := d.pinned r.author = false ∧ DirectoryFull d 0

private theorem Sound.givesWay (h : Sound d) {p : Author → Bool} {cap}
    (found : d.givesWay (d.live.filter (p ·.author)) cap = some e) :
    e ∈ d.live ∧ p e.author ∧ d.ahead e.timestamp = false ∧ cap ≤ count d.live p e.timestamp := by
  obtain ⟨mem, full, oldest⟩ := givesWay_some found
  obtain ⟨live, hp⟩ := List.mem_filter.1 mem
  have shown := (mem_readable.1 (h.readable.2 live)).2.2
  refine ⟨live, hp, shown, ?_⟩
  rwa [count_all fun x hx hp => (oldest shown x (List.mem_filter.2 ⟨hx, hp⟩)).1, count_zero,
    List.countP_eq_length_filter]

theorem Sound.place (h : Sound d) (route r) : Shows d route r (d.place route r) := by
  unfold Relay.place
  cases twin : (d.own r.author).find? (·.timestamp = r.timestamp) with
  | some x =>
    obtain ⟨live, author⟩ := mem_own.1 (List.mem_of_find?_eq_some twin)
    have time : x.timestamp = r.timestamp := by simpa using List.find?_some twin
    dsimp only; split
    · exact ⟨.inl ⟨x, live, author, time, by omega⟩, by simp⟩
    split
    · exact ⟨.twin live author time ‹_›, author⟩
    · exact ⟨.inl ⟨x, live, author, time, by omega⟩, by simp⟩
  | none =>
  have fresh : Fresh d r := by simpa [Fresh, mem_own] using twin
  cases old : d.givesWay (d.own r.author) d.settings.maxEntriesPerAuthor with
  | some x =>
    obtain ⟨live, author, shown, full⟩ := h.givesWay (p := (· = r.author)) old
    have author : x.author = r.author := by simpa using author
    have := fresh x live author
    simp only [shown, Bool.false_eq_true, if_false]; split
    · exact ⟨.newer live author ‹_› fresh full, author⟩
    · exact ⟨.inr (.inl (Nat.le_trans full (count_anti (by omega)))), by simp⟩
  | none =>
  have below : ¬AuthorFull d r.author 0 := by
    simpa [AuthorFull, own_length] using givesWay_none old h.valid.1
  dsimp only; split
  · exact ⟨.add fresh below (by grind), by grind⟩
  have unpinned : d.pinned r.author = false := by grind
  split
  · exact ⟨‹_›, below⟩
  have needs : Shows.needsPlace d route r := ⟨below, by grind⟩
  cases victim : d.givesWay d.counted d.settings.maxTotalEntries with
  | none =>
    have := givesWay_none victim h.valid.2
    exact ⟨.add fresh below fun _ => by simpa [DirectoryFull, counted_length], fun _ => needs⟩
  | some x =>
    obtain ⟨live, counts, shown, full⟩ := h.givesWay (p := (!d.pinned ·)) victim
    have from_ {t} (le : t ≤ x.timestamp) : DirectoryFull d t := Nat.le_trans full (count_anti le)
    have rest := And.intro needs (And.intro unpinned (from_ (Nat.zero_le _)))
    simp only [shown, Bool.false_eq_true, if_false]; split
    · exact ⟨.inr (.inr ⟨unpinned, from_ (by omega)⟩), fun _ => rest⟩
    split
    · exact ⟨.inr (.inr ⟨unpinned, from_ (by omega)⟩), fun _ => rest⟩
    · exact ⟨.evict live (by simpa using counts) unpinned (by omega) (by grind) fresh below full, rest⟩

/-- Nothing was stored. Time may have passed, and expired records may have been deleted. -/
structure Idle (d d' : Relay) : Prop where
  settings : d'.settings = d.settings
  policy : d'.policy = d.policy
  now : d.now ≤ d'.now
  head : d'.head = d.head
  held : d'.held = d.held ∨ d'.held = d.live

/-- `r` was stored in place of `out`. -/
structure Stores (d : Relay) (route : Route) (r : Record) (out : Option Entry) (d' : Relay) : Prop where
  settings : d'.settings = d.settings
  policy : d'.policy = d.policy
  now : d'.now = d.now
  head : d'.head = d.head + 1
  held : ∃ charge, d'.held = without d.live out ++ [⟨r, d.head + 1, charge⟩]
  acceptable : Acceptable d r
  visible : d.visible r.timestamp
  room : Room d route r out

theorem Sound.arrive (h : Sound d) (route r) :
    ((spec d route r).stored = false ∧ Idle d (d.step spec (.arrive route r))) ∨
    ((spec d route r).stored ∧ ∃ out, Stores d route r out (d.step spec (.arrive route r))) := by
  simp only [step]
  rcases spec_cases d route r with ⟨_, _, refused⟩ | ⟨passed, placed⟩
  · rw [refused]; exact .inl ⟨rfl, rfl, rfl, Nat.le_refl _, rfl, .inl rfl⟩
  obtain ⟨ok, shown⟩ := screen_none passed
  have shows := placed ▸ h.place route r
  generalize spec d route r = verdict at shows
  cases verdict
  · exact .inl ⟨rfl, rfl, rfl, Nat.le_refl _, rfl, .inl rfl⟩
  all_goals exact .inr ⟨rfl, _, rfl, rfl, rfl, rfl, ⟨_, rfl⟩, ok, shown, shows.1⟩

end Directory
