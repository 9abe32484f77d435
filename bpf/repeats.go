package bpf

import (
	"errors"
	"slices"
)

// Operation identifies any operation but an exec, under one binding. Equal operations have the
// same target and verdict.
type Operation struct{ key cRepeatKey }

// Binding returns the binding under which the operation was judged.
func (o Operation) Binding() Binding { return Binding(o.key.Binding) }

// Stream returns the kind of operation.
func (o Operation) Stream() Stream { return Stream(o.key.Stream) }

// Repeats calls visit with the number of times that each operation has recurred since its event.
// The counts only grow: reading them takes nothing away.
func (k *Kernel) Repeats(visit func(Operation, uint64)) error {
	return each(k.maps.Maps["repeats"], func(key cRepeatKey, count uint64) { visit(Operation{key}, count) })
}

// Retire frees the repeat counts of bindings. Call it once they are out of force and the counts
// have been read for the last time.
func (k *Kernel) Retire(bindings ...Binding) error {
	var errs []error
	err := k.Repeats(func(op Operation, _ uint64) {
		if slices.Contains(bindings, op.Binding()) {
			errs = append(errs, remove(k.maps.Maps["repeats"], op.key))
		}
	})
	return errors.Join(append(errs, err)...)
}
