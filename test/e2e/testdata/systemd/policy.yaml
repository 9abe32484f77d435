apiVersion: sightline.dev/v1alpha1
kind: RuntimePolicy
metadata: {name: passwd}
spec:
  mode: enforce
  podSelector: {}
  behaviors:
  - open: {deny: {values: [/etc/passwd]}}
