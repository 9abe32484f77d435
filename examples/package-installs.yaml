# Reports packages being installed in a running container, by the arguments of each exec.
apiVersion: sightline.dev/v1alpha1
kind: RuntimePolicy
metadata:
  name: package-installs
spec:
  mode: monitor
  behaviors:
  - exec:
      deny: {values: ["*"]}
  monitorFilter:
    expressions:
    - name: a-package-manager
      expression: event.exec.argv.exists(a, a.matches('(^|/)(pip[0-9.]*|npm|yarn|gem|apk|apt|apt-get|dnf)$'))
    - name: installs
      expression: event.exec.argv.exists(a, a in ['install', 'add'])
