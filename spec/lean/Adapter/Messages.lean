import Adapter.Cbor

/-! # Records, requests and replies in CBOR (SPEC.md, section 9) -/

namespace Adapter
open Directory Item

/-- WS-2. An empty cursor is an absent one. -/
inductive Request
  | publish (record : Record)
  | list (since : Nat) (cursor : String) (limit : Nat) (authors : Option (List Author))
  | get (author : Author)
  | subscribe (cursor : String) (authors : Option (List Author))

/-- WS-3. -/
inductive Reply
  | result (status message : String) (now tolerance heldTimestamp retryAfter : Nat := 0)
  | page (records : List Record) (cursor : String) (more : Bool)
  | records (records : List Record)
  | feed (events : List (String × Record)) (cursor : String) (behind now : Nat) (epoch : String)

/-- ENC-5. -/
def readRecord (item : Item) : Except String Record := do
  let member ← item.asMap
  return {
    author := ← (member "authorPubkey").asFixed 32
    timestamp := ← (member "timestamp").asInteger 1
    payload := ← (member "payload").asBytes
    signature := ← (member "signature").asFixed 64 }

def writeRecord (r : Record) : Item := object [
  ("authorPubkey", bytes (toBytes 32 r.author)), ("timestamp", unsigned r.timestamp),
  ("payload", bytes r.payload), ("signature", bytes (toBytes 64 r.signature))]

/-- FEED-2. -/
def readCursor (item : Item) (shortest := 1) : Except String String := do
  let s ← item.asText
  let allowed (c : Char) := c.isAlphanum || "._~-".contains c
  if shortest ≤ s.length ∧ s.length ≤ 128 ∧ s.all allowed
  then pure s else throw "not a cursor"

/-- WS-1. WS-6 needs the id even when the rest is malformed. -/
def readId (item : Item) : Except String Nat := do ((← item.asMap) "id").asInteger 1

/-- FIL-1. -/
private def readAuthors (item : Item) : Except String (List Author) := do
  let keys ← item.asArray
  if keys.isEmpty ∨ keys.length > 1000 then throw "expected 1 to 1,000 authors"
  keys.mapM (asFixed 32)

private def requestDefaults :=
  [("since", unsigned 0), ("cursor", string ""), ("limit", unsigned 0)]

def readRequest (item : Item) : Except String (Nat × Request) := do
  let member ← item.asMap requestDefaults
  let authors := (item.member? "authors").mapM readAuthors
  Prod.mk (← readId item) <$> do
    match ← (member "type").asText with
    | "publish" => return .publish (← readRecord (member "record"))
    | "list" =>
      return .list (← (member "since").asInteger) (← readCursor (member "cursor") 0)
        (← (member "limit").asInteger) (← authors)
    | "get" => return .get (← (member "authorPubkey").asFixed 32)
    | "subscribe" => return .subscribe (← readCursor (member "cursor") 0) (← authors)
    | _ => throw "an unknown type of request"

private def message (id : Nat) (type : String) (members : List (String × Item)) : Item :=
  object (("id", unsigned id) :: ("type", string type) :: members)

def writeRequest (id : Nat) (request : Request) : Item :=
  let write type members := message id type (members.removeAll requestDefaults)
  let named (authors : Option (List Author)) :=
    authors.toList.map fun keys => ("authors", array (keys.map (bytes ∘ toBytes 32)))
  match request with
  | .publish r => write "publish" [("record", writeRecord r)]
  | .list since cursor limit authors =>
    write "list" <| named authors ++
      [("since", unsigned since), ("cursor", string cursor), ("limit", unsigned limit)]
  | .get author => write "get" [("authorPubkey", bytes (toBytes 32 author))]
  | .subscribe cursor authors => write "subscribe" (("cursor", string cursor) :: named authors)

private def resultDefaults :=
  ["now", "toleranceSeconds", "heldTimestamp", "retryAfterSeconds"].map (·, unsigned 0)

def readReply (item : Item) : Except String (Nat × Reply) := do
  let type ← ((← item.asMap) "type").asText
  let member ← item.asMap (if type = "result" then resultDefaults else [])
  let integer name := (member name).asInteger
  let records := do (← (member "records").asArray).mapM readRecord
  let cursor := readCursor (member "cursor")
  Prod.mk (← (member "id").asInteger (if type = "result" then 0 else 1)) <$> do
    match type with
    | "result" =>
      return .result (← (member "status").asText) (← (member "message").asText) (← integer "now")
        (← integer "toleranceSeconds") (← integer "heldTimestamp") (← integer "retryAfterSeconds")
    | "page" => return .page (← records) (← cursor) (← (member "more").asBoolean)
    | "records" => return .records (← records)
    | "feed" =>
      let events ← (← (member "events").asArray).mapM fun event => do
        let member ← event.asMap
        return (← readCursor (member "cursor"), ← readRecord (member "record"))
      return .feed events (← cursor) (← integer "behind") (← integer "now")
        (← readCursor (member "epoch"))
    | _ => throw "an unknown type of reply"

def writeReply (id : Nat) : Reply → Item
  | .result status words now tolerance held retryAfter =>
    let omitted := resultDefaults.filter fun (name, _) => name ≠ "now" ∨ tolerance = 0
    message id "result" <| List.removeAll [
      ("status", string status), ("message", string words), ("now", unsigned now),
      ("toleranceSeconds", unsigned tolerance), ("heldTimestamp", unsigned held),
      ("retryAfterSeconds", unsigned retryAfter)] omitted
  | .page records cursor more =>
    message id "page" [
      ("records", array (records.map writeRecord)), ("cursor", string cursor),
      ("more", boolean more)]
  | .records records => message id "records" [("records", array (records.map writeRecord))]
  | .feed events cursor behind now epoch =>
    let write | (cursor, r) => object [("cursor", string cursor), ("record", writeRecord r)]
    message id "feed" [
      ("events", array (events.map write)), ("cursor", string cursor), ("behind", unsigned behind),
      ("now", unsigned now), ("epoch", string epoch)]

end Adapter
