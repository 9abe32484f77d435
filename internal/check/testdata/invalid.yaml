apiVersion: sightline.dev/v1alpha1
kind: RuntimePolicy
metadata: {name: typos}
spec:
  mode: Enforce
  podSelecter: {}
  evaluationInterval: -5m
  behaviors:
  - open:
      deny:
        values:
        - etc/shadow
        - /etc/*.conf
        - /root/
        - 7
  - exec:
      deny: [/bin/sh]
      deny: {values: [/bin/sh]}
  - network:
      deny: {values: [example.com, "192.0.2.7:0"]}
  - protocol:
      deny: {values: [ssh]}
---
apiVersion: sightline.dev/v1alpha1
kind: RuntimePolicy
metadata: {name: fine}
---
apiVersion: sightline.dev/v1
kind: RuntimePolicy
metadata: {name: fine}
---
apiVersion: sightline.dev/v1alpha1
kind: DetectionRule
metadata: {name: tracing}
spec:
  event: syscall
  targets: [ptrace, trace]
  condition: "!baseline.usedSyscall(event.syscall.name)"
  message: a process was traced
  severty: High
---
apiVersion: sightline.dev/v1alpha1
kind: RuntimePolicy
metadata: {name: unquoted}
spec:
  behaviors:
  - open:
      deny:
        values:
        - **/.env
      allow: {values: [*]}
  - network:
      deny:
        values:
        - [2001:db8::1]:443
