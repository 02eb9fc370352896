{{/*
A group is the pods of one Deployment: the server, or a pool of workers. This gives them all as YAML, by the
Deployment's name. Each has its values with the defaults filled in and the common extras added, and:
  command   serve or worker
  selector  the labels of its pods
  path      where its values are, for messages
*/}}
{{- define "quantd.groups" -}}
{{- $name := include "quantd.name" . }}
{{- $selector := include "quantd.selector" . | fromYaml }}
{{- $isSingle := eq .Values.mode "single" }}

{{- $server := deepCopy .Values.server }}
{{- if kindIs "invalid" $server.replicas }}
  {{- $_ := set $server "replicas" ($isSingle | ternary 1 2) }}
{{- end }}
{{- $_ := set $server "jobs" ($isSingle | ternary ($server.jobs | default (max 1 $server.gpus)) 0) }}
{{- $labels := merge (dict "app.kubernetes.io/component" "server") $selector }}
{{- $groups := dict $name (merge $server (dict "command" "serve" "selector" $labels "path" "server")) }}

{{- range $poolName, $values := .Values.workers }}
  {{- $pool := mergeOverwrite (deepCopy $.Values.workerDefaults) $values }}
  {{- /* Helm lets a null remove only the defaults that it merges itself. */}}
  {{- range $amounts := $pool.resources }}
    {{- range $resource, $amount := $amounts }}
      {{- if kindIs "invalid" $amount }}{{ $_ := unset $amounts $resource }}{{ end }}
    {{- end }}
  {{- end }}
  {{- if kindIs "invalid" $pool.replicas }}{{ $_ := set $pool "replicas" 1 }}{{ end }}
  {{- $_ := set $pool "jobs" ($pool.jobs | default (max 1 $pool.gpus)) }}
  {{- $labels := merge (dict "app.kubernetes.io/component" "worker" "quantd/pool" $poolName) $selector }}
  {{- $_ := merge $pool (dict "command" "worker" "selector" $labels "path" (print "workers." $poolName)) }}
  {{- $_ := set $groups (print $name "-worker-" $poolName) $pool }}
{{- end }}

{{- range $group := $groups }}
  {{- range list "extraArgs" "extraEnv" }}
    {{- $_ := set $group . (concat (get $.Values . | default list) (get $group . | default list)) }}
  {{- end }}
{{- end }}
{{- toYaml $groups }}
{{- end }}

{{/* Takes a group. Gives keda or hpa, or nothing if its size is fixed. */}}
{{- define "quantd.scaler" -}}
{{- $kind := dig "autoscaling" "kind" "none" . }}
{{- if ne $kind "none" }}{{ $kind }}{{ end -}}
{{- end }}
