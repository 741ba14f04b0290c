# shellcheck shell=bash disable=SC2154 # lab and common.sh set the variables
# Packs folders as images and loads them on the nodes.
#
# Each file in lab/images is a recipe: it builds root file systems under $work and calls `add_image`.
# Those in lab/images/extra are packed only for a lab that asks for one, into a store that also has all the others.

# add_image NAME CONFIG ROOTFS... adds an image with one layer per folder. CONFIG is JSON, as in an OCI configuration.
add_image() {
  local name=$1 config=$2 rootfs digest digests=()
  shift 2
  mkdir -p "$work/archive"
  for rootfs in "$@"; do
    tar -C "$rootfs" --sort=name --mtime=@0 --numeric-owner -cf "$work/layer" .
    digest=$(openssl sha256 -r "$work/layer" | cut -d' ' -f1)
    mv "$work/layer" "$work/archive/$digest.tar"
    digests+=("$digest")
  done
  jq -n --argjson config "$config" --arg architecture "$(uname -m | sed 's/x86_64/amd64/; s/aarch64/arm64/')" \
    '{$architecture, os: "linux", $config, rootfs: {type: "layers", diff_ids: $ARGS.positional | map("sha256:" + .)}}' \
    --args "${digests[@]}" >"$work/archive/${name//[\/:]/_}.json"
  jq -n --arg name "$name" --arg config "${name//[\/:]/_}.json" \
    '{Config: $config, RepoTags: [$name], Layers: $ARGS.positional | map(. + ".tar")}' \
    --args "${digests[@]}" >>"$work/manifests"
}

# Writes the images added so far as one archive, in the format of `docker save`.
write_archive() {
  jq -s . "$work/manifests" >"$work/archive/manifest.json"
  (cd "$work/archive" && tar -cf "$1" -- *)
}

# copy_libraries ROOTFS FILE... copies the host's shared libraries that these files need.
copy_libraries() {
  local rootfs=$1
  shift
  { ldd "$@" 2>/dev/null || true; } | grep -oP '\s\K/(usr/)?lib\S*(?= \()' | sort -u |
    xargs cp --dereference --parents -t "$rootfs"
}

add_busybox() {
  mkdir -p "$1"/{bin,etc,usr}
  mkdir -m 1777 "$1/tmp"
  cp /bin/busybox "$1/bin/"
  chroot "$1" /bin/busybox --install -s /bin
  ln -s ../bin "$1/usr/bin"
}

recipes_of() {
  if [[ $1 == base ]]; then printf '%s\n' "$here"/images/*.sh; else tr + '\n' <<<"$1" | sed "s|.*|$here/images/extra/&.sh|"; fi
}

# Unpacks the images of `base`, or of an extra recipe, into a containerd store, which new nodes start from.
pack_images() {
  local store=$LAB_TOOLS/stores/$1 work=$LAB_TOOLS/stores/$1.new recipes recipe
  rm -rf --one-file-system "$work" "$store"
  mkdir -p "$work"
  [[ $1 == base ]] || copy_store base "$store"
  mapfile -t recipes < <(recipes_of "$1")
  for recipe in "${recipes[@]}"; do
    # shellcheck source=/dev/null
    source "$recipe"
  done
  write_archive "$work/images.tar"
  printf 'version = 2\ndisabled_plugins = ["io.containerd.grpc.v1.cri", "io.containerd.internal.v1.opt"]\n' >"$work/containerd.toml"
  # shellcheck disable=SC2016 # the inner shell expands them
  unshare --pid --fork --kill-child --mount-proc --net bash -ec '
    containerd --config "$1/containerd.toml" --root "$2" --state "$1/state" --address "$1/socket" 2>"$1/log" &
    ctr -a "$1/socket" --connect-timeout 60s -n k8s.io images import "$1/images.tar" >/dev/null
    kill $! && wait' - "$work" "$store"
  rm -rf "$work"
}

# Hard links make this instant, and let the nodes share one page cache. Only the databases ever change.
copy_store() {
  local store=$LAB_TOOLS/stores/$1 copy=$2 database
  mkdir -p "${copy%/*}"
  cp -al "$store" "$copy" 2>/dev/null || cp -aT "$store" "$copy"
  for database in "$store"/*/*.db; do
    cp --remove-destination "$database" "$copy/${database#"$store/"}"
  done
}

lab_load_folder() {
  local rootfs=${1:-} name=${2:-} config=${3:-'{}'} work n
  [[ -d $rootfs && -n $name ]] || fail "say 'load-folder ROOTFS IMAGE [CONFIG]', where ROOTFS is a folder"
  jq -e 'type == "object"' <<<"$config" >/dev/null 2>&1 || fail "the image's configuration must be a JSON object, not '$config'"
  work=$(mktemp -d -p "$dir")
  add_image "$name" "$config" "$rootfs"
  write_archive "$work/image.tar"
  for n in $(nodes); do
    node_init "$n" >/dev/null
    # Of two imports of one name at once, containerd refuses the second.
    flock "$dir/import.lock" ctr -a "$dir/node$n/containerd.sock" -n k8s.io images import "$work/image.tar" >/dev/null
  done
  rm -r "$work"
}

# Holdfast's image, as the Dockerfile lays it out.
lab_load() {
  local binaries=${1:?name the folder with holdfast and holdfast-agent} folder binary
  folder=$(mktemp -d -p "$dir")
  chmod 755 "$folder"
  for binary in holdfast holdfast-agent; do
    [[ -x $binaries/$binary ]] || fail "$binaries/$binary is missing; build it with 'make build'"
    strip -o "$folder/$binary" "$binaries/$binary"
    chmod 755 "$folder/$binary"
  done
  lab_load_folder "$folder" "${2:-lab.local/holdfast:dev}" '{"Entrypoint": ["/holdfast"], "User": "65532:65532"}'
  rm -r "$folder"
}
