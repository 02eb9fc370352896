{{- if .Values.serviceMonitor.enabled }}
{{- $name := include "quantd.name" . }}
{{- $monitor := .Values.serviceMonitor }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
{{- $metadata := include "quantd.metadata" (list . $name) | fromYaml }}
metadata: {{- merge $metadata (dict "labels" ($monitor.labels | default dict)) | toYaml | nindent 2 }}
spec:
  selector:
    matchLabels: {{- include "quantd.selector" . | nindent 6 }}
  endpoints:
    - port: api
      path: /metrics
      interval: {{ $monitor.interval }}
      scheme: {{ include "quantd.scheme" . }}
      {{- with (include "quantd.secretSources" . | fromYaml).token }}
      authorization:
        credentials: {{ toJson . }}
      {{- end }}
      {{- if eq (include "quantd.scheme" .) "https" }}
      {{- /* Prometheus calls a pod by its address, which no certificate has. */}}
      {{- $serverName := print $name "." .Release.Namespace ".svc" }}
      tlsConfig: {{- merge (dict) $monitor.tlsConfig (dict "serverName" $serverName) | toYaml | nindent 8 }}
      {{- end }}
{{- end }}
