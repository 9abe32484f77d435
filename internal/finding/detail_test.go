package finding

import "testing"

func TestOpenFlagsSurviveTheirNames(t *testing.T) {
	for flags := range AllFlags + 1 {
		if got, err := ParseOpenFlags(flags.Names()); got != flags || err != nil {
			t.Errorf("%q gave %v, %v; want %v", flags.Names(), got, err, flags)
		}
	}
	if _, err := ParseOpenFlags([]string{"read", "READ"}); err == nil {
		t.Error("a name that is no flag was taken")
	}
}
