# Reports each program but the application's own that reads the service account's token. A process
# can choose its name, so this finds mistakes and the careless.
apiVersion: sightline.dev/v1alpha1
kind: RuntimePolicy
metadata:
  name: token-readers
spec:
  mode: monitor
  podSelector:
    matchLabels: {app: web}
  behaviors:
  - open:
      deny: {values: [/var/run/secrets/kubernetes.io/serviceaccount/token]}
  monitorFilter:
    expressions:
    - name: not-the-server
      expression: event.comm != 'server'
