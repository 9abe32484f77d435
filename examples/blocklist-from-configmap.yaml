# Refuses the addresses in a ConfigMap, which can be edited without a right to edit policies. The chart
# must let the agents read it:
#
#   agent:
#     fetch:
#       resources:
#       - {apiGroup: "", resource: configmaps, namespace: security, names: [blocklist]}
apiVersion: sightline.dev/v1alpha1
kind: RuntimePolicy
metadata:
  name: blocklist-from-configmap
spec:
  mode: enforce
  podSelector: {}
  evaluationInterval: 1m
  behaviors:
  - network:
      deny:
        expression: resource.get('v1', 'configmaps', 'security', 'blocklist').data.addresses.split('\n')
