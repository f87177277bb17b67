#!/bin/bash
# Usage: install UNPACKED_BUNDLE MANIFEST [repair]
# Makes this machine match a manifest, touching only what differs from the last one.
# Each manifest line is a kind, then a fingerprint or setting, then a name.
set -euo pipefail
bundle=$1 manifest=$2 repair=${3-}
home=/var/lib/scaleout-agent
applied=$home/applied
touch "$applied"

stage() { /opt/scaleout/agent stage "$1"; }
fail() {
  echo "$1" >&2
  exit 78 # EX_CONFIG: trying again cannot help.
}
listed() { awk -v kind="$1" '$1 == kind { print $NF }' "${2:-$manifest}"; }
changed() { awk -v kind="$1" 'FILENAME == ARGV[1] { old[$0]; next } $1 == kind && !($0 in old) { print $NF }' "$applied" "$manifest"; }
dropped() { comm -23 <(listed "$1" "$applied" | sort) <(listed "$1" | sort); }

require_cgroup() {
  local wanted found=1
  wanted=$(listed cgroup)
  [[ $(stat -fc %T /sys/fs/cgroup) != cgroup2fs ]] || found=2
  [[ -n $wanted && $wanted != "$found" ]] || return 0
  local setting=/etc/default/grub.d/99-scaleout.cfg
  if systemd-detect-virt --quiet --container || [[ -e $setting ]] || ! command -v update-grub >/dev/null; then
    fail "this release's kubelet needs cgroup v$wanted, and this machine has v$found and cannot switch; use another image"
  fi
  stage "rebooting into cgroup v$wanted"
  mkdir -p "${setting%/*}"
  echo "GRUB_CMDLINE_LINUX=\"\$GRUB_CMDLINE_LINUX systemd.unified_cgroup_hierarchy=$((wanted - 1))\"" >"$setting"
  update-grub
  systemctl reboot
  sleep infinity
}

install_packages() {
  local package missing=()
  for package in $(listed package); do
    [[ $(dpkg-query -Wf '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  stage "installing ${missing[*]}"
  export DEBIAN_FRONTEND=noninteractive
  # The packages' own services must not start: they would take our ports.
  printf '#!/bin/sh\nexit 101\n' >/usr/sbin/policy-rc.d
  chmod +x /usr/sbin/policy-rc.d
  dpkg --configure --pending
  apt-get -q update
  apt-get -qy -o DPkg::Lock::Timeout=300 install --no-install-recommends "${missing[@]}"
  rm /usr/sbin/policy-rc.d
  for package in haproxy.service docker.socket; do systemctl disable "$package" 2>/dev/null || true; done
}

mount_data_disk() {
  local folder device status=0
  folder=$(listed disk)
  [[ -n $folder ]] && ! mountpoint --quiet "$folder" || return 0
  stage "mounting the data disk"
  until device=$(/opt/scaleout/agent data_device); do sleep 2; done
  # Only blkid's "nothing found" allows formatting: the disk may hold a lost master's etcd.
  blkid --probe "$device" >/dev/null || status=$?
  ((status != 2)) || mkfs.ext4 -q -m 0 "$device"
  mkdir -p "$folder"
  mount "$device" "$folder"
  resize2fs "$device" || true
  grep -qs " $folder " /etc/fstab || echo "UUID=$(blkid -s UUID -o value "$device") $folder ext4 defaults,nofail 0 2" >>/etc/fstab
}

fetch_artifacts() {
  local kind digest key path fresh
  fresh=$(changed artifact)
  while read -r kind digest key path; do
    [[ $kind == artifact ]] || continue
    [[ ! -e $path || $'\n'$fresh$'\n' == *$'\n'$path$'\n'* ]] || continue
    stage "fetching ${path##*/}"
    mkdir -p "${path%/*}"
    /opt/scaleout/agent store_get "$key" "$path.next" </dev/null
    [[ $(sha256sum <"$path.next") == "$digest  -" ]] || fail "$key does not have the digest $digest; remove it from the store and run up again"
    chmod 755 "$path.next"
    mv "$path.next" "$path"
  done <"$manifest"
}

place_files() {
  local path
  for path in $(changed file) "${damaged[@]}"; do
    [[ -e $bundle$path ]] || continue
    mkdir -p "${path%/*}"
    cp --preserve=mode "$bundle$path" "$path.next"
    mv "$path.next" "$path"
  done
  dropped file | xargs -r rm -f
  listed file | xargs sha256sum >"$home/files.sums"
}

open_ssh() {
  [[ -e /etc/scaleout/authorized_keys ]] || id scaleout &>/dev/null || return 0
  id scaleout &>/dev/null || useradd --create-home --shell /bin/bash --password '*' scaleout
  install -d -o scaleout -m 700 ~scaleout/.ssh
  { cat /etc/scaleout/authorized_keys 2>/dev/null || true; } >~scaleout/.ssh/authorized_keys
  mkdir -p /etc/sudoers.d
  echo 'scaleout ALL=(ALL) NOPASSWD:ALL' >/etc/sudoers.d/scaleout
}

start_units() {
  stage "starting units"
  listed unit | xargs systemctl --quiet --no-reload enable
  systemctl daemon-reload
  if ((${#damaged[@]})); then listed unit; else changed unit; fi | xargs -r systemctl --no-block reload-or-restart
  listed unit | xargs systemctl --no-block start
}

damaged=()
if [[ -n $repair ]]; then
  mapfile -t damaged < <(cat "$home"/*.sums | sha256sum --check --quiet 2>/dev/null | sed 's/: FAILED.*//')
fi
require_cgroup
install_packages
mount_data_disk
fetch_artifacts
dropped unit | xargs -r systemctl --quiet disable --now
place_files
open_ssh
start_units
# The record must not outlast a power cut that the files do not: without it, all is installed again.
{ listed file && listed artifact; } | xargs sync
cp "$manifest" "$applied.next"
mv "$applied.next" "$applied"
