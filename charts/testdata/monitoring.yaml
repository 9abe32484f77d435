# The Collector passes spans and logs on to a receiver that wants all that can be given.
clusterDomain: north.example
telemetry:
  clusterName: north, 1
  resourceAttributes: {deployment.environment.name: "50% of a=b"}
  intervalSeconds: 20
  otlp:
    endpoint: https://otel.example.com:4317
    protocol: grpc
    signals: [traces, logs]
    headersSecret: otel-headers
    headers: {Authorization: token, X-Tenant: tenant}
    caSecret: otel-ca
    clientSecret: otel-client
  extraEnv: [{name: OTEL_EXPORTER_OTLP_COMPRESSION, value: gzip}]
collector:
  enabled: true
  image: {repository: registry.example/otelcol, tag: "1", pullPolicy: Always}
  expirySeconds: 120
  config: {service: {telemetry: {metrics: {level: none}}}}
  resources: {limits: {memory: 1Gi}}
  tolerations: [{operator: Exists}]
  extraEnv: [{name: GOGC, value: "50"}]
  podLabels: {tier: telemetry}
  podAnnotations: {example.com/owner: observability}
podMonitor: {enabled: true, intervalSeconds: 10, labels: {release: monitoring}}
prometheusRule: {enabled: true, labels: {release: monitoring}}
dashboards: {enabled: true, namespace: grafana, labels: {board: "yes"}, annotations: {grafana_folder: Security}}
