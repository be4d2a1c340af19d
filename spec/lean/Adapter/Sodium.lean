import Directory.Record

/-! # Hashing, signatures, hex and base64, from libsodium by way of `sodium.c` -/

namespace Adapter
open Directory

@[extern "adapter_sha256"] opaque sha256 (data : @& ByteArray) : ByteArray

/-- libsodium's rule is REC-4 and REC-5. -/
@[extern "adapter_verify"] opaque ed25519Verify (key message signature : @& ByteArray) : Bool

@[extern "adapter_public_key"] opaque ed25519PublicKey (seed : @& ByteArray) : Option ByteArray

@[extern "adapter_sign"] opaque ed25519Sign (seed message : @& ByteArray) : Option ByteArray

@[extern "adapter_to_hex"] opaque toHex (data : @& ByteArray) : String

@[extern "adapter_from_hex"] opaque fromHex (text : @& String) : Option ByteArray

@[extern "adapter_from_base64"]
opaque fromBase64 (text : @& String) (urlSafe padded : Bool) : Option ByteArray

/-- Reads bytes as a number, most significant first. -/
def toNumber (bytes : ByteArray) : Nat := bytes.foldl (fun n b => n <<< 8 + b.toNat) 0

/-- Writes a number in `size` bytes, most significant first. -/
def toBytes (size n : Nat) : ByteArray :=
  ⟨.ofFn (n := size) fun i => (n >>> (8 * (size - 1 - i))).toUInt8⟩

/-- REC-2. -/
def digestBytes (r : Record) : ByteArray :=
  sha256 (toBytes 32 r.author ++ ⟨(toBytes 8 r.timestamp).data.reverse⟩ ++ r.payload)

instance : Crypto where
  digest r := toNumber (digestBytes r)
  verify r := ed25519Verify (toBytes 32 r.author) (digestBytes r) (toBytes 64 r.signature)

end Adapter
