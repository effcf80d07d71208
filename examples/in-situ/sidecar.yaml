# The solver gets an enclave. Its sidecar asks for no cores, so it runs on Linux.
# The containers of a pod share their segments, and nobody else sees them.
apiVersion: v1
kind: Pod
metadata:
  name: in-situ-sidecar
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
