{{- $served := dict }}
{{- if include "holdfast.servesMongoDb" . }}
{{- $_ := set $served "mongodbcommunity" "mongodbcommunity.mongodb.com" }}
{{- end }}
{{- if include "holdfast.servesOpsManager" . }}
{{- $_ := set $served "opsmanagers" "mongodb.com" }}
{{- end }}
{{- if include "holdfast.servesMdb" . }}
{{- $_ := set $served "mongodb" "mongodb.com" }}
{{- end }}
{{- if $served }}
{{- $cluster := printf "%s-mongodb-cluster" .Release.Name }}
{{- $databases := printf "%s-mongodb" .Release.Name }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $cluster }}
  labels:
    {{- include "holdfast.labels" . | nindent 4 }}
rules:
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames:
      {{- range $plural, $group := $served }}
      - {{ $plural }}.{{ $group }}
      {{- end }}
    verbs: [get]
  # Whether a namespace accepts connection Secrets from another.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get]
---
{{ include "holdfast.binding" (dict "root" . "kind" "ClusterRole" "name" $cluster) }}
---
# What these kinds need beyond the rights that all databases share.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $databases }}
  labels:
    {{- include "holdfast.labels" . | nindent 4 }}
rules:
  {{- range $plural, $group := $served }}
  - apiGroups: [{{ $group }}]
    resources: [{{ $plural }}]
    verbs: [get, list, watch, patch]
  - apiGroups: [{{ $group }}]
    resources: [{{ $plural }}/status]
    verbs: [patch]
  - apiGroups: [{{ $group }}]
    resources: [{{ $plural }}/finalizers]
    verbs: [update]
  {{- end }}
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: [""]
    resources: [secrets]
    verbs: [patch]
  {{- if $served.mongodb }}
  - apiGroups: [mongodb.com]
    resources: [mongodbusers]
    verbs: [list, watch]
  - apiGroups: [mongodb.com]
    resources: [mongodbusers/status]
    verbs: [patch]
  {{- end }}
  {{- if $served.opsmanagers }}
  # A new Ops Manager is closed to the network, and gets its first user through its own pod.
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [get, create, delete]
  - apiGroups: [""]
    resources: [pods/portforward]
    verbs: [get, create]
  # The databases that backup stores refer to.
  - apiGroups: [mongodb.com]
    resources: [mongodb, mongodbusers]
    verbs: [get, list]
  - apiGroups: [mongodbcommunity.mongodb.com]
    resources: [mongodbcommunity]
    verbs: [get]
  {{- end }}
{{- range .Values.namespaces | default (list "") }}
---
{{ include "holdfast.binding" (dict "root" $ "kind" "ClusterRole" "name" $databases "namespace" .) }}
{{- end }}
{{- end }}
{{- if $served.opsmanagers }}
{{- $home := printf "%s-ops-manager" .Release.Name }}
---
# Ops Manager's API keys, which are named after each resource, and the member clusters.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $home }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "holdfast.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, create, update]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [mongodb-kubernetes-operator-member-list]
    verbs: [get]
---
{{ include "holdfast.binding" (dict "root" . "kind" "Role" "name" $home "namespace" .Release.Namespace) }}
{{- end }}
