# shellcheck shell=bash disable=SC2154 # lib/images.sh sets $work
# conda-forge's mongod and mongos with the libraries that they load, under the official images' names.

mongodb_image() {
  local program rootfs=$work/mongodb-$1 prefix=$LAB_TOOLS/mongodb/${1%%.*}
  add_busybox "$rootfs"
  mkdir -p "$rootfs"/usr/local/{bin,lib} "$rootfs/data"
  for program in mongod mongos; do
    strip -o "$rootfs/usr/local/bin/$program" "$prefix/bin/$program"
    chmod 755 "$rootfs/usr/local/bin/$program"
  done
  # It looks for its own libraries in ../lib.
  ldd "$prefix/bin/mongod" | awk -v prefix="$prefix/" 'index($3, prefix) == 1 {print $3}' |
    xargs cp --dereference -t "$rootfs/usr/local/lib"
  copy_libraries "$rootfs" "$prefix/bin/mongod"
  printf 'root:x:0:0::/root:/bin/sh\nmongod:x:2000:2000::/data:/bin/sh\n' >"$rootfs/etc/passwd"
  printf 'root:x:0:\nmongod:x:2000:\n' >"$rootfs/etc/group"
  echo 'hosts: files dns' >"$rootfs/etc/nsswitch.conf"
  add_image "docker.io/mongodb/mongodb-community-server:$1-ubi8" \
    '{"Cmd": ["mongod"], "User": "2000", "Env": ["PATH=/usr/local/bin:/usr/bin:/bin"]}' "$rootfs"
}

mongodb_image 7.0.34
mongodb_image 8.0.23
