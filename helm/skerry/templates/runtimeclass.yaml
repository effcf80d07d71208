{{- range $name, $class := .Values.runtimeClasses }}
---
apiVersion: node.k8s.io/v1
kind: RuntimeClass
metadata:
  name: {{ $name }}
  labels: {{- include "skerry.labels" $ | nindent 4 }}
handler: {{ $class.handler }}
{{- with $class.overhead }}
overhead:
  podFixed: {{- toYaml . | nindent 4 }}
{{- end }}
{{- if or $.Values.nodeSelector $.Values.tolerations }}
scheduling: {{- include "skerry.nodes" $ | nindent 2 }}
{{- end }}
{{- end }}
