# One MPI job of four ranks, in enclaves on two nodes. mpirun starts them through each worker's sshd.
# keys.sh prints the Secret. The image holds Debian's openmpi-bin, python3-mpi4py, openssh-server
# and openssh-client, and the folder /run/sshd.
apiVersion: v1
kind: ConfigMap
metadata:
  name: mpi
data:
  pi.py: |
    import os
    from mpi4py import MPI

    STEPS = 100_000
    world = MPI.COMM_WORLD
    share = sum(4 / (1 + ((step + 0.5) / STEPS) ** 2) for step in range(world.rank, STEPS, world.size))
    pi = world.allreduce(share) / STEPS
    system = os.uname()
    places = world.gather(f"{system.nodename}, CPUs {sorted(os.sched_getaffinity(0))}, kernel {system.version}")
    if world.rank == 0:
        for rank, place in enumerate(places):
            print(f"rank {rank}: {place}")
        print(f"pi is {pi:.9f}")
  hosts: |
    mpi-worker-0.mpi-worker slots=2
    mpi-worker-1.mpi-worker slots=2
  sshd_config: |
    HostKey /keys/host_key
    AuthorizedKeysFile /keys/authorized_keys
    AuthenticationMethods publickey
    # The folder of a Secret has the mode 1777, though it is mounted read-only.
    StrictModes no
  ssh_config: |
    IdentityFile /keys/user_key
    UserKnownHostsFile /keys/known_hosts
    BatchMode yes
---
# Gives each worker a name in DNS, once its sshd listens.
apiVersion: v1
kind: Service
metadata:
  name: mpi-worker
spec:
  clusterIP: None
  selector: {app: mpi-worker}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: mpi-worker
spec:
  serviceName: mpi-worker
  replicas: 2
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app: mpi-worker}
  template:
    metadata:
      labels: {app: mpi-worker}
    spec:
      runtimeClassName: kitten
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {app: mpi-worker}
      containers:
        - name: sshd
          image: skerry.local/test-mpi-ssh:dev
          command: [/usr/sbin/sshd, -D, -e, -f, /mpi/sshd_config]
          resources:
            limits:
              skerry.io/cores: 2
              skerry.io/memory-blocks: 4
          startupProbe:
            tcpSocket: {port: 22}
            periodSeconds: 2
            failureThreshold: 60
          volumeMounts:
            - {name: mpi, mountPath: /mpi}
            - {name: keys, mountPath: /keys}
      volumes:
        - name: mpi
          configMap: {name: mpi}
        - name: keys
          secret:
            secretName: mpi-keys
            defaultMode: 0400
            items:
              - {key: host_key, path: host_key}
              - {key: authorized_keys, path: authorized_keys}
---
# The launcher computes nothing, so it runs on Linux.
apiVersion: v1
kind: Pod
metadata:
  name: mpi-launcher
spec:
  restartPolicy: Never
  containers:
    - name: mpirun
      image: skerry.local/test-mpi-ssh:dev
      command:
        - sh
        - -ec
        - |
          while read -r host _; do
            until getent hosts "$host" >/dev/null; do sleep 1; done
          done </mpi/hosts
          exec mpirun --allow-run-as-root --hostfile /mpi/hosts --bind-to core python3 /mpi/pi.py
      env:
        - {name: OMPI_MCA_plm_rsh_args, value: -F /mpi/ssh_config}
        - {name: OMPI_MCA_orte_keep_fqdn_hostnames, value: "true"}
      volumeMounts:
        - {name: mpi, mountPath: /mpi}
        - {name: keys, mountPath: /keys}
  volumes:
    - name: mpi
      configMap: {name: mpi}
    - name: keys
      secret:
        secretName: mpi-keys
        defaultMode: 0400
        items:
          - {key: user_key, path: user_key}
          - {key: known_hosts, path: known_hosts}
