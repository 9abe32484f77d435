#!/usr/bin/env bash
# test.sh unit|kernel|cluster|soak [FLAG]...: run a suite, and fail if a test was skipped.
# The flags go to `go test`. compile-unit only fills the build cache for the unit tests.
source "${BASH_SOURCE[0]%/*}/lib.sh"

# `go test` shows skips only with -v, so this trims what -v adds. With -v a test's messages are far from
# its verdict, so the last of each one that failed are given again at the end.
go_test() { # QUIET ARG...
	local quiet=$1 line name=- message=0 skipped=() failed=()
	local -A messages=()
	# `make lint` vets. Here it would analyse every library again, for each build setting.
	go test -v -vet=off "${@:2}" 2>&1 | {
		while IFS= read -r line || [[ -n $line ]]; do
			[[ ! $line =~ ---\ SKIP:\ (.*) ]] || skipped+=("  ${BASH_REMATCH[1]}")
			[[ ! $line =~ ---\ FAIL:\ ([^ ]+) ]] || failed+=("${BASH_REMATCH[1]}")
			[[ ! $line =~ ^===\ [A-Z]+\ +([^ ]+) ]] || name=${BASH_REMATCH[1]}
			if [[ $line =~ ^\ +[a-z0-9_]+\.go:[0-9]+: || $message == 1 && $line == '        '* ]]; then
				message=1 messages[$name]+=${line:0:400}$'\n'
			else
				message=0
			fi
			[[ $line =~ $quiet ]] || printf '%s\n' "$line"
		done
		for name in "${failed[@]}"; do
			echo "--- FAIL: $name"
			printf '%s' "${messages[$name]:-}" | tail -n 60
		done
		((${#skipped[@]} == 0)) || die "FAIL: a test that cannot run must fail, but these were skipped:" "${skipped[@]}"
	}
}

test_files() { # TAGS
	go list -e -tags "$1" -f '{{if or .TestGoFiles .XTestGoFiles}}{{.ImportPath}} {{.TestGoFiles}} {{.XTestGoFiles}}{{end}}' ./... | sort
}

# as_root BASE_TAGS TAGS FLAG... tests the packages that have more test files
# under TAGS than under BASE_TAGS. Only the test binaries run as root.
as_root() {
	local without with packages
	without=$(test_files "$1")
	with=$(test_files "$2")
	mapfile -t packages < <(comm -13 <(echo "$without") <(echo "$with") | cut -d ' ' -f 1 | sort -r) # test/ takes longest
	((${#packages[@]} > 0)) || die "No package has tests for the tags $2."

	# The tests build programs. Root then reads the caller's modules, and adds none.
	go mod download
	GOFLAGS=$(go env GOFLAGS) GOMODCACHE=$(go env GOMODCACHE) GOPROXY=$(go env GOPROXY) GOSUMDB=$(go env GOSUMDB)
	export GOFLAGS GOMODCACHE GOPROXY GOSUMDB
	scripts/as-root.sh true # ask for the password before the output starts

	go_test '^=== (PAUSE|CONT) ' -tags "$2" -count=1 -exec "'$PWD/scripts/as-root.sh'" "${@:3}" "${packages[@]}"
}

unit=(-race -tags apiserver)

case ${1:-} in
compile-unit) CGO_ENABLED=1 go list -export -deps -test "${unit[@]}" ./... >/dev/null ;;
unit) CGO_ENABLED=1 go_test '^(=== (RUN|PAUSE|CONT|NAME) | *--- PASS: |PASS$)' "${unit[@]}" -p "$(($(nproc) + 1))" -timeout 20m "${@:2}" ./... ;;
kernel) as_root '' kernel -p 2 -timeout 45m "${@:2}" ;;
cluster) as_root '' cluster -timeout 45m -parallel 4 "${@:2}" ;;
soak) as_root kernel,cluster kernel,cluster,soak -run Soak -p 1 -timeout 6h "${@:2}" ;;
*) die "usage: $0 compile-unit|unit|kernel|cluster|soak [FLAG]..." ;;
esac
