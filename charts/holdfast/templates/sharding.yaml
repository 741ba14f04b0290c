{{- if include "holdfast.servesSharding" . }}
{{- if .Values.namespaces }}
{{- fail "sharding spans the whole cluster, so it cannot be combined with namespaces; unset one of the two" }}
{{- end }}
{{- $name := printf "%s-sharding" .Release.Name }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels:
    {{- include "holdfast.labels" . | nindent 4 }}
rules:
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames: [shardconfigurations.operator.k8s.appscode.com]
    verbs: [get]
  - apiGroups: [operator.k8s.appscode.com]
    resources: [shardconfigurations]
    verbs: [get, list, watch, patch]
  - apiGroups: [operator.k8s.appscode.com]
    resources: [shardconfigurations/status]
    verbs: [patch]
  - apiGroups: [apps]
    resources: [statefulsets, deployments, daemonsets]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [list, watch, create, patch, delete]
  {{- if .Values.sharding.enabled }}
  - apiGroups: [operator.k8s.appscode.com]
    resources: [shardconfigurations]
    resourceNames: [{{ .Release.Name | quote }}]
    verbs: [create]
  {{- end }}
  {{- with .Values.sharding.apiGroups }}
  # The objects to label. RBAC cannot limit a patch to labels.
  - apiGroups: {{ toJson . }}
    resources: ["*"]
    verbs: [list, watch, patch]
  {{- end }}
---
{{ include "holdfast.binding" (dict "root" . "kind" "ClusterRole" "name" $name) }}
{{- end }}
