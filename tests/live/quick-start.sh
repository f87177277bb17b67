#!/bin/bash
# Runs once in the VM of test_cgroup_v2.py, from its second disk, and leaves its results there.
cd /mnt || exit
export SCALEOUT_CACHE=/mnt/cache SCALEOUT_HOME=/mnt/home
# Nothing is downloaded here. What the test has fetched, from wherever, is found under the mirror's name.
export SCALEOUT_DOWNLOAD_MIRROR=http://127.0.0.1:9
for origin in conda-forge debian; do
  for folder in cache/downloads/*-"$origin"; do [[ ! -d $folder ]] || mv "$folder" "${folder%-"$origin"}-official"; done
done

traces() {
  ip -br address
  ip route show table all
  cut -d' ' -f5 /proc/1/mountinfo
  find /sys/fs/cgroup -name 'scaleout-*'
  for name in nspawn kube etcd containerd sleep; do pgrep -l $name; done
  ls -A home/clusters 2>/dev/null
}

step() {
  ./scaleout "$@"
  echo "$1 $?" >>statuses
}

stat -fc %T /sys/fs/cgroup >cgroups
traces >before
lsns --noheadings --output ns --type net >namespaces-before
step init
# Under emulation, two cores can start only one API server.
sed -i 's/^  count: 2/  count: 1/' scaleout.yaml
step up --yes --timeout 1500 --output json >verdict
step down --yes
traces >after
lsns --noheadings --output ns --type net >namespaces-after
exit 0
