import Adapter.Sodium

/-! # CBOR (SPEC.md, section 8)

`parse` checks what must hold at any depth. The `as` functions check the rest, and are applied
only to defined members, so an ignored value stays unjudged. An error says what is malformed.
-/

namespace Adapter

inductive Item
  | unsigned (n : Nat)
  /-- The integer `-1 - n`. -/
  | negative (n : Nat)
  | bytes (content : ByteArray)
  /-- The content may not be UTF-8. -/
  | text (content : ByteArray)
  | array (items : List Item)
  | map (members : List (Item × Item))
  | boolean (b : Bool)
  /-- A float, or a simple value other than a boolean. -/
  | other
  deriving BEq, Inhabited

/-- Reads some data, from an offset. -/
private abbrev Reader := ReaderT ByteArray (StateT Nat (Except String))

private def take (n : Nat) : Reader ByteArray := fun data offset =>
  if offset + n ≤ data.size then pure (data.extract offset (offset + n), offset + n)
  else throw "the data ends early"

/-- Every item has a byte at least, so a false count soon runs out of data. -/
private def times {α} (n : Nat) (next : Reader α) : Reader (List α) := do
  let mut all := #[]
  for _ in [0:n] do all := all.push (← next)
  return all.toList

/-- Reads an item in which `depth` arrays and maps may be nested. -/
private def item (depth : Nat) : Reader Item := do
  let first := toNumber (← take 1)
  let (major, info) := (first / 32, first % 32)
  if info > 27 then throw "an indefinite length or a reserved head"
  let n ← if info < 24 then pure info else toNumber <$> take (2 ^ (info - 24))
  match major, depth with
  | 0, _ => return .unsigned n
  | 1, _ => return .negative n
  | 2, _ => .bytes <$> take n
  | 3, _ => .text <$> take n
  | 4, inner + 1 => .array <$> times n (item inner)
  | 5, inner + 1 => .map <$> times n (return (← item inner, ← item inner))
  | 4, 0 | 5, 0 => throw "nested too deeply"
  | 6, _ => throw "a tag"
  | _, _ =>
    if info = 24 ∧ n < 32 then throw "a simple value in the wrong form"
    return if info = 20 ∨ info = 21 then .boolean (info = 21) else .other

/-- ENC-3. -/
def parse (data : ByteArray) : Except String Item := do
  let (found, offset) ← item 16 data 0
  if offset < data.size then throw "bytes follow the item"
  return found

namespace Item

def string (s : String) : Item := .text s.toUTF8

def object (members : List (String × Item)) : Item :=
  .map (members.map fun (key, value) => (string key, value))

def asInteger (least : Nat := 0) : Item → Except String Nat
  | .unsigned n => if least ≤ n ∧ n < 2 ^ 53 then pure n else throw "an integer is out of range"
  | _ => throw "expected an unsigned integer"

def asBytes : Item → Except String ByteArray
  | .bytes content => pure content
  | _ => throw "expected bytes"

/-- Reads exactly `size` bytes, as one number. -/
def asFixed (size : Nat) (item : Item) : Except String Nat := do
  let content ← item.asBytes
  if content.size = size then pure (toNumber content) else throw s!"expected {size} bytes"

def asText : Item → Except String String
  | .text content => (String.fromUTF8? content).elim (throw "text is not UTF-8") pure
  | _ => throw "expected text"

def asBoolean : Item → Except String Bool
  | .boolean b => pure b
  | _ => throw "expected a boolean"

def asArray : Item → Except String (List Item)
  | .array items => pure items
  | _ => throw "expected an array"

def member? (name : String) : Item → Option Item
  | .map members => members.lookup (string name)
  | _ => none

/-- ENC-2, ENC-3: reads a map that SPEC.md defines, and gives the function that finds a member.
A missing member is its default if it has one, and otherwise of no type that ENC-4 accepts. -/
def asMap (item : Item) (defaults : List (String × Item) := []) :
    Except String (String → Item) := do
  let .map members := item | throw "expected a map"
  let keys := members.map (·.1)
  for key in keys do
    unless key matches .unsigned _ | .negative _ do discard key.asText
  if keys.eraseDups.length < keys.length then throw "a key is repeated"
  return fun name => (item.member? name <|> defaults.lookup name).getD .other

private def head (major n : Nat) : ByteArray :=
  let form (info size : Nat) := toBytes 1 (32 * major + info) ++ toBytes size n
  if n < 24 then form n 0 else if n < 2 ^ 8 then form 24 1 else if n < 2 ^ 16 then form 25 2
  else if n < 2 ^ 32 then form 26 4 else form 27 8

/-- ENC-1. -/
partial def encode : Item → ByteArray
  | .unsigned n => head 0 n
  | .negative n => head 1 n
  | .bytes content => head 2 content.size ++ content
  | .text content => head 3 content.size ++ content
  | .array items => items.foldl (· ++ ·.encode) (head 4 items.length)
  | .map members =>
    members.map (fun (key, value) => (key.encode, value.encode))
      |>.mergeSort (fun a b => a.1.toList ≤ b.1.toList)
      |>.foldl (fun out (key, value) => out ++ key ++ value) (head 5 members.length)
  | .boolean b => head 7 (20 + b.toNat)
  | .other => head 7 22

end Item

end Adapter
