# shellcheck shell=bash disable=SC2154 # lab and common.sh set the variables
# Ways to break the cluster, and to mend it. All run inside the lab, so they see only its processes and links.

end_process() {
  kill -KILL "$1"
  wait_for "process $1 to end" test ! -e "/proc/$1/exe"
}

lab_off() {
  local init
  check_node "${1:-}"
  init=$(node_init "$1")
  # The link goes first: a machine that loses power closes no connections.
  ip link set "node$1" down
  end_process "$init"
  wait_for "node $1 to stop" test ! -e "/proc/$init"
}

lab_on() {
  check_node "${1:-}"
  child_of "$(<"$dir/node$1.pid")" >/dev/null || power_on "$1"
}

# The PersistentVolumes stay behind, as they do when a real machine goes.
lab_remove() {
  lab_off "${1:-}"
  in_cluster "$(cluster_of "$1")" erase_volumes_of "node$1"
  in_cluster "$(cluster_of "$1")" kubectl delete node "node$1"
}

lab_add() {
  lab_on "${1:-}"
  wait_node "$1"
}

lab_cut() {
  local far=${2:-} outgoing incoming port addresses
  check_node "${1:-}"
  if [[ -z $far ]]; then
    ip link set "node$1" down
    return
  elif [[ $far == api ]]; then
    port=$(api_port "$(cluster_of "$1")")
    outgoing="ip daddr $net.1 tcp dport $port" incoming="ip saddr $net.1 tcp sport $port"
  else
    check_node "$far"
    addresses="$net.1$far, 10.201.$far.0/24"
    ! several_clusters || addresses+=", $(service_net "$far").0/16"
    outgoing="ip daddr { $addresses }" incoming="ip saddr { $addresses }"
  fi
  # Out after Service addresses have been rewritten, and in before they are restored.
  lab_at "$1" nft -f - <<NFT
table ip cut-$far {
  chain outgoing { type filter hook postrouting priority 0; $outgoing drop; }
  chain incoming { type filter hook prerouting priority -300; $incoming drop; }
}
NFT
}

# Not every kernel has netem, so the node's frames pass through a program.
lab_degrade() {
  check_node "${1:-}"
  ip link add "link$1" up type bridge
  ip tuntap add "near$1" mode tap
  ip tuntap add "far$1" mode tap
  ip link set "near$1" master "link$1" up
  ip link set "far$1" master lan up
  setsid python3 "$here/bad_link.py" "near$1" "far$1" "${2:?give a delay}" "${3:?give a loss}" &>"$dir/log/link$1.log" &
  wait_for "the link of node $1" grep -q ready "$dir/log/link$1.log"
  ip link set "node$1" master "link$1"
}

# The program ends with its devices.
lab_restore() {
  check_node "${1:-}"
  ip link set "node$1" master lan
  ip link del "near$1"
  ip link del "far$1"
  ip link del "link$1"
}

lab_heal() {
  check_node "${1:-}"
  if (($# == 1)); then
    ip link set "node$1" up
  else
    [[ $2 == api ]] || check_node "$2"
    lab_at "$1" nft "add table ip cut-$2; delete table ip cut-$2"
  fi
}

# The controller manager and the scheduler go with it, as real ones do once they cannot renew their leases.
lab_api() {
  local c=${2:-1} pid
  check_cluster "$c"
  case ${1:-} in
    stop)
      api_runs "$c" || return 0
      for pid in $(<"$dir/$(named apiserver "$c").pid") $(<"$dir/$(named controllers "$c").pid"); do end_process "$pid"; done
      rm "$dir/$(named apiserver "$c").pid"
      ;;
    start)
      ! api_runs "$c" || return 0
      nft "add table ip off-$c; delete table ip off-$c"
      start_api_server "$c"
      start_controllers "$c"
      ;;
    wipe)
      lab_api stop "$c"
      etcdctl compact --physical "$(etcdctl del --prefix "/cluster$c/" --command-timeout=300s --write-out=json | jq .header.revision)" \
        --command-timeout=300s >/dev/null
      rm -f "$dir/log/$(named audit "$c").log" # whoever follows it would miss a rotation
      start_api_server "$c"
      : >"$dir/$(named controllers "$c").pid"
      wait_for "the API server of cluster $c" in_cluster "$c" kubectl get --raw /readyz
      ;;
    *) fail "say 'api stop', 'api start' or 'api wipe'" ;;
  esac
}

lab_cluster() {
  local c=${2:-} n
  check_cluster "$c"
  case ${1:-} in
    off)
      # A machine without power neither closes nor refuses a connection.
      nft -f - <<NFT
table ip off-$c {
  chain incoming { type filter hook input priority 0; tcp dport $(api_port "$c") drop; }
  chain outgoing { type filter hook output priority 0; tcp sport $(api_port "$c") drop; }
}
NFT
      for n in $(nodes_of "$c"); do ! child_of "$(<"$dir/node$n.pid")" >/dev/null || lab_off "$n"; done
      lab_api stop "$c"
      ;;
    on)
      lab_api start "$c"
      for n in $(nodes_of "$c"); do lab_on "$n"; done
      ;;
    *) fail "say 'cluster off N' or 'cluster on N'" ;;
  esac
}

# Needs no API server: the kubelet's log folders give the pod's uid, and each container mounts that pod's hosts file.
lab_pids() {
  local pod=${1:-} logs mounts pid
  [[ $pod == ?*/?* ]] || fail "name the pod as NAMESPACE/NAME"
  for logs in "$dir"/node*/log/pods/"${pod/\//_}"_*; do
    for mounts in $(grep -lsF "/pods/${logs##*_}/etc-hosts /etc/hosts " /proc/[0-9]*/mountinfo || true); do
      pid=${mounts//[^0-9]/}
      if [[ $(tr '\0' ' ' <"/proc/$pid/cmdline") =~ ${2:-.} ]]; then echo "$pid"; fi 2>/dev/null
    done
  done
}

# signal SIGNAL PID... ignores processes that have just ended.
signal() { kill "-$1" "${@:2}" 2>/dev/null || true; }

lab_freeze() {
  local frozen='' found pids
  # Until nothing has forked between the look and the signal.
  while :; do
    found=$(lab_pids "${1:-}")
    [[ -n $found ]] || fail "no process runs in $1"
    [[ -z ${2:-} ]] || found=$(grep -vxFf <(lab_pids "$1" "$2") <<<"$found")
    [[ $found != "$frozen" ]] || return 0
    frozen=$found
    mapfile -t pids <<<"$found"
    signal STOP "${pids[@]}"
  done
}

lab_thaw() {
  local pids
  mapfile -t pids < <(lab_pids "${1:-}")
  signal CONT "${pids[@]}"
}

lab_crash() {
  local pids
  mapfile -t pids < <(lab_pids "$@")
  ((${#pids[@]})) || fail "no process in ${1:-the pod} matches '${2:-.}'"
  signal KILL "${pids[@]}"
}
