{{/* Each of these takes a dict: the chart's `root`, and a `group` as quantd.groups gives it. */}}

{{/* The flags that the values decide. Secrets stay out of them, since a process's arguments are public. */}}
{{- define "quantd.flags" -}}
{{- $values := .root.Values -}}
- "--listen={{ $values.bindAddress }}:8080"
- --data=/var/lib/quantd
- --workers={{ int .group.jobs }}
- --log-format={{ $values.log.format }}
- --log-level={{ $values.log.level }}
{{- if .group.gpus }}
- --device=cuda
{{- end }}
{{- if eq $values.mode "cluster" }}
- {{ print "--blobs=" $values.blobs.url | quote }}
- --blob-cache={{ $values.blobs.cacheSize }}B
{{- end }}
{{- if not $values.auth.enabled }}
- --no-auth
{{- end }}
{{- $sources := include "quantd.secretSources" .root | fromYaml }}
{{- range $key, $flag := include "quantd.secretFlags" . | fromYaml }}
{{- if hasKey $sources $key }}
- {{ $flag }}=/run/secrets/quantd/{{ $key }}
{{- end }}
{{- end }}
{{- range $values.allowUris }}
- {{ print "--allow-uri=" . | quote }}
{{- end }}
{{- end }}

{{- define "quantd.environment" -}}
{{- $aws := .root.Values.aws }}
{{- $sources := include "quantd.secretSources" .root | fromYaml }}
{{- with get $sources "database-url" }}
- {name: QUANTD_DATABASE, valueFrom: {secretKeyRef: {{ toJson . }}}}
{{- end }}
{{- range $name, $source := pick $sources "AWS_ACCESS_KEY_ID" "AWS_SECRET_ACCESS_KEY" }}
- {name: {{ $name }}, valueFrom: {secretKeyRef: {{ toJson $source }}}}
{{- end }}
{{- with $aws.region }}
- {name: AWS_REGION, value: {{ quote . }}}
{{- end }}
{{- with $aws.endpoint }}
- {name: AWS_ENDPOINT_URL_S3, value: {{ quote . }}}
{{- end }}
{{- with $aws.roleArn }}
- {name: AWS_ROLE_ARN, value: {{ quote . }}}
- {name: AWS_WEB_IDENTITY_TOKEN_FILE, value: /run/secrets/quantd/aws-token}
{{- end }}
{{- range .group.extraEnv }}
- {{ toJson . }}
{{- end }}
{{- end }}

{{/* The sources of the volume at /run/secrets/quantd. */}}
{{- define "quantd.secretFiles" -}}
{{- $sources := include "quantd.secretSources" .root | fromYaml }}
{{- range $key, $_ := include "quantd.secretFlags" . | fromYaml }}
{{- with get $sources $key }}
- secret: {name: {{ quote .name }}, items: [{key: {{ quote .key }}, path: {{ $key }}}]}
{{- end }}
{{- end }}
{{- if .root.Values.aws.roleArn }}
- serviceAccountToken: {audience: sts.amazonaws.com, path: aws-token}
{{- end }}
{{- end }}

{{- define "quantd.container" -}}
{{- $values := .root.Values }}
{{- $tag := $values.image.tag | default .root.Chart.AppVersion }}
{{- $resources := deepCopy (.group.resources | default dict) }}
{{- if .group.gpus }}
  {{- $tag = $values.image.gpuTag | default (print $tag "-gpu") }}
  {{- $_ := merge $resources (dict "limits" (dict $values.gpuResource .group.gpus)) }}
{{- end }}
{{- $scheme := include "quantd.scheme" .root | upper -}}
name: quantd
image: {{ print $values.image.repository ":" $tag | quote }}
imagePullPolicy: {{ $values.image.pullPolicy }}
args:
  - {{ .group.command }}
  {{- include "quantd.flags" . | nindent 2 }}
  {{- range .group.extraArgs }}
  - {{ quote . }}
  {{- end }}
{{- with include "quantd.environment" . | trim }}
env: {{- nindent 2 . }}
{{- end }}
ports:
  - {name: api, containerPort: 8080}
startupProbe:
  httpGet: {path: /healthz, port: api, scheme: {{ $scheme }}}
  periodSeconds: 2
  timeoutSeconds: {{ $values.probes.timeoutSeconds }}
  failureThreshold: {{ div $values.probes.startupSeconds 2 }}
{{- /* This one touches no store, so an outage of the database restarts nothing. */}}
livenessProbe:
  httpGet: {path: /healthz, port: api, scheme: {{ $scheme }}}
  periodSeconds: 10
  timeoutSeconds: {{ $values.probes.timeoutSeconds }}
  failureThreshold: 6
readinessProbe:
  httpGet: {path: /readyz, port: api, scheme: {{ $scheme }}}
  periodSeconds: 10
  timeoutSeconds: {{ $values.probes.timeoutSeconds }}
{{- if and (eq $values.mode "cluster") (eq .group.command "serve") $values.shutdown.delaySeconds }}
lifecycle:
  preStop: {sleep: {seconds: {{ $values.shutdown.delaySeconds }}}}
{{- end }}
terminationMessagePolicy: FallbackToLogsOnError
resources: {{- toYaml $resources | nindent 2 }}
securityContext: {{- toYaml $values.securityContext | nindent 2 }}
volumeMounts:
  - {name: data, mountPath: /var/lib/quantd}
  {{- if include "quantd.secretFiles" . }}
  - {name: secrets, mountPath: /run/secrets/quantd, readOnly: true}
  {{- end }}
  {{- range $values.extraVolumeMounts }}
  - {{ toJson . }}
  {{- end }}
{{- end }}

{{- define "quantd.volumes" -}}
{{- $values := .root.Values -}}
- name: data
  {{- if eq $values.mode "single" }}
  persistentVolumeClaim:
    claimName: {{ $values.persistence.existingClaim | default (include "quantd.name" .root) | quote }}
  {{- else }}
  emptyDir: {sizeLimit: {{ .group.scratchSize }}}
  {{- end }}
{{- with include "quantd.secretFiles" . | trim }}
- name: secrets
  projected:
    sources: {{- nindent 6 . }}
{{- end }}
{{- range $values.extraVolumes }}
- {{ toJson . }}
{{- end }}
{{- end }}

{{- define "quantd.placement" -}}
{{- $tolerations := .group.tolerations | default list }}
{{- if .group.gpus }}
  {{- $tolerations = append $tolerations (dict "key" "nvidia.com/gpu" "operator" "Exists" "effect" "NoSchedule") }}
{{- end -}}
tolerations: {{- toYaml $tolerations | nindent 2 }}
{{- range $key, $value := pick .group "nodeSelector" "affinity" "priorityClassName" "runtimeClassName" }}
{{- if $value }}
{{ $key }}: {{ toJson $value }}
{{- end }}
{{- end }}
{{- if and (eq .root.Values.mode "cluster") (eq .group.command "serve") }}
topologySpreadConstraints:
  - topologyKey: kubernetes.io/hostname
    maxSkew: 1
    whenUnsatisfiable: ScheduleAnyway
    labelSelector:
      matchLabels: {{- toYaml .group.selector | nindent 8 }}
{{- end }}
{{- end }}

{{- define "quantd.pod" -}}
{{- $values := .root.Values -}}
metadata:
  labels: {{- merge (dict) .group.selector (.group.podLabels | default dict) | toYaml | nindent 4 }}
  annotations:
    {{- /* quantd reads its secrets as it starts, so new ones must replace the pods. */}}
    checksum/secrets: {{ include "quantd.givenSecrets" .root | sha256sum | quote }}
    {{- with .group.podAnnotations }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  {{- /* They would set QUANTD_<NAME>_PORT and the like for each Service, and QUANTD_ variables are flags. */}}
  enableServiceLinks: false
  serviceAccountName: {{ include "quantd.serviceAccount" .root | quote }}
  automountServiceAccountToken: false
  terminationGracePeriodSeconds: {{ $values.shutdown.gracePeriodSeconds }}
  securityContext: {{- toYaml $values.podSecurityContext | nindent 4 }}
  {{- with $values.image.pullSecrets }}
  imagePullSecrets:
    {{- range . }}
    - name: {{ quote . }}
    {{- end }}
  {{- end }}
  {{- include "quantd.placement" . | nindent 2 }}
  containers:
    - {{ include "quantd.container" . | indent 6 | trim }}
  volumes: {{- include "quantd.volumes" . | nindent 4 }}
{{- end }}
