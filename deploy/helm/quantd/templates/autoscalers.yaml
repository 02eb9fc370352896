{{- /*
Every front end reports the whole queue, hence max and not sum. Running jobs count too: otherwise a pool would
shrink as soon as its workers had taken up the queue.
*/}}
{{- $service := include "quantd.name" . }}
{{- $frontEnds := printf "namespace=%q,service=%q" .Release.Namespace $service }}
{{- $unfinished := printf `max(quantd_queue_depth{%s}) + max(quantd_jobs{%s,state="running"})` $frontEnds $frontEnds }}

{{- range $name, $group := include "quantd.groups" . | fromYaml }}
{{- $scaler := include "quantd.scaler" $group }}
{{- $scaling := $group.autoscaling }}
{{- if eq $scaler "keda" }}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: {{- include "quantd.metadata" (list $ $name) | nindent 2 }}
spec:
  scaleTargetRef: {name: {{ quote $name }}}
  minReplicaCount: {{ $scaling.minReplicas }}
  maxReplicaCount: {{ $scaling.maxReplicas }}
  cooldownPeriod: {{ $scaling.scaleDownAfterSeconds }}
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:
        scaleDown: {stabilizationWindowSeconds: {{ $scaling.scaleDownAfterSeconds }}}
  triggers:
    - type: prometheus
      metricType: AverageValue
      metadata:
        serverAddress: {{ quote $scaling.prometheusUrl }}
        query: {{ $scaling.query | default $unfinished | quote }}
        threshold: {{ quote $group.jobs }}
        {{- /* No answer must not pass for an empty queue. */}}
        ignoreNullValues: "false"
      {{- with $scaling.authenticationRef }}
      authenticationRef: {name: {{ quote . }}}
      {{- end }}
{{- else if eq $scaler "hpa" }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {{- include "quantd.metadata" (list $ $name) | nindent 2 }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: {{ quote $name }}}
  minReplicas: {{ $scaling.minReplicas }}
  maxReplicas: {{ $scaling.maxReplicas }}
  behavior:
    scaleDown: {stabilizationWindowSeconds: {{ $scaling.scaleDownAfterSeconds }}}
  metrics:
    - type: External
      external:
        metric:
          name: {{ quote $scaling.metric }}
          selector:
            matchLabels: {{ $scaling.metricLabels | default (dict "service" $service) | toJson }}
        target: {type: AverageValue, averageValue: {{ quote $group.jobs }}}
{{- end }}
{{- end }}
