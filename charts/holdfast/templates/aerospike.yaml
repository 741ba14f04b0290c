{{- if include "holdfast.servesAerospike" . }}
{{- $cluster := printf "%s-aerospike-cluster" .Release.Name }}
{{- $databases := printf "%s-aerospike" .Release.Name }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $cluster }}
  labels:
    {{- include "holdfast.labels" . | nindent 4 }}
rules:
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames: [aerospikeclusters.asdb.aerospike.com]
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
  - apiGroups: [asdb.aerospike.com]
    resources: [aerospikeclusters]
    verbs: [get, list, watch, patch]
  - apiGroups: [asdb.aerospike.com]
    resources: [aerospikeclusters/status]
    verbs: [patch]
  - apiGroups: [asdb.aerospike.com]
    resources: [aerospikeclusters/finalizers]
    verbs: [update]
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [get, list, watch, create, patch, delete]
{{- range .Values.namespaces | default (list "") }}
---
{{ include "holdfast.binding" (dict "root" $ "kind" "ClusterRole" "name" $databases "namespace" .) }}
{{- end }}
{{- end }}
