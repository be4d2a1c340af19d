// Package textfile reads text as editors and shells save it: UTF-8, with or
// without a byte order mark, or UTF-16 as PowerShell writes it.
package textfile

import (
	"bufio"
	"bytes"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// NewReader returns r's text as UTF-8 without a byte order mark. UTF-16 that
// lacks its mark is known by an ASCII first character. Other bytes pass as they
// are.
func NewReader(r io.Reader) io.Reader {
	buffered := bufio.NewReader(r)
	head, _ := buffered.Peek(2)
	var fallback transform.Transformer = transform.Nop
	if len(head) == 2 && head[0] != 0 && head[1] == 0 {
		fallback = unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM).NewDecoder()
	} else if len(head) == 2 && head[0] == 0 && head[1] != 0 {
		fallback = unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM).NewDecoder()
	}
	return transform.NewReader(buffered, unicode.BOMOverride(fallback))
}

// Decode is NewReader for text that is already in memory.
func Decode(data []byte) []byte {
	if len(data) < 2 || data[0] != 0 && data[0] < 0xef && data[1] != 0 {
		return data
	}
	text, _ := io.ReadAll(NewReader(bytes.NewReader(data))) // The decoders replace what they cannot read.
	return text
}
