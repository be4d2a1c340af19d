import Lean.Data.Json.FromToJson.Basic
import Std.Net.Addr
import Directory.Relay
import Adapter.Sodium

/-! # Settings, policy and sources, as annex A writes them -/

namespace Adapter
open Directory Lean Std.Net

def hexMember (json : Json) (name : String) : Except String ByteArray := do
  (fromHex (← json.getObjValAs? String name)).elim (throw s!"{name} is not hex") pure

private def count (json : Json) (name : String) (least := 1) (most := 2 ^ 53 - 1) :
    Except String Nat :=
  match json.getObjValAs? Nat name with
  | .ok n => if least ≤ n ∧ n ≤ most then pure n else throw s!"{name} is outside its range"
  | .error _ => throw s!"{name} is not a whole number"

/-- SET-1. -/
def readSettings (json : Json) : Except String Settings := do
  unless json.getObjValD "evictionPolicy" == "ttl-oldest-then-lru" do
    throw "evictionPolicy is unknown"
  return {
    enabled := ← (json.getObjValAs? Bool "enabled").mapError fun _ => "enabled is not a boolean"
    maxEntryBytes := ← count json "maxEntryBytes" (most := 65536)
    ttlSeconds := ← count json "ttlSeconds"
    maxEntriesPerAuthor := ← count json "maxEntriesPerAuthor"
    publishRatePerMinute := ← count json "publishRatePerMinute"
    maxTotalEntries := ← count json "maxTotalEntries"
    tolerance := ← count json "clockSkewToleranceSeconds"
    maxSources := 65536 }

/-- An IPv4-mapped IPv6 address is that IPv4 address (RATE-2). -/
def readAddress (text : String) : Option Address :=
  if let some a := IPv4Addr.ofString text then some (.v4 (toNumber ⟨a.octets.toArray⟩))
  else (IPv6Addr.ofString text).map fun a =>
    let bits := a.segments.foldl (fun n segment => n <<< 16 + segment.toNat) 0
    if bits >>> 32 = 0xffff then .v4 (bits % 2 ^ 32) else .v6 bits

private def readPrefix (text : String) : Option Prefix :=
  match text.splitOn "/" with
  | [address] => return { address := ← readAddress address, length := 128 }
  | [written, length] => do
    let address ← readAddress written
    let length ← length.toNat?
    let (least, most) :=
      if !written.contains ':' then (0, 32) else if address matches .v4 _ then (96, 128) else (0, 128)
    guard (least ≤ length ∧ length ≤ most)
    return { address, length := length - least }
  | _ => none

private def readAuthor (text : String) : Option Author :=
  ((fromHex text).filter (·.size = 32)).map toNumber

/-- POL-1. A policy that is absent refuses nothing, and a key that is absent has its default. -/
def readPolicy (settings : Settings) (json : Json) : Except String Policy := do
  if json.isNull then return {}
  let number name default least most :=
    if (json.getObjValD name).isNull then pure default else count json name least most
  let list {α} name (read : String → Option α) : Except String (Option (List α)) := do
    (← json.getObjValAs? (Option (List String)) name).mapM fun texts =>
      (texts.mapM read).elim (throw s!"{name} has a bad entry") pure
  let total := settings.maxTotalEntries
  let reservedEntries ← number "reservedEntries" (total / 5) 0 total
  return {
    reservedEntries
    networkShare := ← number "networkShare" 4 (min reservedEntries 1) (2 ^ 53 - 1)
    pinnedAuthors := (← list "pinnedAuthors" readAuthor).getD []
    blockedAuthors := (← list "blockedAuthors" readAuthor).getD []
    allowedAuthors := ← list "allowedAuthors" readAuthor
    blockedSources := (← list "blockedSources" readPrefix).getD [] }

end Adapter
