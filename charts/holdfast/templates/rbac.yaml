{{- $cluster := printf "%s-cluster" .Release.Name }}
{{- $databases := printf "%s-databases" .Release.Name }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "holdfast.metadata" . | nindent 2 }}
---
# Leader election, and the count of rebuilds. A rule cannot limit `create` by name.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ .Release.Name }}-leader-election
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "holdfast.labels" . | nindent 4 }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ .Release.Name | quote }}, {{ printf "%s-rebuilds" .Release.Name | quote }}]
    verbs: [get, update]
---
{{ include "holdfast.binding" (dict "root" . "kind" "Role" "name" (printf "%s-leader-election" .Release.Name) "namespace" .Release.Namespace) }}
---
# All that is needed outside the served namespaces: whose CRD it is, which nodes are being drained or gone, which
# node a volume is tied to, and which image a version's name stands for.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $cluster }}
  labels:
    {{- include "holdfast.labels" . | nindent 4 }}
rules:
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames: [postgreses.kubedb.com]
    verbs: [get]
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [persistentvolumes]
    verbs: [get]
  - apiGroups: [catalog.kubedb.com]
    resources: [postgresversions]
    verbs: [list, watch]
---
{{ include "holdfast.binding" (dict "root" . "kind" "ClusterRole" "name" $cluster) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $databases }}
  labels:
    {{- include "holdfast.labels" . | nindent 4 }}
rules:
  - apiGroups: [kubedb.com]
    resources: [postgreses]
    verbs: [get, list, watch, patch]
  - apiGroups: [kubedb.com]
    resources: [postgreses/status]
    verbs: [patch]
  # Some clusters ask for this before a child may name its owner.
  - apiGroups: [kubedb.com]
    resources: [postgreses/finalizers]
    verbs: [update]
  - apiGroups: [holdfast.dev]
    resources: [backuppolicies, maintenancepolicies]
    verbs: [get, list, watch]
  - apiGroups: [holdfast.dev]
    resources: [backups]
    verbs: [get, list, watch, create, delete]
  - apiGroups: [holdfast.dev]
    resources: [backups/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [services, serviceaccounts]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, watch, create, update, delete]
  - apiGroups: [""]
    resources: [pods, persistentvolumeclaims]
    verbs: [get, list, watch, patch, delete]
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
  - apiGroups: [apps]
    resources: [statefulsets]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [get, list, watch, create, patch, delete]
  # With neither `bind` nor `escalate`, the operator can pass on only rights that it holds.
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [roles, rolebindings]
    verbs: [get, list, watch, create, patch, delete]
  # `update` is held only to pass it on to the agents.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [get, create]
  # Only events say why a pod cannot be created or get its volumes.
  - apiGroups: [""]
    resources: [events]
    verbs: [list]
  # For a pod that is missing: whether a quota demands a CPU limit or request of it.
  - apiGroups: [""]
    resources: [resourcequotas, limitranges]
    verbs: [list]
  - apiGroups: [monitoring.coreos.com]
    resources: [servicemonitors]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [appcatalog.appscode.com]
    resources: [appbindings]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [cert-manager.io]
    resources: [certificates]
    verbs: [get, list, watch, create, patch, delete]
{{- range .Values.namespaces | default (list "") }}
---
{{ include "holdfast.binding" (dict "root" $ "kind" "ClusterRole" "name" $databases "namespace" .) }}
{{- end }}
