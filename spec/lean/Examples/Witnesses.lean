import Examples.Small

/-! # No theorem is vacuous

Each witness is a reachable state that meets all the hypotheses of the theorem of the same name,
in a case where the theorem has something to say.
-/

namespace Examples.Witness
open Directory

/-- A signed record is served, and a forged newer one is not. -/
theorem G1_authentic :
    let forged : Event := .arrive .peer { record 1 1001 with signature := 2 }
    (after spec (small 2) [publish 1 1000, forged]).Serves (entry (record 1 1000) 1) :=
  .inr ⟨1, by decide⟩

/-- Both caps are reached. -/
theorem G2_caps : ∃ d : Relay, d.Reachable spec ∧
    d.held.countP (·.author = 3) = d.settings.maxEntriesPerAuthor ∧
    d.held.countP (!d.pinned ·.author) = d.settings.maxTotalEntries :=
  ⟨_, reachable spec (small 2) [publish 1 1000, publish 2 1000, publish 3 1000, publish 3 1001], by decide⟩

/-- A source that finds the limiter's table full gets its quota of 2, and no more when it enters
the table later. -/
theorem G2_quota :
    let other : Event := .arrive (.client { name := "b" }) (record 2 1000)
    let d := after spec { small 2 with publishRatePerMinute := 2 } [other, .wait 30]
    d.Reachable spec ∧
    attempts spec "a" d [publish 1 1030, .wait 30, publish 1 1060, publish 1 1061] = [1030, 1060] :=
  ⟨reachable .., by decide⟩

/-- A relay holds an expired, a hidden and a visible record, and serves the last. -/
theorem G2_G3_only_visible_served :
    let d := after spec (small 3) [publish 1 1000, .wait 100, publish 2 1100, .setClock 1000,
      publish 3 1009, .restartWith { small 3 with ttlSeconds := 20 } {}, .wait 21]
    d.held.length = 3 ∧ (d.list 0 0 0).entries = [entry (record 3 1009) 3] := by decide

/-- The last second of the window is stored, and the next is not. -/
theorem G3_never_stored :
    (spec (after spec (small 1) []) client (record 1 1009)).stored ∧
    !(spec (after spec (small 1) []) client (record 1 1010)).stored := by decide

/-- An older record is refused while the held one is visible, and stored once that is hidden. -/
theorem G3_never_in_the_way :
    let d := after spec (small 1) [publish 1 1009]
    spec d client (record 1 995) = .refuse .PUB_11 ∧ spec d client (record 2 995) = .refuse .PUB_12 ∧
    (spec (d.step spec (.setClock 995)) client (record 1 995)).stored ∧
    (spec (d.step spec (.setClock 995)) client (record 2 995)).stored := by decide

/-- A served record is evicted. After a restart its author sends an older one and a newer one. -/
theorem G4_no_rollback : ∃ d later : Relay, d.Reachable spec ∧ d.Serves (entry (record 1 1000) 1) ∧
    d.Becomes spec later ∧ (later.get 1).head? = some (entry (record 1 1002) 3) :=
  ⟨_, _, reachable spec (small 1) [publish 1 1000], .inr ⟨1, by decide⟩,
    ⟨[publish 2 1001, .restart, publish 1 999, publish 1 1002], by decide, rfl⟩, by decide⟩

private def three := [publish 1 1000, publish 2 1000, publish 3 1000]

/-- A reader takes a page of one. Then a record that it has not seen is replaced. -/
theorem G7_no_gap : ∃ d cursor given, Follows spec 0 0 d cursor given ∧
    (d.list 0 cursor 2).more = false ∧ (given ++ (d.list 0 cursor 2).entries).map (·.position) = [1, 3, 4] :=
  ⟨_, _, _, ((Follows.begin (reachable spec (small 3) three) (Nat.zero_le _)).read 1).wait (publish 2 1001) rfl,
    by decide⟩

/-- A reader takes two pages, with a restart between them. -/
theorem G7_no_repeat : ∃ d cursor given, Follows spec 0 0 d cursor given ∧ given.map (·.position) = [1, 2, 3] :=
  ⟨_, _, _, (((Follows.begin (reachable spec (small 3) three) (Nat.zero_le _)).read 1).wait .restart rfl).read 2,
    by decide⟩

theorem G7_pages_advance : ∃ d : Relay, d.Reachable spec ∧ (d.list 0 0 2).more :=
  ⟨_, reachable spec (small 3) three, by decide⟩

private def ring : List Link := [⟨0, 1⟩, ⟨1, 2⟩, ⟨2, 0⟩]

private def scattered : List Fleet.Event :=
  [.at 0 (publish 1 1000), .at 1 (publish 2 1002 1), .at 2 (publish 2 1002)]

private def rounds : List Fleet.Event := (List.replicate 4 (ring.map .pull)).flatten

/-- Three relays in a ring pass records round, and a link stops although it is asked for more. -/
theorem G8_falls_silent : ∃ f : Fleet, f.Reachable spec ∧
    (∀ event ∈ rounds, event.steady ∧ !event.publishes) ∧ carried spec ⟨0, 1⟩ f rounds = 2 :=
  ⟨_, fleetReachable spec (small 2) scattered, by decide +kernel⟩

/-- The ring ends silent and full, on unequal clocks, having settled a tie. -/
theorem G8_agrees : ∃ (f : Fleet) (e : Entry), f.Reachable spec ∧ Flows ring 2 1 ∧ Flows ring 1 2 ∧
    (∀ link ∈ ring, f.next link = none) ∧ e ∈ (f.relay 2).readable ∧
    ∀ link ∈ ring, ∀ k ∈ [link.peer, link.follower],
      !(f.relay k).expired e.timestamp ∧ !(f.relay k).crowdsOut e.toRecord :=
  ⟨_, entry (record 2 1002) 1, fleetReachable spec (small 2) (scattered ++ rounds),
    .further ⟨0, 1⟩ (by decide) (.further ⟨2, 0⟩ (by decide) .here), .further ⟨1, 2⟩ (by decide) .here,
    by decide +kernel⟩

/-- A restart lowers the cap below the number of records held. -/
theorem G9_caps : ∃ d : Relay, d.Possible spec ∧ d.settings.enabled ∧ d.held.map (·.author) = [2, 3] :=
  ⟨_, possible spec (small 3) (three ++ [.restartWith (small 2) {}]), by decide⟩

/-- A hidden record comes through a sweep and a restart, and then makes way for another. -/
theorem G9_keeps_live : ∃ d : Relay, d.Possible spec ∧ entry (record 1 1000) 1 ∈ d.live ∧
    entry (record 1 1000) 1 ∉ (d.step spec (publish 2 900)).held :=
  ⟨_, possible spec (small 1) [publish 1 1000, .setClock 900, .sweep, .restart], by decide⟩

/-- The excuses are needed. A reader's cursor passes a hidden record on the way to a visible one,
and the clock then comes right. -/
theorem G9_misses_only_excused : ∃ d cursor given missed, FollowsThrough spec 0 0 d cursor given missed ∧
    (d.list 0 cursor 0).more = false ∧ (d.wanted 0 0).map (·.author) = [1, 2] ∧
    (given ++ (d.list 0 cursor 0).entries).map (·.author) = [2] ∧ missed.map (·.author) = [1] :=
  ⟨_, _, _, _, ((FollowsThrough.begin (possible spec (small 2) [publish 1 1000, .setClock 950, publish 2 950])
    (Nat.zero_le _)).read 0 (by decide)).wait (.setClock 1000), by decide⟩

/-- Two networks come within one share of the bound, since the first took the open places. -/
theorem POL8_reserve_holds : ∃ d : Relay, d.Reachable spec ∧ 0 < d.policy.reservedEntries ∧
    d.chargedTo [network 1, network 2] = d.openPlaces + d.policy.networkShare :=
  ⟨_, reachable spec (small 5) (flood [1, 2, 3, 4] 1000 ++ [.arrive (clientIn 2) (record 5 1000)]) reserve,
    by decide⟩

/-- The attacker has the open places, and one honest record the next. The bound is met exactly. -/
theorem POL12_room : ∃ d : Relay, d.Reachable spec ∧ d.policy.reservedEntries = 3 ∧
    d.settings.maxTotalEntries = 5 ∧ d.held.length = 3 ∧
    [network 1].length * d.policy.networkShare + d.honestPlaces [network 1] client (record 8 1000) = 3 :=
  ⟨_, reachable spec (small 5) (flood [1, 2, 3] 1000 ++ [publish 9 1000]) { reserve with reservedEntries := 3 },
    by decide⟩

/-- A flood reaches the reserve and is refused, and the honest author is stored. -/
theorem POL12_flood_bound :
    let d := after spec (small 5) (flood [1, 2, 3, 4, 5] 1000) reserve
    crowd.Fits (small 5) reserve ∧ (∀ event ∈ flood [1, 2, 3, 4, 5, 6] 1000, crowd.causes event) ∧
    crowd.causes (.arrive (clientIn 2) (record 9 999)) ∧
    spec d (clientIn 1) (record 6 1000) = .refuse .POL_8 ∧ spec d (clientIn 2) (record 9 999) = .add :=
  ⟨crowd_fits, by decide⟩

end Examples.Witness
