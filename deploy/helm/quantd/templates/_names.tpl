{{/* A Service's name has at most 63 characters, and that of the workers adds 8 to this. */}}
{{- define "quantd.name" -}}
{{- $name := contains "quantd" .Release.Name | ternary .Release.Name (print .Release.Name "-quantd") -}}
{{- .Values.fullnameOverride | default $name | trunc 55 | trimSuffix "-" -}}
{{- end }}

{{- define "quantd.serviceAccount" -}}
{{- .Values.serviceAccount.name | default (.Values.serviceAccount.create | ternary (include "quantd.name" .) "default") -}}
{{- end }}

{{- define "quantd.scheme" -}}
{{- if or .Values.tls.certificate .Values.tls.existingSecret }}https{{ else }}http{{ end -}}
{{- end }}

{{/* Matches everything of this release. */}}
{{- define "quantd.selector" -}}
app.kubernetes.io/name: quantd
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "quantd.labels" -}}
{{ include "quantd.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ .Chart.Name }}-{{ .Chart.Version | replace "+" "_" }}
{{- end }}

{{/* Takes a list: the root, and the object's name. */}}
{{- define "quantd.metadata" -}}
name: {{ last . | quote }}
namespace: {{ (first .).Release.Namespace | quote }}
labels: {{- include "quantd.labels" (first .) | nindent 2 }}
{{- end }}
