# The program of examples/pi, from the same image, in a Linux VM.
apiVersion: v1
kind: Pod
metadata:
  name: pi-in-a-vm
spec:
  runtimeClassName: palacios
  restartPolicy: Never
  containers:
    - name: pi
      image: skerry.local/pi:1
      resources:
        limits:
          skerry.io/cores: 2 # one vCPU each
          skerry.io/memory-blocks: 4 # of 128 MiB each, for the guest's kernel too
