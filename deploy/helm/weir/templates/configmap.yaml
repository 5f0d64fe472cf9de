apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "weir.name" . }}
  labels: {{- include "weir.labels" . | nindent 4 }}
data:
  weir.yaml: {{ include "weir.config" . | toYaml | indent 2 | trim }}
