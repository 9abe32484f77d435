version: "2"

run:
  build-tags: [apiserver, cluster, kernel, soak]
  allow-parallel-runners: true

linters:
  default: standard
  enable:
    - asasalint
    - bidichk
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errname
    - errorlint
    - exhaustive
    - fatcontext
    - forbidigo
    - forcetypeassert
    - gocheckcompilerdirectives
    - gochecknoinits
    - gocognit
    - gocritic
    - gomoddirectives
    - gosec
    - intrange
    - makezero
    - mirror
    - misspell
    - modernize
    - nilerr
    - nilnesserr
    - nolintlint
    - nosprintfhostport
    - reassign
    - recvcheck
    - revive
    - sloglint
    - thelper
    - unconvert
    - unparam
    - usestdlibvars
    - usetesting
    - wastedassign

  settings:
    # The layout rules of CONTRIBUTING.md. The longest matching prefix decides.
    depguard:
      rules:
        coverage:
          list-mode: strict
          files: ["${base-path}/coverage/**", "!$test"]
          allow:
            - $gostd
        coverage-does-no-io:
          list-mode: lax
          files: ["${base-path}/coverage/**", "!$test"]
          deny:
            - {pkg: net$, desc: coverage does no I/O}
            - {pkg: net/http, desc: coverage does no I/O}
            - {pkg: os, desc: coverage does no I/O}
            - {pkg: syscall, desc: coverage does no I/O}
        api:
          list-mode: lax
          files: ["${base-path}/api/**", "!$test"]
          allow:
            - github.com/sightline-runtime/sightline/api
            - github.com/sightline-runtime/sightline/coverage
          deny:
            - pkg: github.com/sightline-runtime/sightline
              desc: of this module, api may import only coverage
        policy:
          list-mode: lax
          files: ["${base-path}/policy/**", "!$test"]
          allow:
            - github.com/sightline-runtime/sightline/api
            - github.com/sightline-runtime/sightline/coverage
            - github.com/sightline-runtime/sightline/policy
          deny:
            - pkg: github.com/sightline-runtime/sightline
              desc: of this module, policy may import only api and coverage
        bpf:
          list-mode: lax
          files: ["${base-path}/bpf/**", "!$test"]
          allow:
            - github.com/sightline-runtime/sightline/bpf
            - github.com/sightline-runtime/sightline/coverage
          deny:
            - pkg: github.com/sightline-runtime/sightline
              desc: of this module, bpf may import only coverage; api and policy bring in Kubernetes
            - {pkg: k8s.io, desc: bpf knows nothing of Kubernetes}
            - {pkg: sigs.k8s.io, desc: bpf knows nothing of Kubernetes}
            - {pkg: go.opentelemetry.io, desc: bpf knows nothing of telemetry}
            - {pkg: github.com/prometheus, desc: bpf knows nothing of telemetry}
        telemetry:
          list-mode: lax
          files: ["${base-path}/telemetry/**", "!$test"]
          allow:
            - github.com/sightline-runtime/sightline/coverage
            - github.com/sightline-runtime/sightline/telemetry
          deny:
            - pkg: github.com/sightline-runtime/sightline
              desc: of this module, telemetry may import only coverage
        cmd:
          list-mode: lax
          files: ["${base-path}/cmd/**", "!$test"]
          deny:
            - pkg: github.com/cilium/ebpf
              desc: cmd holds flags and wiring only; kernel work belongs in bpf or internal
            - pkg: github.com/sightline-runtime/sightline/internal/lab
              desc: the lab is for tests and benchmarks
        controller-runtime:
          list-mode: lax
          files:
            - $all
            - "!$test"
            - "!${base-path}/cmd/sightline-controller/**"
            - "!${base-path}/internal/controller/**"
            - "!${base-path}/internal/history/**"
            - "!${base-path}/internal/merger/**"
          deny:
            - {pkg: sigs.k8s.io/controller-runtime, desc: only the controller may carry it}
        no-fakes:
          list-mode: lax
          files: [$all]
          deny:
            - {pkg: k8s.io/client-go/kubernetes/fake, desc: use internal/lab/apiserver}
            - {pkg: k8s.io/client-go/dynamic/fake, desc: use internal/lab/apiserver}
            - {pkg: sigs.k8s.io/controller-runtime/pkg/client/fake, desc: use internal/lab/apiserver}
        no-cgo:
          list-mode: lax
          files: [$all]
          deny:
            - {pkg: C$, desc: the binaries are static}
    errcheck:
      check-type-assertions: true
    exhaustive:
      default-signifies-exhaustive: true
    forbidigo:
      analyze-types: true
      forbid:
        - pattern: ^testing\.(T|B|F|TB)\.Skip(f|Now)?$
          msg: a test that cannot run must fail; use a build tag to choose where it runs
        - pattern: ^print(ln)?$
          msg: write to an io.Writer or log with slog
    gocognit:
      min-complexity: 35
    gosec:
      excludes:
        - G103 # unsafe: kernel structures are shared by layout
        - G104 # unchecked errors: errcheck's job
        - G115 # integer conversions
        - G204 # running the user's command is the product
        - G301 # folder, file and chmod modes
        - G302
        - G304 # so is opening the user's files
        - G306
        - G404 # seeded tests and jitter use math/rand
        - G702 # G204 and G304 again, by taint
        - G703
    govet:
      enable-all: true
      disable: [fieldalignment, shadow]
    nolintlint:
      require-explanation: true
      require-specific: true
    thelper:
      test: {begin: false}
      benchmark: {begin: false}
      tb: {begin: false}

  exclusions:
    generated: strict
    rules:
      - linters: [errcheck]
        text: Error return value of `(.*\.Close|fmt\.Fprint(f|ln)?)` is not checked

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/sightline-runtime/sightline]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
  uniq-by-line: false
