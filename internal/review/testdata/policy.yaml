# From the baseline of command make all.
# It is Partial, so what is normal may be refused: it was learned across a gap, EventsDropped (why).
# In a cluster it holds only for the pods that are given the label of its podSelector.
# - exec /bin/busybox is allowed by every name; to allow some of them, list their links instead
# - network 2001:db8::1 is allowed on every port, since it was reached by a protocol that has none
# - open /tmp/** is wider than what it stands for: /tmp/tmp.??????????
apiVersion: sightline.dev/v1alpha1
kind: RuntimePolicy
metadata:
  name: make-011feecdccc946f7
spec:
  mode: enforce
  podSelector:
    matchLabels:
      sightline.dev/baseline: make-011feecdccc946f7
  behaviors:
  - exec:
      deny:
        values:
        - "*"
      allow:
        values:
        - /bin/busybox
        - /usr/bin/make
  - open:
      deny:
        values:
        - "*"
        - "**/.env"
        - "**/.git-credentials"
        - "**/.htpasswd"
        - "**/.netrc"
        - "**/.npmrc"
        - "**/.pgpass"
        - "**/.pypirc"
        - "**/.vault-token"
        - "**/authorized_keys"
        - "**/credentials"
        - "**/gshadow"
        - "**/id_dsa"
        - "**/id_ecdsa"
        - "**/id_ed25519"
        - "**/id_rsa"
        - "**/kubeconfig"
        - "**/ld.so.preload"
        - "**/shadow"
        - "**/sudoers"
        - "**/tls.key"
      allow:
        values:
        - /etc/hosts
        - "/srv/café: #1"
        - !!binary L3Nydi9jYWbp
        - /tmp/**
  - network:
      deny:
        values:
        - "*"
      allow:
        values:
        - "2001:db8::1"
        - "a.example:443"
