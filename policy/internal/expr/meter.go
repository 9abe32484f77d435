package expr

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/google/cel-go/common/decls"
	"github.com/google/cel-go/common/functions"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
	"github.com/google/cel-go/interpreter"
)

const (
	// maxBytes bounds all the values that a policy's expressions make, those on the way included.
	maxBytes = 32 << 20
	// maxItems bounds one list, since CEL's cost tracker takes quadratic time over a comprehension.
	maxItems = 30_000
	// valueBytes is what any value counts for, besides its content.
	valueBytes = 16
)

// meter does what CEL's cost limit does not. That charges for a call only once it has returned, and
// charges next to nothing for doubling a list, so one line could still exhaust a node's memory.
type meter struct {
	functions   map[string]*decls.FunctionDecl
	used, limit int
}

func (m *meter) charge(bytes int) {
	if m.used += bytes; m.used > m.limit {
		abort("the policy's expressions handle more than the limit of %d MiB", m.limit>>20)
	}
}

// abort ends an evaluation as CEL's own limits do. An error value could be absorbed by ||.
func abort(format string, limit int) {
	panic(interpreter.EvalCancelledError{Cause: interpreter.ContextCancelled, Message: fmt.Sprintf(format, limit)})
}

// weigh charges for a value and all that it holds.
func (m *meter) weigh(value ref.Val) {
	m.charge(valueBytes)
	switch v := value.(type) {
	case types.String:
		m.charge(len(v))
	case types.Bytes:
		m.charge(len(v))
	case *types.Optional:
		if v.HasValue() {
			m.weigh(v.GetValue())
		}
	case traits.Mapper:
		for _, key := range items(v) {
			m.weigh(key)
			m.weigh(v.Get(key))
		}
	case traits.Lister:
		if size(v) > maxItems {
			abort("a list has more than the limit of %d items", maxItems)
		}
		for it := v.Iterator(); it.HasNext() == types.True; {
			m.weigh(it.Next())
		}
	}
}

// admit is applied to every value that is made.
func (m *meter) admit(value ref.Val) ref.Val {
	switch value.(type) {
	case traits.MutableLister, traits.MutableMapper:
		return value // a comprehension's result so far
	}
	m.weigh(value)
	if mapper, ok := value.(traits.Mapper); ok {
		return inOrder(mapper)
	}
	return value
}

// decorate keeps the kind of each step, which is what CEL's cost tracker goes by.
func (m *meter) decorate(step interpreter.InterpretableV2, result *types.Type) (interpreter.InterpretableV2, error) {
	switch s := step.(type) {
	case interpreter.InterpretableConst, interpreter.InterpretableAttribute:
		return step, nil
	case interpreter.InterpretableCall:
		guarded, err := m.guard(s)
		return meteredCall{guarded, m}, err
	case interpreter.InterpretableConstructor:
		return meteredConstructor{s, m}, nil
	}
	// A comprehension that makes a list has had each item admitted already.
	if result.Kind() == types.MapKind {
		return meteredStep{step, m}, nil
	}
	return step, nil
}

// guard charges beforehand for the functions whose work is the product of two sizes.
func (m *meter) guard(call interpreter.InterpretableCall) (interpreter.InterpretableCall, error) {
	estimate := estimator(call.Function())
	if estimate == nil {
		return call, nil
	}
	bindings, err := m.functions[call.Function()].Bindings()
	if err != nil {
		return nil, fmt.Errorf("bind %s: %w", call.Function(), err)
	}
	i := slices.IndexFunc(bindings, func(o *functions.Overload) bool { return o.Operator == cmp.Or(call.OverloadID(), call.Function()) })
	if i < 0 {
		return nil, fmt.Errorf("bind %s: no such overload", call.Function())
	}
	bound := bindings[i]
	// A call with a constant pattern would be replaced later, by one that is neither guarded nor metered.
	operands := slices.Clone(call.Args())
	if call.Function() == "findAll" {
		operands[1] = struct{ interpreter.InterpretableV2 }{operands[1]}
	}
	return interpreter.NewCall(call.ID(), call.Function(), call.OverloadID(), operands, func(args ...ref.Val) ref.Val {
		m.charge(estimate(args))
		switch {
		case len(args) == 1 && bound.Unary != nil:
			return bound.Unary(args[0])
		case len(args) == 2 && bound.Binary != nil:
			return bound.Binary(args[0], args[1])
		}
		return bound.Function(args...)
	}), nil
}

func estimator(function string) func(args []ref.Val) int {
	switch function {
	case "replace":
		return func(args []ref.Val) int {
			text, _ := args[0].(types.String)
			old, _ := args[1].(types.String)
			return strings.Count(string(text), string(old)) * size(args[2])
		}
	case "regex.replace":
		return func(args []ref.Val) int { return (size(args[0]) + 1) * size(args[2]) }
	case "findAll":
		return func(args []ref.Val) int { return size(args[0]) * valueBytes }
	case "distinct":
		return func(args []ref.Val) int { return size(args[0]) * size(args[0]) }
	case "join", "indexOf", "lastIndexOf", "sets.contains", "sets.equivalent", "sets.intersects":
		return func(args []ref.Val) int {
			if len(args) < 2 {
				return 0
			}
			return size(args[0]) * size(args[1])
		}
	}
	return nil
}

func size(value ref.Val) int {
	if sizer, ok := value.(traits.Sizer); ok {
		n, _ := sizer.Size().(types.Int)
		return int(n)
	}
	return 0
}

type meteredStep struct {
	interpreter.InterpretableV2
	meter *meter
}

func (s meteredStep) Exec(frame *interpreter.ExecutionFrame) ref.Val {
	return s.meter.admit(s.InterpretableV2.Exec(frame))
}

func (s meteredStep) Eval(vars interpreter.Activation) ref.Val {
	return s.Exec(interpreter.AsFrame(vars))
}

type meteredCall struct {
	interpreter.InterpretableCall
	meter *meter
}

func (s meteredCall) Exec(frame *interpreter.ExecutionFrame) ref.Val {
	return s.meter.admit(s.InterpretableCall.Exec(frame))
}

func (s meteredCall) Eval(vars interpreter.Activation) ref.Val {
	return s.Exec(interpreter.AsFrame(vars))
}

type meteredConstructor struct {
	interpreter.InterpretableConstructor
	meter *meter
}

func (s meteredConstructor) Exec(frame *interpreter.ExecutionFrame) ref.Val {
	return s.meter.admit(s.InterpretableConstructor.Exec(frame))
}

func (s meteredConstructor) Eval(vars interpreter.Activation) ref.Val {
	return s.Exec(interpreter.AsFrame(vars))
}
