package expr

import (
	"errors"
	"fmt"
	"math"
	"net/netip"
	"reflect"
	"slices"
	"strings"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"

	"github.com/sightline-runtime/sightline/coverage"
)

// Baseline is what a subject is known to do.
type Baseline interface {
	Ran(path string) bool
	RanAs(path, invoked string) bool
	RanWith(path string, args []string) bool
	Opened(path string) bool
	// OpenedWith is given only the names of flags.
	OpenedWith(path string, flags []string) bool
	UsedSyscall(name string) bool
	UsedCapability(name string) bool
	Reached(addr netip.Addr) bool
	ReachedPort(addr netip.Addr, port uint16) bool
	ReachedName(name string) bool
	ReachedNamePort(name string, port uint16) bool
	Asked(name string) bool
	Accepted(protocol string, port uint16) bool
}

// openFlags returns the names that event.open.flags may hold.
func openFlags() []string { return []string{"read", "write", "create", "truncate", "append"} }

// lookup is one overload of a method of the variable baseline.
type lookup struct {
	name     string
	behavior coverage.Behavior
	params   []param
	ask      func(Baseline, *arguments) bool
}

// arguments holds those of one call.
type arguments struct {
	text, invoked string
	list          []string
	addr          netip.Addr
	port          uint16
}

type param struct {
	kind *cel.Type
	// field is the part of an event that such an argument describes.
	field string
	read  func(ref.Val, *arguments) error
}

func lookups() []lookup {
	text := func(field string) param { return param{cel.StringType, field, readText} }
	program, file, domain := text("exec.filename"), text("open.path"), text("net.domain")
	argv, flags := param{cel.ListType(cel.StringType), "exec.argv", readList}, param{cel.ListType(cel.StringType), "open.flags", readFlags}
	addr, port := param{cel.StringType, "net.destIP", readAddr}, param{cel.IntType, "net.destPort", readPort}
	invoked := param{cel.StringType, "exec.invoked", readInvoked}
	served := []param{text("ingress.protocol"), {cel.IntType, "ingress.port", readPort}}
	return []lookup{
		{"ran", coverage.Exec, []param{program}, func(b Baseline, a *arguments) bool { return b.Ran(a.text) }},
		{"ran", coverage.Exec, []param{program, argv}, func(b Baseline, a *arguments) bool { return b.RanWith(a.text, a.list) }},
		{"ranAs", coverage.Exec, []param{program, invoked}, func(b Baseline, a *arguments) bool { return b.RanAs(a.text, a.invoked) }},
		{"opened", coverage.Open, []param{file}, func(b Baseline, a *arguments) bool { return b.Opened(a.text) }},
		{"opened", coverage.Open, []param{file, flags}, func(b Baseline, a *arguments) bool { return b.OpenedWith(a.text, a.list) }},
		{"usedSyscall", coverage.Syscall, []param{text("syscall.name")}, func(b Baseline, a *arguments) bool { return b.UsedSyscall(a.text) }},
		{"usedCapability", coverage.Capability, []param{text("capability.name")}, func(b Baseline, a *arguments) bool { return b.UsedCapability(a.text) }},
		{"reached", coverage.Network, []param{addr}, func(b Baseline, a *arguments) bool { return b.Reached(a.addr) }},
		{"reached", coverage.Network, []param{addr, port}, func(b Baseline, a *arguments) bool { return b.ReachedPort(a.addr, a.port) }},
		{"reachedName", coverage.Network, []param{domain}, func(b Baseline, a *arguments) bool { return b.ReachedName(a.text) }},
		{"reachedName", coverage.Network, []param{domain, port}, func(b Baseline, a *arguments) bool { return b.ReachedNamePort(a.text, a.port) }},
		{"asked", coverage.DNS, []param{text("dns.qname")}, func(b Baseline, a *arguments) bool { return b.Asked(a.text) }},
		{"accepted", coverage.Ingress, served, func(b Baseline, a *arguments) bool { return b.Accepted(a.text, a.port) }},
	}
}

func (l lookup) id() string { return fmt.Sprintf("baseline_%s_%d", l.name, len(l.params)) }

func (l lookup) call(args ...ref.Val) ref.Val {
	var read arguments
	for i, p := range l.params {
		if err := p.read(args[i+1], &read); err != nil {
			return types.NewErr("baseline.%s: %v", l.name, err)
		}
	}
	b, _ := args[0].Value().(Baseline)
	return types.Bool(b != nil && l.ask(b, &read))
}

// baselineMethods declares those of the variable baseline.
func baselineMethods() []cel.EnvOption {
	self := baselineType()
	options := []cel.EnvOption{
		cel.Function("completed", cel.MemberOverload("baseline_completed", []*cel.Type{self}, cel.BoolType,
			cel.UnaryBinding(func(b ref.Val) ref.Val { return types.Bool(b.Value() != nil) }))),
	}
	for _, l := range lookups() {
		kinds := []*cel.Type{self}
		for _, p := range l.params {
			kinds = append(kinds, p.kind)
		}
		options = append(options, cel.Function(l.name, cel.MemberOverload(l.id(), kinds, cel.BoolType, cel.FunctionBinding(l.call))))
	}
	return options
}

func readText(v ref.Val, into *arguments) error {
	text, ok := v.(types.String)
	if !ok {
		return fmt.Errorf("an argument is of type %s, not a string", v.Type().TypeName())
	}
	into.text = string(text)
	return nil
}

func readInvoked(v ref.Val, into *arguments) error {
	var one arguments
	err := readText(v, &one)
	into.invoked = one.text
	return err
}

func readAddr(v ref.Val, into *arguments) error {
	if err := readText(v, into); err != nil {
		return err
	}
	addr, err := netip.ParseAddr(into.text)
	if err != nil {
		return fmt.Errorf("%q is not an IP address; reachedName takes a name", into.text)
	}
	into.addr = addr.Unmap()
	return nil
}

func readPort(v ref.Val, into *arguments) error {
	port, ok := v.(types.Int)
	if !ok || port < 0 || port > math.MaxUint16 {
		return fmt.Errorf("%v is not a port", v)
	}
	into.port = uint16(port)
	return nil
}

func readList(v ref.Val, into *arguments) error {
	list, ok := v.(traits.Lister)
	if !ok {
		return fmt.Errorf("an argument is of type %s, not a list(string)", v.Type().TypeName())
	}
	var one arguments
	for _, item := range items(list) {
		if err := readText(item, &one); err != nil {
			return err
		}
		into.list = append(into.list, one.text)
	}
	return nil
}

func readFlags(v ref.Val, into *arguments) error {
	err := readList(v, into)
	for _, flag := range into.list {
		if !slices.Contains(openFlags(), flag) {
			return fmt.Errorf("%q is not a flag; the flags are %s", flag, strings.Join(openFlags(), ", "))
		}
	}
	return err
}

func baselineType() *cel.Type { return cel.OpaqueType("sightline.Baseline") }

// baselineValue is the variable. It holds nil until there is a Completed baseline.
type baselineValue struct{ known Baseline }

var errOpaque = errors.New("a baseline can only be asked questions")

func (baselineValue) ConvertToNative(reflect.Type) (any, error) { return nil, errOpaque }
func (baselineValue) ConvertToType(ref.Type) ref.Val            { return types.WrapErr(errOpaque) }
func (baselineValue) Equal(ref.Val) ref.Val                     { return types.WrapErr(errOpaque) }
func (baselineValue) Type() ref.Type                            { return baselineType() }
func (b baselineValue) Value() any                              { return b.known }
