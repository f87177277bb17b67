# shellcheck shell=bash
# The parts of the store that this machine may use are mounted here.
store=$root/srv/scaleout/store

store_get() {
  if [[ ! -e $store/$1 ]]; then
    echo "the store has no $1" >&2
    return 44
  fi
  cp "$store/$1" "$2"
}
# The store's reader passes over names that end in "#" and a number.
store_put() { cp "$2" "$store/$1#1" && mv "$store/$1#1" "$store/$1"; }
machine_facts() { cat "$root/srv/scaleout/facts"; }
# Only a VM has one. A container's data folder is always mounted already.
data_device() { [[ -e $root/dev/disk/by-id/virtio-data ]] && echo "$root/dev/disk/by-id/virtio-data"; }
