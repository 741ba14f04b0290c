{{- /* files/crds.yaml is the output of `holdfast crds`. */}}
{{- $postgres := and (or (not .Values.apis) (has "postgres" .Values.apis)) (not (include "holdfast.foreignPostgres" .)) }}
{{- $wanted := dict "postgres" $postgres "backups" true "maintenance" true "sharding" (include "holdfast.servesSharding" .) "budgets" (include "holdfast.servesBudgets" .) }}
{{- $_ := set $wanted "access" (include "holdfast.servesAccess" .) }}
{{- if not (include "holdfast.foreignPostgres" .) }}
{{- $_ := set $wanted "pgbouncer" (include "holdfast.servesPgBouncer" .) }}
{{- end }}
{{- if not (include "holdfast.besideMongoDb" .) }}
{{- $_ := set $wanted "mongodb" (include "holdfast.servesMongoDb" .) }}
{{- $_ := set $wanted "opsmanager" (include "holdfast.servesOpsManager" .) }}
{{- $_ := set $wanted "mdb" (include "holdfast.servesMdb" .) }}
{{- end }}
{{- if not (include "holdfast.besideAerospike" .) }}
{{- $_ := set $wanted "aerospike" (include "holdfast.servesAerospike" .) }}
{{- end }}
{{- $sharedKinds := dict "postgresversions.catalog.kubedb.com" "catalog.kubedb.com/v1alpha1/PostgresVersion" "appbindings.appcatalog.appscode.com" "appcatalog.appscode.com/v1alpha1/AppBinding" }}
{{- if .Values.crds.install }}
{{- range .Files.Get "files/crds.yaml" | trimPrefix "---\n" | splitList "\n---\n" }}
{{- $object := fromYaml . }}
{{- $live := lookup $object.apiVersion $object.kind "" $object.metadata.name }}
{{- $release := dig "metadata" "annotations" "meta.helm.sh/release-name" "" $live }}
{{- $namespace := dig "metadata" "annotations" "meta.helm.sh/release-namespace" "" $live }}
{{- $marked := dig "metadata" "labels" "holdfast.dev/api" "" $live }}
{{- $ours := or (not $live) (and $marked (eq $release $.Release.Name) (eq $namespace $.Release.Namespace)) }}
{{- /* Other products install these too. A renderer that cannot look up whose they are leaves any that is served. */}}
{{- $shared := get $sharedKinds $object.metadata.name }}
{{- $unknown := and $shared (not $live) ($.Capabilities.APIVersions.Has $shared) }}
{{- if and $ours (not $unknown) (get $wanted (get $object.metadata.labels "holdfast.dev/api")) }}
{{- /* Deleting a CRD deletes every database, so neither Helm nor Argo CD may. */}}
{{- $keep := dict "helm.sh/resource-policy" "keep" "argocd.argoproj.io/sync-options" "Prune=false,Delete=false" }}
{{- /* Argo CD's next rendering leaves it out, which must not count as a difference. */}}
{{- if $shared }}
{{- $_ := set $keep "argocd.argoproj.io/compare-options" "IgnoreExtraneous" }}
{{- end }}
{{- $_ := set $object.metadata "annotations" $keep }}
---
{{ toYaml $object }}
{{- end }}
{{- end }}
{{- end }}
