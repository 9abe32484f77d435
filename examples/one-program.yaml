# Lets a container run its own program and no other.
apiVersion: sightline.dev/v1alpha1
kind: RuntimePolicy
metadata:
  name: one-program
spec:
  mode: enforce
  podSelector:
    matchLabels: {app: web}
  behaviors:
  - exec:
      deny: {values: ["*"]}
      allow: {values: [/app/server]}
