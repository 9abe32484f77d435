# Every simulated pod is a copy of this one, as the API server stores it.
apiVersion: v1
kind: Pod
metadata:
  name: template
  namespace: default
  generateName: template-5d78c9869d-
  labels:
    app: template
    app.kubernetes.io/managed-by: Helm
    app.kubernetes.io/part-of: shop
    app.kubernetes.io/version: 1.42.7
    pod-template-hash: 5d78c9869d
  annotations:
    kubectl.kubernetes.io/restartedAt: "2026-01-05T10:15:00Z"
    prometheus.io/port: "9090"
    prometheus.io/scrape: "true"
  ownerReferences:
    - {apiVersion: apps/v1, kind: ReplicaSet, name: template-5d78c9869d, uid: 0b5d4d0e-7c1f-4a57-9d53-6f1f0f6b2c11, controller: true}
spec:
  serviceAccountName: default
  containers:
    - name: app
      image: registry.example/shop/app:1.42.7
      args: [serve, --config=/etc/app/config.yaml]
      env:
        - {name: LOG_LEVEL, value: info}
        - {name: DATABASE_HOST, value: postgres.shop.svc.cluster.local}
        - {name: DATABASE_PASSWORD, valueFrom: {secretKeyRef: {name: database, key: password}}}
        - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
      ports: [{name: http, containerPort: 8080}, {name: metrics, containerPort: 9090}]
      resources: {requests: {cpu: 100m, memory: 128Mi}, limits: {memory: 256Mi}}
      readinessProbe: {httpGet: {path: /ready, port: http}}
      livenessProbe: {httpGet: {path: /live, port: http}}
      securityContext: {runAsNonRoot: true, allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
      volumeMounts: [{name: config, mountPath: /etc/app}, {name: token, mountPath: /var/run/secrets/token}]
    - name: proxy
      image: registry.example/mesh/proxy:2.8.1
      ports: [{name: proxy, containerPort: 15001}]
      resources: {requests: {cpu: 10m, memory: 32Mi}, limits: {memory: 64Mi}}
      volumeMounts: [{name: token, mountPath: /var/run/secrets/token}]
  volumes:
    - {name: config, configMap: {name: config}}
    - {name: token, projected: {sources: [{serviceAccountToken: {path: token}}, {configMap: {name: kube-root-ca.crt}}]}}
status:
  phase: Running
  hostIP: 192.0.2.1
  podIP: 198.51.100.1
  conditions:
    - {type: PodReadyToStartContainers, status: "True", lastTransitionTime: "2026-01-05T10:15:00Z"}
    - {type: Initialized, status: "True", lastTransitionTime: "2026-01-05T10:15:00Z"}
    - {type: Ready, status: "True", lastTransitionTime: "2026-01-05T10:15:00Z"}
    - {type: ContainersReady, status: "True", lastTransitionTime: "2026-01-05T10:15:00Z"}
    - {type: PodScheduled, status: "True", lastTransitionTime: "2026-01-05T10:15:00Z"}
  containerStatuses:
    - name: app
      ready: true
      image: registry.example/shop/app:1.42.7
      imageID: registry.example/shop/app@sha256:6c3c624b58dbbcd3c0dd82b4c53f04194d1247c6eebdaab7c610cf7d66709b3b
      state: {running: {startedAt: "2026-01-05T10:15:00Z"}}
    - name: proxy
      ready: true
      image: registry.example/mesh/proxy:2.8.1
      imageID: registry.example/mesh/proxy@sha256:1d8e2f0a9b7c4d35a6f1e0c2b3a49587766554433221100ffeeddccbbaa99887
      state: {running: {startedAt: "2026-01-05T10:15:00Z"}}
