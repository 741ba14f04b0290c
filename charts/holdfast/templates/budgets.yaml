{{- if include "holdfast.servesBudgets" . }}
{{- range .Values.budgets.trustedNamespaces }}
{{- if and $.Values.namespaces (ne . "*") (not (has . $.Values.namespaces)) }}
{{- fail (printf "budgets.trustedNamespaces: the policies in %s would not be read; add it to namespaces" .) }}
{{- end }}
{{- end }}
{{- $kinds := printf "%s-budget-kinds" .Release.Name }}
{{- $budgets := printf "%s-budgets" .Release.Name }}
{{- $onWorkloads := ternary "[list, watch, patch]" "[list, watch]" .Values.budgets.takeOver }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $kinds }}
  labels:
    {{- include "holdfast.labels" . | nindent 4 }}
rules:
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames: {{ prepend .Values.budgets.workloads "pdbpolicies.availability.pdboperator.io" | toJson }}
    verbs: [get]
---
{{ include "holdfast.binding" (dict "root" . "kind" "ClusterRole" "name" $kinds) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $budgets }}
  labels:
    {{- include "holdfast.labels" . | nindent 4 }}
rules:
  - apiGroups: [availability.pdboperator.io]
    resources: [pdbpolicies]
    verbs: [list, watch, patch]
  - apiGroups: [availability.pdboperator.io]
    resources: [pdbpolicies/status]
    verbs: [patch]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list, watch, create, patch, delete]
  - apiGroups: [apps]
    resources: [deployments, statefulsets]
    verbs: {{ $onWorkloads }}
  {{- range .Values.budgets.workloads }}
  - apiGroups: [{{ splitList "." . | rest | join "." | quote }}]
    resources: [{{ splitList "." . | first | quote }}]
    verbs: {{ $onWorkloads }}
  {{- end }}
  # To tell which pods a user's budget covers.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [get, create]
{{- range .Values.namespaces | default (list "") }}
---
{{ include "holdfast.binding" (dict "root" $ "kind" "ClusterRole" "name" $budgets "namespace" .) }}
{{- end }}
{{- end }}
