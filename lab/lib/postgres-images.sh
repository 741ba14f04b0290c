# shellcheck shell=bash disable=SC2154 # images.sh sets $work
# What the recipes for Postgres share.

# postgres_config VERSION LOCALE [PROGRAMS] prints the official images' command, stop signal and environment.
postgres_config() {
  local data=/var/lib/postgresql/data
  ((${1%.*} < 18)) || data=/var/lib/postgresql/${1%.*}/docker
  jq -n '{Cmd: ["postgres"], StopSignal: "SIGINT", Env: $ARGS.positional}' --args \
    "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin${3:+:$3}" "LANG=$2" \
    "PG_MAJOR=${1%.*}" "PG_VERSION=$1" "PGDATA=$data"
}

postgres_server() {
  local rootfs=$work/postgres-$1 prefix=$work/postgres-$1/usr/local
  # conda writes its prefix into the files, so tell it where they will live inside the image.
  conda_forge "$prefix" --relocate-prefix /usr/local "postgresql=$1"
  rm -rf "${prefix:?}"/{conda-meta,include,sbin} "$prefix"/share/{doc,gtk-doc,info,locale,man} "$prefix"/lib/{*.a,pgxs}
  find "$prefix/bin" ! -type d -regextype egrep \
    ! -regex '.*/(postgres|psql|initdb|pg_.*|pgbench|(create|drop)(db|user)|(vacuum|reindex)db|openssl)' -delete
  # The official servers can be moved, as they find their files relative to their programs. That needs each built-in
  # path to be as long as when it was compiled, so the room that conda's prefix left is filled with slashes.
  find "$prefix/bin" -type f -exec perl -0777 -i -pe 's|/usr/local(/[\w/]+)\0{245}|"/usr/local" . "/" x 245 . $1|ge' {} +
  add_busybox "$rootfs"
  cp /bin/bash "$rootfs/bin/"
  copy_libraries "$rootfs" /bin/bash "$prefix"/bin/* "$prefix"/lib/*.so
  cp -r --parents /usr/lib/locale/C.* "$rootfs"
}

# postgres_image VERSION FLAVOUR UID LIBRARY_DIR
postgres_image() {
  local rootfs=$work/postgres-$1-$2
  [[ -d $work/postgres-$1 ]] || postgres_server "$1"
  mkdir -p "$rootfs"/{etc,run,var/lib} "$rootfs/$4"
  install -d -o "$3" -g "$3" -m 3777 "$rootfs"/{run,var/lib}/postgresql
  ln -s ../run "$rootfs/var/run"
  printf 'root:x:0:0::/root:/bin/sh\npostgres:x:%s:%s::/var/lib/postgresql:/bin/sh\n' "$3" "$3" >"$rootfs/etc/passwd"
  printf 'root:x:0:\npostgres:x:%s:\n' "$3" >"$rootfs/etc/group"
  cp --dereference "/usr/lib/$(uname -m)-linux-gnu/libnss_wrapper.so" "$rootfs/$4/"
  add_image "docker.io/library/postgres:$1-$2" "$(postgres_config "$1" C.UTF-8)" "$work/postgres-$1" "$rootfs"
}
