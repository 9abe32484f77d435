# Refuses every flow that does not begin as TLS, QUIC or DNS, whatever its port.
apiVersion: sightline.dev/v1alpha1
kind: RuntimePolicy
metadata:
  name: encrypted-only
spec:
  mode: enforce
  podSelector:
    matchLabels: {app: web}
  behaviors:
  - protocol:
      deny: {values: ["*"]}
      allow: {values: [tls, quic, dns]}
