# shellcheck shell=bash disable=SC2154 # lab and common.sh set the variables
# One DNS server for all clusters. As in a service mesh, every cluster's Service names resolve everywhere.

# A server block knows one cluster, and passes the names that it lacks to the next. It answers from its cache while
# its API server is off.
dns_block() {
  local c=$1 port=$((5300 + $1)) address=127.0.0.1 onward='' fall=''
  ((c > 1)) || port=53 address=$net.1
  ((c == $(<"$dir/clusters"))) || fall="fallthrough $domain" onward="forward $domain 127.0.0.1:$((5301 + c))"
  cat <<COREFILE
.:$port {
  bind $address
  kubernetes $domain in-addr.arpa {
    kubeconfig $KUBECONFIG cluster$c
    ttl 1
    $fall
  }
  $onward
}
COREFILE
}

start_dns() {
  local c
  for c in $(clusters); do dns_block "$c"; done >"$dir/Corefile"
  daemon dns coredns -conf "$dir/Corefile"
}
