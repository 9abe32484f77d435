#!/usr/bin/env bash
# beside.sh SCRIPT COMMAND...: run a command, and a shell script in the CPU time that it leaves over.
# The script's output follows the command's. It fails if either does.
source "${BASH_SOURCE[0]%/*}/lib.sh"

output=$(mktemp)
# The scheduler weighs sessions against each other first, so a low priority counts only in one's own.
# shellcheck disable=SC2016
setsid nice -n 19 bash -c '{ echo 19 >/proc/self/autogroup; } 2>/dev/null; exec bash -c "$1"' - "$1" &>"$output" </dev/null &
script=$!
trap 'kill -- "-$script" 2>/dev/null || true; cat "$output"; rm -f "$output"' EXIT

"${@:2}"
wait "$script"
