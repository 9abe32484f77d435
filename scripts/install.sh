#!/usr/bin/env bash
# install.sh TOOL...: install those of the named tools that are missing.
#
# Compilers and QEMU come from apt. The rest goes in SIGHTLINE_CACHE, where each
# tool is put together in a scratch folder and appears with one rename.
source "${BASH_SOURCE[0]%/*}/lib.sh"
source "${BASH_SOURCE[0]%/*}/apt.sh"
source "${BASH_SOURCE[0]%/*}/conda.sh"

# Used only where the installed Go cannot build the module.
go_version=1.26.8
kubernetes_version=1.34.3
etcd_version=3.4.16
helm_version=4.2.0
syft_version=1.44.0
containerd_version=v2.4.2
collector_builder_version=v0.165.0
benchstat_version=v0.0.0-20260908200009-22c9c6c9d4da
cache=$SIGHTLINE_CACHE

go_works() { go list -m &>/dev/null; }

# missing_packages TOOL prints the Debian packages that it still needs.
missing_packages() {
	case $1 in
	go) have go || echo golang-go ca-certificates ;;
	gcc) gcc -E -include stdlib.h - </dev/null &>/dev/null || echo gcc libc6-dev ;;
	clang)
		have clang-19 || echo clang-19
		have llvm-strip-19 || echo llvm-19
		[[ -e /usr/include/bpf/bpf_helpers.h ]] || echo libbpf-dev
		;;
	shellcheck) have shellcheck || echo shellcheck ;;
	guests) have qemu-system-x86_64 || echo qemu-system-x86 ;;
	nodes)
		have ip || echo iproute2
		have mke2fs || echo e2fsprogs
		;;
	clients)
		have curl || echo curl
		have openssl || echo openssl
		have ssh || echo openssh-client
		;;
	# This package has the program alone, with no service.
	dnsmasq) [[ -x /usr/sbin/dnsmasq ]] || have dnsmasq || echo dnsmasq-base ;;
	golangci-lint | prometheus | alertmanager | collector | rsyslog | helm | apiserver | syft | clamav | benchstat) ;;
	*) die "Unknown tool: $1" ;;
	esac
}

# Go publishes its toolchains as modules, so even a release that is too old to
# switch by itself can fetch one and verify it.
install_go() {
	! go_works || return 0
	local root=$cache/go$go_version module source
	if [[ ! -d $root ]]; then
		say "$(cd / && go version) cannot build this module; fetching Go $go_version"
		module=golang.org/toolchain@v0.0.1-go$go_version.linux-$(cd / && go env GOHOSTARCH)
		(cd / && go mod download "$module") || die "Install Go $go_version or later, then try again."
		source=$(cd / && go env GOMODCACHE)/$module
		cp -R --no-preserve=mode "$source" "$scratch/go"
		# A module can hold neither executable files nor further go.mod files.
		chmod -R +x "$scratch/go/bin" "$scratch/go/pkg/tool"
		find "$scratch/go" -name _go.mod -execdir cp _go.mod go.mod ';'
		mv -T "$scratch/go" "$root"
	fi
	ln -sf "$root/bin/go" "$root/bin/gofmt" "$cache/bin/"
	hash -r
	go list -m >/dev/null
}

install_golangci_lint() {
	local binary=$cache/bin/golangci-lint-$GOLANGCI_LINT_VERSION
	[[ ! -x $binary ]] || return 0
	# It cannot read code for a newer Go than built it.
	if have micromamba && [[ $(go env GOVERSION) == "go${go_version%.*}".* ]]; then
		conda_unpack "golangci-lint=${GOLANGCI_LINT_VERSION#v}" "$scratch/lint" golangci-lint
	else
		say "Building golangci-lint $GOLANGCI_LINT_VERSION, which takes a few minutes"
		GOBIN=$scratch/lint CGO_ENABLED=0 "$(go env GOROOT)/bin/go" install \
			"github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$GOLANGCI_LINT_VERSION"
	fi
	mv "$scratch/lint/golangci-lint" "$binary"
}

# Installing this package or the next two would start a server.
install_prometheus() {
	! all_on_path prometheus promtool || return 0
	local root=$scratch/prometheus
	unpack_deb prometheus "$root"
	# Later releases of Debian package promtool by itself.
	[[ -e $root/usr/bin/promtool ]] || unpack_deb promtool "$root"
	mv "$root"/usr/bin/{prometheus,promtool} "$cache/bin/"
}

# Debian's Alertmanager does not start without its templates, which it reads from a fixed folder.
install_alertmanager() {
	local root=$scratch/alertmanager templates=/usr/share/prometheus/alertmanager
	! { all_on_path alertmanager amtool && [[ -e $templates/default.tmpl ]]; } || return 0
	unpack_deb prometheus-alertmanager "$root"
	[[ -e $templates/default.tmpl ]] || scripts/as-root.sh install -D -m 644 -t "$templates" "$root$templates"/*.tmpl
	mv "$root/usr/bin/prometheus-alertmanager" "$cache/bin/alertmanager"
	mv "$root/usr/bin/amtool" "$cache/bin/"
}

# The rsyslogd in the cache's bin folder is a script that points the real one at its modules and libraries.
install_rsyslog() {
	local folder=$cache/rsyslog root=$scratch/rsyslog package modules
	[[ ! -x $cache/bin/rsyslogd || ! -d $folder ]] || return 0
	for package in rsyslog rsyslog-openssl libestr0 libfastjson4 liblognorm5; do
		unpack_deb "$package" "$scratch/$package-package"
		cp -aT "$scratch/$package-package" "$root"
	done
	rm -rf "$folder" "$root"/*.deb
	mv -T "$root" "$folder"
	modules=$(echo "$folder"/usr/lib/*/rsyslog)
	printf '#!/usr/bin/env bash\nLD_LIBRARY_PATH=%q RSYSLOG_MODDIR=%q exec %q "$@"\n' \
		"${modules%/*}" "$modules/" "$folder/usr/sbin/rsyslogd" >"$scratch/rsyslogd"
	chmod +x "$scratch/rsyslogd"
	mv "$scratch/rsyslogd" "$cache/bin/"
}

# These packages would start the daemon, and a service that downloads signatures. Their library is installed.
install_clamav() {
	local root=$scratch/clamav libraries
	[[ ! -x $cache/bin/freshclam ]] || ! "$cache/bin/clamd" --help &>/dev/null || return 0
	unpack_deb clamav-daemon "$root"
	unpack_deb clamav-freshclam "$scratch/freshclam"
	mapfile -t libraries < <(apt-cache depends --important clamav-daemon | grep -Eo 'Depends: lib(clamav|curl)[^ ]*' | cut -d ' ' -f 2)
	"$root/usr/sbin/clamd" --help &>/dev/null || apt_install "${libraries[@]}"
	mv "$root/usr/sbin/clamd" "$scratch/freshclam/usr/bin/freshclam" "$cache/bin/"
}

install_collector() {
	local manifest=$PWD/scripts/collector.yaml binary
	binary=$cache/otelcol-$(sha256sum <"$manifest" | cut -c 1-12)
	if [[ ! -x $binary ]]; then
		say "Building the OpenTelemetry Collector, which takes a few minutes"
		GOBIN=$scratch CGO_ENABLED=0 go install -trimpath "go.opentelemetry.io/collector/cmd/builder@$collector_builder_version"
		(cd "$scratch" && CGO_ENABLED=0 ./builder --config "$manifest" >&2)
		mv "$scratch/collector/otelcol" "$binary"
	fi
	ln -sf "$binary" "$cache/bin/otelcol"
}

# Installing busybox-static would remove the host's busybox package.
install_busybox() {
	[[ ! -x $cache/busybox ]] || return 0
	unpack_deb busybox-static "$scratch/busybox"
	find "$scratch/busybox" -type f -path '*/bin/busybox' -exec mv {} "$cache/busybox" ';'
}

# install_kernel SERIES leaves vmlinuz and modules/NAME.ko for internal/lab.
install_kernel() {
	local series=$1 package=$scratch/package-$1 kernel=$scratch/kernel-$1
	[[ ! -d $cache/kernels/$series ]] || return 0
	unpack_deb "linux-image-${series/./[.]}[.][0-9][-+.0-9a-z]*-cloud-amd64" "$package"
	mkdir -p "$kernel/modules" "$cache/kernels"
	cp -L "$package"/boot/vmlinuz-* "$kernel/vmlinuz"
	find "$package" -type f \( -name '*.ko' -o -name '*.ko.xz' \) -exec mv -t "$kernel/modules" {} +
	find "$kernel/modules" -name '*.xz' -exec "$cache/busybox" unxz {} +
	mv -T "$kernel" "$cache/kernels/$series"
}

install_guests() {
	[[ $(uname -m) == x86_64 ]] || die "The guests run this machine's programs, so they need an amd64 host."
	install_busybox
	install_kernel 6.1
	install_kernel 6.12
}

install_benchstat() {
	[[ ! -x $cache/bin/benchstat ]] || return 0
	GOBIN=$scratch CGO_ENABLED=0 go install -trimpath "golang.org/x/perf/cmd/benchstat@$benchstat_version"
	mv "$scratch/benchstat" "$cache/bin/"
}

install_helm() { conda_programs "kubernetes-helm=$helm_version" helm; }

install_apiserver() {
	conda_programs "etcd=$etcd_version" etcd
	conda_programs "kubernetes-server=$kubernetes_version" kube-apiserver kube-controller-manager kube-scheduler
	conda_programs "kubernetes-client=$kubernetes_version" kubectl
}

# Debian's containerd is too old for NRI.
install_containerd() {
	local folder=$cache/containerd-$containerd_version
	if [[ ! -d $folder ]]; then
		say "Building containerd $containerd_version, which takes a few minutes"
		GOBIN=$scratch/containerd CGO_ENABLED=0 go install -trimpath -tags no_btrfs,no_devmapper,no_zfs,no_aufs,no_tracing \
			github.com/containerd/containerd/v2/cmd/{containerd,containerd-shim-runc-v2,ctr}@"$containerd_version"
		mv -T "$scratch/containerd" "$folder"
	fi
	ln -sfT "$folder" "$cache/containerd"
}

download_node_packages() { # FOLDER
	local libraries
	mapfile -t libraries < <(apt-cache depends --recurse --important libsystemd-shared runc | grep -Ex 'lib[^:]*|zlib1g')
	(cd "$1" && apt-get -qq download systemd runc containernetworking-plugins "${libraries[@]}" </dev/null >&2)
}

# install_node_root leaves what a node takes from Debian: systemd without its
# units, runc, three CNI plugins, and the libraries of all these.
install_node_root() {
	[[ ! -d $cache/node-root ]] || return 0
	local root=$scratch/node-root all=$scratch/node-packages
	have apt-get || die "The nodes are made of Debian's packages, so they need apt."
	say "Unpacking systemd, runc and the CNI plugins"
	mkdir "$all"
	download_node_packages "$all" 2>/dev/null || { update_lists && download_node_packages "$all"; }
	find "$all" -maxdepth 1 -name '*.deb' -print0 | xargs -0 -I '{}' dpkg-deb -x '{}' "$all"
	mkdir -p "$root"/usr/{bin,lib/systemd} "$root/opt/cni/bin"
	find "$all" -type d -name x86_64-linux-gnu -prune -exec cp -a -t "$root/usr/lib" {} +
	find "$all" -type f -regex '.*/lib/systemd/systemd\(-executor\)?' -exec cp -t "$root/usr/lib/systemd" {} +
	cp "$all/usr/sbin/runc" "$root/usr/bin/"
	cp "$all"/usr/lib/cni/{bridge,host-local,loopback} "$root/opt/cni/bin/"
	mv -T "$root" "$cache/node-root"
}

install_nodes() {
	conda_programs "kubernetes-node=$kubernetes_version" kubelet
	install_node_root
	install_containerd
}

# One installer at a time, which also makes it safe to clear an interrupted one's files.
mkdir -p "$cache/bin"
exec {lock}>"$cache/lock"
flock "$lock"
scratch=$cache/scratch
rm -rf "$scratch"
mkdir "$scratch"
trap 'rm -rf "$scratch"' EXIT

missing=$(for tool in "$@"; do missing_packages "$tool"; done)
read -ra packages <<<"${missing//$'\n'/ }"
((${#packages[@]} == 0)) || apt_install "${packages[@]}"

for tool in "$@"; do
	case $tool in
	go) install_go ;;
	golangci-lint) install_golangci_lint ;;
	prometheus) install_prometheus ;;
	alertmanager) install_alertmanager ;;
	collector) install_collector ;;
	rsyslog) install_rsyslog ;;
	guests) install_guests ;;
	clamav) install_clamav ;;
	syft) conda_programs "syft=$syft_version" syft ;;
	benchstat) install_benchstat ;;
	helm) install_helm ;;
	apiserver) install_apiserver ;;
	nodes) install_nodes ;;
	esac
done
