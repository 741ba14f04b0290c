# shellcheck shell=bash disable=SC2154 # lab and common.sh set the variables
# A provisioner of local volumes. All nodes see one file system, so a volume can follow its pod.
#
# Most volumes are tmpfs mounts: they fill up and grow as a disk does, and vanish with the lab however it ends.

storage_class() {
  echo "---
{apiVersion: storage.k8s.io/v1, kind: StorageClass, provisioner: lab.local/volumes,
    volumeBindingMode: WaitForFirstConsumer, allowVolumeExpansion: $2,
    metadata: {name: $1, annotations: {storageclass.kubernetes.io/is-default-class: '${3:-false}'}}}"
}

storage_classes() {
  storage_class standard true true # follows its pod to any node
  storage_class local true         # stays on its first node
  storage_class fixed false        # cannot grow
  storage_class disk true          # a folder on the host's disk: fsync is real, the size is not enforced
}

share_volumes() {
  mkdir -p "$dir/volumes"
  mount --bind "$dir/volumes" "$dir/volumes"
  mount --make-shared "$dir/volumes"
}

# Prints a line for each object of a kind, and again when it changes. Starting over each minute retries failures.
follow() {
  while :; do
    kubectl get "$1" --all-namespaces --watch --request-timeout=60s -o "jsonpath=$2{'\n'}" || sleep 1
  done
}

bytes() { numfmt --from=auto "${1/k/K}"; }

create_volume() {
  local namespace=$1 name=$2 uid=$3 class=$4 size=$5 node=$6 path=$dir/volumes/pvc-$3
  local place='{key: kubernetes.io/os, operator: In, values: [linux]}'
  [[ $class != local ]] || place="{key: kubernetes.io/hostname, operator: In, values: [$node]}"
  mkdir -p "$path"
  [[ $class == disk ]] || mountpoint -q "$path" || mount -t tmpfs -o "size=$(bytes "$size"),mode=755" volume "$path" || return
  kubectl create -f - <<YAML
apiVersion: v1
kind: PersistentVolume
metadata: {name: pvc-$uid, annotations: {pv.kubernetes.io/provisioned-by: lab.local/volumes}}
spec:
  storageClassName: $class
  capacity: {storage: "$size"}
  accessModes: [ReadWriteOnce]
  persistentVolumeReclaimPolicy: Delete
  claimRef: {namespace: "$namespace", name: "$name", uid: "$uid"}
  local: {path: "$path"}
  nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [$place]}]}}
YAML
}

grow_volume() {
  local namespace=$1 name=$2 volume=$3 size=$4 capacity="{\"capacity\": {\"storage\": \"$4\"}}"
  if mountpoint -q "$dir/volumes/$volume"; then
    mount -o "remount,size=$(bytes "$size")" "$dir/volumes/$volume" || return
  fi
  kubectl patch persistentvolume "$volume" -p "{\"spec\": $capacity}" &&
    kubectl patch -n "$namespace" persistentvolumeclaim "$name" --subresource=status -p "{\"status\": $capacity}"
}

serve_claims() {
  local namespace name uid class wanted size volume node provisioner
  local -A created
  follow persistentvolumeclaims '{.metadata.namespace},{.metadata.name},{.metadata.uid},{.spec.storageClassName},'\
'{.spec.resources.requests.storage},{.status.capacity.storage},{.spec.volumeName},'\
'{.metadata.annotations.volume\.kubernetes\.io/selected-node},'\
'{.metadata.annotations.volume\.kubernetes\.io/storage-provisioner}' |
    while IFS=, read -r namespace name uid class wanted size volume node provisioner; do
      [[ $provisioner == lab.local/volumes ]] || continue
      if [[ -z $volume && -n $node && -z ${created[$uid]:-} ]]; then
        if create_volume "$namespace" "$name" "$uid" "$class" "$wanted" "$node"; then created[$uid]=yes; fi
      elif [[ -n $size ]] && (($(bytes "$wanted") > $(bytes "$size"))); then
        grow_volume "$namespace" "$name" "$volume" "$wanted" </dev/null || true
      fi
    done
}

erase_volume() {
  ! mountpoint -q "$dir/volumes/$1" || umount --lazy "$dir/volumes/$1" || return
  rm -rf "$dir/volumes/${1:?}"
}

erase_volumes_of() {
  local volumes volume
  volumes=$(kubectl get persistentvolumes -o json | jq -r --arg node "$1" \
    '.items[] | select(.spec.nodeAffinity.required.nodeSelectorTerms[0].matchExpressions[0].values == [$node]).metadata.name')
  for volume in $volumes; do erase_volume "$volume"; done
}

reclaim_volumes() {
  local volume state
  follow persistentvolumes '{.metadata.name},{.status.phase}/{.spec.persistentVolumeReclaimPolicy}' |
    while IFS=, read -r volume state; do
      [[ $state == Released/Delete && $volume == pvc-* && -d $dir/volumes/$volume ]] || continue
      kubectl delete persistentvolume "$volume" --wait=false --ignore-not-found </dev/null || continue
      erase_volume "$volume" || true
    done
}
