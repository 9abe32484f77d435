// Package text renders strings that workloads and users control, so that no output interprets them.
package text

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// Safe returns s if it is plain printable text, and s as a quoted Go string otherwise.
// Different strings never give the same result, and strconv.Unquote undoes the quoting.
func Safe(s string) string {
	if utf8.ValidString(s) && !strings.HasPrefix(s, `"`) && !strings.ContainsFunc(s, unprintable) {
		return s
	}
	return strconv.Quote(s)
}

// Exact returns s if JSON can carry it, which is when it is UTF-8. Otherwise it quotes as Safe does,
// since an encoder would replace the bytes and make different paths look alike.
func Exact(s string) string {
	if utf8.ValidString(s) {
		return s
	}
	return strconv.Quote(s)
}

// Original undoes Exact.
func Original(s string) string {
	if unquoted, err := strconv.Unquote(s); err == nil && s[0] == '"' && !utf8.ValidString(unquoted) {
		return unquoted
	}
	return s
}

// Shown is Safe for text that has been through Exact.
func Shown(s string) string { return Safe(Original(s)) }

// Head returns at most size bytes from the start of s, and never a part of a character.
func Head(s string, size int) string {
	if len(s) <= size {
		return s
	}
	for end := size; end >= 0 && end > size-utf8.UTFMax; end-- {
		if utf8.RuneStart(s[end]) {
			return s[:end]
		}
	}
	return s[:size]
}

// Words renders a command line on one line, quoting each word whose bounds would be unclear.
func Words(words []string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		if word == "" || strings.Contains(word, " ") {
			quoted[i] = strconv.Quote(word)
		} else {
			quoted[i] = Safe(word)
		}
	}
	return strings.Join(quoted, " ")
}

func unprintable(r rune) bool { return !strconv.IsPrint(r) }

// JSON writes the characters that an encoder leaves alone, and that a terminal would act on, as \u escapes.
// If there are none, it returns its argument.
func JSON(encoded []byte) []byte {
	if !slices.ContainsFunc(encoded, func(c byte) bool { return c > '~' || c < ' ' && c != '\n' }) {
		return encoded
	}
	escaped := make([]byte, 0, len(encoded))
	for _, r := range string(encoded) {
		if r == '\n' || !unprintable(r) {
			escaped = utf8.AppendRune(escaped, r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			escaped = fmt.Appendf(escaped, `\u%04x`, unit)
		}
	}
	return escaped
}

// Lines makes each line of a message safe, and keeps the breaks between them.
func Lines(message string) string {
	lines := strings.Split(strings.ReplaceAll(message, "\t", "  "), "\n")
	for i, line := range lines {
		lines[i] = Safe(line)
	}
	return strings.Join(lines, "\n")
}
