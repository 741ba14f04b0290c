# shellcheck shell=bash disable=SC2154 # lab and common.sh set the variables
# An S3 server beside the control plane: https://s3.default.svc:8334, under the lab's authority.

prepare_s3() {
  mkdir -p "$dir/s3/data"
  openssl req -x509 -newkey rsa:2048 -nodes -days 365 -subj /CN=s3 -keyout "$dir/s3/tls.key" -out "$dir/s3/tls.crt" \
    -CA "$dir/ca.crt" -CAkey "$dir/ca.key" -addext basicConstraints=critical,CA:FALSE \
    -addext "subjectAltName=IP:$net.1,DNS:s3.default.svc" 2>/dev/null
  openssl rand -hex 20 >"$dir/s3/secret"
  jq -n --rawfile secret "$dir/s3/secret" '{identities: [{name: "lab", actions: ["Admin", "Read", "Write", "List"],
    credentials: [{accessKey: "lab", secretKey: ($secret | rtrimstr("\n"))}]}]}' >"$dir/s3/users.json"
  kubectl -n default apply -f - >/dev/null <<YAML
---
{apiVersion: v1, kind: Service, metadata: {name: s3}, spec: {clusterIP: None}}
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: s3, labels: {kubernetes.io/service-name: s3}}
addressType: IPv4
endpoints: [{addresses: [$net.1], conditions: {ready: true}}]
ports: [{port: 8334}]
YAML
}

s3_runs() { [[ -e $dir/s3/pid ]]; }

s3_takes_writes() {
  local request=(curl -fsS --max-time 5 --aws-sigv4 aws:amz:us-east-1:s3 -H 'x-amz-content-sha256: UNSIGNED-PAYLOAD' -K- -X PUT)
  local user
  user="user = lab:$(<"$dir/s3/secret")"
  "${request[@]}" "http://$net.1:8333/backups" <<<"$user" || true
  "${request[@]}" --data-binary up "http://$net.1:8333/backups/probe" <<<"$user"
}

start_s3() {
  [[ -e $dir/s3/users.json ]] || prepare_s3
  # Its parts talk through sockets with fixed names in /tmp, where they would meet another lab's.
  # shellcheck disable=SC2016 # the inner shell expands it
  daemon s3 env --chdir="$dir/s3" unshare --mount sh -c 'mount -t tmpfs tmpfs /tmp && exec "$@"' - \
    "$LAB_TOOLS/s3/bin/weed" -logtostderr server -dir=data -ip="$net.1" \
    -master.peers=none -master.telemetry=false -master.volumeSizeLimitMB=4000 -volume.max=100 -volume.minFreeSpace=200MiB \
    -filer.localSocket=filer.socket -s3 -s3.config=users.json -s3.localSocket=s3.socket -s3.port.iceberg=0 \
    -s3.port.https=8334 -s3.cert.file=tls.crt -s3.key.file=tls.key 9>&-
  echo $! >"$dir/s3/pid"
  wait_for "the S3 server" s3_takes_writes
}

lab_s3() {
  exec 9>"$dir/s3.lock"
  flock 9
  case ${1:-} in
    start) s3_runs || start_s3 ;;
    stop) ! s3_runs || { end_process "$(<"$dir/s3/pid")" && rm "$dir/s3/pid"; } ;;
    *) fail "say 's3 start' or 's3 stop'" ;;
  esac
}
