package figure

import (
	"errors"
	"fmt"
	"math"
)

const tolerance = 0.10

// Compare fails if a counted figure has grown by more than a tenth and more than its noise, or
// if either set lacks one that the other has.
func Compare(base, head Set) error {
	errs := []error{base.Check(), head.Check()}
	for _, was := range base {
		now, ok := head.Find(was.Cell)
		allowed := max(math.Abs(was.Value)*tolerance, was.Noise)
		switch {
		case !ok:
			errs = append(errs, fmt.Errorf("%v is missing", was.Cell))
		case was.Unit.counted() && now.Value-was.Value > allowed:
			errs = append(errs, fmt.Errorf("%v has grown from %s to %s %s", was.Cell, was.Text(), now.Text(), was.Unit))
		}
	}
	for _, now := range head {
		if _, ok := base.Find(now.Cell); !ok {
			errs = append(errs, fmt.Errorf("%v is missing from the base", now.Cell))
		}
	}
	return errors.Join(errs...)
}

// Within fails unless each cell has a figure that is at most its limit. A cost of no instructions
// means that the measurement went wrong.
func (s Set) Within(limits map[Cell]float64) error {
	var errs []error
	for cell, limit := range limits {
		switch f, ok := s.Find(cell); {
		case !ok:
			errs = append(errs, fmt.Errorf("%v is missing", cell))
		case f.Value > limit:
			errs = append(errs, fmt.Errorf("%v is %s %s, over its budget of %v", cell, f.Text(), f.Unit, limit))
		case f.Value <= 0 && f.Unit == Instructions:
			errs = append(errs, fmt.Errorf("%v is %s %s, which cannot be", cell, f.Text(), f.Unit))
		}
	}
	return errors.Join(errs...)
}
