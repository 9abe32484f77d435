# Keeps workloads from a database network, but for one job and one server, until a migration is over.
apiVersion: sightline.dev/v1alpha1
kind: RuntimePolicy
metadata:
  name: temporary-exception
spec:
  mode: enforce
  namespaceSelector:
    matchLabels: {kubernetes.io/metadata.name: shop}
  behaviors:
  - network:
      deny: {values: [192.0.2.0/24]}
  exceptions:
  - name: orders-migration
    podSelector:
      matchLabels: {app: migrate}
    behavior: network
    values: ["192.0.2.7:5432"]
    reason: Copies the orders to the new database.
    expires: "2030-01-31T18:00:00Z"
