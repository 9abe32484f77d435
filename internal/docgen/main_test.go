package main

import (
	"strings"
	"testing"

	"github.com/sightline-runtime/sightline/internal/generator"
)

func TestCommittedFilesAreCurrent(t *testing.T) {
	if err := generator.Check("../..", generate); err != nil {
		t.Error(err)
	}
}

func TestAValueMustBeDescribed(t *testing.T) {
	for source, want := range map[string]string{
		"- a\n":                                "not a mapping",
		"group:\n  bare: 1\n":                  "line 2: group.bare needs a comment",
		"# Some.\nlist: []\n":                  "line 2: list needs a comment, and a @type",
		"# Some.\n# @type []Colour\nall: []\n": `all: unknown @type "[]Colour"`,
	} {
		values, err := readValues([]byte(source))
		if err == nil {
			_, err = valuesSchema(values)
		}
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gives %v, want %q", source, err, want)
		}
	}
}
