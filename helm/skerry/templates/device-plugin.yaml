{{- $plugin := .Values.devicePlugin }}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ .Release.Name | trunc 49 | trimSuffix "-" }}-device-plugin
  namespace: {{ .Release.Namespace }}
  labels: {{- include "skerry.labels" . | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "skerry.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "skerry.labels" . | nindent 8 }}
    spec:
      # The plugin opens no port. This lets it start before the pod network does.
      hostNetwork: true
      automountServiceAccountToken: false
      enableServiceLinks: false
      priorityClassName: {{ $plugin.priorityClassName | quote }}
      imagePullSecrets: {{- toYaml $plugin.imagePullSecrets | nindent 8 }}
      {{- include "skerry.nodes" . | nindent 6 }}
      containers:
        - name: device-plugin
          image: "{{ $plugin.image.repository }}:{{ $plugin.image.tag }}"
          imagePullPolicy: {{ $plugin.image.pullPolicy }}
          terminationMessagePolicy: FallbackToLogsOnError
          resources: {{- toYaml $plugin.resources | nindent 12 }}
          securityContext:
            # Kubernetes lets only a privileged container open a device that no plugin has handed
            # out. Such a container sees the node's devices, /dev/skerry and /dev/xpmem among them.
            privileged: true
            readOnlyRootFilesystem: true
          volumeMounts:
            - {name: device-plugins, mountPath: /var/lib/kubelet/device-plugins}
            - {name: pod-resources, mountPath: /var/lib/kubelet/pod-resources, readOnly: true}
            - {name: cdi, mountPath: /var/run/cdi}
      volumes:
        - name: device-plugins
          hostPath: {path: /var/lib/kubelet/device-plugins, type: Directory}
        - name: pod-resources
          hostPath: {path: /var/lib/kubelet/pod-resources, type: Directory}
        - name: cdi
          hostPath: {path: {{ $plugin.cdiDir | quote }}, type: DirectoryOrCreate}
