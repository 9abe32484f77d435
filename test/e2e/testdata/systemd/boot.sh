# shellcheck shell=dash
# Makes systemd process 1 of a pid namespace in the guest. It ends when check.sh does, but without
# systemd-shutdown it cannot pass on the status, so the last line of check.sh tells of success.
set -e
ln -s /usr/lib/x86_64-linux-gnu/ld-linux-x86-64.so.2 /lib64/
echo ID=lab >/etc/os-release
echo 0123456789abcdef0123456789abcdef >/etc/machine-id
mount -t bpf bpf /sys/fs/bpf
mkdir -p /etc/default /var/lib /var/log
echo 'SIGHTLINE_FLAGS="--learning-period 20s --sinks /etc/sightline/sinks.yaml"' >/etc/default/sightline
echo 'sinks: [{type: json, path: /var/log/sightline/findings.json}]' >/etc/sightline/sinks.yaml

cd /etc/systemd/system
printf '[Unit]\n' >sysinit.target
printf '[Unit]\n' >basic.target
printf '[Unit]\nWants=sightline.service check.service\n' >default.target
mkdir sightline.service.d
printf '[Service]\nStandardOutput=append:/tmp/agent.log\n' >sightline.service.d/log.conf
cat >check.service <<END
[Unit]
After=sightline.service
SuccessAction=exit-force
FailureAction=exit-force
[Service]
Type=oneshot
StandardOutput=append:/run/output
ExecStart=/bin/sh /opt/test/check.sh
END
exec env container=lab unshare -pf --mount-proc /usr/lib/systemd/systemd --log-target=null
