import Proofs.Fleet

/-! # G-8: silent relays agree

Over a silent link, a follower knows at least as much of an author as its peer does. That carries
along any path, and round a cycle it means that they hold the same.
-/

namespace Directory
open Relay
variable [Crypto] {d d' : Relay} {f : Fleet} {e : Entry}

/-- The relay holds `r` or a twin that beats it, or a full cap of its author's newer records. -/
private def Knows (d : Relay) (r : Record) : Prop :=
  (∃ e ∈ d.live, e.author = r.author ∧ e.timestamp = r.timestamp ∧ digest e.toRecord ≤ digest r) ∨
  AuthorFull d r.author (r.timestamp + 1)

/-- `d'` knows all that `d` does of this author at this timestamp. -/
private structure KnowsMore (a : Author) (t : Nat) (d d' : Relay) : Prop where
  full : AuthorFull d a (t + 1) → AuthorFull d' a (t + 1)
  knows : ∀ r, r.author = a → r.timestamp = t → Knows d r → Knows d' r

private theorem knowsMore {a t} (sound : Sound d) (settings : d'.settings = d.settings)
    (each : ∀ e ∈ d.live, e.author = a → t ≤ e.timestamp → Knows d' e.toRecord) : KnowsMore a t d d' := by
  have full (full : AuthorFull d a (t + 1)) : AuthorFull d' a (t + 1) := by
    refine Classical.byContradiction fun below => below ?_
    rw [AuthorFull, settings]
    refine Nat.le_trans full (sound.liveNoTwins.count_le fun e live author newer => ?_)
    rcases each e live author (by omega) with ⟨c, mem, same, time, _⟩ | full
    · exact ⟨c, mem, same.trans author, time⟩
    · exact (below (Nat.le_trans (author ▸ full) (count_anti (by omega)))).elim
  refine ⟨full, ?_⟩
  rintro r rfl rfl (⟨e, live, author, time, low⟩ | h)
  · rcases each e live author (by omega) with ⟨c, hc⟩ | full
    · exact .inl ⟨c, by grind⟩
    · exact .inr (author ▸ time ▸ full)
  · exact .inr (full h)

private theorem Sound.crowdsOut {r : Record} (h : Sound d) (unpinned : d.pinned r.author = false)
    (full : DirectoryFull d r.timestamp) : d.crowdsOut r := by
  simp only [Relay.crowdsOut, unpinned, counted_length, Bool.and_eq_true, List.all_eq_true,
    decide_eq_true_eq, mem_counted]
  exact ⟨⟨rfl, Nat.le_trans full (count_anti (Nat.zero_le _))⟩,
    fun x ⟨live, counts⟩ => Nat.le_of_not_lt fun older => h.directoryNotFull live counts older full⟩

private theorem silent_link {link} (sound : f.Sound) (silent : f.next link = none)
    (covered : !(f.relay link.follower).expired e.timestamp ∧ !(f.relay link.follower).crowdsOut e.toRecord) :
    KnowsMore e.author e.timestamp (f.relay link.peer) (f.relay link.follower) := by
  refine knowsMore (sound.each _) (sound.settings ..) fun x live author newer => ?_
  have passed : x.position ≤ f.cursor link := Nat.le_of_not_lt fun after => by
    simpa [List.head?_eq_none_iff.1 silent] using sound.wanted.2 ⟨live, after⟩
  rcases sound.passed link x live passed with gone | twin | full | ⟨unpinned, full⟩
  · grind [expired]
  · exact .inl twin
  · exact .inr full
  · simp [(sound.each _).crowdsOut (r := e.toRecord) (author ▸ unpinned)
      (Nat.le_trans full (count_anti newer))] at covered

theorem agrees : Agrees spec := fun f links i j e reachable there back silent served covered => by
  have sound := reachable.sound
  have along {i j} (flows : Flows links i j) : KnowsMore e.author e.timestamp (f.relay i) (f.relay j) := by
    induction flows with
    | here => exact ⟨id, fun _ _ _ => id⟩
    | further link mem _ ih =>
      have last := silent_link sound (silent link mem) (covered link mem _ (by simp))
      exact ⟨last.full ∘ ih.full, fun r author time => last.knows r author time ∘ ih.knows r author time⟩
  have live := (sound.each i).readable.1 served
  have room := (sound.each i).authorNotFull live (Nat.lt_succ_self _)
  rcases (along there).knows _ rfl rfl (.inl ⟨e, live, rfl, rfl, Nat.le_refl _⟩) with
    ⟨copy, mem, author, time, low⟩ | full
  case inr => exact (room ((along back).full full)).elim
  refine ⟨copy, (sound.each j).readable.2 mem, author, time, Nat.le_antisymm low ?_⟩
  rcases (along back).knows _ author time (.inl ⟨copy, mem, rfl, rfl, Nat.le_refl _⟩) with
    ⟨x, hx, same, when, low⟩ | full
  · exact (sound.each i).liveNoTwins.eq hx live (same.trans author) (when.trans time) ▸ low
  · exact (room (author ▸ time ▸ full)).elim

end Directory
