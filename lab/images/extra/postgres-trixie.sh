# shellcheck shell=bash disable=SC2154 # lib/images.sh sets $work
# Debian 13's own Postgres 17 with pgvector, PostGIS and a real locale, laid out as the official image is.
# The tag has whichever minor version Debian ships.

trixie_server() {
  local rootfs=$1 mirror
  system_packages mmdebstrap=mmdebstrap
  mirror=$(debian_mirror)
  echo "lab: installing Debian 13 with Postgres 17"
  # shellcheck disable=SC2016 # the hooks expand them
  unshare --mount mmdebstrap --quiet --mode=root --variant=apt \
    --include=postgresql-17,postgresql-17-pgvector,postgresql-17-postgis-3,locales,libnss-wrapper,xz-utils,zstd \
    --dpkgopt='path-exclude=/usr/share/doc/*' --dpkgopt='path-exclude=/usr/share/man/*' \
    --essential-hook='echo "postgres:x:999:999::/var/lib/postgresql:/bin/bash" >>"$1/etc/passwd"' \
    --essential-hook='echo "postgres:x:999:" >>"$1/etc/group"' \
    --essential-hook='echo "en_US.UTF-8 UTF-8" >"$1/etc/locale.gen"' \
    --essential-hook='mkdir "$1/etc/postgresql-common"' \
    --essential-hook='echo "create_main_cluster = false" >"$1/etc/postgresql-common/createcluster.conf"' \
    trixie "$rootfs" "deb [signed-by=$debian_keyring] $mirror trixie main"
  rm -rf "${rootfs:?}"/dev/* "$rootfs"/etc/apt/sources.list
  mkdir "$rootfs/docker-entrypoint-initdb.d"
  install -d -o 999 -g 999 -m 3777 "$rootfs/run/postgresql"
  install -d -o 999 -g 999 -m 1777 "$rootfs"/var/lib/postgresql{,/data}
}

trixie_images() {
  local rootfs=$work/trixie programs=/usr/lib/postgresql/17/bin version config
  trixie_server "$rootfs"
  version=$(chroot "$rootfs" "$programs/postgres" --version | grep -oP ' \K17\.\d+' | sed -n 1p)
  config=$(postgres_config "$version" en_US.utf8 "$programs")
  add_image "docker.io/library/postgres:$version-trixie" "$config" "$rootfs"

  # An image that is built on it, and brings an init script of its own.
  mkdir -p "$work/postgis/docker-entrypoint-initdb.d"
  cat >"$work/postgis/docker-entrypoint-initdb.d/10-postgis.sh" <<'SCRIPT'
"${psql[@]}" <<<"CREATE EXTENSION postgis"
SCRIPT
  add_image lab.local/postgis:17 "$config" "$rootfs" "$work/postgis"
}

trixie_images
