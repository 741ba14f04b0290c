{{- if include "holdfast.servesPgBouncer" . }}
{{- $cluster := printf "%s-pgbouncer-cluster" .Release.Name }}
{{- $databases := printf "%s-pgbouncer" .Release.Name }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $cluster }}
  labels:
    {{- include "holdfast.labels" . | nindent 4 }}
rules:
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames: [pgbouncers.kubedb.com]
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
  - apiGroups: [kubedb.com]
    resources: [pgbouncers]
    verbs: [get, list, watch, patch]
  - apiGroups: [kubedb.com]
    resources: [pgbouncers/status]
    verbs: [patch]
  - apiGroups: [kubedb.com]
    resources: [pgbouncers/finalizers]
    verbs: [update]
{{- range .Values.namespaces | default (list "") }}
---
{{ include "holdfast.binding" (dict "root" $ "kind" "ClusterRole" "name" $databases "namespace" .) }}
{{- end }}
{{- end }}
