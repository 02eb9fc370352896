{{- $name := include "quantd.name" . }}
{{- $secrets := include "quantd.givenSecrets" . | fromYaml }}
{{- if .Values.auth.tokens }}
  {{- $_ := set $secrets "token" (first .Values.auth.tokens) }}
{{- else if and .Values.auth.enabled (not .Values.auth.existingSecret) }}
  {{- $installed := lookup "v1" "Secret" .Release.Namespace $name | dig "data" "token" "" | b64dec }}
  {{- $token := $installed | default (randAlphaNum 40) }}
  {{- $_ := merge $secrets (dict "token" $token "tokens" $token) }}
{{- end }}
{{- if $secrets }}
apiVersion: v1
kind: Secret
metadata: {{- include "quantd.metadata" (list . $name) | nindent 2 }}
data:
  {{- range $key, $text := $secrets }}
  {{ $key }}: {{ b64enc $text | quote }}
  {{- end }}
{{- end }}
