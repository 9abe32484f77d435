package text

import (
	"encoding/json"
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"
)

func TestWords(t *testing.T) {
	if got, want := Words([]string{"sh", "-c", "a b", "", "é", "\x1b[2J"}), `sh -c "a b" "" é "\x1b[2J"`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestHead(t *testing.T) {
	for s, want := range map[string]string{"abcd": "abcd", "abcde": "abcd", "a😀": "a", "éé\xff": "éé", "\x80\x80\x80\x80\x80": "\x80\x80\x80\x80"} {
		if got := Head(s, 4); got != want {
			t.Errorf("%q: got %q, want %q", s, got, want)
		}
	}
}

// FuzzEscaping checks that no output can act on a terminal, and that each still tells what the input was.
func FuzzEscaping(f *testing.F) {
	for _, seed := range []string{"/plain path", "a\nb", "\x1b]0;x\a", "\xff", "\u009b31m", "\u202egpj", `"quoted"`, "\x7f", "\U000e0041"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, s string) {
		safe := Safe(s)
		if unquoted, _ := strconv.Unquote(safe); strings.ContainsFunc(safe, unprintable) || !utf8.ValidString(safe) || safe != s && unquoted != s {
			t.Errorf("Safe(%q) is %q", s, safe)
		}

		encoded, err := json.Marshal(Exact(s))
		if err != nil {
			t.Fatal(err)
		}
		var decoded string
		encoded = JSON(encoded)
		if err := json.Unmarshal(encoded, &decoded); err != nil || decoded != Exact(s) || strings.ContainsFunc(string(encoded), unprintable) {
			t.Errorf("%q was encoded as %q: %v", s, encoded, err)
		}
	})
}
