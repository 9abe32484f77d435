package scene

import (
	"fmt"
	"strings"
)

const document = `---
apiVersion: sightline.dev/v1alpha1
kind: RuntimePolicy
metadata: {name: %s}
spec: {mode: %s, podSelector: {}, namespaceSelector: {}, behaviors: [%s]}
`

// Policies gives each of n policies its own rule of every form, close to what is measured, and adds Monitor.
// With names, that one has a rule for DNS too.
func Policies(n int, mode string, names bool) string {
	var text strings.Builder
	for i := range n {
		fmt.Fprintf(&text, document, fmt.Sprint("policy-", i), mode, fmt.Sprintf(`
  {open: {deny: {values: [/srv/app/data/secret-%[1]d.db, /srv/app/keys/%[1]d/**, /srv/app/vendor/lib/python3.11/site-packages/private-%[1]d/**, "**/.env.%[1]d"]}}},
  {exec: {deny: {values: [/srv/app/bin/debug-%[1]d, /srv/app/tools/%[1]d/**]}}},
  {network: {deny: {values: ["*"]}, allow: {values: [127.0.0.1, 192.0.2.%[1]d]}}}`, i))
	}
	behaviors := `{open: {deny: {values: [` + ReportedFolder + `/**]}}}`
	if names {
		behaviors += `, {dns: {deny: {values: ["*"]}, allow: {values: [` + Domain + `]}}}`
	}
	fmt.Fprintf(&text, document, Monitor, "monitor", behaviors)
	return text.String()
}
