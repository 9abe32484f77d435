# From the baseline of container main of Deployment shop/api.
# From the baseline of container setup of Deployment shop/api.
apiVersion: sightline.dev/v1alpha1
kind: RuntimePolicy
metadata:
  name: api
spec:
  mode: enforce
  podSelector:
    matchLabels:
      app: pay
  namespaceSelector:
    matchLabels:
      kubernetes.io/metadata.name: shop
  behaviors:
  - exec:
      deny:
        values:
        - "*"
  - open:
      deny:
        values:
        - "*"
      allow:
        values:
        - /app/config
        - /app/schema
  - network:
      deny:
        values:
        - "*"
