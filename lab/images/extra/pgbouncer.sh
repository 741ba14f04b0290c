# shellcheck shell=bash disable=SC2154 # lib/images.sh sets $work
# Debian 13's PgBouncer 1.24, under the name of CloudNativePG's image. The second name is for an upgrade.

pgbouncer_images() {
  local rootfs=$work/pgbouncer tag
  unpack_trixie "$rootfs" pgbouncer libaudit1 libc6 libcap-ng0 libcap2 libcares2 libevent-2.1-7t64 libpam0g libssl3t64 \
    libsystemd0 libzstd1 zlib1g
  rm -rf "${rootfs:?}/usr/share" "$rootfs"/usr/lib/*/gconv
  ln -s usr/lib usr/lib64 "$rootfs"
  chroot "$rootfs" /usr/sbin/pgbouncer --version >/dev/null
  for tag in 1.24.0 1.24.1; do
    add_image "ghcr.io/cloudnative-pg/pgbouncer:$tag" '{"Env": ["PATH=/usr/sbin"], "User": "998"}' "$rootfs"
  done
}

pgbouncer_images
