# shellcheck shell=bash disable=SC2154 # lab and common.sh set the variables
# etcd, the API server, the controller manager, the scheduler and DNS. Several clusters share etcd and DNS.

write_credentials() {
  local token c addresses=IP:$net.1
  for c in $(clusters); do addresses+=,IP:$(service_net "$c").1; done
  token=$(openssl rand -hex 16)
  openssl req -x509 -newkey rsa:2048 -nodes -days 365 -subj /CN=lab-ca -keyout "$dir/ca.key" -out "$dir/ca.crt" 2>/dev/null
  # rustls refuses a CA certificate as a server's own.
  openssl req -x509 -newkey rsa:2048 -nodes -days 365 -subj /CN=lab -keyout "$dir/tls.key" -out "$dir/tls.crt" \
    -CA "$dir/ca.crt" -CAkey "$dir/ca.key" -addext basicConstraints=critical,CA:FALSE \
    -addext "subjectAltName=$addresses,DNS:kubernetes.default.svc" 2>/dev/null
  echo "$token,admin,admin,system:masters" >"$dir/tokens.csv"
  kubectl config set-credentials admin --token="$token"
  for c in $(clusters); do
    kubectl config set-cluster "cluster$c" --server="https://$net.1:$(api_port "$c")" \
      --certificate-authority="$dir/ca.crt" --embed-certs
    kubectl config set-context "cluster$c" --cluster="cluster$c" --user=admin
    (umask 077 && kubectl config view --raw --minify --context="cluster$c" >"$dir/cluster$c.kubeconfig")
  done
  kubectl config use-context cluster1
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
  local c=$1 gates=()
  [[ -z ${LAB_FEATURE_GATES:-} ]] || gates=(--feature-gates="$LAB_FEATURE_GATES" --runtime-config=api/beta=true)
  # Cores are scarcer than memory, so it collects garbage less often.
  GOGC=400 GOMEMLIMIT=14GiB daemon "$(named apiserver "$c")" kube-apiserver --etcd-servers=http://127.0.0.1:2379 --etcd-prefix="/cluster$c" \
    --advertise-address="$net.1" --secure-port="$(api_port "$c")" \
    --tls-cert-file="$dir/tls.crt" --tls-private-key-file="$dir/tls.key" --token-auth-file="$dir/tokens.csv" \
    --authorization-mode=RBAC --service-cluster-ip-range="$(service_net "$c").0/16" --allow-privileged \
    --enable-admission-plugins=OwnerReferencesPermissionEnforcement "${gates[@]}" \
    --service-account-issuer=https://kubernetes.default.svc --service-account-key-file="$dir/tls.key" \
    --service-account-signing-key-file="$dir/tls.key" --kubelet-preferred-address-types=InternalIP \
    --audit-policy-file="$dir/audit.yaml" --audit-log-path="$dir/log/$(named audit "$c").log" --audit-log-maxsize=2000 \
    --enable-aggregator-routing # webhooks are dialled by pod address, as no kube-proxy runs here
  echo $! >"$dir/$(named apiserver "$c").pid"
}

api_runs() { [[ -e $dir/$(named apiserver "$1").pid ]]; }

start_controllers() {
  local c=$1 options=(--kubeconfig="$dir/cluster$1.kubeconfig" --leader-elect=false --secure-port=0)
  [[ -z ${LAB_FEATURE_GATES:-} ]] || options+=(--feature-gates="$LAB_FEATURE_GATES")
  wait_for "the API server of cluster $c" in_cluster "$c" kubectl get --raw /readyz
  daemon "$(named controller-manager "$c")" kube-controller-manager "${options[@]}" \
    --service-account-private-key-file="$dir/tls.key" --root-ca-file="$dir/ca.crt" --kube-api-qps=200 --kube-api-burst=400
  echo $! >"$dir/$(named controllers "$c").pid"
  [[ -n $(nodes) ]] || return 0
  daemon "$(named scheduler "$c")" kube-scheduler "${options[@]}"
  echo $! >>"$dir/$(named controllers "$c").pid"
}

# PID 1 of the lab: when it dies, the kernel ends every process inside.
control_plane() {
  local path c
  export LAB_INSIDE=$dir
  # Read-only in here, so that nothing in the lab can create, join or change one of the host's cgroups.
  for path in $(findmnt -rno TARGET -t cgroup,cgroup2); do mount -o remount,bind,ro "$path"; done
  ! mountpoint -q /sys/fs/cgroup/unified || umount /sys/fs/cgroup/unified # crun refuses a hybrid layout
  ip link set lo up
  # A bridge otherwise takes the lowest address of its ports, which changes as nodes come and go.
  ip link add lan address 02:00:00:00:01:00 type bridge
  ip addr add "$net.1/24" dev lan
  ip link set lan up
  printf 'nameserver %s\nsearch svc.%s %s\n' "$net.1" "$domain" "$domain" >"$dir/resolv.conf"
  mount --bind "$dir/resolv.conf" /etc/resolv.conf
  share_volumes

  write_audit_policy
  daemon etcd "${LAB_ETCD:-etcd}" --data-dir "$dir/etcd" --unsafe-no-fsync --quota-backend-bytes 8000000000
  echo $! >"$dir/etcd.pid"
  for c in $(clusters); do start_api_server "$c"; done
  for c in $(clusters); do
    start_controllers "$c"
    storage_classes | in_cluster "$c" kubectl create -f -
    [[ -n $(nodes) ]] || continue
    daemon "$(named volumes "$c")" in_cluster "$c" serve_claims
    daemon "$(named volumes "$c")" in_cluster "$c" reclaim_volumes
  done
  [[ -z $(nodes) ]] || start_dns
  for c in $(clusters); do wait_for "the controller manager" in_cluster "$c" kubectl get serviceaccount default; done
  touch "$dir/ready"
  idle
}
