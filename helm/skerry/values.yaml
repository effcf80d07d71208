runtimeClass:
  # The runtime handler in containerd's configuration.
  handler: kitten

devicePlugin:
  image:
    repository: skerry.local/device-plugin
    tag: dev
    pullPolicy: IfNotPresent
  imagePullSecrets: []
  priorityClassName: system-node-critical
  resources:
    requests:
      cpu: 10m
      memory: 32Mi
  # The directory where containerd looks for CDI specifications.
  cdiDir: /var/run/cdi

# The nodes that have Skerry installed. These apply to the device plugin and to every kitten pod.
nodeSelector: {}
tolerations: []
