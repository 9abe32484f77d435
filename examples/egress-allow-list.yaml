# Lets a workload reach the cluster's DNS, its database and one provider's API, and nothing else.
apiVersion: sightline.dev/v1alpha1
kind: RuntimePolicy
metadata:
  name: egress-allow-list
spec:
  mode: enforce
  podSelector:
    matchLabels: {app: web}
  behaviors:
  - network:
      deny: {values: ["*"]}
      allow:
        values:
        - kube-dns.kube-system.svc.cluster.local:53
        - postgres.shop.svc.cluster.local:5432
        - "*.payments.example:443"
