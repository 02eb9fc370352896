{{- $name := include "quantd.name" . -}}
apiVersion: v1
kind: Service
metadata:
  {{- include "quantd.metadata" (list . $name) | nindent 2 }}
  annotations: {{- toYaml .Values.service.annotations | nindent 4 }}
spec:
  type: {{ .Values.service.type }}
  selector:
    {{- include "quantd.selector" . | nindent 4 }}
    app.kubernetes.io/component: server
  ports:
    - {name: api, port: {{ .Values.service.port }}, targetPort: api, appProtocol: {{ include "quantd.scheme" . }}}
{{- if and .Values.workers .Values.serviceMonitor.enabled }}
---
# Only so that Prometheus finds the workers, which time the jobs.
apiVersion: v1
kind: Service
metadata: {{- include "quantd.metadata" (list . (print $name "-workers")) | nindent 2 }}
spec:
  clusterIP: None
  selector:
    {{- include "quantd.selector" . | nindent 4 }}
    app.kubernetes.io/component: worker
  ports:
    - {name: api, port: 8080, targetPort: api, appProtocol: {{ include "quantd.scheme" . }}}
{{- end }}
