{{/* What the values put in the chart's own Secret, as YAML. A generated token is not among it. */}}
{{- define "quantd.givenSecrets" -}}
{{- $given := dict
    "tokens" (join "\n" .Values.auth.tokens)
    "tls.crt" .Values.tls.certificate
    "tls.key" .Values.tls.key
    "database-url" .Values.database.url
    "AWS_ACCESS_KEY_ID" .Values.aws.accessKeyId
    "AWS_SECRET_ACCESS_KEY" .Values.aws.secretAccessKey
    "callback-secret" .Values.callbacks.secret }}
{{- range $key, $text := $given }}
  {{- if not $text }}{{ $_ := unset $given $key }}{{ end }}
{{- end }}
{{- toYaml $given }}
{{- end }}

{{/* Where each secret is, as YAML: {name, key} under its key in the chart's own Secret. One not in use is left out. */}}
{{- define "quantd.secretSources" -}}
{{- $sources := dict }}
{{- $own := include "quantd.givenSecrets" . | fromYaml | keys }}
{{- if .Values.auth.enabled }}{{ $own = concat $own (list "tokens" "token") }}{{ end }}
{{- range $own }}
  {{- $_ := set $sources . (dict "name" (include "quantd.name" $) "key" .) }}
{{- end }}

{{- $existing := dict
    "tokens" (dict "name" .Values.auth.existingSecret "key" .Values.auth.key)
    "token" (dict "name" .Values.auth.existingSecret "key" .Values.serviceMonitor.tokenKey)
    "tls.crt" (dict "name" .Values.tls.existingSecret "key" "tls.crt")
    "tls.key" (dict "name" .Values.tls.existingSecret "key" "tls.key")
    "database-url" (dict "name" .Values.database.existingSecret "key" .Values.database.key)
    "AWS_ACCESS_KEY_ID" (dict "name" .Values.aws.existingSecret "key" "AWS_ACCESS_KEY_ID")
    "AWS_SECRET_ACCESS_KEY" (dict "name" .Values.aws.existingSecret "key" "AWS_SECRET_ACCESS_KEY")
    "callback-secret" (dict "name" .Values.callbacks.existingSecret "key" .Values.callbacks.key) }}
{{- range $key, $source := $existing }}
  {{- if $source.name }}{{ $_ := set $sources $key $source }}{{ end }}
{{- end }}
{{- toYaml $sources }}
{{- end }}

{{/* The secrets that quantd reads from files, each with its flag. */}}
{{- define "quantd.secretFlags" -}}
tokens: --token-file
tls.crt: --tls-cert
tls.key: --tls-key
callback-secret: --callback-secret-file
{{- end }}
