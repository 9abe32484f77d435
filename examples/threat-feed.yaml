# Refuses the addresses in a published list that has one on each line, and comments after "#" or ";".
apiVersion: sightline.dev/v1alpha1
kind: RuntimePolicy
metadata:
  name: threat-feed
spec:
  mode: enforce
  podSelector: {}
  evaluationInterval: 15m
  variables:
  - name: lines
    expression: http.get('https://feed.example/drop.txt').body.split('\n')
  behaviors:
  - network:
      deny:
        expression: variables.lines.map(line, line.find('^[^#;]*'))
