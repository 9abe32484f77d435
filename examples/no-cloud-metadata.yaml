# Keeps pods from the node's cloud credentials. Leave out those that get their own identity there.
apiVersion: sightline.dev/v1alpha1
kind: RuntimePolicy
metadata:
  name: no-cloud-metadata
spec:
  mode: enforce
  namespaceSelector:
    matchExpressions:
    - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system]}
  behaviors:
  - network:
      deny: {values: ["169.254.169.254:80", "[fd00:ec2::254]:80"]}
