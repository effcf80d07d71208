# "make build" packs pi.c into build/pi.tar, and "make demo" runs this pod.
apiVersion: v1
kind: Pod
metadata:
  name: pi
spec:
  runtimeClassName: kitten
  restartPolicy: Never
  containers:
    - name: pi
      image: skerry.local/pi:1
      resources:
        limits:
          skerry.io/cores: 2
          skerry.io/memory-blocks: 4 # of 128 MiB each
