{{- if not (or .Values.auth.token .Values.auth.existingSecret) }}
{{- fail "set auth.token or auth.existingSecret" }}
{{- end }}
{{- $secrets := dict "auth" .Values.auth.token "nats" .Values.nats.password "clickhouse" .Values.clickhouse.password }}
{{- if values $secrets | compact }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ include "weir.name" . }}
  labels: {{- include "weir.labels" . | nindent 4 }}
data:
  {{- range $key, $value := $secrets }}
  {{- if $value }}
  {{- if not (kindIs "string" $value) }}{{ fail (printf "the secret of %s is not a string; quote it, or use --set-string" $key) }}{{ end }}
  {{ $key }}: {{ b64enc $value | quote }}
  {{- end }}
  {{- end }}
{{- end }}
