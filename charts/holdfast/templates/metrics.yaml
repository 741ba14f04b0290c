apiVersion: v1
kind: Service
metadata:
  {{- include "holdfast.metadata" . | nindent 2 }}
spec:
  # Headless, because each replica has metrics of its own.
  clusterIP: None
  selector:
    {{- include "holdfast.selector" . | nindent 4 }}
  ports:
    - name: metrics
      port: {{ .Values.metrics.port }}
{{- with .Values.metrics.serviceMonitor }}
{{- if .enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ $.Release.Name | quote }}
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- merge (include "holdfast.labels" $ | fromYaml) .labels | toYaml | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "holdfast.selector" $ | nindent 6 }}
  endpoints:
    - port: metrics
      interval: {{ .interval | quote }}
{{- end }}
{{- end }}
