{{- define "holdfast.selector" -}}
app.kubernetes.io/name: holdfast
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "holdfast.labels" -}}
{{ include "holdfast.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* The name and labels of the release's one object of a kind. */}}
{{- define "holdfast.metadata" -}}
name: {{ .Release.Name | quote }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "holdfast.labels" . | nindent 2 }}
{{- end }}

{{- define "holdfast.image" -}}
{{- with .Values.image -}}
{{ .repository }}{{ if .digest }}@{{ .digest }}{{ else }}:{{ .tag | default $.Chart.AppVersion }}{{ end }}
{{- end }}
{{- end }}

{{/* Binds the role `name` of `kind` to the operator: in `namespace`, or without one everywhere. */}}
{{- define "holdfast.binding" -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ if .namespace }}RoleBinding{{ else }}ClusterRoleBinding{{ end }}
metadata:
  name: {{ .name | quote }}
  {{- with .namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels:
    {{- include "holdfast.labels" .root | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ .kind }}
  name: {{ .name | quote }}
subjects:
  - kind: ServiceAccount
    name: {{ .root.Release.Name | quote }}
    namespace: {{ .root.Release.Namespace | quote }}
{{- end }}

{{/*
Not empty when another installer's Postgres CRD is in the cluster. A renderer that cannot look it up may still know the
served APIs, and only KubeDB's own CRD serves v1alpha2.
*/}}
{{- define "holdfast.foreignPostgres" -}}
{{- $live := lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" "postgreses.kubedb.com" }}
{{- $marked := dig "metadata" "labels" "holdfast.dev/api" "" $live }}
{{- if or (and $live (not $marked)) (.Capabilities.APIVersions.Has "kubedb.com/v1alpha2/Postgres") }}foreign{{ end }}
{{- end }}

{{/* Not empty when this release manages the cluster's ShardConfigurations. */}}
{{- define "holdfast.servesSharding" -}}
{{- if or .Values.sharding.enabled .Values.sharding.apiGroups (has "sharding" .Values.apis) }}yes{{ end }}
{{- end }}

{{/* Not empty when this release serves PDBPolicy. Under another installer's CRD, it does so only when told to. */}}
{{- define "holdfast.servesBudgets" -}}
{{- $live := lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" "pdbpolicies.availability.pdboperator.io" }}
{{- $foreign := and $live (not (dig "metadata" "labels" "holdfast.dev/api" "" $live)) }}
{{- if or (has "budgets" .Values.apis) (not (or .Values.apis $foreign)) }}yes{{ end }}
{{- end }}
