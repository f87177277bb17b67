#!/bin/bash
# Usage: build-image container|vm WORK_FOLDER PACKAGES
# Builds WORK_FOLDER/image for local machines, with the files in WORK_FOLDER/overlay added.
# A container's image is its root file system, and a VM's holds a disk.
set -euo pipefail
umask 022
kind=$1 work=$2 packages=$3
root=$work/root
options=(--dpkgopt=force-unsafe-io)
for unused in /usr/share/{doc,man,locale} '/lib/modules/*/kernel/'{sound,drivers/{gpu,infiniband,media,net/{ethernet,wireless},scsi,usb}}; do
  options+=(--dpkgopt="path-exclude=$unused/*")
done
# Before the packages, so that the first initramfs is already the small one.
# shellcheck disable=SC2016
[[ $kind == container ]] || options+=(--setup-hook='mkdir -p "$1/etc/initramfs-tools/conf.d"
  printf "%s\n" MODULES=list BUSYBOX=n RESUME=none COMPRESS=lz4 >"$1/etc/initramfs-tools/conf.d/scaleout"
  mkdir -p "$1/usr/share/initramfs-tools/modules.d"
  printf "%s\n" virtio_pci virtio_blk virtio_net ext4 >"$1/usr/share/initramfs-tools/modules.d/scaleout"')
mmdebstrap --quiet --mode=root --variant=minbase --include="$packages" "${options[@]}" bookworm "$root"
find "$work/overlay" -type f -printf '%P\n' | while read -r file; do cp --preserve=mode "$work/overlay/$file" "$root/$file"; done
chmod 755 "$root"
# Bundles decide what runs.
rm -f "$root"/etc/systemd/system/{multi-user,timers,sockets,sysinit,getty}.target.wants/*
systemctl --quiet --root "$root" enable prepare-machine.service
# An empty ID is filled in at boot without counting as a first boot, which would enable every unit.
: >"$root/etc/machine-id"
rm -f "$root/var/lib/dbus/machine-id" "$root/etc/hostname"
: >"$root/etc/resolv.conf"
printf '127.0.0.1 localhost\n' >"$root/etc/hosts"

if [[ $kind == container ]]; then
  systemctl --quiet --root "$root" mask console-getty.service systemd-sysctl.service systemd-binfmt.service
  mv "$root" "$work/image"
  exit
fi
rm -f "$root"/etc/ssh/ssh_host_*
systemctl --quiet --root "$root" mask serial-getty@ttyS0.service getty-static.service
systemctl --quiet --root "$root" enable ssh.service
ln -s ../scaleout-boot.service "$root/etc/systemd/system/multi-user.target.wants/"
mkdir "$work/image"
# Under emulation, QEMU would translate a library again for each address that it is loaded at.
bash "$work/pack-disk.sh" "$root" "$work/image/disk.qcow2" norandmaps
