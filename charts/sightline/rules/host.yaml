# The default rules for hosts: nodes with host.enabled, and `sightline agent --standalone`. See docs/rules.md.
apiVersion: sightline.dev/v1alpha1
kind: DetectionRule
metadata:
  name: host-unexpected-program
spec:
  description: A program is run that the baseline does not have.
  scope: Host
  event: exec
  baseline: Required
  condition: "!baseline.ranAs(event.exec.filename, event.exec.invoked)"
  message: "'the unexpected program ' + event.exec.filename + ' was run'"
  severity: Medium
  mitre: [TA0002, T1059]
  cooldown: 1m
---
apiVersion: sightline.dev/v1alpha1
kind: DetectionRule
metadata:
  name: host-unexpected-syscall
spec:
  description: A syscall is made that the baseline does not have.
  scope: Host
  event: syscall
  baseline: Required
  condition: "!baseline.usedSyscall(event.syscall.name)"
  message: "'the unexpected syscall ' + event.syscall.name + ' was made'"
  severity: Low
  mitre: [TA0002, T1106]
  cooldown: 10m
---
apiVersion: sightline.dev/v1alpha1
kind: DetectionRule
metadata:
  name: host-unexpected-capability
spec:
  description: A capability is used that the baseline does not have.
  scope: Host
  event: capability
  baseline: Required
  condition: "!baseline.usedCapability(event.capability.name)"
  message: "'the unexpected capability ' + event.capability.name + ' was used'"
  severity: Medium
  mitre: [TA0004, T1548]
  cooldown: 10m
---
apiVersion: sightline.dev/v1alpha1
kind: DetectionRule
metadata:
  name: host-unexpected-name
spec:
  description: A name is looked up that the baseline does not have.
  scope: Host
  event: dns
  baseline: Required
  condition: "!baseline.asked(event.dns.qname)"
  message: "'the unexpected name ' + event.dns.qname + ' was looked up'"
  severity: Medium
  mitre: [TA0011, T1071.004]
  cooldown: 10m
---
apiVersion: sightline.dev/v1alpha1
kind: DetectionRule
metadata:
  name: host-unexpected-egress
spec:
  description: A destination is reached that the baseline does not have. Private networks are left out, since the kubelet probes each new pod.
  scope: Host
  event: network
  baseline: Required
  condition: >-
    !baseline.reached(event.net.destIP, event.net.destPort) &&
    !baseline.reachedName(event.net.domain, event.net.destPort) &&
    !['10.0.0.0/8', '100.64.0.0/10', '172.16.0.0/12', '192.168.0.0/16', 'fc00::/7'].exists(private, cidr(private).containsIP(event.net.destIP))
  message: >-
    'the unexpected destination ' + (event.net.domain == '' ? event.net.destIP : event.net.domain) +
    ' was reached at port ' + string(event.net.destPort)
  severity: Medium
  mitre: [TA0011, T1071]
  cooldown: 10m
---
apiVersion: sightline.dev/v1alpha1
kind: DetectionRule
metadata:
  name: host-unexpected-ingress
spec:
  description: A peer starts a flow to a port that the baseline does not have.
  scope: Host
  event: ingress
  baseline: Required
  condition: "!baseline.accepted(event.ingress.protocol, event.ingress.port)"
  message: "'the unexpected port ' + event.ingress.protocol + '/' + string(event.ingress.port) + ' was reached by a peer'"
  severity: Medium
  mitre: [TA0011, T1571]
  cooldown: 10m
---
apiVersion: sightline.dev/v1alpha1
kind: DetectionRule
metadata:
  name: host-service-account-token-read
spec:
  description: A pod's service-account token is read by another program than the kubelet.
  scope: Host
  event: open
  targets: ["**/token", "**/azure-identity-token"]
  condition: >-
    'read' in event.open.flags && event.open.path.contains('/volumes/kubernetes.io~projected/') &&
    !event.program.matches('/(kubelet|kubelite|k3s)$')
  message: event.comm + ' read the token ' + event.open.path
  severity: High
  mitre: [TA0006, T1528]
  cooldown: 10m
---
apiVersion: sightline.dev/v1alpha1
kind: DetectionRule
metadata:
  name: host-process-environment-read
spec:
  description: The environment of another process is read, unless the baseline has that.
  scope: Host
  event: open
  baseline: Optional
  targets: ["**/environ"]
  condition: >-
    !baseline.opened(event.open.path) && event.open.path.matches('/proc/[0-9]+/(task/[0-9]+/)?environ$')
  message: event.comm + ' read ' + event.open.path
  severity: Medium
  mitre: [TA0006, T1552.001]
  cooldown: 1m
---
apiVersion: sightline.dev/v1alpha1
kind: DetectionRule
metadata:
  name: host-program-from-shared-memory
spec:
  description: A program is run from shared memory.
  scope: Host
  event: exec
  targets: [/dev/shm/**, /run/shm/**]
  message: event.exec.filename + ' was run from shared memory'
  severity: High
  mitre: [TA0005, T1027.011]
  cooldown: 1m
---
apiVersion: sightline.dev/v1alpha1
kind: DetectionRule
metadata:
  name: host-program-from-memory
spec:
  description: A program is run that is in no folder, but for the copy that a container runtime makes of itself.
  scope: Host
  event: exec
  condition: event.exec.filename.startsWith('memfd:') && !event.exec.filename.matches('^memfd:(runc|crun)_cloned:')
  message: event.exec.filename + ' was run from memory alone'
  severity: High
  mitre: [TA0005, T1620]
  cooldown: 1m
---
apiVersion: sightline.dev/v1alpha1
kind: DetectionRule
metadata:
  name: host-kernel-module-load
spec:
  description: A process tries to load a kernel module.
  scope: Host
  event: syscall
  targets: [init_module, finit_module]
  message: event.comm + ' tried to load a kernel module'
  severity: High
  mitre: [TA0003, T1547.006]
  cooldown: 1m
---
apiVersion: sightline.dev/v1alpha1
kind: DetectionRule
metadata:
  name: host-bpf-program-load
spec:
  description: Another program than systemd or a container runtime tries to load a BPF program.
  scope: Host
  event: syscall
  targets: [bpf]
  condition: >-
    event.syscall.command == 5 &&
    !event.program.matches('/(systemd|systemd-executor|runc|crun)$|^memfd:crun_cloned:')
  message: event.comm + ' tried to load a BPF program'
  severity: High
  mitre: [TA0005, T1014]
  cooldown: 1m
---
apiVersion: sightline.dev/v1alpha1
kind: DetectionRule
metadata:
  name: host-ptrace-use
spec:
  description: A process tries to trace another, or to be traced.
  scope: Host
  event: syscall
  targets: [ptrace]
  message: event.comm + ' called ptrace'
  severity: High
  mitre: [TA0004, T1055.008]
  cooldown: 1m
---
apiVersion: sightline.dev/v1alpha1
kind: DetectionRule
metadata:
  name: host-sensitive-file-link
spec:
  description: A hard or symbolic link is made to a file that holds credentials or grants privileges.
  scope: Host
  event: link
  condition: >-
    event.link.kind != 'rename' &&
    event.link.source.matches('/(etc/(g?shadow-?|sudoers(\\.d(/.*)?)?)|\\.ssh/[^/]+|run/secrets/.*token)$')
  message: event.link.path + ' was made a ' + event.link.kind + ' link to ' + event.link.source
  severity: High
  mitre: [TA0006, T1003.008]
  cooldown: 1m
---
apiVersion: sightline.dev/v1alpha1
kind: DetectionRule
metadata:
  name: host-preload-list-write
spec:
  description: The loader's preload list is opened for a change.
  scope: Host
  event: open
  targets: [/etc/ld.so.preload]
  condition: event.open.flags.exists(flag, flag != 'read')
  message: event.comm + ' opened ' + event.open.path + ' to change it'
  severity: Critical
  mitre: [TA0003, T1574.006]
  cooldown: 1m
---
apiVersion: sightline.dev/v1alpha1
kind: DetectionRule
metadata:
  name: host-preload-list-link
spec:
  description: The loader's preload list is replaced, moved or given another name.
  scope: Host
  event: link
  targets: [/etc/ld.so.preload]
  message: event.comm + ' gave ' + event.link.source + ' the name ' + event.link.path
  severity: Critical
  mitre: [TA0003, T1574.006]
  cooldown: 1m
---
apiVersion: sightline.dev/v1alpha1
kind: DetectionRule
metadata:
  name: host-io-uring-use
spec:
  description: A process sets up an io_uring, through which it can act without the usual syscalls, and is not known to.
  scope: Host
  event: syscall
  baseline: Optional
  targets: [io_uring_setup]
  condition: "!baseline.usedSyscall(event.syscall.name)"
  message: event.comm + ' tried to set up an io_uring'
  severity: Medium
  mitre: [TA0005, T1106]
  cooldown: 10m
