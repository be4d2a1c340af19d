import Lean.Data.Json.Printer
import Adapter.Config
import Adapter.JsonRecord
import Adapter.Subject

/-! # The conformance adapter (SPEC.md, annex A) -/

namespace Adapter
open Directory Lean

private def hex (item : Item) : Json := toHex item.encode

private def recode (kind : String) (data : ByteArray) : Except String Json := do
  let read : Except String Item ← match kind with
    | "request" => pure ((parse data >>= readRequest).map writeRequest.uncurry)
    | "reply" => pure ((parse data >>= readReply).map writeReply.uncurry)
    | "record" => pure ((parse data >>= readRecord).map writeRecord)
    | "record-json" => pure ((readJsonRecord data).map writeRecord)
    | _ => throw "an unknown kind"
  return .mkObj [read.toOption.elim ("malformed", true) ("bytes", hex ·)]

private def signed (request : Json) (author signature : ByteArray) : Except String Record :=
  return {
    author := toNumber author, signature := toNumber signature
    timestamp := ← request.getObjValAs? Nat "timestamp", payload := ← hexMember request "payload" }

private def sign (request : Json) : Except String Json := do
  let seed ← hexMember request "seed"
  let some author := ed25519PublicKey seed | throw "seed must be 32 bytes"
  let some signature := ed25519Sign seed (digestBytes (← signed request author .empty))
    | throw "libsodium could not sign"
  return .mkObj [("authorPubkey", toHex author), ("signature", toHex signature)]

private def check (request : Json) : Except String Json := do
  let r ← signed request (← hexMember request "authorPubkey") (← hexMember request "signature")
  return .mkObj [("digest", toHex (digestBytes r)), ("valid", verify r)]

/-- Carries out one request. `fresh` is an epoch that no start has had. -/
private def perform (subject : Option Subject) (fresh : String) (request : Json) :
    Except String (Json × Option Subject) := do
  let text := request.getObjValAs? String
  let now := request.getObjValAs? Nat "now"
  let policy settings := readPolicy settings (request.getObjValD "policy")
  let config := do
    let settings ← readSettings (request.getObjValD "settings")
    return (settings, ← policy settings)
  let done (s : Subject) := (Json.mkObj [], some s)
  match ← text "op", subject with
  | "features", _ => return (.mkObj [("features", toJson ["authors", "policy"])], subject)
  | "sign", _ => return (← sign request, subject)
  | "verify", _ => return (← check request, subject)
  | "recode", _ => return (← recode (← text "kind") (← hexMember request "bytes"), subject)
  | "reset", _ => return done { relay := Relay.new.uncurry (← config) (← now), epoch := fresh }
  | "clock", some s => return done (s.step (.setClock (← now)))
  | "sweep", some s => return done (s.step .sweep)
  | "policy", some s => return done (s.step (.setPolicy (← policy s.relay.settings)))
  | "restart", some s => return done (s.restart.uncurry (← config) fresh)
  | "backup", some s => return done s.backUp
  | "restore", some s =>
    let some s := s.restored | throw "there is no backup"
    return done (s.restart.uncurry (← config) fresh)
  | "send", some s =>
    let name ← text "source"
    let (reply, s) :=
      s.send (← text "connection") ⟨name, readAddress name⟩ (← hexMember request "bytes")
    return (.mkObj [("reply", hex reply)], s)
  | "poll", some s =>
    let (messages, s) := s.poll (← text "connection")
    return (.mkObj [("messages", .arr (messages.map hex))], s)
  | "replicate", some s =>
    let (status, s) := s.replicate (← hexMember request "bytes")
    return (.mkObj [("status", status)], s)
  | _, _ => throw "the op is unknown, or needs a reset first"

def serve (input output : IO.FS.Stream) : IO Unit := do
  let mut subject := none
  repeat
    let line ← input.getLine
    if line.isEmpty then break
    let fresh := toHex (← IO.getRandomBytes 10)
    match Json.parse line >>= perform subject fresh with
    | .ok (answer, next) => subject := next; output.putStrLn answer.compress
    | .error problem => output.putStrLn (Json.mkObj [("error", problem)]).compress
    output.flush

end Adapter

def main : IO Unit := do Adapter.serve (← IO.getStdin) (← IO.getStdout)
