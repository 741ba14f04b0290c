{{- /* An upgrade with --reuse-values may lack these sections altogether. */}}
{{- $podMonitor := .Values.metrics.podMonitor | default dict }}
{{- if $podMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ printf "%s-databases" .Release.Name | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- merge (include "holdfast.labels" . | fromYaml) ($podMonitor.labels | default dict) | toYaml | nindent 4 }}
spec:
  namespaceSelector:
    {{- ternary (dict "any" true) (dict "matchNames" .Values.namespaces) (empty .Values.namespaces) | toYaml | nindent 4 }}
  selector:
    matchExpressions:
      - {key: holdfast.dev/engine, operator: Exists}
  podMetricsEndpoints:
    - port: metrics
      interval: {{ $podMonitor.interval | default "30s" | quote }}
      relabelings:
        # A user's sidecar may have a port of the same name.
        - {action: keep, sourceLabels: [__meta_kubernetes_pod_container_port_number], regex: "56790"}
        - {action: replace, sourceLabels: [__meta_kubernetes_pod_label_holdfast_dev_engine], targetLabel: engine}
        - {action: replace, sourceLabels: [__meta_kubernetes_pod_label_holdfast_dev_database], targetLabel: database}
{{- end }}

{{- $alerts := .Values.metrics.alerts | default dict }}
{{- if $alerts.enabled }}
{{- $groups := list }}
{{- $disabled := $alerts.disabled | default list }}
{{- $unknown := $disabled }}
{{- range (.Files.Get "files/alerts.yaml" | fromYaml).groups }}
{{- $rules := list }}
{{- range $rule := .rules }}
{{- $unknown = without $unknown $rule.alert }}
{{- if not (has $rule.alert $disabled) }}
{{- $_ := mergeOverwrite $rule.labels ($alerts.ruleLabels | default dict) }}
{{- with $alerts.runbookUrl }}
{{- $_ := set $rule.annotations "runbook_url" (printf "%s#%s" . (lower $rule.alert)) }}
{{- end }}
{{- $rules = append $rules $rule }}
{{- end }}
{{- end }}
{{- if $rules }}
{{- $groups = append $groups (set . "rules" $rules) }}
{{- end }}
{{- end }}
{{- with $unknown }}
{{- fail (printf "metrics.alerts.disabled: there is no alert %s; files/alerts.yaml has their names" (join ", " .)) }}
{{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ .Release.Name | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- merge (include "holdfast.labels" . | fromYaml) ($alerts.labels | default dict) | toYaml | nindent 4 }}
spec:
  {{- dict "groups" $groups | toYaml | nindent 2 }}
{{- end }}

{{- $dashboard := .Values.metrics.dashboard | default dict }}
{{- if $dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ printf "%s-dashboard" .Release.Name | quote }}
  namespace: {{ $dashboard.namespace | default .Release.Namespace | quote }}
  labels:
    {{- merge (include "holdfast.labels" . | fromYaml) ($dashboard.labels | default (dict "grafana_dashboard" "1")) | toYaml | nindent 4 }}
  {{- with $dashboard.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
data:
  holdfast.json: |
    {{- .Files.Get "files/dashboard.json" | trim | nindent 4 }}
{{- end }}
