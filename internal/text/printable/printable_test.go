package printable

import "testing"

func TestCut(t *testing.T) {
	for in, want := range map[string]string{
		"æbler 苹果":      "æbler 苹果",
		"\x1b[2J\r\n":   `\x1b[2J\r\n`,
		"a\u009b\u202e": `a\u009b\u202e`,
		"\xff\u2028":    `\xff\u2028`,
		"123456789":     "12345678…",
	} {
		if got := Cut(in, 8); got != want {
			t.Errorf("Cut(%q) = %q, want %q", in, got, want)
		}
	}
}
