# Every sensor, with values that differ from their defaults.
host: {enabled: true}
sensors:
  integrity:
    enabled: true
    folders: [/etc/ssh, "/opt/it's: odd, # very"]
    exclude: ["*.swp", "$(POD_NAME)"]
    scanInterval: 1h
    maxFiles: 2000000
    maxFileSize: 1Gi
  flows: {enabled: true, interval: 30s, resolver: "[2001:db8::53]:53"}
  sbom:
    enabled: true
    maxSize: 8Gi
    timeout: 20m
    keepFreePercent: 20
    contentStore: /var/lib/rancher/content
    syft:
      image: {repository: registry.example/syft, tag: v1.44.0, pullPolicy: Always}
      path: syft
      resources: {limits: {memory: 2Gi}}
      user: 1000680001
  malware:
    enabled: true
    maxSize: 1Gi
    maxSignatureAge: 0s
    queue: 64
    clamd:
      image: {repository: registry.example/clamav, digest: "sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"}
      signatures: {hostPath: {path: /var/lib/signatures, type: Directory}}
      config: {ExitOnOOM: false, ConcurrentDatabaseReload: true, MaxScanTime: 2000000, ExcludePUA: [NetTool, PWTool]}
    freshclam:
      enabled: true
      mirror: https://signatures.example.com
      config: {TestDatabases: false}
  facts: {enabled: true}
