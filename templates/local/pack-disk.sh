#!/bin/bash
# Usage: pack-disk ROOT_FOLDER OUT.qcow2 [KERNEL_ARGUMENT]
# Turns a Debian root folder into a disk that boots through GRUB. It uses the folder's own tools
# (grub-pc-bin, grub2-common, fdisk, e2fsprogs), so the host needs only qemu-img, and no loop device.
set -euo pipefail
umask 022
root=$1 out=$2

# An emulated processor's clock looks unstable to Linux, and every fallback is many times slower.
arguments="console=ttyS0 quiet tsc=reliable clocksource=tsc mitigations=off${3:+ $3}"
printf '%s\n' GRUB_TIMEOUT=0 GRUB_TERMINAL=console GRUB_DISABLE_RECOVERY=true "GRUB_CMDLINE_LINUX=\"$arguments\"" >"$root/etc/default/grub"
echo 'LABEL=root / ext4 defaults 0 0' >"$root/etc/fstab"
mkdir -p "$root/boot/grub"
cp -r "$root/usr/lib/grub/i386-pc" "$root/boot/grub/"
# update-grub needs a real disk. It replaces this file when it first runs in the machine.
kernel=$(cd "$root/boot" && echo vmlinuz-*)
printf '%s\n' "linux /boot/$kernel root=LABEL=root ro $arguments" "initrd /boot/initrd.img-${kernel#vmlinuz-}" boot >"$root/boot/grub/grub.cfg"

work=$(mktemp -d "$out.XXXXXX")
trap 'rm -rf "$work"' EXIT
cat >"$work/pack" <<'END'
cd /media
truncate --size 40G disk
echo 'start=2048, bootable' | sfdisk --quiet --no-tell-kernel disk
mke2fs -q -F -t ext4 -L root -m 0 -i 65536 -J size=64 -E offset=1048576,assume_storage_prezeroed=1 -d /mnt disk 40959M
grub-mkimage --format i386-pc --prefix '(hd0,msdos1)/boot/grub' --output core biosdisk part_msdos ext2
dd status=none conv=notrunc if=/usr/lib/grub/i386-pc/boot.img of=disk bs=440 count=1
dd status=none conv=notrunc if=core of=disk bs=512 seek=1
END
# shellcheck disable=SC2016
unshare --mount sh -ec 'mount --bind "$1" "$1/mnt"; mount --bind "$2" "$1/media"
  exec chroot "$1" env PATH=/usr/sbin:/usr/bin sh -e /media/pack' sh "$root" "$work"
qemu-img convert -f raw -O qcow2 "$work/disk" "$work/disk.qcow2"
mv "$work/disk.qcow2" "$out"
