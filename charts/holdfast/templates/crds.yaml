{{- /* files/crds.yaml is the output of `holdfast crds`. */}}
{{- if and .Values.crds.install (not (include "holdfast.foreignPostgres" .)) }}
{{- range .Files.Get "files/crds.yaml" | trimPrefix "---\n" | splitList "\n---\n" }}
{{- $object := fromYaml . }}
{{- $live := lookup $object.apiVersion $object.kind "" $object.metadata.name }}
{{- $release := dig "metadata" "annotations" "meta.helm.sh/release-name" "" $live }}
{{- $namespace := dig "metadata" "annotations" "meta.helm.sh/release-namespace" "" $live }}
{{- if or (not $live) (and (eq $release $.Release.Name) (eq $namespace $.Release.Namespace)) }}
{{- /* Deleting a CRD deletes every database, so neither Helm nor Argo CD may. */}}
{{- $keep := dict "helm.sh/resource-policy" "keep" "argocd.argoproj.io/sync-options" "Prune=false,Delete=false" }}
{{- $_ := set $object.metadata "annotations" $keep }}
---
{{ toYaml $object }}
{{- end }}
{{- end }}
{{- end }}
