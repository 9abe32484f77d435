package sink

import (
	"fmt"
	"strings"
	"time"

	"github.com/sightline-runtime/sightline/internal/finding"
	"github.com/sightline-runtime/sightline/internal/text"
)

// field is a part of a record as text that is safe to print.
type field struct {
	name, value string
	numeric     bool
}

func shown[T ~string](name string, value T) field {
	return field{name: name, value: text.Shown(string(value))}
}

func number[T int | int64 | uint16 | uint32 | uint64](name string, value T) field {
	return field{name, fmt.Sprint(value), true}
}

func processes(name string, list []finding.Ancestor) field {
	var words []string
	for _, p := range list {
		words = append(words, fmt.Sprintf("%s[%d]", text.Original(p.Comm), p.PID))
	}
	return field{name: name, value: text.Words(words)}
}

// fields gives the whole of a record to the sinks that are flat. It is also the order of CSV's
// columns, so a new field goes at the end.
func fields(r *finding.Record) []field {
	var args []string
	for _, arg := range r.Process.Args {
		args = append(args, text.Original(arg))
	}
	if r.Process.ArgsCut {
		args = append(args, "…")
	}
	return append([]field{
		shown("id", r.ID), shown("fingerprint", r.Fingerprint), shown("kind", r.Kind),
		shown("first", r.First.Format(time.RFC3339Nano)), shown("last", r.Last.Format(time.RFC3339Nano)), number("count", r.Count),
		shown("policy", r.Policy), number("policyGeneration", r.Generation),
		shown("behavior", r.Behavior), shown("target", r.Target), shown("action", r.Action), shown("message", r.Message), shown("coverage", r.Coverage),
		shown("cluster", r.Cluster), shown("node", r.Node), shown("hostname", r.Hostname),
		shown("namespace", r.Namespace), shown("pod", r.Pod), shown("podUID", r.PodUID), shown("ownerKind", r.OwnerKind), shown("ownerName", r.OwnerName),
		shown("container", r.Container), shown("containerID", r.ContainerID), shown("image", r.Image),
		shown("peer", r.Peer), shown("domain", r.Domain), shown("protocol", r.Protocol), shown("alpn", r.ALPN),
		number("pid", r.Process.PID), number("uid", r.Process.UID), shown("comm", r.Process.Comm), shown("path", r.Process.Path),
		{name: "args", value: text.Words(args)},
		processes("parents", r.Process.Parents), shown("severity", r.Severity),
		{name: "mitre", value: text.Words(r.MITRE)},
		shown("clusterUID", r.ClusterUID), shown("hostGeneration", r.HostGeneration),
	}, readingFields(r.Particulars)...)
}

// fieldMap leaves out the fields that are empty.
func fieldMap(r *finding.Record) map[string]string {
	m := map[string]string{}
	for _, f := range fields(r) {
		if f.value != "" {
			m[f.name] = f.value
		}
	}
	return m
}

func jsonLine(r *finding.Record) []byte { return append(r.JSON(), '\n') }

func csvHeader() []byte {
	var names []string
	for _, f := range fields(&finding.Record{}) {
		names = append(names, f.name)
	}
	return csvLine(names)
}

func csvRow(r *finding.Record) []byte {
	var cells []string
	for _, f := range fields(r) {
		cells = append(cells, inert(f.value))
	}
	return csvLine(cells)
}

// inert puts an apostrophe before what a spreadsheet would take for a formula, or would take one from.
func inert(cell string) string {
	if trimmed := strings.TrimLeft(cell, " "); strings.IndexAny(trimmed, "=+-@'＝＋－＠") == 0 {
		return "'" + cell
	}
	return cell
}

// csvLine quotes every cell, which encoding/csv cannot: a spreadsheet that also splits at semicolons
// would otherwise find the start of a formula inside one.
func csvLine(cells []string) []byte {
	for i, cell := range cells {
		cells[i] = `"` + strings.ReplaceAll(cell, `"`, `""`) + `"`
	}
	return []byte(strings.Join(cells, ",") + "\r\n")
}
