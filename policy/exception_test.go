package policy

import (
	"errors"
	"maps"
	"strings"
	"testing"
	"time"
)

const validException = `{name: a, behavior: open, values: [/etc/a], reason: r, expires: "2030-01-01T13:00:00+01:00"}`

func excepting(exceptions ...string) string {
	return withSpec("behaviors: [{open: {deny: {values: [/etc/**]}}}], exceptions: [" + strings.Join(exceptions, ",") + "]")
}

func TestExceptionsAreCompiledAndChosen(t *testing.T) {
	other := strings.NewReplacer("name: a", "name: b", "T13", " 13", "open", "network", "/etc/a", "192.0.2.1").Replace(validException)
	got, err := Compile(objectOf(t, excepting(validException, other)))
	if err != nil {
		t.Fatal(err)
	}
	if chosen := got.Excepting([]string{"b"}); len(chosen.Open.Excepted()) != 0 || len(chosen.Network.Excepted()) != 1 {
		t.Errorf("with b alone: %+v", chosen)
	}
	if want := (map[string]time.Time{"a": noon(), "b": noon()}); !maps.Equal(got.Exceptions(), want) || got.Open.Excepted()[0] != (Path{Exact, "/etc/a"}) {
		t.Errorf("got %v, %v", got.Exceptions(), got.Open.Except)
	}
	if len(got.Warnings) != 1 || got.Warnings[0].Field != "spec.exceptions[1]" || got.Network.Active() {
		t.Errorf("an exception to no rule: %v", got.Warnings)
	}
}

func TestAMistakeInAnExceptionRefusesThePolicy(t *testing.T) {
	const expires = "2030-01-01T13:00:00+01:00"
	for _, tc := range []struct{ old, with, field, message string }{
		{"name: a", "name: first", "name", "an earlier exception"},
		{"name: a", "name: A b", "name", "is not a name"},
		{"name: a", "name: a, podSelector: {matchLabels: {a b: c}}", "podSelector.matchLabels", "is not valid"},
		{"open", "file", "behavior", "is not a behavior"},
		{"/etc/a", "", "values", "is missing"},
		{"/etc/a", "a", "values[0]", "relative path"},
		{"/etc/a", "'*'", "values", `"/**" is every path`},
		{"reason: r", "reason: ' '", "reason", "is missing"},
		{expires, "", "expires", "is missing"},
		{expires, "2030-01-01", "expires", `write "2030-01-01T00:00:00Z"`},
		{expires, "2030-01-01T13:00:00", "expires", "with its zone"},
		{expires, "2030-02-30T13:00:00Z", "expires", "is not a time"},
	} {
		first := strings.Replace(validException, "name: a", "name: first", 1)
		_, err := Compile(objectOf(t, excepting(first, strings.Replace(validException, tc.old, tc.with, 1))))
		got, _ := errors.AsType[FieldErrors](err)
		if len(got) != 1 || got[0].Field != "spec.exceptions[1]."+tc.field || !strings.Contains(got[0].Message, tc.message) {
			t.Errorf("%s: got %v, want %q at %s", tc.with, err, tc.message, tc.field)
		}
	}
}
