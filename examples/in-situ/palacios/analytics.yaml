# The analytics in a VM of their own. They read the solver of ../pair.yaml.
apiVersion: v1
kind: Pod
metadata:
  name: in-situ-guest
  labels:
    app: in-situ-guest
    skerry.io/xemem-group: in-situ
spec:
  runtimeClassName: palacios
  restartPolicy: OnFailure
  terminationGracePeriodSeconds: 10
  # Memory is shared only within a node.
  affinity:
    podAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        - topologyKey: kubernetes.io/hostname
          labelSelector:
            matchLabels: {app: in-situ-solver}
  containers:
    - name: analytics
      image: skerry.local/in-situ-analytics:1
      command: [python3, /analytics.py]
      resources:
        limits:
          skerry.io/cores: 1
          skerry.io/memory-blocks: 4
          skerry.io/xemem: 1
      securityContext:
        runAsUser: 65534
        runAsGroup: 65534
        allowPrivilegeEscalation: false
        capabilities: {drop: [ALL]}
      volumeMounts:
        - {name: pictures, mountPath: /pictures}
  volumes:
    - name: pictures
      emptyDir: {}
