# The default rules for containers, and for the command under `sightline run`. See docs/rules.md.
apiVersion: sightline.dev/v1alpha1
kind: DetectionRule
metadata:
  name: unexpected-program
spec:
  description: A program is run that the baseline does not have.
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
  name: unexpected-arguments
spec:
  description: A known program is run with arguments that the baseline does not have, or that were cut or missed.
  event: exec
  baseline: Required
  condition: >-
    event.exec.argvKnown
    ? baseline.ranAs(event.exec.filename, event.exec.invoked) && !baseline.ran(event.exec.filename, event.exec.argv)
    : baseline.ran(event.exec.filename)
  message: "event.exec.filename + ' was run with ' + (event.exec.argvKnown ? 'unexpected arguments' : 'arguments that are not all known')"
  severity: Low
  mitre: [TA0002, T1059]
  cooldown: 1m
---
apiVersion: sightline.dev/v1alpha1
kind: DetectionRule
metadata:
  name: unexpected-file
spec:
  description: A file is opened that the baseline does not have.
  event: open
  baseline: Required
  condition: "!baseline.opened(event.open.path)"
  message: "'the unexpected file ' + event.open.path + ' was opened'"
  severity: Low
  mitre: [TA0009, T1005]
  cooldown: 10m
---
apiVersion: sightline.dev/v1alpha1
kind: DetectionRule
metadata:
  name: unexpected-file-access
spec:
  description: A known file is opened in a new way, as when one that was only read is written.
  event: open
  baseline: Required
  condition: baseline.opened(event.open.path) && !baseline.opened(event.open.path, event.open.flags)
  message: event.open.path + ' was unexpectedly opened to ' + event.open.flags.join(', ')
  severity: Medium
  mitre: [TA0040, T1565.001]
  cooldown: 10m
---
apiVersion: sightline.dev/v1alpha1
kind: DetectionRule
metadata:
  name: unexpected-syscall
spec:
  description: A syscall is made that the baseline does not have.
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
  name: unexpected-capability
spec:
  description: A capability is used that the baseline does not have.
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
  name: unexpected-name
spec:
  description: A name is looked up that the baseline does not have.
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
  name: unexpected-egress
spec:
  description: A destination is reached that the baseline has neither by its address nor by its name.
  event: network
  baseline: Required
  condition: >-
    !baseline.reached(event.net.destIP, event.net.destPort) &&
    !baseline.reachedName(event.net.domain, event.net.destPort)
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
  name: unexpected-ingress
spec:
  description: A peer starts a flow to a port that the baseline does not have.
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
  name: service-account-token-read
spec:
  description: A service account's token is read by a workload that is not known to read it.
  event: open
  baseline: Optional
  targets: ["**/token", "**/azure-identity-token"]
  condition: >-
    !baseline.opened(event.open.path) && 'read' in event.open.flags &&
    event.open.path.matches('/run/secrets/.*/(serviceaccount|tokens)/|/volumes/kubernetes[.]io~projected/')
  message: "'the token ' + event.open.path + ' was read'"
  severity: Medium
  mitre: [TA0006, T1528]
  cooldown: 10m
---
apiVersion: sightline.dev/v1alpha1
kind: DetectionRule
metadata:
  name: process-environment-read
spec:
  description: The environment of another process is read.
  event: open
  targets: ["**/environ"]
  condition: event.open.path.matches('/proc/[0-9]+/(task/[0-9]+/)?environ$')
  message: event.comm + ' read ' + event.open.path
  severity: High
  mitre: [TA0006, T1552.001]
  cooldown: 1m
---
apiVersion: sightline.dev/v1alpha1
kind: DetectionRule
metadata:
  name: program-from-shared-memory
spec:
  description: A program is run from shared memory.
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
  name: program-from-memory
spec:
  description: A program is run that is in no folder.
  event: exec
  condition: event.exec.filename.startsWith('memfd:')
  message: event.exec.filename + ' was run from memory alone'
  severity: High
  mitre: [TA0005, T1620]
  cooldown: 1m
---
apiVersion: sightline.dev/v1alpha1
kind: DetectionRule
metadata:
  name: program-not-in-image
spec:
  description: A program is run that was written since the container started, or lies on a volume.
  event: exec
  condition: event.exec.origin == 'elsewhere'
  message: event.exec.filename + ' was run, and is not from the image'
  severity: High
  mitre: [TA0011, T1105]
  cooldown: 10m
---
apiVersion: sightline.dev/v1alpha1
kind: DetectionRule
metadata:
  name: kernel-module-load
spec:
  description: A process tries to load a kernel module.
  event: syscall
  targets: [init_module, finit_module]
  message: event.comm + ' tried to load a kernel module'
  severity: Critical
  mitre: [TA0003, T1547.006]
  cooldown: 1m
---
apiVersion: sightline.dev/v1alpha1
kind: DetectionRule
metadata:
  name: bpf-program-load
spec:
  description: A process tries to load a BPF program.
  event: syscall
  targets: [bpf]
  condition: event.syscall.command == 5 // BPF_PROG_LOAD
  message: event.comm + ' tried to load a BPF program'
  severity: High
  mitre: [TA0005, T1014]
  cooldown: 1m
---
apiVersion: sightline.dev/v1alpha1
kind: DetectionRule
metadata:
  name: ptrace-use
spec:
  description: A process tries to trace another, or to be traced.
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
  name: namespace-unshare
spec:
  description: A process tries to leave one of its namespaces for a new one.
  event: syscall
  targets: [unshare]
  condition: math.bitAnd(event.syscall.command, 0x7e020080) != 0 // each CLONE_NEW flag
  message: event.comm + ' tried to unshare a namespace'
  severity: High
  mitre: [TA0004, T1611]
  cooldown: 1m
---
apiVersion: sightline.dev/v1alpha1
kind: DetectionRule
metadata:
  name: sensitive-file-link
spec:
  description: A hard or symbolic link is made to a file that holds credentials or grants privileges.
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
  name: preload-list-write
spec:
  description: The loader's preload list is opened for a change.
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
  name: preload-list-link
spec:
  description: The loader's preload list is replaced, moved or given another name.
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
  name: io-uring-use
spec:
  description: A process sets up an io_uring, through which it can act without the usual syscalls, and is not known to.
  event: syscall
  baseline: Optional
  targets: [io_uring_setup]
  condition: "!baseline.usedSyscall(event.syscall.name)"
  message: event.comm + ' tried to set up an io_uring'
  severity: Medium
  mitre: [TA0005, T1106]
  cooldown: 10m
