{{- /* Refuses values that cannot work together, and renders nothing. No message quotes a secret. */}}

{{- define "quantd.mebibytes" }}
  {{- mul (regexFind "^[0-9]+" .) (get (dict "Mi" 1 "Gi" 1024 "Ti" 1048576) (regexFind "[MGT]i$" .)) }}
{{- end }}

{{- define "quantd.checkMode" }}
  {{- $database := or .database.url .database.existingSecret }}
  {{- if .server.autoscaling }}
    {{- fail "server.autoscaling: only workers scale on the queue. Set workers.NAME.autoscaling" }}
  {{- else if eq .mode "single" }}
    {{- if or $database .blobs.url .workers }}
      {{- fail "database, blobs and workers are for several pods: set mode to cluster, or leave them out" }}
    {{- else if gt (int .server.replicas) 1 }}
      {{- fail "server.replicas: only one pod can use the volume. For more, set mode to cluster" }}
    {{- end }}
  {{- else if not $database }}
    {{- fail "cluster mode needs PostgreSQL: set database.url or database.existingSecret" }}
  {{- else if not .blobs.url }}
    {{- fail "cluster mode needs S3: set blobs.url to s3://BUCKET/PREFIX" }}
  {{- else if not .workers }}
    {{- fail "cluster mode needs a pool of workers, or no job would run: set workers.cpu.replicas, for example" }}
  {{- else if .server.jobs }}
    {{- fail "server.jobs: front ends run no jobs in cluster mode. Set workers.NAME.jobs" }}
  {{- else if .persistence.existingClaim }}
    {{- fail "persistence.existingClaim: cluster mode uses no volume. Move its store with `quantd copy`, and leave this out" }}
  {{- end }}
{{- end }}

{{- define "quantd.checkSecrets" }}
  {{- $awsKeys := or .aws.accessKeyId .aws.secretAccessKey }}
  {{- $given := dict "auth" .auth.tokens "tls" (or .tls.certificate .tls.key) "database" .database.url
      "aws" $awsKeys "callbacks" .callbacks.secret }}
  {{- range $section, $secret := $given }}
    {{- if and $secret (get $ $section).existingSecret }}
      {{- fail (printf "%s has both a secret and an existingSecret: give one" $section) }}
    {{- end }}
  {{- end }}
  {{- range .auth.tokens }}
    {{- if regexMatch `^#|[^!-~]` . }}
      {{- fail "auth.tokens: a token is printable ASCII without spaces, and does not start with #" }}
    {{- end }}
  {{- end }}
  {{- if and (not .auth.enabled) (or .auth.tokens .auth.existingSecret) }}
    {{- fail "auth.enabled is false, so the tokens would not be asked for: enable it, or leave them out" }}
  {{- else if ne (empty .tls.certificate) (empty .tls.key) }}
    {{- fail "tls.certificate and tls.key go together: give both, or neither" }}
  {{- else if ne (empty .aws.accessKeyId) (empty .aws.secretAccessKey) }}
    {{- fail "aws.accessKeyId and aws.secretAccessKey go together: give both, or neither" }}
  {{- else if and .aws.roleArn (or $awsKeys .aws.existingSecret) }}
    {{- fail "aws has both keys and a roleArn: give one" }}
  {{- else if and .database.url (not (regexMatch "^postgres(ql)?://" .database.url)) }}
    {{- fail "database.url must have the form postgresql://USER:PASSWORD@HOST/DATABASE" }}
  {{- end }}
{{- end }}

{{- define "quantd.checkSurroundings" }}
  {{- $leastGrace := add .shutdown.delaySeconds 25 }}
  {{- if lt (int .shutdown.gracePeriodSeconds) $leastGrace }}
    {{- fail (printf "shutdown.gracePeriodSeconds must be at least %d, or pods are killed while they drain" $leastGrace) }}
  {{- else if and .ingress.enabled (not .ingress.host) }}
    {{- fail "ingress.host is missing: give the name that clients will use" }}
  {{- else if and .serviceAccount.annotations (not .serviceAccount.create) }}
    {{- fail "serviceAccount.annotations needs serviceAccount.create: annotate your own account yourself" }}
  {{- end }}
{{- end }}

{{- /* A flag that a value decides also shapes the pod, so a second one would put the two at odds. */}}
{{- define "quantd.checkFlags" }}
  {{- $owners := dict "listen" "bindAddress or service.port" "data" "persistence" "workers" "jobs"
      "database" "database" "blobs" "blobs.url" "blob-cache" "blobs.cacheSize" "allow-uri" "allowUris"
      "token-file" "auth" "no-auth" "auth.enabled" "tls-cert" "tls" "tls-key" "tls"
      "callback-secret-file" "callbacks" "log-format" "log.format" "log-level" "log.level" }}
  {{- $words := list }}
  {{- range .group.extraArgs }}
    {{- $words = append $words (splitList "=" . | first) }}
  {{- end }}
  {{- range .group.extraEnv }}
    {{- $words = append $words .name }}
  {{- end }}
  {{- range $flag, $owner := $owners }}
    {{- range list (print "--" $flag) (print "QUANTD_" $flag | upper | replace "-" "_") }}
      {{- if has . $words }}
        {{- fail (printf "%s is the chart's to set: take it out of extraArgs or extraEnv, and use %s" . $owner) }}
      {{- end }}
    {{- end }}
  {{- end }}
{{- end }}

{{- define "quantd.checkResources" }}
  {{- $path := .group.path }}
  {{- $scratch := include "quantd.mebibytes" .group.scratchSize | int }}
  {{- $cache := include "quantd.mebibytes" .values.blobs.cacheSize | int }}
  {{- if and (eq .values.mode "cluster") (le $scratch $cache) }}
    {{- fail (printf "%s.scratchSize must be more than blobs.cacheSize, or the pod is evicted as its cache fills" $path) }}
  {{- end }}
  {{- range .group.resources }}
    {{- if hasKey . $.values.gpuResource }}
      {{- fail (printf "%s.resources: ask for GPUs with %s.gpus, which also picks the image and the device" $path $path) }}
    {{- end }}
  {{- end }}
{{- end }}

{{- define "quantd.checkScaling" }}
  {{- $path := print .group.path ".autoscaling" }}
  {{- $scaling := .group.autoscaling }}
  {{- $isKeda := eq $scaling.kind "keda" }}
  {{- $ownSeries := $isKeda | ternary "query" "metricLabels" }}
  {{- if gt (int $scaling.minReplicas) (int $scaling.maxReplicas) }}
    {{- fail (printf "%s.minReplicas is more than maxReplicas" $path) }}
  {{- else if and (not $isKeda) (not $scaling.minReplicas) }}
    {{- fail (printf "%s.minReplicas: an HPA cannot scale to 0. Use the kind keda, or at least 1" $path) }}
  {{- else if and $isKeda (not $scaling.prometheusUrl) }}
    {{- fail (printf "%s.prometheusUrl is missing: KEDA asks Prometheus for the queue's depth" $path) }}
  {{- else if and $isKeda (gt (len .name) 54) }}
    {{- fail (printf "%s: KEDA takes names of up to 54 characters. Shorten the pool's, or set fullnameOverride" .name) }}
  {{- else if not (or .values.serviceMonitor.enabled (get $scaling $ownSeries)) }}
    {{- fail (printf "%s needs metrics: set serviceMonitor.enabled, or its %s if you scrape otherwise" $path $ownSeries) }}
  {{- end }}
{{- end }}

{{- include "quantd.checkMode" .Values }}
{{- include "quantd.checkSecrets" .Values }}
{{- include "quantd.checkSurroundings" .Values }}
{{- range $name, $group := include "quantd.groups" . | fromYaml }}
  {{- $context := dict "values" $.Values "name" $name "group" $group }}
  {{- include "quantd.checkFlags" $context }}
  {{- include "quantd.checkResources" $context }}
  {{- if include "quantd.scaler" $group }}{{ include "quantd.checkScaling" $context }}{{ end }}
{{- end }}
