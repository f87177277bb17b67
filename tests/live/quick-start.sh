#!/bin/bash
# Runs once in the VM of test_cgroup_v2.py, from its second disk, and leaves its results there.
cd /mnt || exit
export SCALEOUT_CACHE=/mnt/cache SCALEOUT_HOME=/mnt/home

traces() {
  ip -br address
  ip route show table all
  cut -d' ' -f5 /proc/1/mountinfo
  lsns --noheadings --output ns --type net
  find /sys/fs/cgroup -name 'scaleout-*'
  pgrep -l 'nspawn|kube|etcd|containerd|sleep'
  ls -A home/clusters 2>/dev/null
}

step() {
  ./scaleout "$@"
  echo "$1 $?" >>statuses
}

stat -fc %T /sys/fs/cgroup >cgroups
traces >before
step init
# Under emulation, two cores can start only one API server.
sed -i 's/^  count: 2/  count: 1/' scaleout.yaml
step up --yes --timeout 1500 --output json >verdict
step down --yes
traces >after
