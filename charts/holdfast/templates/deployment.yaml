apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "holdfast.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels:
      {{- include "holdfast.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "holdfast.labels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ .Release.Name | quote }}
      enableServiceLinks: false
      securityContext:
        {{- if (.Values.platform).assignedUserIds }}
        {{- omit .Values.podSecurityContext "runAsUser" "runAsGroup" | toYaml | nindent 8 }}
        {{- else }}
        {{- toYaml .Values.podSecurityContext | nindent 8 }}
        {{- end }}
      containers:
        - name: holdfast
          image: {{ include "holdfast.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command: [/holdfast, run]
          args:
            - --leader-elect
            - --lease={{ .Release.Name }}
            - --listen=:{{ .Values.metrics.port }}
            - --log-format={{ .Values.log.format }}
            - --max-rebuilds={{ .Values.rebuilds.max }}
            - --rebuild-after={{ .Values.rebuilds.after }}
            {{- if .Values.sharding.enabled }}
            - --shard-deployment={{ .Release.Name }}
            {{- end }}
            {{- with .Values.apis }}
            - --apis={{ join "," . }}{{ if and (include "holdfast.servesSharding" $) (not (has "sharding" .)) }},sharding{{ end }}
            {{- end }}
            {{- with .Values.namespaces }}
            - --namespaces={{ join "," . }}
            {{- end }}
            {{- with (.Values.platform).clusterDomain }}
            - --cluster-domain={{ . }}
            {{- end }}
            {{- if (.Values.platform).assignedUserIds }}
            - --assigned-user-ids
            {{- end }}
            {{- with .Values.images.registry }}
            - {{ printf "--image-registry=%s" . | quote }}
            {{- end }}
            {{- range $version, $image := .Values.images.postgres }}
            - {{ printf "--postgres-image=%s=%s" $version $image | quote }}
            {{- end }}
            {{- range $version, $image := .Values.images.mongodb }}
            - {{ printf "--mongodb-image=%s=%s" $version $image | quote }}
            {{- end }}
            {{- range $version, $image := .Values.images.pgbouncer }}
            - {{ printf "--pgbouncer-image=%s=%s" $version $image | quote }}
            {{- end }}
            {{- with .Values.images.opsManager }}
            - {{ printf "--ops-manager-image=%s" . | quote }}
            {{- end }}
            {{- with .Values.images.pullSecrets }}
            - --image-pull-secrets={{ join "," . }}
            {{- end }}
            {{- with .Values.budgets.trustedNamespaces }}
            - {{ printf "--trusted-namespaces=%s" (join "," .) | quote }}
            {{- end }}
            {{- if .Values.budgets.literal }}
            - --literal-budgets
            {{- end }}
            {{- with .Values.budgets.workloads }}
            - --budget-workloads={{ join "," . }}
            {{- end }}
            {{- with .Values.tracing.endpoint }}
            - {{ printf "--otlp-endpoint=%s" . | quote }}
            - --trace-sample-rate={{ $.Values.tracing.sampleRate }}
            {{- end }}
          env:
            - name: HOLDFAST_POD_NAME
              valueFrom:
                fieldRef:
                  fieldPath: metadata.name
            {{- $variable := "AGENT_IMAGE" }}
            {{- range .Values.env }}
            {{- if and (eq .name "AGENT_IMAGE") (regexMatch "(^|/)mongodb-agent[^/]*$" (.value | default "")) }}
            {{- $variable = "HOLDFAST_AGENT_IMAGE" }}
            {{- end }}
            {{- end }}
            - name: {{ $variable }}
              value: {{ include "holdfast.agentImage" . | quote }}
            {{- with include "holdfast.mongoDbAgentImage" . }}
            - name: MONGODB_AGENT_IMAGE
              value: {{ quote . }}
            {{- end }}
            - name: RUST_LOG
              value: {{ .Values.log.level | quote }}
            {{- with .Values.env }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - name: metrics
              containerPort: {{ .Values.metrics.port }}
          readinessProbe:
            httpGet:
              path: /readyz
              port: metrics
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            httpGet:
              path: /healthz
              port: metrics
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              {{- include "holdfast.selector" . | nindent 14 }}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      {{- range $field, $value := pick .Values "affinity" "nodeSelector" "priorityClassName" "tolerations" }}
      {{- if $value }}
      {{- dict $field $value | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
{{- if gt (int .Values.replicas) 1 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "holdfast.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "holdfast.selector" . | nindent 6 }}
{{- end }}
