package figure

import (
	"encoding/xml"
	"math"
	"slices"
	"strings"
	"testing"
)

func sample() (s Set) {
	s = s.With("Cost", "lsm", "Open", 1300, Instructions)
	s = s.With("Cost", "lsm", "Outside", 200, Instructions)
	s[1].Noise = 60
	s = s.With("Cost", "a|<b>", "Open", -123456, Instructions)
	s = s.With("Go", "decode", "Time", 100, Nanoseconds)
	s = s.With("Go", "decode", "Allocations", 0, Allocations)
	return s
}

func changed(i int, value float64) Set {
	s := sample()
	s[i].Value = value
	return s
}

func expect(t *testing.T, err error, want string) {
	t.Helper()
	if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
		t.Errorf("got the error %v, want %q", err, want)
	}
}

func TestCompare(t *testing.T) {
	for name, tc := range map[string]struct {
		base, head Set
		want       string
	}{
		"the same":           {sample(), sample(), ""},
		"a tenth more":       {sample(), changed(0, 1430), ""},
		"more than that":     {sample(), changed(0, 1431), "Cost: lsm: Open has grown from 1,300 to 1,431 instructions"},
		"noise":              {sample(), changed(1, 250), ""},
		"more than noise":    {sample(), changed(1, 261), "has grown"},
		"slower":             {sample(), changed(3, 900), ""},
		"a first allocation": {sample(), changed(4, 1), "from 0 to 1 allocations"},
		"a figure has gone":  {sample(), sample()[:3], "Go: decode: Time is missing"},
		"the base lacks one": {sample()[1:], sample(), "missing from the base"},
		"no figures at all":  {nil, nil, "nothing was measured"},
		"no number":          {sample(), changed(0, math.NaN()), "is NaN"},
		"twice":              {sample(), append(sample(), sample()[0]), "given twice"},
	} {
		t.Run(name, func(t *testing.T) { expect(t, Compare(tc.base, tc.head), tc.want) })
	}
}

func TestWithin(t *testing.T) {
	s := sample()
	expect(t, s.Within(map[Cell]float64{s[0].Cell: 1300, s[4].Cell: 0}), "")
	expect(t, s.Within(map[Cell]float64{s[0].Cell: 1299}), "over its budget")
	expect(t, s.Within(map[Cell]float64{s[2].Cell: 1}), "cannot be")
	expect(t, s.Within(map[Cell]float64{{Table: "Other"}: 1}), "missing")
}

func TestMarkdown(t *testing.T) {
	const want = `### Cost

| | Open | Outside |
| --- | --: | --: |
| lsm | 1,300 | 200 |
| a\|\<b> | -123,456 | |

### Go

| | Time, ns | Allocations |
| --- | --: | --: |
| decode | 100 | 0 |

`
	if got := sample().Markdown(); got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

func TestSVG(t *testing.T) {
	var plot struct {
		Texts []string `xml:"text"`
		Bars  []struct {
			Width string `xml:"width,attr"`
		} `xml:"rect"`
	}
	s := sample()
	s = s.With("Cost", "half", "Open", 650, Instructions)
	if err := xml.Unmarshal([]byte(s.SVG("Cost")), &plot); err != nil {
		t.Fatal(err)
	}
	var widths []string
	for _, bar := range plot.Bars[1:] {
		widths = append(widths, bar.Width)
	}
	if !slices.Equal(widths, []string{"380", "0", "190", "380"}) || !slices.Contains(plot.Texts, "a|<b>") {
		t.Errorf("got the bars %q and the texts %q", widths, plot.Texts)
	}
}
