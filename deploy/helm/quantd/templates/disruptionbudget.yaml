{{- /* Workers have none: their jobs are queued again. Nor has single mode, where it could only block a drain. */}}
{{- if and (eq .Values.mode "cluster") .Values.disruptionBudget.enabled }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "quantd.metadata" (list . (include "quantd.name" .)) | nindent 2 }}
spec:
  maxUnavailable: {{ .Values.disruptionBudget.maxUnavailable }}
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "quantd.selector" . | nindent 6 }}
      app.kubernetes.io/component: server
{{- end }}
