import Proofs.Fleet

/-! # G-8: the links fall silent

While nobody publishes, a relay stores each record once at most. So its feed stops growing, and a
cursor in it has only so far to go.
-/

namespace Directory
open Relay
variable [Crypto] {d d' : Relay} {r new : Record} {out : Option Entry} {f : Fleet}

/-- No peer can make the relay store this record: it is settled, and would not win a tie. -/
private def Spent (d : Relay) (r : Record) : Prop :=
  Settled d r ∧ ∀ e ∈ d.live, e.author = r.author → e.timestamp = r.timestamp → digest e.toRecord ≤ digest r

private theorem Stores.unspent (h : Stores d .peer r out d') (sound : Sound d) : ¬Spent d r := by
  intro ⟨settled, tie⟩
  have noRoom : NoRoom d r := settled.resolve_left (by have := h.visible; simp_all [Relay.visible])
  have twin (fresh : Fresh d r) := noRoom.resolve_left fun ⟨e, live, author, time, _⟩ => fresh e live author time
  cases h.room with
  | twin live author time lower => exact absurd (tie _ live author time) (Nat.not_le.2 lower)
  | newer live author older fresh =>
    rcases twin fresh with full | ⟨unpinned, full⟩
    · exact sound.authorNotFull live (Nat.lt_succ_of_lt older) (author ▸ full)
    · exact sound.directoryNotFull live (author ▸ unpinned) older full
  | evict live counts _ _ older fresh below =>
    rcases twin fresh with full | ⟨_, full⟩
    · exact below (Nat.le_trans full (count_anti (Nat.zero_le _)))
    · exact sound.directoryNotFull live counts (older rfl) full
  | add fresh below room =>
    rcases twin fresh with full | ⟨unpinned, full⟩
    · exact below (Nat.le_trans full (count_anti (Nat.zero_le _)))
    · exact room unpinned (Nat.le_trans full (count_anti (Nat.zero_le _)))

private theorem Stores.spends (h : Stores d .peer r out d') (sound : Sound d) : Spent d' r := by
  obtain ⟨e, live, rfl⟩ := h.holds
  exact ⟨settled_of_live live, fun x mem author time =>
    (h.sound sound).liveNoTwins.eq mem live author time ▸ Nat.le_refl _⟩

private theorem Stores.spent (h : Stores d .peer new out d') (sound : Sound d) (spent : Spent d r) :
    Spent d' r := by
  refine ⟨spent.1.imp (by simp [expired, h.now, h.settings]) (h.noRoom sound), fun e live author time => ?_⟩
  rcases h.mem (mem_live.1 live).1 with old | ⟨rfl, _⟩
  · exact spent.2 e old author time
  -- A twin with a higher digest was spent too.
  refine Nat.le_of_not_lt fun higher => h.unspent sound ⟨?_, fun x mem same when =>
    Nat.le_trans (spent.2 x mem (same.trans author) (when.trans time)) (Nat.le_of_lt higher)⟩
  have settled := spent.1
  simp only [Settled, NoRoom, author, time] at settled ⊢
  exact settled.imp id (.imp (fun ⟨x, hx⟩ => ⟨x, by grind⟩) id)

open Classical in
/-- The position beyond which these records cannot take the relay's feed. -/
private noncomputable def reach (d : Relay) (records : List Record) : Nat :=
  d.head + records.countP (¬Spent d ·)

private theorem reach_step {event : Event} {records} (sound : Sound d) (steady : event.steady)
    (known : ∀ route r, event = .arrive route r → route = .peer ∧ r ∈ records) :
    reach (d.step spec event) records ≤ reach d records := by
  unfold reach
  rcases sound.cases steady with idle | ⟨route, r, _, eq, stores⟩
  · rw [idle.head]
    refine Nat.add_le_add_left (List.countP_mono_left fun r _ => ?_) _
    simp only [decide_eq_true_eq]
    exact mt fun spent => ⟨idle.settled spent.1, fun e live => spent.2 e (List.mem_filter.1 (idle.live ▸ live)).1⟩
  · obtain ⟨rfl, mem⟩ := known route r eq
    rw [stores.head, Nat.add_assoc, Nat.add_comm 1]
    refine Nat.add_le_add_left (countP_lt (fun r _ => ?_) mem ?_ ?_) _
    · simp only [decide_eq_true_eq]; exact mt (stores.spent sound)
    · simpa using stores.spends sound
    · simpa using stores.unspent sound

private theorem reach_fleet {event : Fleet.Event} (sound : f.Sound) (steady : event.steady)
    (quiet : !event.publishes) (j) : (f.step spec event).published = f.published ∧
      reach ((f.step spec event).relay j) f.published ≤ reach (f.relay j) f.published := by
  have change {event : Event} (i) (steady : event.steady)
      (known : ∀ route r, event = .arrive route r → route = .peer ∧ r ∈ f.published) :
      reach ((f.change spec i event).relay j) f.published ≤ reach (f.relay j) f.published := by
    simp only [Fleet.change]; split
    next same => subst same; exact reach_step (sound.each j) steady known
    next => exact Nat.le_refl _
  cases event with
  | «at» i event =>
    cases event with
    | arrive => cases quiet
    | _ => exact ⟨rfl, change i steady (by simp)⟩
  | deliver i r =>
    simp only [Fleet.step]; split
    · exact ⟨rfl, change i rfl (by simp_all)⟩
    · simp
  | pull link =>
    simp only [Fleet.step]; split
    next e due =>
      exact ⟨rfl, change _ rfl fun _ _ eq => by cases eq; exact ⟨rfl, sound.published _ e (sound.due due).1⟩⟩
    next => simp

private theorem carried_le (link : Link) (history : List Fleet.Event) (sound : f.Sound)
    (quiet : ∀ event ∈ history, event.steady ∧ !event.publishes) :
    carried spec link f history + f.cursor link ≤ reach (f.relay link.peer) f.published := by
  induction history generalizing f with
  | nil => have := sound.issued link; simp only [carried, reach]; omega
  | cons event rest ih =>
    obtain ⟨⟨steady, silent⟩, others⟩ := List.forall_mem_cons.1 quiet
    obtain ⟨same, shorter⟩ := reach_fleet sound steady silent link.peer
    have later := ih (sound.step steady) others
    rw [same] at later
    refine Nat.le_trans ?_ (Nat.le_trans later shorter)
    unfold carried; rw [Nat.add_assoc]; refine Nat.add_le_add ?_ ?_
    · cases rest <;> exact Nat.le_refl _
    cases event with
    | «at» i event => cases event <;> simp [Fleet.step, Fleet.change]
    | deliver => simp only [Fleet.step]; split <;> simp [Fleet.change]
    | pull l =>
      cases due : f.due l with
      | none => simp only [Fleet.step, due]; grind
      | some e => have := (sound.due due).2.1; simp only [Fleet.step, due]; grind

theorem fallsSilent : FallsSilent spec := fun _ link history reachable quiet =>
  Nat.le_trans (Nat.le_add_right ..) <| Nat.le_trans (carried_le link history reachable.sound quiet) <|
    Nat.add_le_add_left List.countP_le_length _

end Directory
