# Each class names its runtime handler in containerd's configuration.
runtimeClasses:
  kitten:
    handler: kitten
  palacios:
    handler: palacios
    # What a VM's back ends may take from Linux, beyond the pod's own requests and limits.
    overhead:
      memory: 64Mi
  hafnium:
    handler: hafnium
    overhead:
      memory: 64Mi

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

# The nodes that have Skerry installed. These apply to the device plugin and to every pod of these classes.
nodeSelector: {}
tolerations: []
