package sink

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/sightline-runtime/sightline/internal/finding"
	"github.com/sightline-runtime/sightline/internal/text"
)

// field is a part of a record as text that is safe to print.
type field struct{ name, value string }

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
	var parents []string
	for _, p := range r.Process.Parents {
		parents = append(parents, fmt.Sprintf("%s[%d]", text.Original(p.Comm), p.PID))
	}
	all := []field{
		{"id", r.ID}, {"fingerprint", r.Fingerprint}, {"kind", string(r.Kind)},
		{"first", r.First.Format(time.RFC3339Nano)}, {"last", r.Last.Format(time.RFC3339Nano)}, {"count", strconv.FormatUint(r.Count, 10)},
		{"policy", r.Policy}, {"policyGeneration", strconv.FormatInt(r.Generation, 10)},
		{"behavior", string(r.Behavior)}, {"target", r.Target}, {"action", string(r.Action)}, {"message", r.Message}, {"coverage", string(r.Coverage)},
		{"cluster", r.Cluster}, {"node", r.Node}, {"hostname", r.Hostname},
		{"namespace", r.Namespace}, {"pod", r.Pod}, {"podUID", r.PodUID}, {"ownerKind", r.OwnerKind}, {"ownerName", r.OwnerName},
		{"container", r.Container}, {"containerID", r.ContainerID}, {"image", r.Image},
		{"peer", r.Peer}, {"domain", r.Domain}, {"protocol", r.Protocol}, {"alpn", r.ALPN},
		{"pid", fmt.Sprint(r.Process.PID)}, {"uid", fmt.Sprint(r.Process.UID)}, {"comm", r.Process.Comm}, {"path", r.Process.Path},
	}
	for i := range all {
		all[i].value = text.Shown(all[i].value)
	}
	return append(all, field{"args", text.Words(args)}, field{"parents", text.Words(parents)},
		field{"severity", text.Safe(string(r.Severity))}, field{"mitre", text.Words(r.MITRE)},
		field{"clusterUID", text.Safe(r.ClusterUID)}, field{"hostGeneration", text.Safe(r.HostGeneration)})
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
