apiVersion: node.k8s.io/v1
kind: RuntimeClass
metadata:
  name: kitten
  labels: {{- include "skerry.labels" . | nindent 4 }}
handler: {{ .Values.runtimeClass.handler }}
{{- if or .Values.nodeSelector .Values.tolerations }}
scheduling: {{- include "skerry.nodes" . | nindent 2 }}
{{- end }}
