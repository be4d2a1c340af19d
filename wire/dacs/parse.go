package dacs

import (
	"bytes"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// Object is a parsed JSON object. Its values are nil, bool, float64, string,
// []any and Object.
type Object = map[string]any

// maxNesting keeps recursion shallow. No artifact comes near it.
const maxNesting = 512

// Parse reads one JSON value. Unlike encoding/json it refuses whatever two
// readers could understand differently: a repeated member name, invalid UTF-8,
// an unpaired surrogate and a number that overflows binary64. It also refuses
// more than 512 nested containers.
func Parse(text []byte) (any, error) {
	p := parser{text: text}
	v, err := p.value(0)
	if err != nil {
		return nil, err
	}
	p.peek()
	if p.at < len(text) {
		return nil, p.fail("text after the value")
	}
	return v, nil
}

type parser struct {
	text []byte
	at   int
}

func (p *parser) fail(what string) error {
	if p.at >= len(p.text) {
		what = "the text ends too soon"
	}
	return fmt.Errorf("invalid JSON on line %d, at %.12q: %s", 1+bytes.Count(p.text[:p.at], []byte("\n")), p.text[p.at:], what)
}

// peek skips white space and returns the next byte, or 0 at the end.
func (p *parser) peek() byte {
	for ; p.at < len(p.text); p.at++ {
		if c := p.text[p.at]; c != ' ' && c != '\t' && c != '\n' && c != '\r' {
			return c
		}
	}
	return 0
}

// take consumes s if it comes next.
func (p *parser) take(s string) bool {
	if end := p.at + len(s); end <= len(p.text) && string(p.text[p.at:end]) == s {
		p.at = end
		return true
	}
	return false
}

func (p *parser) value(depth int) (any, error) {
	switch c := p.peek(); {
	case (c == '{' || c == '[') && depth == maxNesting:
		return nil, p.fail("nested too deeply")
	case p.take("{"):
		return p.object(depth + 1)
	case p.take("["):
		return p.array(depth + 1)
	case p.take(`"`):
		return p.string()
	case c == '-' || '0' <= c && c <= '9':
		return p.number()
	case p.take("true"):
		return true, nil
	case p.take("false"):
		return false, nil
	case p.take("null"):
		return nil, nil
	}
	return nil, p.fail("expected a value")
}

// punct consumes the punctuation s if only white space precedes it.
func (p *parser) punct(s string) bool {
	p.peek()
	return p.take(s)
}

func (p *parser) object(depth int) (any, error) {
	o := Object{}
	for !p.punct("}") {
		if len(o) > 0 && !p.punct(",") {
			return nil, p.fail("expected , or }")
		}
		if !p.punct(`"`) {
			return nil, p.fail("expected a member name in double quotes")
		}
		name, err := p.string()
		if err != nil {
			return nil, err
		}
		if _, repeated := o[name]; repeated {
			return nil, p.fail(fmt.Sprintf("repeated member name %.40q", name))
		}
		if !p.punct(":") {
			return nil, p.fail("expected :")
		}
		if o[name], err = p.value(depth); err != nil {
			return nil, err
		}
	}
	return o, nil
}

func (p *parser) array(depth int) (any, error) {
	a := []any{}
	for !p.punct("]") {
		if len(a) > 0 && !p.punct(",") {
			return nil, p.fail("expected , or ]")
		}
		v, err := p.value(depth)
		if err != nil {
			return nil, err
		}
		a = append(a, v)
	}
	return a, nil
}

func (p *parser) digits() bool {
	start := p.at
	for p.at < len(p.text) && '0' <= p.text[p.at] && p.text[p.at] <= '9' {
		p.at++
	}
	return p.at > start
}

func (p *parser) number() (any, error) {
	start := p.at
	p.take("-")
	ok := p.take("0") || p.digits()
	if ok && p.take(".") {
		ok = p.digits()
	}
	if ok && (p.take("e") || p.take("E")) {
		_ = p.take("+") || p.take("-")
		ok = p.digits()
	}
	if !ok {
		return nil, p.fail("expected a digit")
	}
	f, err := strconv.ParseFloat(string(p.text[start:p.at]), 64)
	if err != nil {
		p.at = start
		return nil, p.fail("number out of range")
	}
	return f, nil
}

// string reads what follows an opening quote.
func (p *parser) string() (string, error) {
	var unescaped []byte
	start := p.at
	for p.at < len(p.text) {
		switch c := p.text[p.at]; {
		case c == '"':
			run := p.text[start:p.at]
			p.at++
			if unescaped == nil {
				return string(run), nil
			}
			return string(append(unescaped, run...)), nil
		case c == '\\':
			unescaped = append(unescaped, p.text[start:p.at]...)
			r, err := p.escape()
			if err != nil {
				return "", err
			}
			unescaped, start = utf8.AppendRune(unescaped, r), p.at
		case c < ' ':
			return "", p.fail("control character in a string")
		case c < utf8.RuneSelf:
			p.at++
		default:
			r, size := utf8.DecodeRune(p.text[p.at:])
			if r == utf8.RuneError && size == 1 {
				return "", p.fail("not UTF-8")
			}
			p.at += size
		}
	}
	return "", p.fail("unterminated string")
}

func (p *parser) escape() (rune, error) {
	if p.at+1 < len(p.text) {
		if i := strings.IndexByte(`"\/bfnrt`, p.text[p.at+1]); i >= 0 {
			p.at += 2
			return rune("\"\\/\b\f\n\r\t"[i]), nil
		}
	}
	r, ok := p.codeUnit()
	if !ok {
		return 0, p.fail("invalid escape")
	}
	if utf16.IsSurrogate(r) {
		low, _ := p.codeUnit()
		if r = utf16.DecodeRune(r, low); r == utf8.RuneError {
			return 0, p.fail("unpaired surrogate")
		}
	}
	return r, nil
}

func (p *parser) codeUnit() (rune, bool) {
	if p.at+6 > len(p.text) || !p.take(`\u`) {
		return 0, false
	}
	n, err := strconv.ParseUint(string(p.text[p.at:p.at+4]), 16, 16)
	if err != nil {
		return 0, false
	}
	p.at += 4
	return rune(n), true
}
