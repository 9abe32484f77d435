apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication: {x509: {clientCAFile: ca.crt}}
tlsCertFile: node.crt
tlsPrivateKeyFile: node.key
makeIPTablesUtilChains: false
staticPodPath: manifests
clusterDNS: [10.96.0.10] # answers only for a Service that a test has exposed
# A test should not have to wait for a container's restart.
featureGates: {KubeletCrashLoopBackOffMax: true}
crashLoopBackOff: {maxContainerRestartPeriod: 2s}
# Measuring the pods' use of memory and disk is slow under emulation.
evictionHard: {}
localStorageCapacityIsolation: false
