# shellcheck shell=bash disable=SC2154 # lab and common.sh set the variables
# What to look at after a failure.

# Reads the nodes' files, so it works while the API server or a node is down, and covers earlier containers too.
pod_logs() {
  local log
  for log in "$dir"/node*/log/pods/"$1"_*/*/*.log; do
    [[ -s $log ]] || continue
    echo "--- log ${log#"$dir/"}" | sed -E 's|/log/pods/| |; s|_[0-9a-f-]{36}||'
    tail -n "$2" "$log" | sed -E 's/^[^T]*T([0-9:]+\.[0-9]{3})\S* \S+ \S+ /\1 /' | cut -c1-400
  done
}

cluster_state() {
  local scope=(--all-namespaces --request-timeout=10s) kind
  [[ -z ${1:-} ]] || scope[0]=--namespace=$1
  kubectl get nodes,pods,persistentvolumeclaims "${scope[@]}" -o wide
  echo "=== databases and their agents' reports"
  for kind in $(kubectl api-resources --request-timeout=10s -o name | grep -E '[.](kubedb|mongodb|aerospike)[.]com$'); do
    kubectl get "$kind" "${scope[@]}" -o json | jq -c '.items[] | {name: .metadata.name, generation: .metadata.generation, status}'
  done
  kubectl get pods,leases "${scope[@]}" -o json | jq -r '.items[].metadata | .name as $name | .annotations // {} |
    to_entries[] | select(.key | startswith("holdfast.dev/")) | "\($name) \(.key): \(.value)"'
  echo "=== events"
  kubectl get events "${scope[@]}" --sort-by=.metadata.creationTimestamp |
    grep -vE ' (Pulled|Created|Scheduled|SuccessfulCreate|WaitFor\w+|ExternalProvisioning) ' | tail -n 30 | cut -c1-300
}

lab_diagnose() {
  local c
  set +e
  for c in $(clusters); do
    echo "=== state of cluster$c at $(date -u +%T)"
    if api_runs "$c"; then in_cluster "$c" cluster_state "$@"; else echo "Its API server is off."; fi
  done
  [[ -z ${1:-} ]] || pod_logs "$1" 60
  pod_logs holdfast-system 30
} 2>&1
