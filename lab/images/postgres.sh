# shellcheck shell=bash disable=SC2154 # lib/images.sh sets $work
# conda-forge's Postgres under the official images' names, with their users, environment and stop signal.
# All of them use glibc, whatever the name says.

postgres_server() {
  local rootfs=$work/postgres-$1 prefix=$work/postgres-$1/usr/local
  # conda writes its prefix into the files, so tell it where they will live inside the image.
  conda_forge "$prefix" --relocate-prefix /usr/local "postgresql=$1"
  rm -rf "${prefix:?}"/{conda-meta,include,sbin} "$prefix"/share/{doc,gtk-doc,info,locale,man} "$prefix"/lib/{*.a,pgxs}
  find "$prefix/bin" ! -type d -regextype egrep \
    ! -regex '.*/(postgres|psql|initdb|pg_.*|pgbench|(create|drop)(db|user)|(vacuum|reindex)db|openssl)' -delete
  add_busybox "$rootfs"
  cp /bin/bash "$rootfs/bin/"
  copy_libraries "$rootfs" /bin/bash "$prefix"/bin/* "$prefix"/lib/*.so
  cp -r --parents /usr/lib/locale/C.* "$rootfs"
}

# postgres_image VERSION FLAVOUR UID LIBRARY_DIR
postgres_image() {
  local rootfs=$work/postgres-$1-$2 data=/var/lib/postgresql/data
  ((${1%.*} < 18)) || data=/var/lib/postgresql/${1%.*}/docker
  [[ -d $work/postgres-$1 ]] || postgres_server "$1"
  mkdir -p "$rootfs"/{etc,run,var/lib} "$rootfs/$4"
  install -d -o "$3" -g "$3" -m 3777 "$rootfs"/{run,var/lib}/postgresql
  ln -s ../run "$rootfs/var/run"
  printf 'root:x:0:0::/root:/bin/sh\npostgres:x:%s:%s::/var/lib/postgresql:/bin/sh\n' "$3" "$3" >"$rootfs/etc/passwd"
  printf 'root:x:0:\npostgres:x:%s:\n' "$3" >"$rootfs/etc/group"
  cp --dereference "/usr/lib/$(uname -m)-linux-gnu/libnss_wrapper.so" "$rootfs/$4/"
  add_image "docker.io/library/postgres:$1-$2" "{\"Cmd\": [\"postgres\"], \"StopSignal\": \"SIGINT\", \"Env\": [
    \"PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin\", \"LANG=C.UTF-8\",
    \"PG_MAJOR=${1%.*}\", \"PG_VERSION=$1\", \"PGDATA=$data\"]}" "$work/postgres-$1" "$rootfs"
}

postgres_image 17.4 alpine 70 /usr/lib
postgres_image 17.4 bookworm 999 "/usr/lib/$(uname -m)-linux-gnu"
postgres_image 17.5 alpine 70 /usr/lib
postgres_image 18.3 alpine 70 /usr/lib
