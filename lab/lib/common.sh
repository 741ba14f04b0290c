# shellcheck shell=bash disable=SC2034 # the other files use these variables
# Addresses and small helpers.

cluster_tools=cluster${LAB_KUBERNETES:+-$LAB_KUBERNETES}
domain=${LAB_DOMAIN:-cluster.local}
export PATH=$LAB_DIR/bin:$LAB_TOOLS/$cluster_tools/bin:$PATH:/usr/sbin:/sbin KUBECONFIG=$LAB_DIR/kubeconfig
# Every lab's API server has the same address, which is all that kubectl's cache tells them apart by.
export KUBECACHEDIR=$LAB_DIR/kubectl-cache
dir=$LAB_DIR
net=10.200.0 # .1 is the control plane and DNS, .1N is node N; node N's pods are 10.201.N.0/24

fail() {
  echo "lab: $*" >&2
  exit 1
}

wait_for() {
  local what=$1 deadline=$((SECONDS + ${LAB_PATIENCE:-180}))
  shift
  until "$@" >/dev/null 2>&1; do
    ((SECONDS < deadline)) || fail "timed out waiting for $what; see $dir/log"
    sleep "${LAB_POLL_INTERVAL:-0.3}"
  done
}

daemon() {
  local name=$1
  shift
  "$@" >>"$dir/log/$name.log" 2>&1 </dev/null &
}

# Keeps a PID 1 alive, and reaps its orphans.
idle() { while :; do sleep 3600 & wait; done; }

child_of() { pgrep -P "$1" | head -n 1; }
nodes() { seq 1 "$(<"$dir/nodes")"; }
node_init() { child_of "$(<"$dir/node$1.pid")" || fail "node $1 is off"; }
check_node() { nodes | grep -qxF -- "${1:-}" || fail "there is no node '${1:-}'; the nodes are: $(nodes | xargs)"; }

# There is one cluster with all the nodes, or one for each node.
clusters() { seq 1 "$(<"$dir/clusters")"; }
several_clusters() { (($(<"$dir/clusters") > 1)); }
cluster_of() { if several_clusters; then echo "$1"; else echo 1; fi; }
nodes_of() { if several_clusters; then echo "$1"; else nodes; fi; }
check_cluster() { clusters | grep -qxF -- "${1:-}" || fail "there is no cluster '${1:-}'; the clusters are: $(clusters | xargs)"; }
api_port() { echo $((6442 + $1)); }
service_net() { echo "10.$((95 + $1)).0"; } # a /16
# named NAME CLUSTER names a cluster's log or state file. The first cluster's have no number.
named() { if (($2 == 1)); then echo "$1"; else echo "$1-$2"; fi; }
# in_cluster N COMMAND... runs a command with a kubeconfig that knows only that cluster.
in_cluster() { KUBECONFIG=$dir/cluster$1.kubeconfig "${@:2}"; }

inside() { [[ ${LAB_INSIDE:-} == "$dir" ]]; }

# Prints the lab's PID 1, if it runs. The recorded id may have been reused since, by another lab too.
lab_init() {
  local init
  [[ -e $dir/pid ]] && init=$(child_of "$(<"$dir/pid")") &&
    grep -qzxF _control_plane "/proc/$init/cmdline" && grep -qzxF "LAB_DIR=$dir" "/proc/$init/environ" && echo "$init"
} 2>/dev/null

running() { inside || lab_init >/dev/null; }

# Replaces this process with a command inside the lab.
enter() {
  local init
  (($#)) || fail "name a command to run"
  ! inside || exec "$@"
  init=$(lab_init) || fail "no lab runs in $dir; start one with 'make demo' or 'lab/lab up'"
  LAB_INSIDE=$dir exec nsenter -t "$init" -n -m -p --wd="$PWD" "$@"
}

run() { (enter "$@"); }
