# shellcheck shell=dash
# setup.sh NUMBER prepares a node. systemd has mounted cgroup2, bpffs and securityfs.
set -e
mount -t tracefs tracefs /sys/kernel/tracing
mount -t debugfs debugfs /sys/kernel/debug
mkdir -p /etc/kubernetes/manifests

# Each switch of process empties the emulator's caches. With fewer of them, and with the timer slack
# of system.conf, a pod takes a third of the time.
cd /sys/kernel/debug/sched
echo NO_WAKEUP_PREEMPTION >features
for slice in base_slice_ns min_granularity_ns; do
	[ ! -e $slice ] || echo 20000000 >$slice
done

# The addresses are those of network.go.
hostname "node$1"
echo 1 >/proc/sys/net/ipv4/ip_forward
ip link set lo up
ip link set eth0 up
ip address add "10.200.0.1$1/24" dev eth0
ip route add 10.96.0.0/24 via 10.200.0.1
for other in 1 2; do
	[ "$other" = "$1" ] || ip route add "10.244.$other.0/24" via "10.200.0.1$other"
done
