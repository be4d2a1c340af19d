package main

// Bugs in records and their encodings.
func init() {
	add([]mutant{
		// Records and settings.
		{"timestamp-zero", "REC-1", "wire/decode.go", "m.Timestamp, 1)", "m.Timestamp, 0)", vectors},
		{"big-endian-digest", "REC-2", "wire/record.go", "binary.LittleEndian", "binary.BigEndian", vectors},
		{"signs-the-payload", "REC-3", "wire/record.go", "ed25519.Sign(key, digest[:])", "ed25519.Sign(key, append(digest[:0], payload...))", vectors},
		{"small-order-key", "REC-4", "wire/record.go", "!forbiddenPoint(author) && ", "", vectors},
		{"small-order-r", "REC-4", "wire/record.go", "!forbiddenPoint([32]byte(signature[:32])) &&", "", vectors},
		{"sign-bit-not-cleared", "REC-4", "wire/record.go", "y[31] &= 0x7f", "", vectors},
		{"cofactored", "REC-5", "wire/record.go", "CofactorlessVerify: true", "CofactorlessVerify: false", vectors},
		{"setting-zero", "SET-1", "wire/settings.go", "setting.value < 1", "setting.value < 0", vectors},
		{"setting-one-too-high", "SET-1", "wire/settings.go", "setting.value > setting.most", "setting.value > setting.most+1", vectors},

		// Encodings.
		{"keys-unsorted", "ENC-1", "wire/encode.go", "o := cbor.CoreDetEncOptions()", "o := cbor.PreferredUnsortedEncOptions()", vectors},
		{"keys-ignore-case", "ENC-2", "wire/item.go", "cbor.FieldNameMatchingCaseSensitive", "cbor.FieldNameMatchingPreferCaseSensitive", vectors},
		{
			"unknown-member-refused", "ENC-2", "wire/item.go",
			"cbor.DecOptions{",
			"cbor.DecOptions{ExtraReturnErrors: cbor.ExtraDecErrorUnknownField,",
			vectors,
		},
		{"repeated-key", "ENC-3", "wire/item.go", "cbor.DupMapKeyEnforcedAPF", "cbor.DupMapKeyQuiet", vectors},
		{"indefinite-length", "ENC-3", "wire/item.go", "cbor.IndefLengthForbidden", "cbor.IndefLengthAllowed", vectors},
		{"tags", "ENC-3", "wire/item.go", "cbor.TagsForbidden", "cbor.TagsAllowed", vectors},
		{"nesting-17", "ENC-3", "wire/item.go", "MaxNestedLevels:   16", "MaxNestedLevels: 17", vectors},
		{"nesting-15", "ENC-3", "wire/item.go", "MaxNestedLevels:   16", "MaxNestedLevels: 15", vectors},
		{"integer-2-to-53", "ENC-4", "wire/item.go", "n > MaxInteger", "n > MaxInteger+1", vectors},
		{"long-key-cut", "ENC-4", "wire/item.go", "len(b) != len(into)", "len(b) < len(into)", vectors},
		{"null-is-absent", "ENC-4", "wire/item.go", "if it == nil {\n\t\treturn 0", "if it == nil || it[0] == 0xf6 {\n\t\treturn 0", vectors},
		{
			"record-fields-swapped", "ENC-5", "wire/encode.go",
			"r.Author[:], r.Timestamp, r.Payload, r.Signature[:]",
			"r.Author[:], r.Timestamp, r.Signature[:], r.Payload",
			vectors,
		},
		{"upper-case-hex", "ENC-6", "wire/json.go", "hex.EncodeToString(r.Signature[:])", "strings.ToUpper(hex.EncodeToString(r.Signature[:]))", vectors},
		{"repeated-json-member", "ENC-7", "wire/json.go", "members[m.Name]; seen", "members[m.Name]; seen && false", vectors},
		{"no-url-safe-base64", "ENC-7", "wire/json.go", "enc = base64.URLEncoding", "", vectors},

		// Messages.
		{"id-zero", "WS-1", "wire/decode.go", "m.ID, 1)", "m.ID, 0)", vectors},
		{"limit-not-read", "WS-2", "wire/decode.go", "r.Limit = d.optionalInteger", "_ = d.optionalInteger", vectors},
		{"now-zero-left-out", "WS-3", "wire/encode.go", "res.Now != 0 || res.ToleranceSeconds != 0", "res.Now != 0", vectors},
		{"malformed-loses-id", "WS-6", "wire/decode.go", "Request{ID: r.ID, Type: r.Type}", "Request{Type: r.Type}", vectors},
		{"cursor-of-129", "FEED-2", "wire/message.go", "len(text) > 128", "len(text) > 129", vectors},
		{"cursor-without-tilde", "FEED-2", "wire/message.go", `"._~-"`, `"._-"`, vectors},
	}...)
}
