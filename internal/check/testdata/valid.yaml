# A ConfigMap, a policy as kubectl prints it, and one for Nirmata Runtime.
apiVersion: v1
kind: ConfigMap
metadata: {name: settings}
---
apiVersion: sightline.dev/v1alpha1
kind: RuntimePolicy
metadata:
  annotations:
    kubectl.kubernetes.io/last-applied-configuration: |
      {"apiVersion":"sightline.dev/v1alpha1","kind":"RuntimePolicy"}
    owner: Payments team
  creationTimestamp: null
  generation: 3
  labels: {audited: "yes", tier: "1"}
  managedFields:
  - fieldsV1: {"f:spec": {}}
    manager: kubectl
  name: payments
  resourceVersion: "4711"
  uid: 0b5c1f0e-6f0a-4c59-9d55-2f6f1f3f7a10
spec:
  mode: enforce
  podSelector:
    matchExpressions:
    - {key: app, operator: In, values: [payments]}
  namespaceSelector: {}
  behaviors:
  - open:
      deny: {values: [/etc/shadow, /root/.ssh/**, "**/.env", !!binary L2NhZuk=, "/tmp/\e[2J\u202e"]}
  - exec:
      deny: {values: ["*"]}
      allow: {values: [/app/server]}
  - network:
      deny: {values: ["*"]}
      allow: {values: [192.0.2.0/24, "192.0.2.7:5432", "[2001:db8::1]:443"]}
status:
  nodes: {ready: 3}
---
apiVersion: runtime.nirmata.io/v1alpha1
kind: RuntimePolicy
metadata: {name: tools, namespace: default}
spec:
  behaviors:
  - open: {}
  - exec:
      allow: {values: [/bin/ls]}
---
apiVersion: sightline.dev/v1alpha1
kind: RuntimePolicy
metadata: {name: computed}
spec:
  variables:
  - {name: tools, expression: "['/usr/bin/curl', 'wget']"}
  behaviors:
  - open:
      deny: {expression: "[]"}
  - exec:
      deny: {expression: variables.tools}
  - network:
      deny: {values: ["*"]}
      allow: {expression: "[{'db': '192.0.2.7'}['cache']]"}
---
apiVersion: sightline.dev/v1alpha1
kind: DetectionRule
metadata: {name: new-shell}
spec:
  event: exec
  targets: ["**/sh"]
  baseline: Optional
  condition: "!baseline.ran(event.exec.filename)"
  mitre: [T1059.004]
  cooldown: 90s
