SHELL := bash
.SHELLFLAGS := -euo pipefail -c
.DEFAULT_GOAL := help
.NOTPARALLEL:

SIGHTLINE_CACHE ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/sightline
export SIGHTLINE_CACHE
export PATH := $(SIGHTLINE_CACHE)/bin:$(PATH)
export GOLANGCI_LINT_VERSION := v2.12.2
# With these, the linter, the tests and the programs share one compilation of Kubernetes' libraries.
export CGO_ENABLED := 0
export GOFLAGS := $(filter-out -trimpath,$(shell go env GOFLAGS 2>/dev/null)) -trimpath

VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo devel)
FUZZTIME ?= 10s
TESTFLAGS ?=
BENCHFLAGS ?=

# Set these on the command line. An empty IMAGE is the chart's default.
BIN := bin
DIST := dist
IMAGE :=
IMAGE_PLATFORMS = linux_$(shell go env GOARCH)
DIST_PLATFORMS := linux_amd64 linux_arm64 darwin_amd64 darwin_arm64 windows_amd64

commands := ./cmd/...
# The tags leave out gRPC's trace pages and NRI's WebAssembly. With the first, the linker can drop unused methods.
go_build = CGO_ENABLED=0 go build -trimpath -tags grpcnotrace,nri_no_wasm -ldflags '-s -w -X main.version=$(VERSION)'
# $(call cross_build,OS_ARCH...,PACKAGES)
cross_build = for p in $(1); do GOOS=$${p%_*} GOARCH=$${p\#*_} $(go_build) -o $(BIN)/$$p/ $(2); done
pack = go run ./internal/dist -bin $(BIN) -out $(DIST) -image '$(IMAGE)'
crosscheck := go run ./internal/lab/crosscheck
install := scripts/install.sh
cluster_tools := go guests helm apiserver nodes
# The real programs that the tests talk to.
peers := prometheus alertmanager collector rsyslog dnsmasq clients syft clamav

.PHONY: help build image chart dist demo generate test lint check-generated unit kernel cluster cluster-up cluster-down soak fuzz bench bench-compare tools guests clean

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  %-16s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

build: ## Build the static sightline, sightline-controller and kubectl-sightline in bin/
	@$(install) go
	$(go_build) -o $(BIN)/ $(commands)

image: ## Write dist/sightline.tar, an OCI archive (IMAGE names it; IMAGE_PLATFORMS)
	@$(install) go
	$(call cross_build,$(IMAGE_PLATFORMS),./cmd/sightline ./cmd/sightline-controller)
	$(pack) image $(IMAGE_PLATFORMS)

chart: ## Package the Helm chart in dist/
	@$(install) go
	$(pack) chart

dist: ## Write a release to dist/: programs, the multi-arch image, the chart and checksums
	@$(install) go
	$(call cross_build,$(filter linux_%,$(DIST_PLATFORMS)),./cmd/...)
	$(call cross_build,$(filter-out linux_%,$(DIST_PLATFORMS)),./cmd/kubectl-sightline)
	$(pack) release $(DIST_PLATFORMS)

demo: commands := ./cmd/sightline
demo: build ## Run real programs under a bundled policy (as root)
	CGO_ENABLED=0 go build -trimpath -o bin/demo-peer ./examples/demo/peer
	@scripts/as-root.sh examples/demo/run.sh

generate: ## Rebuild the BPF objects and the other generated files
	@$(install) go clang
	go generate ./...

# The cluster's tests mostly wait, so the work that no clock bears on is done meanwhile.
test: tools build ## Run all that CI runs: lint, check-generated, cluster, kernel and unit
	scripts/beside.sh '$(MAKE) lint check-generated && scripts/test.sh compile-unit' $(MAKE) cluster
	$(MAKE) kernel unit

lint: ## Run the linters and go vet, type-check for the other platforms, and check go.mod
	@$(install) go golangci-lint shellcheck
	golangci-lint-$(GOLANGCI_LINT_VERSION) run ./...
	go vet -tags apiserver,kernel,cluster,soak ./...
	$(crosscheck) linux_arm64 ./...
	for p in $(filter-out linux_%,$(DIST_PLATFORMS)); do $(crosscheck) $$p ./cmd/kubectl-sightline; done
	find . -name '*.sh' -not -path './.git/*' -exec shellcheck --external-sources --source-path=SCRIPTDIR .ci/run {} +
	go mod tidy -diff

check-generated: ## Check that the generated files are current, changing nothing
	@$(install) go clang
	scripts/check-generated.sh

unit: ## Run the unit tests with the race detector (TESTFLAGS go to go test)
	@$(install) go gcc helm apiserver $(peers)
	scripts/test.sh unit $(TESTFLAGS)

kernel: ## Run the tests on this machine's kernel and in guests (as root; TESTFLAGS)
	@$(install) go guests $(peers)
	scripts/test.sh kernel $(TESTFLAGS)

cluster: build image chart ## Install the chart on a two-node cluster and test it there (as root; TESTFLAGS)
	@$(install) $(cluster_tools) $(peers)
	scripts/test.sh cluster $(TESTFLAGS)

cluster-up: $(BIN)/lab-cluster ## Start such a cluster, for bin/lab-cluster to drive (as root)
	@$(install) $(cluster_tools)
	scripts/as-root.sh $< up

cluster-down: $(BIN)/lab-cluster ## Remove it (as root)
	scripts/as-root.sh $< down

.PHONY: $(BIN)/lab-cluster
$(BIN)/lab-cluster:
	@$(install) go
	go build -o $@ ./internal/lab/cluster/ctl

soak: build image chart ## Run the kernel and cluster tests that wait more than 90 s (as root; TESTFLAGS)
	@$(install) $(cluster_tools) $(peers)
	scripts/test.sh soak $(TESTFLAGS)

fuzz: ## Run every fuzz target for FUZZTIME (10s)
	@$(install) go
	scripts/fuzz.sh $(FUZZTIME)

bench: ## Measure what Sightline costs, into dist/bench (as root; BENCHFLAGS)
	@$(install) go gcc guests apiserver
	go run ./bench $(BENCHFLAGS)

bench-compare: ## Fail if a count is more than 10% above that of the revision BASE (BENCHFLAGS)
	$(if $(BASE),,$(error Name a revision, as in: make bench-compare BASE=main))
	@$(install) go gcc guests apiserver benchstat
	go run ./bench -base '$(BASE)' -parts instructions,storm,job,go $(BENCHFLAGS)

tools: ## Install all that the tests need
	@$(install) $(cluster_tools) $(peers) gcc clang shellcheck golangci-lint

guests: ## Install QEMU, busybox and the guest kernels
	@$(install) guests

clean: ## Remove what was built, but not the tool cache
	rm -rf bin dist
