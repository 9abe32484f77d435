# Refuses to open password hashes, SSH and cloud keys, and .env files.
apiVersion: sightline.dev/v1alpha1
kind: RuntimePolicy
metadata:
  name: protect-credentials
spec:
  mode: enforce
  podSelector:
    matchLabels: {app: web}
  variables:
  - name: homes
    expression: "['/root', '/home/app']"
  behaviors:
  - open:
      deny:
        values: [/etc/shadow, /etc/gshadow, "**/.env", "**/.git-credentials"]
        expression: variables.homes.map(home, [home + '/.ssh/**', home + '/.aws/**', home + '/.kube/**']).flatten()
