apiVersion: sightline.dev/v1alpha1
kind: Baseline
metadata:
  name: make-011feecdccc946f7
spec:
  kind: Command
  command: [make, all]
status:
  format: 1
  phase: Completed
  completeness: Partial
  entries: 13
  checksum: "sha256:1156fcb913c00a8df56cf5e76938cbae752d75f7d185a1d75824448552f9c755"
  start: "2026-01-02T03:04:00Z"
  end: "2026-01-02T03:04:09Z"
  startupSeen: true
  gaps:
  - reason: EventsDropped
    message: why
    behaviors: [open]
    start: "2026-01-02T03:04:02.000000Z"
    end: "2026-01-02T03:04:03.000000Z"
  content:
    execs:
    - path: /bin/busybox
      as: ls
      args:
      - [ls]
    - path: /usr/bin/make
      args:
      - [make, "-j", "2", "no"]
      - [make, all]
    opens:
    - {path: /etc/hosts, flags: [read]}
    - {path: "/srv/café: #1", flags: [read]}
    - {path: "\"/srv/caf\\xe9\"", flags: [write]}
    - {pattern: "/tmp/tmp.??????????", flags: [read, write, create]}
    syscalls:
    - execve
    - openat
    capabilities:
    - NET_RAW
    egress:
    - {address: "2001:db8::1"}
    - {name: a.example, address: "192.0.2.1", port: 443}
    ingress:
    - tcp/8080
    names:
    - a.example
