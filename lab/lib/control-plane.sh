# shellcheck shell=bash disable=SC2154 # lab and common.sh set the variables
# etcd, the API server, the controller manager, the scheduler and DNS.

write_credentials() {
  local token
  token=$(openssl rand -hex 16)
  openssl req -x509 -newkey rsa:2048 -nodes -days 365 -subj /CN=lab-ca -keyout "$dir/ca.key" -out "$dir/ca.crt" 2>/dev/null
  # rustls refuses a CA certificate as a server's own.
  openssl req -x509 -newkey rsa:2048 -nodes -days 365 -subj /CN=lab -keyout "$dir/tls.key" -out "$dir/tls.crt" \
    -CA "$dir/ca.crt" -CAkey "$dir/ca.key" -addext basicConstraints=critical,CA:FALSE \
    -addext "subjectAltName=IP:$net.1,IP:10.96.0.1,DNS:kubernetes.default.svc" 2>/dev/null
  echo "$token,admin,admin,system:masters" >"$dir/tokens.csv"
  kubectl config set-cluster lab --server="https://$net.1:6443" --certificate-authority="$dir/ca.crt" --embed-certs
  kubectl config set-credentials admin --token="$token"
  kubectl config set-context lab --cluster=lab --user=admin
  kubectl config use-context lab
} >/dev/null

# Every write, and every read but those of the lab's own components, which act as admin.
write_audit_policy() {
  cat >"$dir/audit.yaml" <<YAML
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
  - {level: None, namespaces: [kube-node-lease]}
  - {level: None, users: [admin, "system:apiserver"], verbs: [get, list, watch]}
  - {level: Metadata}
YAML
}

start_api_server() {
  daemon apiserver kube-apiserver --etcd-servers=http://127.0.0.1:2379 --advertise-address="$net.1" \
    --tls-cert-file="$dir/tls.crt" --tls-private-key-file="$dir/tls.key" --token-auth-file="$dir/tokens.csv" \
    --authorization-mode=RBAC --service-cluster-ip-range=10.96.0.0/16 --allow-privileged \
    --enable-admission-plugins=OwnerReferencesPermissionEnforcement \
    --service-account-issuer=https://kubernetes.default.svc --service-account-key-file="$dir/tls.key" \
    --service-account-signing-key-file="$dir/tls.key" --kubelet-preferred-address-types=InternalIP \
    --audit-policy-file="$dir/audit.yaml" --audit-log-path="$dir/log/audit.log" --audit-log-maxsize=2000 \
    --enable-aggregator-routing # webhooks are dialled by pod address, as no kube-proxy runs here
  echo $! >"$dir/apiserver.pid"
  wait_for "the API server" kubectl get --raw /readyz
}

start_controllers() {
  daemon controller-manager kube-controller-manager --kubeconfig="$KUBECONFIG" --leader-elect=false --secure-port=0 \
    --service-account-private-key-file="$dir/tls.key" --root-ca-file="$dir/ca.crt" --kube-api-qps=200 --kube-api-burst=400
  echo $! >"$dir/controllers.pid"
  [[ -n $(nodes) ]] || return 0
  daemon scheduler kube-scheduler --kubeconfig="$KUBECONFIG" --leader-elect=false --secure-port=0
  echo $! >>"$dir/controllers.pid"
}

# PID 1 of the lab: when it dies, the kernel ends every process inside.
control_plane() {
  local path
  export LAB_INSIDE=$dir
  # Read-only in here, so that nothing in the lab can create, join or change one of the host's cgroups.
  for path in $(findmnt -rno TARGET -t cgroup,cgroup2); do mount -o remount,bind,ro "$path"; done
  ! mountpoint -q /sys/fs/cgroup/unified || umount /sys/fs/cgroup/unified # crun refuses a hybrid layout
  ip link set lo up
  # A bridge otherwise takes the lowest address of its ports, which changes as nodes come and go.
  ip link add lan address 02:00:00:00:01:00 type bridge
  ip addr add "$net.1/24" dev lan
  ip link set lan up
  printf 'nameserver %s\nsearch svc.cluster.local cluster.local\n' "$net.1" >"$dir/resolv.conf"
  mount --bind "$dir/resolv.conf" /etc/resolv.conf
  share_volumes

  write_audit_policy
  daemon etcd etcd --data-dir "$dir/etcd" --unsafe-no-fsync --quota-backend-bytes 8000000000
  start_api_server
  start_controllers
  storage_classes | kubectl create -f -
  if [[ -n $(nodes) ]]; then
    printf '.:53 {\n bind %s\n kubernetes cluster.local in-addr.arpa {\n  kubeconfig %s lab\n  ttl 1\n }\n}\n' \
      "$net.1" "$KUBECONFIG" >"$dir/Corefile"
    daemon dns coredns -conf "$dir/Corefile"
    daemon volumes serve_claims
    daemon volumes reclaim_volumes
  fi
  wait_for "the controller manager" kubectl get serviceaccount default
  touch "$dir/ready"
  idle
}
