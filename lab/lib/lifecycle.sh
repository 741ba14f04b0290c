# shellcheck shell=bash disable=SC2154 # lab and common.sh set the variables
# Starts the lab, installs Holdfast in it, and removes it.

up() {
  local count=${1:-3} layout=${2:-} n
  [[ $count == [0-9] ]] || fail "the number of nodes must be between 0 and 9, not '$count'"
  [[ -z $layout || ($layout == apart && $count -gt 1) ]] || fail "say 'up NODES', or 'up NODES apart' with two nodes or more"
  [[ ! -e $dir ]] || fail "$dir exists; run 'lab/lab down' first"
  install_parts cluster
  ((count == 0)) || install_parts images
  mkdir -p "$dir"/{bin,log}
  echo "$count" >"$dir/nodes"
  if [[ -n $layout ]]; then echo "$count"; else echo 1; fi >"$dir/clusters"
  printf '#!/bin/sh\nexec crun --cgroup-manager=disabled "$@"\n' >"$dir/runtime"
  chmod +x "$dir/runtime"
  write_credentials
  daemon lab setsid unshare --pid --fork --kill-child --mount-proc --net "$self" _control_plane
  echo $! >"$dir/pid"
  for n in $(nodes); do copy_store "${LAB_IMAGES:-base}" "$dir/node$n/containerd"; done
  wait_for "the control plane" test -e "$dir/ready"
  for n in $(nodes); do run "$self" _power_on "$n"; done
  for n in $(nodes); do wait_node "$n"; done
}

lab_deploy() {
  local binaries=${1:?name the folder with holdfast and holdfast-agent}
  lab_load "$binaries"
  cp --remove-destination "$binaries/holdfast" "$dir/bin/kubectl-holdfast"
  kubectl apply -f - >/dev/null <<YAML
---
{apiVersion: v1, kind: Namespace, metadata: {name: holdfast-system, labels: {pod-security.kubernetes.io/enforce: restricted}}}
YAML
  helm upgrade --install holdfast "$here/../charts/holdfast" --namespace holdfast-system \
    --set image.repository=lab.local/holdfast,image.tag=dev "${@:2}" >/dev/null
  kubectl -n holdfast-system rollout status deployment/holdfast --timeout="${LAB_PATIENCE:-180}s" >/dev/null
}

down() {
  local init
  ! inside || fail "the lab cannot be removed from inside"
  [[ -e $dir/nodes ]] || return 0
  if init=$(lab_init); then
    kill -KILL "$init"
    wait_for "the lab to stop" test ! -e "/proc/$init"
  fi
  rm -rf --one-file-system "$dir"
}
