// Package figure holds the benchmark's results, and writes and compares them.
package figure

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
)

// Unit is what a figure is given in.
type Unit string

// These are counted, and so do not depend on the machine or on what else it does.
const (
	Instructions Unit = "instructions"
	Allocations  Unit = "allocations"
	Events       Unit = "events"
)

// These do.
const (
	Nanoseconds Unit = "ns"
	Ratio       Unit = "×"
	Percent     Unit = "%"
	Mebibytes   Unit = "MiB"
	PerSecond   Unit = "a second"
	PerMinute   Unit = "a minute"
	Series      Unit = "series"
)

func (u Unit) counted() bool { return u == Instructions || u == Allocations || u == Events }

// Cell is the place of a figure.
type Cell struct {
	Table  string `json:"table"`
	Row    string `json:"row"`
	Column string `json:"column"`
}

func (c Cell) String() string { return c.Table + ": " + c.Row + ": " + c.Column }

// Figure is one measurement.
type Figure struct {
	Cell
	Value float64 `json:"value"`
	Unit  Unit    `json:"unit"`
	// Noise is how far a count moves from run to run, if it does.
	Noise float64 `json:"noise,omitempty"`
}

// Text is the value, with as many digits as mean something.
func (f Figure) Text() string {
	switch f.Unit {
	case Ratio, Percent:
		return strconv.FormatFloat(f.Value, 'f', 2, 64)
	case Mebibytes:
		return strconv.FormatFloat(f.Value, 'f', 1, 64)
	default:
	}
	digits := strconv.FormatFloat(math.Round(f.Value), 'f', 0, 64)
	for at := len(digits) - 3; at > 0 && digits[at-1] != '-'; at -= 3 {
		digits = digits[:at] + "," + digits[at:]
	}
	return digits
}

// Set is figures in the order in which they are shown.
type Set []Figure

// With appends a figure.
func (s Set) With(table, row, column string, value float64, unit Unit) Set {
	return append(s, Figure{Cell: Cell{table, row, column}, Value: value, Unit: unit})
}

// Find returns the figure in a cell.
func (s Set) Find(cell Cell) (Figure, bool) {
	i := slices.IndexFunc(s, func(f Figure) bool { return f.Cell == cell })
	if i < 0 {
		return Figure{}, false
	}
	return s[i], true
}

// Check fails if there is no figure, or one that is no number or is given twice.
func (s Set) Check() error {
	if len(s) == 0 {
		return errors.New("nothing was measured")
	}
	var errs []error
	seen := map[Cell]bool{}
	for _, f := range s {
		if math.IsNaN(f.Value) || math.IsInf(f.Value, 0) {
			errs = append(errs, fmt.Errorf("%v is %v", f.Cell, f.Value))
		}
		if seen[f.Cell] {
			errs = append(errs, fmt.Errorf("%v is given twice", f.Cell))
		}
		seen[f.Cell] = true
	}
	return errors.Join(errs...)
}

// Tables returns their titles.
func (s Set) Tables() []string {
	return s.distinct(func(f Figure) string { return f.Table })
}

func (s Set) table(title string) (figures Set, rows, columns []string) {
	figures = slices.DeleteFunc(slices.Clone(s), func(f Figure) bool { return f.Table != title })
	return figures, figures.distinct(func(f Figure) string { return f.Row }), figures.distinct(func(f Figure) string { return f.Column })
}

func (s Set) distinct(of func(Figure) string) (names []string) {
	for _, f := range s {
		if !slices.Contains(names, of(f)) {
			names = append(names, of(f))
		}
	}
	return names
}

// heading names a column and its unit.
func (s Set) heading(column string) string {
	unit := s[slices.IndexFunc(s, func(f Figure) bool { return f.Column == column })].Unit
	if unit.counted() || unit == Series || unit == Ratio {
		return column
	}
	return column + ", " + string(unit)
}
