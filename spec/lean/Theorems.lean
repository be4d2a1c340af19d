import Proofs.Agreement
import Proofs.Feed
import Proofs.Flood
import Proofs.Quota
import Proofs.Silence
import Proofs.Upsets

/-! # What is proved

Each line says that SPEC.md's table, `spec`, has a property that `Guarantees` defines, for any
hash and signature scheme. Nothing in `Proofs` has to be read to know what that means.
-/

namespace Theorems
open Directory
variable [Crypto]

theorem G1_authentic : Authentic spec := authentic

theorem G2_caps : WithinCaps spec := withinCaps
theorem G2_quota : WithinQuota spec := withinQuota
omit [Crypto] in
theorem G2_G3_only_visible_served : ServesOnlyVisible := servesOnlyVisible

theorem G3_never_stored : NeverStoresAhead spec := neverStoresAhead
theorem G3_never_in_the_way : HiddenGiveWay spec := hiddenGiveWay

theorem G4_no_rollback : NoRollback spec := noRollback

theorem G7_no_gap : NoGap spec := noGap
theorem G7_no_repeat : NoRepeat spec := noRepeat
theorem G7_pages_advance : PagesAdvance spec := pagesAdvance

theorem G8_falls_silent : FallsSilent spec := fallsSilent
theorem G8_agrees : Agrees spec := agrees

theorem G9_caps : AlwaysWithinCaps spec := alwaysWithinCaps
theorem G9_keeps_live : KeepsLive spec := keepsLive
theorem G9_misses_only_excused : MissesOnlyExcused spec := missesOnlyExcused

theorem POL8_reserve_holds : ReserveHolds spec := reserveHolds
theorem POL12_room : RoomInFlood spec := roomInFlood
theorem POL12_flood_bound : FloodBound spec := floodBound

end Theorems
