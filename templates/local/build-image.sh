#!/bin/bash
# Usage: build-image FOLDER OVERLAY PACKAGES
# Builds the root file system of local machines. OVERLAY holds what a container needs and a VM does not.
set -euo pipefail
umask 022
root=$1 overlay=$2 packages=$3
mmdebstrap --quiet --mode=root --variant=minbase --include="$packages" \
  --dpkgopt='path-exclude=/usr/share/doc/*' --dpkgopt='path-exclude=/usr/share/man/*' \
  --dpkgopt='path-exclude=/usr/share/locale/*' --dpkgopt='force-unsafe-io' bookworm "$root"
find "$overlay" -type f -printf '%P\n' | while read -r file; do cp --preserve=mode "$overlay/$file" "$root/$file"; done
chmod 755 "$root"
# Bundles decide what runs.
rm -f "$root"/etc/systemd/system/{multi-user,timers,sockets,sysinit,getty}.target.wants/*
systemctl --quiet --root "$root" mask console-getty.service systemd-sysctl.service systemd-binfmt.service
systemctl --quiet --root "$root" enable contained.service
# An empty ID is filled in at boot without counting as a first boot, which would enable every unit.
: >"$root/etc/machine-id"
rm -f "$root/var/lib/dbus/machine-id" "$root/etc/hostname"
: >"$root/etc/resolv.conf"
printf '127.0.0.1 localhost\n' >"$root/etc/hosts"
