// The functions of libsodium that Sodium.lean declares. Every argument is borrowed.
#include <lean/lean.h>
#include <sodium.h>

#define BYTES(array) lean_sarray_cptr(array)
#define SIZE(array) lean_sarray_size(array)

__attribute__((constructor)) static void start(void) {
  if (sodium_init() < 0) lean_internal_panic("libsodium could not start");
}

static lean_obj_res new_bytes(size_t size) { return lean_alloc_sarray(1, size, size); }

// Returns the first `size` of the bytes as an Option, which is none after a failure.
static lean_obj_res optional(int failed, lean_obj_arg bytes, size_t size) {
  if (failed) {
    lean_dec(bytes);
    return lean_box(0);
  }
  lean_sarray_set_size(bytes, size);
  lean_object *some = lean_alloc_ctor(1, 1, 0);
  lean_ctor_set(some, 0, bytes);
  return some;
}

lean_obj_res adapter_sha256(b_lean_obj_arg data) {
  lean_object *hash = new_bytes(crypto_hash_sha256_BYTES);
  crypto_hash_sha256(BYTES(hash), BYTES(data), SIZE(data));
  return hash;
}

uint8_t adapter_verify(b_lean_obj_arg key, b_lean_obj_arg message, b_lean_obj_arg signature) {
  return SIZE(key) == crypto_sign_PUBLICKEYBYTES && SIZE(signature) == crypto_sign_BYTES &&
         crypto_sign_verify_detached(BYTES(signature), BYTES(message), SIZE(message), BYTES(key)) == 0;
}

lean_obj_res adapter_public_key(b_lean_obj_arg seed) {
  unsigned char secret[crypto_sign_SECRETKEYBYTES];
  lean_object *key = new_bytes(crypto_sign_PUBLICKEYBYTES);
  int failed = SIZE(seed) != crypto_sign_SEEDBYTES || crypto_sign_seed_keypair(BYTES(key), secret, BYTES(seed));
  return optional(failed, key, SIZE(key));
}

lean_obj_res adapter_sign(b_lean_obj_arg seed, b_lean_obj_arg message) {
  unsigned char key[crypto_sign_PUBLICKEYBYTES], secret[crypto_sign_SECRETKEYBYTES];
  lean_object *signature = new_bytes(crypto_sign_BYTES);
  int failed = SIZE(seed) != crypto_sign_SEEDBYTES || crypto_sign_seed_keypair(key, secret, BYTES(seed)) ||
               crypto_sign_detached(BYTES(signature), NULL, BYTES(message), SIZE(message), secret);
  return optional(failed, signature, SIZE(signature));
}

lean_obj_res adapter_to_hex(b_lean_obj_arg data) {
  size_t length = 2 * SIZE(data);
  lean_object *text = lean_alloc_string(length + 1, length + 1, length);
  sodium_bin2hex((char *)lean_string_cstr(text), length + 1, BYTES(data), SIZE(data));
  return text;
}

lean_obj_res adapter_from_hex(b_lean_obj_arg text) {
  size_t length = lean_string_size(text) - 1, size = 0;
  lean_object *bytes = new_bytes(length);
  int failed = sodium_hex2bin(BYTES(bytes), length, lean_string_cstr(text), length, NULL, &size, NULL);
  return optional(failed, bytes, size);
}

lean_obj_res adapter_from_base64(b_lean_obj_arg text, uint8_t url_safe, uint8_t padded) {
  static const int variants[2][2] = {
      {sodium_base64_VARIANT_ORIGINAL_NO_PADDING, sodium_base64_VARIANT_ORIGINAL},
      {sodium_base64_VARIANT_URLSAFE_NO_PADDING, sodium_base64_VARIANT_URLSAFE},
  };
  size_t length = lean_string_size(text) - 1, size = 0;
  lean_object *bytes = new_bytes(length);
  int failed = sodium_base642bin(BYTES(bytes), length, lean_string_cstr(text), length, NULL, &size, NULL,
                                 variants[url_safe][padded]);
  return optional(failed, bytes, size);
}
