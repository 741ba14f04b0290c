# shellcheck shell=bash disable=SC2154 # lab and common.sh set the variables
# A node: containerd, the kubelet and kube-proxy in namespaces of their own.

power_on() {
  local n=$1
  # A slave mount namespace, so that volumes provisioned later appear in it.
  daemon "node$n" setsid unshare --pid --fork --kill-child --mount-proc --propagation slave --net --uts --ipc \
    "$self" _node "$n"
  echo $! >"$dir/node$n.pid"
  wait_for "node $n's init" pgrep -P $!
  ip link del "node$n" 2>/dev/null || true
  ip link add "node$n" master lan up type veth peer name eth0 address "02:00:00:00:00:0$n" netns "$(child_of $!)"
  ip route replace "10.201.$n.0/24" via "$net.1$n"
  ! several_clusters || ip route replace "$(service_net "$n").0/16" via "$net.1$n"
}

wait_node() { wait_for "node $1" run kubectl --context="cluster$(cluster_of "$1")" wait --for=condition=Ready "node/node$1"; }

lab_at() {
  check_node "${1:-}"
  local init
  init=$(node_init "$1")
  exec nsenter -t "$init" -n "${@:2}"
}

write_node_config() {
  local n=$1 home=$2
  cat >/etc/cni/net.d/10-lab.conflist <<JSON
{"cniVersion": "0.4.0", "name": "lab", "plugins": [{"type": "bridge", "bridge": "cni0", "isDefaultGateway": true,
  "hairpinMode": true, "ipam": {"type": "host-local", "dataDir": "/run/cni", "subnet": "10.201.$n.0/24"}},
  {"type": "portmap", "capabilities": {"portMappings": true}}]}
JSON
  cat >"$home/containerd.toml" <<TOML
version = 2
root = "$home/containerd"
[grpc]
address = "$home/containerd.sock"
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "lab.local/pause:1"
restrict_oom_score_adj = true # CAP_SYS_RESOURCE may be missing
disable_apparmor = true
disable_hugetlb_controller = true
disable_cgroup = true
cni.bin_dir = "/usr/lib/cni"
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
options.BinaryName = "$dir/runtime"
TOML
  cat >"$home/kubelet.yaml" <<YAML
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix://$home/containerd.sock
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
clusterDNS: [$net.1]
clusterDomain: $domain
resolvConf: ""
failSwapOn: false
cgroupsPerQOS: false
enforceNodeAllocatable: []
oomScoreAdj: 0
evictionHard: {memory.available: "0%", nodefs.available: "0%", imagefs.available: "0%"}
imageGCHighThresholdPercent: 100 # a collected image could not be pulled again
featureGates: {KubeletInUserNamespace: true} # tolerate limits that cannot be raised
YAML
}

# PID 1 of a node.
node() {
  local n=$1 home=$dir/node$1 peer path cluster
  cluster=$(cluster_of "$n")
  hostname "node$n"
  mkdir -p "$home"/{kubelet,log} /etc/cni/net.d /var/lib/kubelet /var/lib/cni
  for path in /run /etc/cni/net.d /var/lib/cni; do mount -t tmpfs tmpfs "$path"; done
  mount --bind "$home/kubelet" /var/lib/kubelet
  mount --bind "$home/log" /var/log
  # The kubelet retunes the kernel at start: hand it plain files, so that the host keeps its settings.
  for path in vm/{overcommit_memory,panic_on_oom} kernel/{panic,panic_on_oops,keys/root_maxkeys,keys/root_maxbytes}; do
    cat "/proc/sys/$path" >"/run/${path##*/}"
    mount --bind "/run/${path##*/}" "/proc/sys/$path"
  done
  mount --make-rshared /

  wait_for "node $n's link" ip link show eth0
  ip link set lo up
  ip addr add "$net.1$n/24" dev eth0
  ip link set eth0 up
  # Service addresses need a route before kube-proxy rewrites them. Another cluster's are rewritten on its own node.
  ip route add "$(service_net "$cluster").0/16" via "$net.1"
  for peer in $(clusters); do ((peer == cluster)) || ip route add "$(service_net "$peer").0/16" via "$net.1$peer"; done
  for peer in $(nodes); do ((peer == n)) || ip route add "10.201.$peer.0/24" via "$net.1$peer"; done
  sysctl -qw net.ipv4.ip_forward=1 net.bridge.bridge-nf-call-iptables=1

  write_node_config "$n" "$home"
  daemon "containerd$n" containerd --config "$home/containerd.toml"
  wait_for "node $n's containerd" ctr -a "$home/containerd.sock" version
  daemon "kubelet$n" kubelet --config "$home/kubelet.yaml" --kubeconfig "$dir/cluster$cluster.kubeconfig" \
    --node-ip "$net.1$n" --node-labels "topology.kubernetes.io/zone=zone$n"
  daemon "proxy$n" kube-proxy --kubeconfig "$dir/cluster$cluster.kubeconfig" --proxy-mode nftables \
    --cluster-cidr 10.201.0.0/16 --conntrack-max-per-core 0 \
    --conntrack-tcp-timeout-established 0 --conntrack-tcp-timeout-close-wait 0 --oom-score-adj 0
  daemon "policies$n" python3 "$here/network_policies.py" "https://$net.1:$(api_port "$cluster")" "$dir" "node$n" "$net.1"
  idle
}
