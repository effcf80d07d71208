# Two pods share their segments, because they have the same namespace and group label.
apiVersion: v1
kind: Pod
metadata:
  name: in-situ-solver
  labels:
    app: in-situ-solver
    skerry.io/xemem-group: in-situ
spec:
  runtimeClassName: kitten
  restartPolicy: OnFailure
  terminationGracePeriodSeconds: 10
  containers:
    - name: solver
      image: skerry.local/in-situ-solver:1
      resources:
        limits:
          skerry.io/cores: 1
          skerry.io/memory-blocks: 2 # of 128 MiB each
          skerry.io/xemem: 1
      securityContext:
        runAsUser: 65534
        runAsGroup: 65534
        allowPrivilegeEscalation: false
        capabilities: {drop: [ALL]}
---
apiVersion: v1
kind: Pod
metadata:
  name: in-situ-analytics
  labels:
    app: in-situ-analytics
    skerry.io/xemem-group: in-situ
spec:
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
