import Proofs.Invariant

/-! # Once a relay has no room for a record, it never has. G-4 follows, and G-8 builds on it -/

namespace Directory
open Relay
variable [Crypto] {d d' : Relay} {route : Route} {r new : Record} {out : Option Entry} {e : Entry}

/-- The relay holds the record, or has no more use for it. -/
def Settled (d : Relay) (r : Record) : Prop := d.expired r.timestamp ∨ NoRoom d r

theorem settled_of_live (h : e ∈ d.live) : Settled d e.toRecord :=
  .inr (.inl ⟨e, h, rfl, rfl, Nat.le_refl _⟩)

theorem Idle.settled (h : Idle d d') (settled : Settled d r) : Settled d' r := by
  cases alive : d'.expired r.timestamp
  case true => exact .inl alive
  rcases settled with gone | ⟨e, live, same⟩ | full | full
  · grind [expired, h.now, h.settings]
  · exact .inr (.inl ⟨e, by simp [h.live, live, same, alive], same⟩)
  · refine .inr (.inr (.inl ?_))
    rwa [AuthorFull, h.settings, h.count (by grind [expired])]
  · refine .inr (.inr (.inr ?_))
    rwa [DirectoryFull, h.settings, h.count alive, pinned_congr h.policy]

/-- A store never lowers the number of records from any timestamp on. -/
private theorem Stores.directoryFull (h : Stores d route new out d') {t} (full : DirectoryFull d t) :
    DirectoryFull d' t := by
  have := h.count (!d.pinned ·) t
  rw [DirectoryFull, h.settings, pinned_congr h.policy] at *
  cases h.room <;> simp only [Option.any_some, Option.any_none, toNat_eq_ite] at this <;> grind

theorem Stores.noRoom (h : Stores d route new out d') (sound : Sound d) (before : NoRoom d r) :
    NoRoom d' r := by
  have crowded {t} (unpinned : d.pinned r.author = false) (full : DirectoryFull d t)
      (le : r.timestamp ≤ t) : NoRoom d' r :=
    .inr (.inr ⟨pinned_congr h.policy ▸ unpinned, h.directoryFull (Nat.le_trans full (count_anti le))⟩)
  have newer := h.count (· = r.author) (r.timestamp + 1)
  have superseded (full : d.settings.maxEntriesPerAuthor
      ≤ Directory.count d'.live (· = r.author) (r.timestamp + 1)) : NoRoom d' r :=
    .inr (.inl (by rwa [AuthorFull, h.settings]))
  rcases before with ⟨e, live, author, time, low⟩ | full | ⟨unpinned, full⟩
  · by_cases stays : out ≠ some e
    · exact .inl ⟨e, h.keeps live stays, author, time, low⟩
    cases Classical.not_not.1 stays
    cases h.room with
    | twin =>
      obtain ⟨n, mem, rfl⟩ := h.holds
      exact .inl ⟨n, mem, by grind⟩
    | newer _ same _ _ full =>
      have := sound.liveNoTwins.count_succ (a := r.author) (t := r.timestamp)
      rw [AuthorFull, ← same, author, time] at full
      simp only [Option.any_some] at newer
      exact superseded (by grind)
    | evict _ unpinned _ _ _ _ _ full => exact crowded (author ▸ unpinned) full (by omega)
  · unfold AuthorFull at full
    cases h.room with
    | @evict x _ unpinned _ _ _ _ _ atCap =>
      by_cases own : x.author = r.author ∧ r.timestamp < x.timestamp
      · exact crowded (own.1 ▸ unpinned) atCap (by omega)
      · simp only [Option.any_some] at newer; exact superseded (by grind)
    | _ => simp only [Option.any_some, Option.any_none, toNat_eq_ite] at newer; exact superseded (by grind)
  · exact crowded unpinned full (Nat.le_refl _)

theorem Settled.step {event : Event} (h : Settled d r) (sound : Sound d) (steady : event.steady) :
    Settled (d.step spec event) r := by
  rcases sound.cases steady with change | ⟨_, _, _, _, change⟩
  · exact change.settled h
  · exact h.imp (by simp [expired, change.now, change.settings]) (change.noRoom sound)

theorem Sound.authorNotFull (h : Sound d) (live : e ∈ d.live) {t} (older : e.timestamp < t) :
    ¬AuthorFull d e.author t :=
  Nat.not_le.2 (Nat.lt_of_lt_of_le (count_lt live (by simp) older) (h.liveAuthorCap _))

theorem Sound.directoryNotFull (h : Sound d) (live : e ∈ d.live) (unpinned : d.pinned e.author = false)
    {t} (older : e.timestamp < t) : ¬DirectoryFull d t :=
  Nat.not_le.2 (Nat.lt_of_lt_of_le (count_lt live (by simpa) older) h.liveTotalCap)

theorem noRollback : NoRollback spec := fun d later served newest reachable serves becomes first => by
  obtain ⟨sound, settled⟩ := becomes.keeps (P := (Settled · served.toRecord)) reachable.sound
    (settled_of_live (mem_readable.1 serves.readable).1) fun _ _ sound steady h => h.step sound steady
  obtain ⟨rest, all⟩ := List.head?_eq_some_iff.1 first
  have mem {e} : e ∈ newest :: rest ↔ e ∈ later.live ∧ e.author = served.author := by
    rw [← all, mem_get, sound.readable]
  have top {e} (live : e ∈ later.live) (author : e.author = served.author) :
      e.timestamp ≤ newest.timestamp := by
    have sorted : (later.get served.author).Pairwise _ := newestFirst_sorted
    rcases List.mem_cons.1 (mem.2 ⟨live, author⟩) with rfl | h
    · exact Nat.le_refl _
    · exact (List.pairwise_cons.1 (all ▸ sorted)).1 e h
  obtain ⟨live, author⟩ := mem.1 List.mem_cons_self
  refine Nat.le_of_not_lt fun older => ?_
  rcases settled with gone | ⟨e, live, author, time, _⟩ | full | ⟨unpinned, full⟩
  · grind [expired, (mem_live.1 live).2]
  · have := top live author; omega
  · exact sound.authorNotFull live (Nat.lt_succ_of_lt older) (author ▸ full)
  · exact sound.directoryNotFull live (author ▸ unpinned) older full

end Directory
