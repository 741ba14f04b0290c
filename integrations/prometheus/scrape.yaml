# For a Prometheus without its operator: the same targets and labels as the chart's ServiceMonitor and PodMonitor.
scrape_configs:
  - job_name: holdfast
    kubernetes_sd_configs:
      - role: pod
        selectors: [{role: pod, label: app.kubernetes.io/name=holdfast}]
    relabel_configs:
      - {action: keep, source_labels: [__meta_kubernetes_pod_container_port_name], regex: metrics}
      - {source_labels: [__meta_kubernetes_namespace], target_label: namespace}
      - {source_labels: [__meta_kubernetes_pod_name], target_label: pod}
  - job_name: holdfast-databases
    kubernetes_sd_configs:
      - role: pod
        selectors: [{role: pod, label: holdfast.dev/engine}]
    relabel_configs:
      - {action: keep, source_labels: [__meta_kubernetes_pod_container_port_number], regex: "56790"}
      - {source_labels: [__meta_kubernetes_namespace], target_label: namespace}
      - {source_labels: [__meta_kubernetes_pod_name], target_label: pod}
      - {source_labels: [__meta_kubernetes_pod_label_holdfast_dev_engine], target_label: engine}
      - {source_labels: [__meta_kubernetes_pod_label_holdfast_dev_database], target_label: database}
