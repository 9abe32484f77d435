# shellcheck shell=dash
# Runs as a service that is ordered after Sightline's.
set -e
trap 'sightline agent status || true; tail -n 30 /tmp/agent.log' EXIT
unit=/sys/fs/cgroup/system.slice/sightline.service
findings=/var/log/sightline/findings.json

await() { # SECONDS COMMAND...
	end=$(($(date +%s) + $1))
	shift
	until "$@"; do
		[ "$(date +%s)" -lt "$end" ] || { echo "waited in vain for: $*" && exit 1; }
		sleep 1
	done
}
says() { grep -q "$1" /var/lib/sightline/status.json; }
refused() { ! cat /etc/passwd >/dev/null 2>&1; }
replaced() { ! grep -qx "$1" $unit/cgroup.procs 2>/dev/null && says "$2"; }

echo "The policy is in force once the unit is ready."
refused
await 60 grep -q '"target":"/etc/passwd"' $findings

echo "The pack comes to life with the baseline."
await 120 says '"phase":"Completed"'
await 60 says '"behavior":"baseline","kind":"observation","state":"\(Covered\|Degraded\)"'
cp /usr/bin/busybox /dev/shm/true
/dev/shm/true
await 60 grep -q host-unexpected-program $findings
sightline agent status || true

echo "A restart is not held up by the pinned policy, and another machine-id is learned again."
printf 'apiVersion: sightline.dev/v1alpha1\nkind: RuntimePolicy\nmetadata: {name: own}\nspec: {mode: enforce, podSelector: {}, behaviors: [{open: {deny: {values: [/var/lib/sightline/journal.json, /etc/sightline/sinks.yaml]}}}]}\n' \
	>/etc/sightline/policies/own.yaml
await 60 sh -c '! cat /etc/sightline/sinks.yaml >/dev/null 2>&1'
echo fedcba9876543210fedcba9876543210 >/etc/machine-id
agent=$(head -n 1 $unit/cgroup.procs)
kill -KILL "$agent"
refused
await 180 replaced "$agent" "is not of this host's generation"
says '"phase":"Learning"'

echo "The off switch ends the refusals."
sightline agent off
await 60 cat /etc/passwd
await 60 says '"reason":"SwitchedOff"'
echo "All is well."
