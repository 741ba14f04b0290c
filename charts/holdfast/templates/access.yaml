{{- if include "holdfast.servesAccess" . }}
{{- $cluster := printf "%s-access-cluster" .Release.Name }}
{{- $databases := printf "%s-access" .Release.Name }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $cluster }}
  labels:
    {{- include "holdfast.labels" . | nindent 4 }}
rules:
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames: [postgresdatabases.holdfast.dev]
    verbs: [get]
---
{{ include "holdfast.binding" (dict "root" . "kind" "ClusterRole" "name" $cluster) }}
---
# What this kind needs beyond the rights that all databases share.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $databases }}
  labels:
    {{- include "holdfast.labels" . | nindent 4 }}
rules:
  - apiGroups: [holdfast.dev]
    resources: [postgresdatabases, postgresroles]
    verbs: [get, list, watch, patch]
  - apiGroups: [holdfast.dev]
    resources: [postgresdatabases/status, postgresroles/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [secrets]
    verbs: [patch]
{{- range .Values.namespaces | default (list "") }}
---
{{ include "holdfast.binding" (dict "root" $ "kind" "ClusterRole" "name" $databases "namespace" .) }}
{{- end }}
{{- end }}
