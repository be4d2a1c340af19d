// The five messages of SPEC.md, annex B, composed from compact-encoding's own
// codecs. A record has the members of the JSON form (ENC-6).

import c from 'compact-encoding'

export const protocol = 'hiverelay-signed-directory'

const asText = (codec, base) => ({
  preencode: (state, text) => codec.preencode(state, Buffer.from(text, base)),
  encode: (state, text) => codec.encode(state, Buffer.from(text, base)),
  decode: (state) => codec.decode(state).toString(base)
})

function struct (members) {
  const fields = Object.entries(members)
  return {
    preencode: (state, value) => fields.forEach(([name, codec]) => codec.preencode(state, value[name])),
    encode: (state, value) => fields.forEach(([name, codec]) => codec.encode(state, value[name])),
    decode: (state) => Object.fromEntries(fields.map(([name, codec]) => [name, codec.decode(state)]))
  }
}

const record = struct({
  authorPubkey: asText(c.fixed32, 'hex'),
  timestamp: c.uint,
  payload: asText(c.buffer, 'base64'),
  signature: asText(c.fixed64, 'hex')
})

export const encodings = [
  struct({ code: c.uint, text: c.string }),
  struct({ records: c.array(record) }),
  struct({ record }),
  struct({ record }),
  struct({ since: c.uint })
]
