# Reports each name that a workload asks for, other than those expected.
apiVersion: sightline.dev/v1alpha1
kind: RuntimePolicy
metadata:
  name: unexpected-dns
spec:
  mode: monitor
  podSelector:
    matchLabels: {app: web}
  behaviors:
  - dns:
      allow: {values: ["*.cluster.local", "*.payments.example"]}
