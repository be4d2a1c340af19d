import Proofs.AnyState

/-! # Counting entries -/

namespace Directory
open Relay
variable {l : List Entry} {p : Author → Bool} {t : Nat} {e : Entry}

theorem countP_lt {α} {l : List α} {p q : α → Bool} {x} (weaker : ∀ y ∈ l, p y → q y)
    (mem : x ∈ l) (hp : p x = false) (hq : q x) : l.countP p < l.countP q := by
  obtain ⟨before, after, rfl⟩ := List.append_of_mem mem
  have := List.countP_mono_left (l := before) (p := p) (q := q) (by grind)
  have := List.countP_mono_left (l := after) (p := p) (q := q) (by grind)
  simp [hp, hq]; omega

theorem countP_without {q : Entry → Bool} {out : Option Entry} (mem : ∀ x, out = some x → x ∈ l) :
    (without l out).countP q + (out.any q).toNat = l.countP q := by
  cases out with
  | none => simp [without]
  | some x =>
    rw [(List.perm_cons_erase (mem x rfl)).countP_eq q, List.countP_cons]
    cases h : q x <;> simp [without, h]

theorem toNat_eq_ite (b : Bool) : b.toNat = if b then 1 else 0 := by cases b <;> rfl

/-- The number of entries whose author satisfies `p`, with a timestamp of `t` or more. -/
def count (l : List Entry) (p : Author → Bool) (t : Nat) : Nat :=
  l.countP fun e => p e.author && t ≤ e.timestamp

theorem count_zero : count l p 0 = l.countP (p ·.author) := by simp [count]

theorem count_anti {t'} (h : t' ≤ t) : count l p t ≤ count l p t' :=
  List.countP_mono_left (by grind)

theorem count_all (h : ∀ e ∈ l, p e.author → t ≤ e.timestamp) : count l p t = count l p 0 :=
  List.countP_congr (by grind)

theorem count_lt (mem : e ∈ l) (hp : p e.author) (older : e.timestamp < t) :
    count l p t < count l p 0 :=
  countP_lt (by grind) mem (by grind) (by grind)

theorem exists_of_count (h : 0 < count l p t) : ∃ e ∈ l, p e.author ∧ t ≤ e.timestamp := by
  simpa [count] using h

theorem count_live_le {d : Relay} : count d.live p t ≤ count d.held p t :=
  List.filter_sublist.countP_le

theorem count_live {d : Relay} (h : d.now ≤ t + d.settings.ttlSeconds) :
    count d.live p t = count d.held p t := by
  simp only [count, live, List.countP_filter]
  exact List.countP_congr (by grind [expired])

theorem own_length {d : Relay} {a} : (d.own a).length = count d.live (· = a) 0 := by
  simp [count_zero, own, List.countP_eq_length_filter]

theorem counted_length {d : Relay} : d.counted.length = count d.live (!d.pinned ·) 0 := by
  simp [count_zero, counted, List.countP_eq_length_filter]

/-- No author has two entries with one timestamp. -/
def NoTwins (l : List Entry) : Prop :=
  l.Pairwise fun x y => ¬(x.author = y.author ∧ x.timestamp = y.timestamp)

theorem NoTwins.eq {x y} (h : NoTwins l) (hx : x ∈ l) (hy : y ∈ l) (author : x.author = y.author)
    (time : x.timestamp = y.timestamp) : x = y := by
  induction l with
  | nil => cases hx
  | cons first rest ih =>
    obtain ⟨differs, others⟩ := List.pairwise_cons.1 h
    grind [ih others, differs x, differs y]

theorem NoTwins.count_succ {a} (h : NoTwins l) :
    count l (· = a) t ≤ count l (· = a) (t + 1) + 1 := by
  induction l with
  | nil => simp [count]
  | cons x rest ih =>
    obtain ⟨first, others⟩ := List.pairwise_cons.1 h
    have := ih others
    have : x.author = a → x.timestamp = t → count rest (· = a) t = count rest (· = a) (t + 1) :=
      fun _ _ => List.countP_congr (by grind)
    simp only [count, List.countP_cons] at *
    grind

/-- If each of an author's timestamps in `l` is also in `other`, then `other` has as many. -/
theorem NoTwins.count_le {a other} (h : NoTwins l)
    (copied : ∀ e ∈ l, e.author = a → t ≤ e.timestamp →
      ∃ c ∈ other, c.author = a ∧ c.timestamp = e.timestamp) :
    count l (· = a) t ≤ count other (· = a) t := by
  induction l generalizing other with
  | nil => simp [count]
  | cons x rest ih =>
    obtain ⟨first, others⟩ := List.pairwise_cons.1 h
    by_cases hx : x.author = a ∧ t ≤ x.timestamp
    · obtain ⟨c, mem, hc⟩ := copied x (by simp) hx.1 hx.2
      have := ih (other := other.erase c) others fun e he author time => by
        obtain ⟨c', mem', hc'⟩ := copied e (by simp [he]) author time
        exact ⟨c', (List.mem_erase_of_ne (by grind)).2 mem', hc'⟩
      simp only [count, (List.perm_cons_erase mem).countP_eq, List.countP_cons] at *
      grind
    · have := ih (other := other) others fun e he => copied e (by simp [he])
      simp only [count, List.countP_cons] at *
      grind

end Directory
