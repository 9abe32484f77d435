package witness

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/sightline-runtime/sightline/test/faults/checker"
)

// What the workload's operations touch. All of it is on the workload's own machine.
const (
	// Folder has a folder for each subject, with its record and its orders.
	Folder = "/var/faults"
	// Denied holds the files that are opened and run.
	Denied = "/tmp/denied"
	// Domain is above the names that are asked for.
	Domain = "denied.test"
	// Record is the file, in a subject's folder, with a line for each operation.
	Record = "operations"
)

// Policies returns those that every operation violates. Opens and execs are refused unless files is "monitor".
func Policies(selector, files string) string {
	var policies strings.Builder
	for _, p := range []struct{ name, mode, behaviors string }{
		{"files", files, fmt.Sprintf(`{open: {deny: {values: ["%[1]s/open/**"]}}}, {exec: {deny: {values: ["%[1]s/exec/**"]}}}`, Denied)},
		{"flows", "enforce", `{network: {deny: {values: [127.64.0.0/10]}}}, {protocol: {deny: {values: [tls]}}}`},
		{"names", "monitor", `{dns: {deny: {values: ["*.` + Domain + `"]}}}`},
	} {
		fmt.Fprintf(&policies, "---\napiVersion: sightline.dev/v1alpha1\nkind: RuntimePolicy\nmetadata: {name: %s}\n"+
			"spec: {mode: %s, namespaceSelector: {}, podSelector: %s, behaviors: [%s]}\n", p.name, p.mode, selector, p.behaviors)
	}
	return policies.String()
}

// Operations decodes a workload's record.
func Operations(record string) (operations []checker.Operation, _ error) {
	for line := range strings.Lines(record) {
		var op checker.Operation
		if err := json.Unmarshal([]byte(line), &op); err != nil {
			return nil, fmt.Errorf("the workload's record has %q: %w", line, err)
		}
		operations = append(operations, op)
	}
	return operations, nil
}
