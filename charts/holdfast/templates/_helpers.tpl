{{- define "holdfast.selector" -}}
app.kubernetes.io/name: holdfast
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "holdfast.labels" -}}
{{ include "holdfast.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* The name and labels of the release's one object of a kind. */}}
{{- define "holdfast.metadata" -}}
name: {{ .Release.Name | quote }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "holdfast.labels" . | nindent 2 }}
{{- end }}

{{- define "holdfast.image" -}}
{{- with .Values.image -}}
{{- if regexMatch "[:@][^/]*$" .repository }}
{{- fail "image.repository has a tag or a digest; move that to image.tag or image.digest" }}
{{- end -}}
{{ .repository }}{{ if .digest }}@{{ .digest }}{{ else }}:{{ .tag | default $.Chart.AppVersion }}{{ end }}
{{- end }}
{{- end }}

{{/* Not empty when agent.version is one of MongoDB's agent, such as 108.0.26.9062-1, as in that operator's chart. */}}
{{- define "holdfast.mongoDbAgentImage" -}}
{{- if regexMatch "^[0-9]+([.][0-9]+){3}-[0-9]+" (toString .Values.agent.version) }}
{{- .Values.images.registry | default "quay.io" | trimSuffix "/" }}/mongodb/mongodb-agent:{{ .Values.agent.version }}
{{- end }}
{{- end }}

{{- define "holdfast.agentImage" -}}
{{- $agent := .Values.agent }}
{{- if or (not $agent.version) (include "holdfast.mongoDbAgentImage" .) }}
{{- $agent.image | default (include "holdfast.image" .) }}
{{- else if regexMatch "[:@][^/]*$" $agent.image }}
{{- fail "agent.image has a tag or a digest, and agent.version is set too; keep one of the two" }}
{{- else }}
{{- $agent.image | default .Values.image.repository }}:{{ $agent.version }}
{{- end }}
{{- end }}

{{/* Binds the role `name` of `kind` to the operator: in `namespace`, or without one everywhere. */}}
{{- define "holdfast.binding" -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ if .namespace }}RoleBinding{{ else }}ClusterRoleBinding{{ end }}
metadata:
  name: {{ .name | quote }}
  {{- with .namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels:
    {{- include "holdfast.labels" .root | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ .kind }}
  name: {{ .name | quote }}
subjects:
  - kind: ServiceAccount
    name: {{ .root.Release.Name | quote }}
    namespace: {{ .root.Release.Namespace | quote }}
{{- end }}

{{/*
Not empty when another installer's Postgres CRD is in the cluster. A renderer that cannot look it up may still know the
served APIs: Holdfast's CRD serves v1 beside v1alpha2, and a KubeDB that does so too needs PetSets.
*/}}
{{- define "holdfast.foreignPostgres" -}}
{{- $live := lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" "postgreses.kubedb.com" }}
{{- $marked := dig "metadata" "labels" "holdfast.dev/api" "" $live }}
{{- $served := .Capabilities.APIVersions }}
{{- $unlikeOurs := or (not ($served.Has "kubedb.com/v1/Postgres")) ($served.Has "apps.k8s.appscode.com/v1/PetSet") }}
{{- if and (not $marked) (or $live (and ($served.Has "kubedb.com/v1alpha2/Postgres") $unlikeOurs)) }}foreign{{ end }}
{{- end }}

{{/* Not empty when this release manages the cluster's ShardConfigurations. */}}
{{- define "holdfast.servesSharding" -}}
{{- if or .Values.sharding.enabled .Values.sharding.apiGroups (has "sharding" .Values.apis) }}yes{{ end }}
{{- end }}

{{/* Not empty when this release serves `api`. Under another installer's `crd`, it does so only when told to. */}}
{{- define "holdfast.serves" -}}
{{- $live := lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" .crd }}
{{- $foreign := or .suspect (and $live (not (dig "metadata" "labels" "holdfast.dev/api" "" $live))) }}
{{- if or (has .api .root.Values.apis) (not (or .root.Values.apis $foreign)) }}yes{{ end }}
{{- end }}

{{- define "holdfast.servesBudgets" -}}
{{ include "holdfast.serves" (dict "root" . "api" "budgets" "crd" "pdbpolicies.availability.pdboperator.io") }}
{{- end }}

{{/* Not empty when a renderer that cannot look CRDs up is told of kinds as only MongoDB's own operator installs them. */}}
{{- define "holdfast.besideMongoDb" -}}
{{- $live := lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" "mongodb.mongodb.com" }}
{{- $served := .Capabilities.APIVersions }}
{{- $unlikeOurs := or (not ($served.Has "mongodb.com/v1/MongoDBUser")) ($served.Has "mongodb.com/v1/MongoDBMultiCluster") }}
{{- if and ($served.Has "mongodb.com/v1/MongoDB") $unlikeOurs (not $live) }}yes{{ end }}
{{- end }}

{{- define "holdfast.servesMongoDb" -}}
{{ include "holdfast.serves" (dict "root" . "api" "mongodb" "crd" "mongodbcommunity.mongodbcommunity.mongodb.com" "suspect" (include "holdfast.besideMongoDb" .)) }}
{{- end }}

{{- define "holdfast.servesOpsManager" -}}
{{ include "holdfast.serves" (dict "root" . "api" "opsmanager" "crd" "opsmanagers.mongodb.com" "suspect" (include "holdfast.besideMongoDb" .)) }}
{{- end }}

{{- define "holdfast.servesMdb" -}}
{{ include "holdfast.serves" (dict "root" . "api" "mdb" "crd" "mongodb.mongodb.com" "suspect" (include "holdfast.besideMongoDb" .)) }}
{{- end }}

{{/* Not empty when a renderer that cannot look CRDs up is told of a kind that only Aerospike's own operator installs. */}}
{{- define "holdfast.besideAerospike" -}}
{{- $live := lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" "aerospikebackups.asdb.aerospike.com" }}
{{- if and (.Capabilities.APIVersions.Has "asdb.aerospike.com/v1beta1/AerospikeBackup") (not $live) }}yes{{ end }}
{{- end }}

{{- define "holdfast.servesAerospike" -}}
{{ include "holdfast.serves" (dict "root" . "api" "aerospike" "crd" "aerospikeclusters.asdb.aerospike.com" "suspect" (include "holdfast.besideAerospike" .)) }}
{{- end }}

{{- define "holdfast.servesPgBouncer" -}}
{{ include "holdfast.serves" (dict "root" . "api" "pgbouncer" "crd" "pgbouncers.kubedb.com" "suspect" (include "holdfast.foreignPostgres" .)) }}
{{- end }}

{{- define "holdfast.servesAccess" -}}
{{ include "holdfast.serves" (dict "root" . "api" "access" "crd" "postgresdatabases.holdfast.dev") }}
{{- end }}
