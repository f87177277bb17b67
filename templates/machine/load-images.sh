#!/bin/bash
# Usage: load-images RUNTIME PAUSE_IMAGE PROBE_IMAGE DNS_IMAGE COREDNS [ARCHIVE...]
# Builds the pause, probe and DNS images from this machine's own files, so that no registry is needed.
set -euo pipefail
runtime=$1 pause=$2 probe=$3 dns=$4 coredns=$5
shift 5
work=$(mktemp -d -p /var/tmp)
trap 'rm -rf "$work"' EXIT

load() {
  if [[ $runtime == docker ]]; then
    docker load --quiet
  else
    ctr --namespace k8s.io images import -
  fi
}

# Packs $work/root as an image of one layer.
build() {
  local name=$1 entrypoint=$2 layer
  tar -C "$work/root" --sort=name --mtime=@0 -cf "$work/layer.tar" .
  layer=$(sha256sum "$work/layer.tar")
  printf '{"architecture":"amd64","os":"linux","config":{"Entrypoint":%s,"Env":["PATH=/bin"]},"rootfs":{"type":"layers","diff_ids":["sha256:%s"]}}' \
    "$entrypoint" "${layer%% *}" >"$work/config.json"
  printf '[{"Config":"config.json","RepoTags":["%s"],"Layers":["layer.tar"]}]' "$name" >"$work/manifest.json"
  tar -C "$work" -cf - manifest.json config.json layer.tar | load
  rm -rf "$work/root"
}

install -D /bin/busybox "$work/root/bin/busybox"
# The shell reaps orphans and ends on a signal, as a sandbox's first process must.
build "$pause" '["/bin/busybox","sh","-c","trap exit TERM INT; while :; do /bin/busybox sleep 86400 & wait; done"]'

install -D /bin/busybox "$work/root/bin/busybox"
install -d -m 1777 "$work/root/tmp"
for applet in sh cat sleep httpd nslookup grep tr head timeout; do ln -s busybox "$work/root/bin/$applet"; done
install /usr/bin/curl "$work/root/bin/curl"
ldd /usr/bin/curl | grep -o '/[^ ]*' | xargs cp --parents --dereference --target-directory "$work/root"
build "$probe" '["/bin/sh","-c"]'

install -D "$coredns" "$work/root/coredns"
build "$dns" '["/coredns"]'

for archive; do load <"$archive"; done
