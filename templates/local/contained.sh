#!/bin/bash
# Runs early in a local container, and makes it look like a machine to runtimes and kubelets. Nothing here reaches the host.
set -euo pipefail
mount --make-rshared /
# A host with cgroup v2 has none of these.
for hierarchy in $(findmnt --noheadings --list --types cgroup --output TARGET); do
  mount -o remount,bind,rw "$hierarchy"
done

# The kubelet insists on these host-wide values, so it is shown plain files that hold them.
mkdir -p /run/contained
for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
  kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
  path=${setting%=*}
  [[ -e /proc/sys/$path ]] || continue
  echo "${setting#*=}" >"/run/contained/${path##*/}"
  mount --bind "/run/contained/${path##*/}" "/proc/sys/$path"
done
[[ -e /dev/kmsg ]] || touch /dev/kmsg

# On cgroup v2, a runtime can hand controllers only to cgroups below one that offers them.
if [[ -e /sys/fs/cgroup/cgroup.controllers ]]; then
  sed 's/[^ ]*/+&/g' /sys/fs/cgroup/cgroup.controllers >/sys/fs/cgroup/cgroup.subtree_control || true
fi
