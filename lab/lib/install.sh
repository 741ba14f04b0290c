# shellcheck shell=bash disable=SC2154 # lab and common.sh set the variables
# Installs programs: system ones from Debian or Ubuntu, all others under $LAB_TOOLS.

# Each argument is PROBE=PACKAGE, where PROBE is a command or a path that the package provides.
system_packages() {
  local pair missing=()
  for pair in "$@"; do
    command -v "${pair%=*}" >/dev/null || [[ -e ${pair%=*} ]] || missing+=("${pair#*=}")
  done
  ((${#missing[@]})) || return 0
  command -v apt-get >/dev/null ||
    fail "install your system's equivalents of these Debian packages, then try again: ${missing[*]}"
  echo "lab: installing ${missing[*]} with apt-get"
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends --no-remove "${missing[@]}" >/dev/null
}

virtual_environment() {
  local path=$1
  shift
  python3 -c 'import ensurepip' 2>/dev/null || system_packages /nonexistent=python3-venv
  python3 -m venv "$path"
  "$path/bin/pip" install -q "$@"
}

# conda_forge PREFIX ARG... creates an environment afresh.
conda_forge() {
  local prefix=$1 micromamba
  shift
  if ! micromamba=$(command -v micromamba); then
    micromamba=$LAB_TOOLS/micromamba/bin/micromamba
    export MAMBA_ROOT_PREFIX=$LAB_TOOLS/cache
    if [[ ! -x $micromamba ]]; then
      echo "lab: installing micromamba"
      virtual_environment "$LAB_TOOLS/rattler" "$rattler"
      "$LAB_TOOLS/rattler/bin/python" "$here/get_micromamba.py" "$LAB_TOOLS/micromamba"
    fi
  fi
  echo "lab: installing from conda-forge: $*"
  rm -rf "$prefix"
  "$micromamba" create -qy -p "$prefix" --override-channels -c conda-forge "$@" >/dev/null
}

rattler='py-rattler>=0.15,<1'

# once NAME COMMAND... runs a command unless the same one has run to its end before.
once() {
  local stamp=$LAB_TOOLS/installed/$1
  shift
  [[ -e $stamp && $(<"$stamp") == "$*" ]] && return
  rm -f "$stamp"
  "$@"
  echo "$*" >"$stamp"
}

install_cluster() {
  system_packages containerd=containerd crun=crun /usr/lib/cni/bridge=containernetworking-plugins \
    /usr/share/doc/busybox-static=busybox-static ip=iproute2 nft=nftables iptables=iptables conntrack=conntrack \
    jq=jq openssl=openssl pgrep=procps
  local version=${LAB_KUBERNETES:-1.34}
  once "$cluster_tools" conda_forge "$LAB_TOOLS/$cluster_tools" \
    "kubernetes-server=$version" "kubernetes-client=$version" kubernetes-helm etcd coredns
}

# A store is packed again when its recipes change, or those of the base under it.
install_store() {
  local recipes
  mapfile -t recipes < <(recipes_of base && recipes_of "$1")
  once "images-$1" pack_images "$1" "$(cat "$here"/lib/*images.sh "${recipes[@]}" | sha256sum)"
}

install_images() {
  [[ -z ${LAB_IMAGES:-} ]] || recipes_of "$LAB_IMAGES" | xargs -d '\n' ls >/dev/null 2>&1 ||
    fail "LAB_IMAGES must name recipes in lab/images/extra, joined by +, not '$LAB_IMAGES'"
  system_packages strip=binutils "/usr/lib/$(uname -m)-linux-gnu/libnss_wrapper.so=libnss-wrapper"
  install_mongodb
  install_store base
  [[ -z ${LAB_IMAGES:-} ]] || install_store "$LAB_IMAGES"
}

# The oldest and the newest servers that the agent supports, for its own tests.
install_postgres() {
  once postgres13 conda_forge "$LAB_TOOLS/postgres/13" postgresql=13
  once postgres18 conda_forge "$LAB_TOOLS/postgres/18" postgresql=18.3
}

# For the agent's own tests, and for the images.
install_mongodb() {
  once mongodb7 conda_forge "$LAB_TOOLS/mongodb/7" mongodb=7.0.34
  once mongodb8 conda_forge "$LAB_TOOLS/mongodb/8" mongodb=8.0.23
}

install_rust() {
  system_packages gcc=gcc /usr/include/stdio.h=libc6-dev
  once rust conda_forge "$LAB_TOOLS/rust" rust=1.95
}

install_lint() {
  system_packages shellcheck=shellcheck
  once lint virtual_environment "$LAB_TOOLS/lint" ruff==0.14.0 mypy==1.18.2 "$rattler" cryptography psycopg
}

# Unpacked rather than installed, which would start a server. Debian 12 has promtool in the server's package.
unpack_promtool() {
  local folder=$LAB_TOOLS/promtool package=promtool
  echo "lab: unpacking promtool"
  apt-get update -qq
  [[ $(apt-cache show promtool 2>/dev/null) ]] || package=prometheus
  rm -rf "$folder"
  mkdir "$folder"
  (cd "$folder" && apt-get download -qq -o APT::Sandbox::User=root "$package" && dpkg-deb --extract ./*.deb . && rm ./*.deb)
}

debian_keyring=/usr/share/keyrings/debian-archive-keyring.gpg

debian_mirror() {
  apt-get update -qq >&2
  # shellcheck disable=SC2016 # apt expands it
  apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p | grep . ||
    fail "apt has no Debian mirror to take Debian 13's packages from"
}

# unpack_trixie FOLDER PACKAGE... takes them from Debian 13, by way of this machine's Debian mirror. The system's own
# package lists stay as they are.
unpack_trixie() {
  local folder=$1 mirror package
  shift
  echo "lab: unpacking Debian 13's $1"
  mirror=$(debian_mirror)
  rm -rf "$folder"
  mkdir -p "$folder/apt/lists/partial"
  echo "deb [signed-by=$debian_keyring] $mirror trixie main" >"$folder/apt/sources.list"
  local apt=(apt-get -qq -o "Dir::Etc::SourceList=$folder/apt/sources.list" -o Dir::Etc::SourceParts=-
    -o "Dir::State::Lists=$folder/apt/lists" -o "Dir::Cache=$folder/apt" -o APT::Sandbox::User=root)
  (cd "$folder/apt" && "${apt[@]}" update && "${apt[@]}" download "$@")
  for package in "$folder"/apt/*.deb; do dpkg-deb --extract "$package" "$folder"; done
  rm -r "$folder/apt"
}

# Conda-forge's etcd is too old for the API server to answer a consistent list from its cache.
install_etcd() {
  once etcd unpack_trixie "$LAB_TOOLS/etcd" etcd-server
}

# What reads the files in integrations/ and .github/. Argo CD's Lua is of version 5.1.
install_integrations() {
  once promtool unpack_promtool
  once integrations conda_forge "$LAB_TOOLS/integrations" lua=5.1 actionlint=1.7 python=3.12 pyyaml
}

# With a Python of its own, because Patroni runs unprivileged and root's Python may be out of its reach.
patroni_environment() {
  conda_forge "$LAB_TOOLS/patroni" "$1" python=3.12 pip
  "$LAB_TOOLS/patroni/bin/pip" install -q --root-user-action=ignore "${@:2}"
}

install_patroni() {
  once patroni patroni_environment postgresql=17.4 'patroni[etcd3]==4.1.5' psycopg2-binary
}

# pgbench, psycopg and the JDBC driver.
install_clients() {
  system_packages javac=default-jdk-headless /usr/share/java/postgresql.jar=libpostgresql-jdbc-java curl=curl
  once clients conda_forge "$LAB_TOOLS/clients" postgresql=17.4 python=3.12 psycopg pymongo
}

# The official client. No package holds the server.
install_aerospike() {
  once aerospike virtual_environment "$LAB_TOOLS/aerospike" aerospike==19.3.0
}

# A real S3 server, and what the documented recovery by hand needs.
install_s3() {
  system_packages curl=curl zstd=zstd
  once s3 conda_forge "$LAB_TOOLS/s3" seaweedfs=4.18
  once recovery virtual_environment "$LAB_TOOLS/recovery" cryptography
}

install_pgbackrest() {
  system_packages pgbackrest=pgbackrest
}

install_buildah() {
  system_packages buildah=buildah jq=jq
}

fresh_debian() {
  rm -rf --one-file-system "$1"
  echo "lab: installing Debian 12 in $1"
  debian "$@"
}

# A virtual machine's root file system. qemu runs from it too, as apt may refuse it beside a host's backported qemu-utils.
install_machine() {
  system_packages mke2fs=e2fsprogs
  once machine fresh_debian "$LAB_TOOLS/machine" qemu-system-x86 linux-image-cloud-amd64 systemd-sysv kmod python3 binutils \
    libnss-wrapper containerd crun containernetworking-plugins busybox-static iproute2 nftables iptables conntrack jq \
    openssl procps
}

# debian FOLDER PACKAGE... makes a root file system of Debian 12.
debian() {
  local folder=${1:?name a folder} mirror IFS=,
  system_packages mmdebstrap=mmdebstrap "$debian_keyring=debian-archive-keyring"
  mirror=$(debian_mirror)
  unshare --mount mmdebstrap --quiet --mode=root --variant=apt --include="${*:2}" bookworm "$folder" \
    "deb [signed-by=$debian_keyring] $mirror bookworm main"
}

install_parts() {
  local part
  (($#)) || set -- cluster images
  mkdir -p "$LAB_TOOLS/installed"
  for part in "$@"; do
    declare -F "install_$part" >/dev/null || fail "there is no part '$part'; run 'lab/lab' for the list"
    (flock 9; "install_$part") 9>"$LAB_TOOLS/installed/lock"
  done
}
