#!/bin/bash
# Usage: build-root.sh FOLDER
# A Debian 12 with what both clouds' images have, and without the packages that scaleout installs.
set -euo pipefail
umask 022
packages=(
  linux-image-cloud-amd64 grub-pc-bin grub2-common fdisk e2fsprogs
  systemd-sysv systemd-resolved udev dbus iproute2 procps
  ca-certificates curl openssh-server sudo
  cloud-init isc-dhcp-client netplan.io
  qemu-guest-agent # for the tests' own commands
)
# Emulated, every megabyte of the initramfs and every sync costs seconds.
# shellcheck disable=SC2016
small_initramfs='mkdir -p "$1/etc/initramfs-tools/conf.d" &&
  printf "MODULES=list\nCOMPRESS=gzip\nRESUME=none\n" >"$1/etc/initramfs-tools/conf.d/small" &&
  printf "virtio_pci\nvirtio_blk\next4\n" >"$1/etc/initramfs-tools/modules"'
mmdebstrap --quiet --mode=root --variant=minbase --include="${packages[*]}" \
  --setup-hook="$small_initramfs" --dpkgopt=force-unsafe-io \
  --dpkgopt='path-exclude=/usr/share/doc/*' --dpkgopt='path-exclude=/usr/share/man/*' \
  --dpkgopt='path-exclude=/usr/share/locale/*' bookworm "$1"
