# Refuses shells and package managers, for `kubectl exec` and exec probes too.
apiVersion: sightline.dev/v1alpha1
kind: RuntimePolicy
metadata:
  name: no-shells
spec:
  mode: enforce
  podSelector:
    matchLabels: {app: web}
  behaviors:
  - exec:
      deny:
        values: [/bin/sh, /bin/ash, /bin/bash, /bin/dash, /bin/zsh, /sbin/apk, /usr/bin/apt, /usr/bin/apt-get, /usr/bin/dpkg]
