import Lean.Data.Json.Parser
import Adapter.Messages

/-! # Records in JSON (ENC-7) -/

namespace Adapter
open Directory Lean Std.Internal.Parsec Std.Internal.Parsec.String

/-- Reads one member of an object. `Json.parse` would hide how a number was written, so a value
that is not plain digits is taken for null, unless it is a text. -/
private def member : Parser (String × Json) := do
  ws; skipChar '"'
  let name ← Json.Parser.str
  ws; skipChar ':'; ws
  let plain := attempt do
    discard <| many1Chars digit
    ws
    return ",}".contains (← peek!)
  let start ← fun it => .success it it
  let isPlain ← plain <|> pure false
  let value ← fun _ => Json.Parser.anyCore start
  return (name, if isPlain || value matches .str _ then value else .null)

private def members : Parser (List (String × Json)) := do
  ws; skipChar '{'
  let all ← manyCore (skipChar ',' *> member) #[← member]
  skipChar '}'; ws; eof
  return all.toList

def readJsonRecord (data : ByteArray) : Except String Record := do
  let all ← members.run (← (Item.text data).asText)
  if (all.map (·.1)).eraseDups.length < all.length then throw "a member is repeated"
  let find name := (all.lookup name).getD .null
  let bytes name (decode : String → Option ByteArray) : Except String (String × Item) := do
    let some content := decode (← (find name).getStr?) | throw s!"{name} is badly encoded"
    return (name, .bytes content)
  let base64 s := fromBase64 s (s.contains '-' || s.contains '_') (s.endsWith "=")
  readRecord <| .object [
    ← bytes "authorPubkey" fromHex, ("timestamp", .unsigned (← (find "timestamp").getNat?)),
    ← bytes "payload" base64, ← bytes "signature" fromHex]

end Adapter
