{{- range $name, $group := include "quantd.groups" . | fromYaml }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "quantd.metadata" (list $ $name) | nindent 2 }}
spec:
  {{- if not (include "quantd.scaler" $group) }}
  replicas: {{ int $group.replicas }}
  {{- end }}
  strategy:
    {{- if eq $.Values.mode "single" }}
    {{- /* The old pod holds the volume, and the lock on it. */}}
    type: Recreate
    {{- else if $group.gpus }}
    {{- /* There may be no spare GPU for a new pod until an old one has gone. */}}
    type: RollingUpdate
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
    {{- else }}
    type: RollingUpdate
    rollingUpdate: {maxSurge: 25%, maxUnavailable: 0}
    {{- end }}
  selector:
    matchLabels: {{- toYaml $group.selector | nindent 6 }}
  template: {{- include "quantd.pod" (dict "root" $ "group" $group) | nindent 4 }}
{{- end }}
